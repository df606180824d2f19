"""Comments on a pull request and on its lines. Only GraphQL knows of resolved threads."""

from contextlib import suppress
from dataclasses import replace

from nodbot.tools.forges import markdown
from nodbot.tools.forges.api import Declined, Json, Missing
from nodbot.tools.forges.base import Anchor, Busy, Comment, MergeRequest, Note, Unanchored
from nodbot.tools.forges.github.api import GitHubApi, pull_path, repo_path

LONGEST = 65_535
_THREADS = """query($id: ID!, $after: String) {
  node(id: $id) {
    ... on PullRequest {
      reviewThreads(first: 100, after: $after) {
        pageInfo { hasNextPage endCursor }
        nodes { id isResolved resolvedBy { login } comments(first: 1) { nodes { id } } }
      }
    }
  }
}"""
_RESOLVE = "mutation($id: ID!) { resolveReviewThread(input: {threadId: $id}) { thread { id } } }"


def own_notes(api: GitHubApi, mr: MergeRequest) -> list[Note]:
    found = api.pages(f"{repo_path(mr.project)}/issues/{mr.number}/comments", per_page=100)
    return [_note(mr, note) for note in found if api.is_me(note.get("user"))]


def write_note(api: GitHubApi, mr: MergeRequest, body: str, replacing: Note | None) -> Note:
    method, path = ("POST", f"{mr.number}/comments")
    if replacing:
        method, path = ("PATCH", f"comments/{replacing.id}")
    path = f"{repo_path(mr.project)}/issues/{path}"
    return _note(mr, api.write(method, path, {"body": markdown.inert(body, LONGEST)}))


def own_comments(api: GitHubApi, mr: MergeRequest) -> list[Comment]:
    path = f"{pull_path(mr)}/comments"
    try:
        found = list(api.pages(path, sort="created", direction="asc", per_page=100))
    except Missing:  # no line comments here; a pull request that is gone fails `own_notes`
        return []
    own = [
        _comment(mr, c) for c in found if not c.get("in_reply_to_id") and api.is_me(c.get("user"))
    ]
    threads = {}
    with suppress(Busy):  # GraphQL has limits of its own, and a review can do without it
        threads = _threads(api, mr) if own else {}
    return [_with_state(api, comment, threads.get(comment.thread)) for comment in own]


def comment(
    api: GitHubApi, mr: MergeRequest, anchor: Anchor, body: str, suggestion: str | None = None
) -> Comment:
    """Not as part of a review, which one bad line would fail and a kill could leave pending."""
    body = markdown.inert(body, LONGEST)
    if anchor.new:
        body = markdown.suggesting(body, suggestion, "suggestion", LONGEST)
    side, line = ("RIGHT", anchor.new) if anchor.new else ("LEFT", anchor.old)
    content = {"body": body, "commit_id": mr.head, "path": anchor.path, "side": side, "line": line}
    try:
        return _comment(mr, api.write("POST", f"{pull_path(mr)}/comments", content))
    except Declined as error:
        if error.reply.status in (404, 422):
            raise Unanchored(str(error)) from None
        raise


def edit_comment(api: GitHubApi, mr: MergeRequest, comment: Comment, body: str) -> Comment:
    path = f"{repo_path(mr.project)}/pulls/comments/{comment.id}"
    edited = api.write("PATCH", path, {"body": markdown.inert(body, LONGEST)})
    return replace(comment, body=edited["body"])


def resolve(api: GitHubApi, mr: MergeRequest, comment: Comment) -> bool:
    thread = _threads(api, mr).get(comment.thread)
    return bool(thread and (thread["isResolved"] or api.graphql(_RESOLVE, id=thread["id"])))


def _threads(api: GitHubApi, mr: MergeRequest) -> dict[str, Json]:
    """By their first comments. The pull request is named by its id, which survives a rename."""
    threads: dict[str, Json] = {}
    id, after = api.pull(mr.project, mr.number).get("node_id"), None
    while id and (found := api.graphql(_THREADS, id=id, after=after)):
        page = found["node"]["reviewThreads"]
        threads |= {first["id"]: t for t in page["nodes"] for first in t["comments"]["nodes"]}
        if not page["pageInfo"]["hasNextPage"]:
            break
        after = page["pageInfo"]["endCursor"]
    return threads


def _with_state(api: GitHubApi, comment: Comment, thread: Json) -> Comment:
    if not (thread and thread["isResolved"]):
        return comment
    # `resolvedBy` can only be a user, so it may be null for an App.
    ours = api.is_me(by) if (by := thread["resolvedBy"]) else api.me.endswith("[bot]")
    return replace(comment, resolved=True, dismissed=not ours)


def _note(mr: MergeRequest, found: Json) -> Note:
    return Note(str(found["id"]), found.get("body") or "", found.get("html_url") or mr.url)


def _comment(mr: MergeRequest, found: Json) -> Comment:
    return Comment(*_note(mr, found), thread=str(found.get("node_id") or found["id"]))
