"""Approving and merging, where GitLab's statuses do not mean what they do elsewhere."""

from collections.abc import Callable

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.tools.forges.api import Api, Declined, Json
from nodbot.tools.forges.base import Busy, MergeRequest, Moved, Rejected
from nodbot.tools.forges.gitlab.api import lacks_scope, mr_path
from nodbot.tools.forges.gitlab.lists import is_draft

_UNDECIDED = ("checking", "unchecked", "preparing", "approvals_syncing")


def approve(api: Api, mr: MergeRequest, approved: Callable[[], bool]) -> None:
    _unmoved(api, mr)  # and the token is good, so a 401 means something else
    try:
        api.write("POST", f"{mr_path(mr)}/approve", {"sha": mr.head})
    except Declined as error:
        _unmoved(api, mr)
        if error.reply.status not in (304, 401, 403) or lacks_scope(error.reply):
            raise
        if not approved():  # a second approval is refused, with 304 or 401
            raise Rejected(t("gitlab.no_approval", number=mr.number, name=api.name)) from None


def merge(api: Api, mr: MergeRequest) -> None:
    if is_merged(found := _unmoved(api, mr)):
        return
    # A project that requires squashing refuses a merge that does not ask for it.
    squash = bool(found.get("squash_on_merge", found.get("squash")))
    try:
        found = api.write("PUT", f"{mr_path(mr)}/merge", {"sha": mr.head, "squash": squash})
    except Declined as error:
        # Whether it can be merged is judged before the commit, so a push need not give 409.
        if not is_merged(found := _unmoved(api, mr)):
            raise _why_not(api, found, error) from None
    if not is_merged(found):
        raise ServiceError(t("gitlab.merging", number=mr.number))


def is_merged(found: Json) -> bool:
    if found["state"] == "locked":
        raise ServiceError(t("gitlab.merging", number=found["iid"]))
    return bool(found["state"] == "merged")


def _unmoved(api: Api, mr: MergeRequest) -> Json:
    found = api.get(mr_path(mr))
    if (now := found["sha"] or "") != mr.head:
        raise Moved(t("gitlab.head_moved", number=mr.number, old=mr.head[:8], new=now[:8]))
    if mr.target and (now := found["target_branch"]) != mr.target:
        raise Moved(t("gitlab.retargeted", number=mr.number, old=mr.target, new=now))
    return found


def _why_not(api: Api, found: Json, error: Declined) -> Rejected:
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
