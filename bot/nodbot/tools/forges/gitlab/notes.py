"""Notes and line comments. GitLab runs a line that starts with a slash, with the token's rights."""

import re

from nodbot.i18n import t
from nodbot.tools.forges import markdown
from nodbot.tools.forges.api import Api, Declined, Json, require_length
from nodbot.tools.forges.base import Anchor, Comment, MergeRequest, Note, Unanchored
from nodbot.tools.forges.gitlab.api import mr_path

LONGEST = 1_000_000


def own_notes(api: Api, mr: MergeRequest, me: int) -> list[Note]:
    # Oldest first, so that a note which someone adds meanwhile shifts no page.
    notes = api.pages(f"{mr_path(mr)}/notes", per_page=100, sort="asc", order_by="created_at")
    return [_note(mr, note) for note in notes if _by(note, me) and not _on_a_line(note)]


def write_note(api: Api, mr: MergeRequest, body: str, replacing: str | None) -> Note:
    path = f"{mr_path(mr)}/notes"
    method, path = ("PUT", f"{path}/{replacing}") if replacing else ("POST", path)
    return _note(mr, api.write(method, path, {"body": _inert(body)}))


def own_comments(api: Api, mr: MergeRequest, me: int) -> list[Comment]:
    return [
        _comment(mr, thread, me)
        for thread in api.pages(f"{mr_path(mr)}/discussions", per_page=100)
        if any(_by(first, me) and _on_a_line(first) for first in thread["notes"][:1])
    ]


def comment(
    api: Api, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None
) -> Comment:
    body = _inert(body)
    if anchor.new and (block := _offered(suggestion)) and len(body) + len(block) + 2 <= LONGEST:
        body += f"\n\n{block}"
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
        if error.reply.status != 400:
            raise
        place = f"{anchor.path}:{anchor.new or anchor.old}"
        raise Unanchored(t("gitlab.unanchored", place=place, said=error.reply.said)) from None
    return _comment(mr, thread, None)


def _inert(body: str) -> str:
    """GitLab deletes each CR before it looks for commands."""
    return require_length(
        re.sub(r"^([ \t]*)/", r"\1\\/", body.replace("\r", ""), flags=re.M), LONGEST
    )


def _offered(code: str | None) -> str:
    """Code cannot be escaped, and versions differ on which fences hide a command."""
    if code is None or re.search(r"^/\w", code, re.M) or not markdown.is_plain(code):
        return ""
    return markdown.fenced(code.replace("\r", ""), "suggestion:-0+0")


def _by(note: Json, user: int) -> bool:
    return (note["author"] or {}).get("id") == user and not note.get("system")


def _on_a_line(note: Json) -> bool:
    return note.get("type") == "DiffNote" or bool(note.get("position"))


def _note(mr: MergeRequest, found: Json) -> Note:
    return Note(str(found["id"]), found["body"], f"{mr.url}#note_{found['id']}")


def _comment(mr: MergeRequest, thread: Json, me: int | None) -> Comment:
    first = thread["notes"][0]
    resolved = bool(first.get("resolved"))
    dismissed = resolved and (first.get("resolved_by") or {}).get("id") != me
    return Comment(*_note(mr, first), str(thread["id"]), resolved, dismissed)
