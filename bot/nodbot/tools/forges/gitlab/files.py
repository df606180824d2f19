"""All of a merge request's files, although GitLab holds back large diffs and long lists.

Before version 18.4 it does not even say so: a diff that it holds back is just empty, as is that of
a pure rename. So three sources are tried in turn, and a file that none gives is marked "missing".
"""

from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote

from nodbot.errors import Refused, ServiceError
from nodbot.i18n import t
from nodbot.tools import patches
from nodbot.tools.diffs import LARGEST, FileDiff, require_size
from nodbot.tools.forges.api import Api, Forbidden, Json, Limited, Missing, TooLarge
from nodbot.tools.forges.gitlab.api import GitLabApi, project_path
from nodbot.tools.git import compare

DOWNLOADS = 200  # files whose two versions are fetched and compared here


def read_files(api: Api, project: str, mr: Json) -> tuple[list[FileDiff], bool]:
    """The files, and whether those are all."""
    path = f"{project}/merge_requests/{mr['iid']}"
    count = str(mr.get("changes_count") or 0)  # such as "12" or "1000+"
    expected = int(count.rstrip("+")) + count.endswith("+")
    entries, overflow = _listed(api, path)
    if overflow or len(entries) < expected or any(map(_held_back, entries)):
        try:
            raw = api.get(f"{path}/changes", access_raw_diffs="true")
            entries, overflow = _together(entries, raw["changes"]), bool(raw.get("overflow"))
        except Limited:
            raise
        except ServiceError:  # on a huge change it times out; what is known still holds
            pass
    files = patches.combine(_files(api, project, mr.get("diff_refs") or {}, entries))
    return files, not overflow and len(entries) >= expected


def read_file(api: GitLabApi, project: str, path: str, ref: str) -> bytes | None:
    try:
        return _raw(api, project_path(project), path, ref)
    except Missing as error:
        said = error.reply.said.casefold()
        if "commit not found" in said:
            raise Missing(t("forge.no_ref", project=project, ref=ref), error.reply) from None
        if "file not found" not in said:
            api.project(project)
            if "/" in path and b'"message"' not in error.reply.body:  # a proxy decoded it
                raise
        return None


def _raw(api: Api, project: str, path: str, ref: str) -> bytes:
    """A project also holds the commits of merge requests from its forks."""
    name = quote(path, safe="", errors="replace")
    return api.read(f"{project}/repository/files/{name}/raw", {"ref": ref}, most=LARGEST).body


def _listed(api: Api, path: str) -> tuple[list[Json], bool]:
    entries, size = [], 0
    try:
        for entry in api.pages(f"{path}/diffs", per_page=30):  # more gave HTTP 500 until 2025
            require_size(size := size + len(entry.get("diff") or ""))
            entries.append(entry)
    except Missing:  # before 15.7
        whole = api.get(f"{path}/changes")
        return whole["changes"], bool(whole.get("overflow"))
    return entries, False


def _together(listed: list[Json], raw: list[Json]) -> list[Json]:
    found: dict[tuple[str, bool], Json] = {}
    for entry in (*listed, *raw):
        key = entry["new_path"], bool(entry.get("deleted_file"))  # a change of type is two entries
        if key not in found or _held_back(found[key]):
            found[key] = entry
    return list(found.values())


def _held_back(entry: Json) -> bool:
    if entry.get("too_large") or entry.get("collapsed"):
        return True
    may_be_empty = entry.get("renamed_file") or entry.get("a_mode") != entry.get("b_mode")
    return not entry.get("diff") and not (may_be_empty and "too_large" in entry)


def _files(api: Api, project: str, refs: Json, entries: list[Json]) -> Iterator[FileDiff]:
    downloads = size = 0
    for entry in entries:
        file = _file(entry)
        hunks: bytes | None = (entry.get("diff") or "").encode(errors="replace")
        if _held_back(entry):
            downloads += 1
            hunks = _compared(api, project, refs, file) if downloads <= DOWNLOADS else None
        require_size(size := size + len(hunks or ""))
        try:
            yield (
                replace(file, skip="missing") if hunks is None else patches.with_hunks(file, hunks)
            )
        except Refused:  # one damaged diff loses one file
            yield replace(file, skip="missing")


def _file(entry: Json) -> FileDiff:
    letters = {"new_file": "A", "deleted_file": "D", "renamed_file": "R"}
    old_mode, new_mode = (str(entry.get(side) or "").lstrip("0") for side in ("a_mode", "b_mode"))
    return FileDiff(
        entry["new_path"],
        next((letter for flag, letter in letters.items() if entry.get(flag)), "M"),
        entry["old_path"] if entry.get("renamed_file") else None,
        old_mode=old_mode,
        new_mode=new_mode,
        skip="generated" if entry.get("generated_file") else None,
    )


def _compared(api: Api, project: str, refs: Json, file: FileDiff) -> bytes | None:
    def version(path: str, commit: str) -> bytes:
        return _raw(api, project, path, commit)

    try:
        old = b"" if file.status == "A" else version(file.old_path or file.path, refs["base_sha"])
        new = b"" if file.status == "D" else version(file.path, refs["head_sha"])
    except (Missing, Forbidden, TooLarge, KeyError):
        return None
    return b"" if old == new else compare(old, new)
