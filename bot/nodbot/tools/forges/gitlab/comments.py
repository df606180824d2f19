"""Comments on a merge request and on its lines."""

from contextlib import suppress
from dataclasses import replace

from nodbot.i18n import t
from nodbot.tools.forges import markdown
from nodbot.tools.forges.api import Api, Declined, Forbidden, Json, Missing
from nodbot.tools.forges.base import Anchor, Comment, MergeRequest, Note, Unanchored
from nodbot.tools.forges.gitlab.api import GitLabApi, mr_path

LONGEST = 1_000_000


def own_notes(api: GitLabApi, mr: MergeRequest) -> list[Note]:
    # Oldest first, so that a note which someone adds meanwhile shifts no page.
    notes = api.pages(f"{mr_path(mr)}/notes", per_page=100, sort="asc", order_by="created_at")
    return [_note(mr, note) for note in notes if _own(api, note) and not _on_a_line(note)]


def write_note(api: Api, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
    path = f"{mr_path(mr)}/notes"
    method, path = ("PUT", f"{path}/{replacing.id}") if replacing else ("POST", path)
    return _note(mr, api.write(method, path, {"body": markdown.inert(body, LONGEST)}))


def own_comments(api: GitLabApi, mr: MergeRequest) -> list[Comment]:
    try:
        threads = list(api.pages(f"{mr_path(mr)}/discussions", per_page=100))
    except Missing:  # no line comments here; a merge request that is gone fails `own_notes`
        return []
    return [
        _comment(api, mr, thread)
        for thread in threads
        if any(_on_a_line(first) and _own(api, first) for first in thread["notes"][:1])
    ]


def comment(
    api: GitLabApi, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None = None
) -> Comment:
    body = markdown.inert(body, LONGEST)
    if anchor.new:
        body = markdown.suggesting(body, suggestion, "suggestion:-0+0", LONGEST)
    position = {
        "position_type": "text",
        "base_sha": mr.base,
        "start_sha": mr.start,
        "head_sha": mr.head,
        "old_path": anchor.old_path,
        "new_path": anchor.path,
        **{side: n for side, n in (("old_line", anchor.old), ("new_line", anchor.new)) if n},
    }
    try:
        thread = api.write(
            "POST", f"{mr_path(mr)}/discussions", {"body": body, "position": position}
        )
    except Declined as error:
        if error.reply.status not in (400, 404):
            raise
        place = f"{anchor.path}:{anchor.new or anchor.old}"
        raise Unanchored(t("gitlab.unanchored", place=place, said=error.reply.said)) from None
    return _comment(api, mr, thread)


def edit_comment(api: Api, mr: MergeRequest, comment: Comment, body: str) -> Comment:
    note = Note(comment.id, comment.body, comment.url)
    return replace(comment, body=write_note(api, mr, body, note).body)


def resolve(api: Api, mr: MergeRequest, comment: Comment) -> bool:
    with suppress(Forbidden):  # it takes a Developer
        api.write("PUT", f"{mr_path(mr)}/discussions/{comment.thread}", {"resolved": True})
        return True
    return False


def _own(api: GitLabApi, note: Json) -> bool:
    return not note.get("system") and api.is_me(note.get("author"))


def _on_a_line(note: Json) -> bool:
    return note.get("type") == "DiffNote" or bool(note.get("position"))


def _note(mr: MergeRequest, found: Json) -> Note:
    return Note(str(found["id"]), found.get("body") or "", f"{mr.url}#note_{found['id']}")


def _comment(api: GitLabApi, mr: MergeRequest, thread: Json) -> Comment:
    first = thread.get("notes", [thread])[0]
    resolved = bool(first.get("resolved"))
    dismissed = resolved and not api.is_me(first.get("resolved_by"))
    return Comment(*_note(mr, first), str(thread["id"]), resolved, dismissed)
