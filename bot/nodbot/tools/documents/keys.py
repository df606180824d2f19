"""Keys such as `menu.items[0].title` and `hosts["a.example"].port`."""

import json
import re
from typing import Any

from nodbot.i18n import suggestion, t
from nodbot.tools.documents.nodes import DEEPEST, DocumentError

Route = list[str | int]
_QUOTED = r"""\"(?:[^"\\]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*"|'[^']*'"""
_PART = re.compile(rf"""\.?\[\s*({_QUOTED}|[0-9]+)\s*\]|\.({_QUOTED}|[^.\[\]"'][^.\[\]]*)""")
_INDEX = re.compile(r"[0-9]{1,9}")


def route(data: Any, key: str) -> Route:
    """Only the last part may be missing, so a slip adds no branch, and a revert leaves none."""
    parts = _parts(key.strip())
    if (found := _existing(data, parts)) is not None:
        return found
    found = []
    for part in parts:
        name = _name(data, part)
        above, last = spell(found) or t("documents.top"), len(found) == len(parts) - 1
        if data is None:  # as Helm's values have it before their first key
            raise DocumentError(t("documents.empty", name=above, key=part[:80]))
        if name is None:
            raise DocumentError(t("documents.no_keys", name=above, key=part[:80]))
        found.append(name)
        if holds(data, name):
            data = data[name]
        elif isinstance(name, int) and not (last and name == len(data)):
            raise DocumentError(t("documents.no_index", name=above, size=len(data)))
        elif not last:
            raise DocumentError(
                t("documents.no_parent", name=spell(found), hint=suggestion(part, data))
            )
    return found


def holds(data: Any, name: str | int) -> bool:
    return name < len(data) if isinstance(name, int) else name in data


def spell(found: Route) -> str:
    return "".join(
        f".{name}"
        if isinstance(name, str) and re.fullmatch(r"[\w-]+", name)
        else f"[{json.dumps(name, ensure_ascii=False)}]"
        for name in found
    ).removeprefix(".")


def _parts(key: str) -> list[str]:
    text, at, parts = key if key.startswith((".", "[")) else f".{key}", 0, list[str]()
    while key and at < len(text):
        if not (found := _PART.match(text, at)) or len(parts) == DEEPEST:
            raise DocumentError(t("documents.bad_key", key=key[:80]))
        part, at = found[1] or found[2], found.end()
        if part[0] == '"':
            parts.append(json.loads(part, strict=False))
        else:
            parts.append(part[1:-1] if part[0] == "'" else part.strip())
    return parts


def _name(data: Any, part: str) -> str | int | None:
    if isinstance(data, list) and _INDEX.fullmatch(part):
        return int(part)
    return part if isinstance(data, dict) else None


def _existing(data: Any, parts: list[str]) -> Route | None:
    """A key with dots in it, such as "editor.fontSize", is found without its quotes too."""
    if not parts:
        return []
    for count in range(1, len(parts) + 1):
        name = _name(data, ".".join(parts[:count]))
        if name is not None and holds(data, name):
            rest = _existing(data[name], parts[count:])
            if rest is not None:
                return [name, *rest]
    return None
