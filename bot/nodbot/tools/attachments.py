"""Files that are sent together. They arrive without their folders, and may link to each other."""

import posixpath
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePosixPath
from urllib.parse import quote, unquote

_PAGES = (".md", ".markdown", ".html", ".htm")
# The target of a link in Markdown, of a reference there, or of an attribute in HTML.
_TARGET = re.compile(
    r"""(\]\(<?|^\[[^\]\n]{1,200}\]: <?|\b(?:src|href)=["'])"""
    r"""([^\n"'<>)#]{1,600}?)(?= ?["']|[>)#]|\r?$)""",
    re.M,
)


def is_page(name: str) -> bool:
    return name.lower().endswith(_PAGES)


def flattened(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """The same files under names with no folder, and with their links mended to match."""
    names = _flat_names(list(files))
    return {
        names[path]: _relinked(content, path, names) if is_page(path) else content
        for path, content in files.items()
    }


def _flat_names(paths: list[str]) -> dict[str, str]:
    """The last part of each, or all its parts where another file has the same."""
    uses = Counter(PurePosixPath(path).name.casefold() for path in paths)
    names: dict[str, str] = {}
    for path in paths:
        name = PurePosixPath(path).name
        name = name if uses[name.casefold()] == 1 else path.replace("/", "_")
        while name.casefold() in map(str.casefold, names.values()):
            name = f"_{name}"
        names[path] = name
    return names


def _relinked(content: bytes, path: str, names: Mapping[str, str]) -> bytes:
    def mend(link: re.Match[str]) -> str:
        target = unquote(link[2])
        name = names.get(posixpath.normpath(posixpath.join(posixpath.dirname(path), target)))
        if name is None or name == target:
            return link[0]
        return link[1] + re.sub(r"[ %#()']", lambda found: quote(found[0]), name)

    text = content.decode(errors="surrogateescape")
    return _TARGET.sub(mend, text).encode(errors="surrogateescape")
