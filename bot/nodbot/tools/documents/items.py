"""Which items of lists a key goes through, since an index says only where an item stands today."""

import json
import re
from collections.abc import Iterator
from typing import Any

from nodbot.tools.documents.keys import Route, holds

_NAMES = {"id", "uid", "uuid", "name", "username", "login", "email", "slug"}
_NAMING = _NAMES | {"kind", "namespace"}
# Nobody asked to see these, and one may be a secret that its key does not give away.
_PRIVATE = re.compile(r"value=|.*(?:key|hash)=.*\d", re.IGNORECASE)


def identity(data: Any, route: Route) -> str:
    """Empty if there is no list on the way. The value at `route` has no part in it."""
    found: list[Any] = []
    for _, own, others, around in _passed(data, route):
        if (names := _names(own)) and names not in map(_names, others):
            found.append(names)
        elif own and own not in others:
            found.append(own)
        else:  # only its place among the others tells it from them
            found.append([own, [_names(other) or other for other in around]])
    return json.dumps(found, sort_keys=True) if found else ""


def labels(data: Any, route: Route) -> Iterator[tuple[Route, dict[str, Any]]]:
    """For each item, the few fields by which a person knows it."""
    for at, own, others, _ in _passed(data, route):
        names = _names(own)
        if not names or names in map(_names, others):
            theirs = {pair for other in others for pair in _fields(other).items()}
            telling = (pair for pair in _fields(own).items() if pair not in theirs)
            names |= [(k, v) for k, v in telling if not _PRIVATE.match(f"{k}={v}"[:200])][:1]
        yield at, names


def without(data: Any, route: Route) -> Any:
    if not route:
        return None
    name, *rest = route
    if not isinstance(data, list if isinstance(name, int) else dict) or not holds(data, name):
        return data
    data = data.copy()
    if rest:
        data[name] = without(data[name], rest)
    else:
        del data[name]
    return data


def _passed(data: Any, route: Route) -> Iterator[tuple[Route, Any, list[Any], list[Any]]]:
    """Each item and the others, less the rest of the route, and then the others as they are."""
    for depth, name in enumerate(route, 1):
        inner, rest = data[name] if holds(data, name) else None, route[depth:]
        if isinstance(name, int):
            around = data[:name] + data[name + 1 :]
            yield route[:depth], without(inner, rest), [without(o, rest) for o in around], around
        data = inner


def _fields(item: Any) -> dict[str, Any]:
    """Kubernetes keeps an object's name under `metadata`."""
    if not isinstance(item, dict):
        return {}
    both = item | _fields(item.get("metadata")) | item
    return {name: value for name, value in both.items() if type(value) in (str, int)}


def _names(item: Any) -> dict[str, Any]:
    found = {name: value for name, value in _fields(item).items() if name.lower() in _NAMING}
    return found if _NAMES.intersection(map(str.lower, found)) else {}
