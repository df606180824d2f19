"""Approving and merging, where GitLab's statuses do not mean what they do elsewhere."""

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.tools.forges.api import Declined, Json
from nodbot.tools.forges.base import Busy, MergeRequest, Rejected
from nodbot.tools.forges.gitlab.api import GitLabApi, lacks_scope, mr_path
from nodbot.tools.forges.gitlab.lists import is_draft

_UNDECIDED = ("checking", "unchecked", "preparing", "approvals_syncing")


def approve(api: GitLabApi, mr: MergeRequest) -> None:
    _unmoved(api, mr)  # and the token is good, so a 401 means something else
    try:
        api.write("POST", f"{mr_path(mr)}/approve", {"sha": mr.head})
    except Declined as error:
        found = _unmoved(api, mr)
        if error.reply.status not in (304, 401, 403) or lacks_scope(error.reply):
            raise
        if not approved(api, mr):  # a second approval is refused, with 304 or 401
            if _is_merged(found):
                target = f"{api.sign}{mr.number}"
                raise Rejected(t("review.merged_already", target=target)) from None
            raise Rejected(t("gitlab.no_approval", number=mr.number, name=api.name)) from None


def approved(api: GitLabApi, mr: MergeRequest) -> bool:
    approvals = api.get(f"{mr_path(mr)}/approvals").get("approved_by") or ()
    ours = any(api.is_me(one["user"]) for one in approvals)
    return ours and api.merge_request(mr.project, mr.number)["sha"] == mr.head


def merge(api: GitLabApi, mr: MergeRequest) -> None:
    if _is_merged(found := _unmoved(api, mr)):
        return
    # A project that requires squashing refuses a merge that does not ask for it.
    squash = bool(found.get("squash_on_merge", found.get("squash")))
    try:
        found = api.write("PUT", f"{mr_path(mr)}/merge", {"sha": mr.head, "squash": squash})
    except Declined as error:
        # Whether it can be merged is judged before the commit, so a push need not give 409.
        if not _is_merged(found := _unmoved(api, mr)):
            raise _why_not(api, found, error) from None
    if not _is_merged(found):
        raise ServiceError(t("gitlab.merging", number=mr.number))


def is_merged(api: GitLabApi, mr: MergeRequest) -> bool:
    found = api.merge_request(mr.project, mr.number)
    return bool(found["sha"] == mr.head) and _is_merged(found)


def _is_merged(found: Json) -> bool:
    if found["state"] == "locked":
        raise ServiceError(t("gitlab.merging", number=found["iid"]))
    return bool(found["state"] == "merged")


def _unmoved(api: GitLabApi, mr: MergeRequest) -> Json:
    found = api.get(mr_path(mr))
    if moved := mr.moved(api.sign, found["sha"] or "", mr.target and found["target_branch"]):
        raise moved
    return found


def _why_not(api: GitLabApi, found: Json, error: Declined) -> Rejected:
    if error.reply.status == 401:
        return Rejected(t("gitlab.may_not_merge", branch=found["target_branch"], name=api.name))
    if error.reply.status not in (405, 406, 422):
        return error
    status = found.get("detailed_merge_status") or found.get("merge_status")  # before 15.6
    if found["state"] == "closed":
        status = "closed"
    elif status in (None, "mergeable", "can_be_merged"):
        status = "draft" if is_draft(found) else error.reply.said
    kind = Busy if status in _UNDECIDED else Rejected
    return kind(t("gitlab.not_mergeable", number=found["iid"], status=status))
