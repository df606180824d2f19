"""All of a pull request's files, although GitHub leaves out the lines of some.

It does not say why. A binary file, a pure rename and a change that it finds too large may all come
with no patch and no counts. So the two versions are compared here, or the file is marked "missing".
"""

import base64
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice
from urllib.parse import quote

from nodbot.errors import Refused, ServiceError
from nodbot.i18n import t
from nodbot.nesting import from_json
from nodbot.tools import patches
from nodbot.tools.diffs import LARGEST, FileDiff, require_size
from nodbot.tools.forges.api import Declined, Json, Limited, Missing, TooLarge
from nodbot.tools.forges.github.api import NO_REF, GitHubApi, repo_path
from nodbot.tools.git import compare

MOST_FILES = 3000  # GitHub lists no more
DOWNLOADS = 200  # files whose two versions are fetched and compared here
_EMPTY = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"  # git's id for a file with nothing in it
_STATUS = {"added": "A", "removed": "D", "renamed": "R", "copied": "C"}
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|ico|pdf|zip|gz|jar|woff2?|[ot]tf|mp[34])$", re.I)


def read_file(api: GitHubApi, project: str, path: str, ref: str) -> bytes | None:
    if {"", ".", ".."} & set(path.split("/")):  # in an address, ".." would leave the repository
        return None
    address = f"{repo_path(project)}/contents/{quote(path, errors='surrogateescape')}"
    raw = {"Accept": "application/vnd.github.raw+json"}
    try:
        reply = api.read(address, {"ref": ref}, headers=raw, most=LARGEST)
    except Missing as error:
        if NO_REF in error.reply.said:
            raise Missing(t("forge.no_ref", project=project, ref=ref), error.reply) from None
        api.repository(project)
        return None
    if reply.headers.get("content-type", "").startswith("application/json"):
        # A folder, a submodule or a link that leads nowhere is described, whatever was asked for.
        with suppress(ValueError):
            match from_json(reply.body):
                case {"type": "file", "encoding": "base64", "content": str(content)}:
                    return base64.b64decode(content)
                case {"type": _, "sha": _} | [{"type": _, "sha": _}, *_]:
                    return None
    return reply.body


class Files:
    def __init__(self, api: GitHubApi, project: str, pull: Json) -> None:
        self._api, self._project, self._pull = api, project, pull
        self._path, self._head = repo_path(project), pull["head"]["sha"]
        self._tip: str = (pull.get("base") or {}).get("sha", "")
        self._downloads = 0
        self._trees: dict[str, dict[str, Json]] = {}

    @property
    def base(self) -> str:
        return self._merge_base or self._tip

    @cached_property
    def _merge_base(self) -> str | None:
        """The `base.sha` of a pull request is the target's tip, not where the diff starts."""
        ends = f"{self._tip}...{self._head}"
        # Only a comparison's first page carries its files.
        found = self._optional(f"{self._path}/compare/{ends}", per_page=1, page=2)
        return (found.get("merge_base_commit") or {}).get("sha") or None

    def read(self) -> tuple[list[FileDiff], bool]:
        """The files, and whether those are all."""
        listed = self._api.pages(f"{self._path}/pulls/{self._pull['number']}/files", per_page=100)
        files, size = [], 0
        for entry in islice(listed, MOST_FILES):
            files.append(self._file(entry))
            require_size(size := size + len(files[-1].patch))
        complete = self._pull.get("changed_files", 0) <= len(files) < MOST_FILES
        # A change of type is a removal and an addition, in either order.
        places = {file.path: at for at, file in enumerate(files)}
        files.sort(key=lambda file: (places[file.path], file.status != "D"))
        return patches.combine(files), complete

    def _file(self, entry: Json) -> FileDiff:
        status = _STATUS.get(entry.get("status"), "M")
        old_path = entry.get("previous_filename") if status in "RC" else None
        file, given = FileDiff(entry["filename"], status, old_path), None
        if patch := entry.get("patch"):
            with suppress(Refused):  # one damaged diff loses at most one file
                given = patches.with_hunks(file, patch.encode(errors="replace"))
            if given and "\ufffd" not in patch:  # which stands for bytes that are not UTF-8
                return given
        elif not (entry.get("additions") or entry.get("deletions")):
            if same := self._without_lines(file, entry.get("sha")):
                return same
            if _MEDIA.search(file.path):
                return replace(file, binary=True)
        return self._compared(file, entry) or given or replace(file, skip="missing")

    def _without_lines(self, file: FileDiff, blob: str | None) -> FileDiff | None:
        """The file, if it is empty, or if only its name or its mode has changed."""
        if file.status in "AD":
            return file if blob == _EMPTY else None
        old = self._tree(self.base).get(file.old_path or file.path)
        if not old or old["sha"] != blob:
            return None
        new = self._tree(self._head).get(file.path) or old
        return replace(file, old_mode=old["mode"], new_mode=new["mode"])

    def _tree(self, commit: str) -> dict[str, Json]:
        """One request tells any number of pure renames from hidden changes."""
        if commit not in self._trees:
            found = self._optional(f"{self._path}/git/trees/{commit}", recursive=1)
            self._trees[commit] = {entry["path"]: entry for entry in found.get("tree", ())}
        return self._trees[commit]

    def _compared(self, file: FileDiff, entry: Json) -> FileDiff | None:
        self._downloads += 1
        if self._downloads > DOWNLOADS:
            return None
        # A fork's commits are read from the target repository, so a deleted fork does no harm.
        old = b"" if file.status == "A" else self._version(file.old_path or file.path, self.base)
        new = b"" if file.status == "D" else self._version(file.path, self._head)
        if old is None or new is None:
            return None
        with suppress(Refused):
            made = file if old == new else patches.with_hunks(file, compare(old, new))
            counted = (made.added, made.removed) == (entry.get("additions"), entry.get("deletions"))
            if self._merge_base or counted or file.status == "A":
                return made
        return None

    def _version(self, path: str, commit: str) -> bytes | None:
        with suppress(Declined, TooLarge):
            return read_file(self._api, self._project, path, commit)
        return None

    def _optional(self, path: str, **query: int) -> Json:
        """A token may lack the right to it, and on a huge change it times out."""
        try:
            return self._api.get(path, **query)
        except Limited:
            raise
        except ServiceError:
            return {}
