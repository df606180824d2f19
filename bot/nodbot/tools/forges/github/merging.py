"""Approving and merging, each bound to one commit."""

import re

from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.tools.forges.api import Declined, Json
from nodbot.tools.forges.base import Busy, MergeRequest, Moved, Rejected
from nodbot.tools.forges.github.api import GitHubApi, pull_path, said

_METHODS = {
    "merge": "allow_merge_commit",
    "squash": "allow_squash_merge",
    "rebase": "allow_rebase_merge",
}
_WRONG_METHOD = re.compile(r"(?:commits|merges) are not allowed|merge method|merge commits", re.I)


def approve(api: GitHubApi, mr: MergeRequest) -> None:
    pull = _at_head(api, mr)
    if api.is_me(pull["user"]):
        raise Rejected(t("github.own_pull", number=mr.number, user=api.me, name=api.name))
    if _has_approval(api, mr):
        return
    _require_open(pull)
    review = api.write(
        "POST", f"{pull_path(mr)}/reviews", {"commit_id": mr.head, "event": "APPROVE"}
    )
    # GitHub takes an approval of an older commit, and may count it for the newer one.
    try:
        if not (moved := _moved(api, mr, api.pull(mr.project, mr.number))):
            return
        path = f"{pull_path(mr)}/reviews/{review['id']}/dismissals"
        api.write("PUT", path, {"message": t("github.withdrawn"), "event": "DISMISS"})
    except ServiceError as error:  # no longer a `Rejected`: something has changed
        raise ServiceError(t("github.approval_stands", number=mr.number, error=error)) from None
    raise moved


def approved(api: GitHubApi, mr: MergeRequest) -> bool:
    return _has_approval(api, mr) and api.pull(mr.project, mr.number)["head"]["sha"] == mr.head


def merge(api: GitHubApi, mr: MergeRequest) -> None:
    if (pull := _at_head(api, mr)).get("merged"):
        return
    _require_open(pull)
    if pull.get("mergeable_state") == "blocked":  # an administrator's token would get past it
        raise Rejected(t("github.blocked", number=mr.number))
    repository = api.repository(mr.project)
    # A branch's rules may forbid a method that the repository allows, and only a refusal tells.
    *others, last = [m for m, key in _METHODS.items() if repository.get(key, True)] or ["merge"]
    for method in (*others, last):
        try:
            api.write("PUT", f"{pull_path(mr)}/merge", {"sha": mr.head, "merge_method": method})
            return
        except Declined as error:
            if method == last or not _WRONG_METHOD.search(error.reply.said):
                if error.reply.status in (405, 409) and _at_head(api, mr).get("merged"):
                    return
                raise _not_merged(mr, error) from None


def is_merged(api: GitHubApi, mr: MergeRequest) -> bool:
    pull = api.pull(mr.project, mr.number)
    return bool(pull.get("merged")) and pull["head"]["sha"] == mr.head


def _not_merged(mr: MergeRequest, error: Declined) -> ServiceError:
    if error.reply.status not in (405, 409):
        return error
    why = t("github.not_mergeable", number=mr.number, said=said(error.reply))
    if error.reply.status == 409:
        return Moved(why)
    passing = re.search("base branch was modified|already in progress", error.reply.said, re.I)
    return Busy(why) if passing else Rejected(why)


def _has_approval(api: GitHubApi, mr: MergeRequest) -> bool:
    """A line comment is a review too, and takes no approval back."""
    verdicts = [
        (review["state"], review["commit_id"])
        for review in api.pages(f"{pull_path(mr)}/reviews", per_page=100)
        if review["state"] not in ("COMMENTED", "PENDING") and api.is_me(review["user"])
    ]
    return verdicts[-1:] == [("APPROVED", mr.head)]


def _at_head(api: GitHubApi, mr: MergeRequest) -> Json:
    if moved := _moved(api, mr, pull := api.pull(mr.project, mr.number)):
        raise moved
    return pull


def _require_open(pull: Json) -> None:
    if pull["state"] != "open":
        raise Rejected(t("github.closed", number=pull["number"]))


def _moved(api: GitHubApi, mr: MergeRequest, pull: Json) -> Moved | None:
    return mr.moved(api.sign, pull["head"]["sha"], mr.target and pull["base"]["ref"])
