"""A JSON Schema in the form that structured output takes, and the way back from its answers.

Strict mode closes every object and requires every key, so an optional field is sent as one that
may be null. What is left out here is still in the prompt, and is still validated.
"""

from collections.abc import Iterator, Set
from typing import Any

Schema = dict[str, Any]

# Not `pattern`: each server has its own dialect, and llama.cpp fails on \d or a missing anchor.
_KEPT = {
    *("type", "description", "enum", "minLength", "maxLength", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_FORMATS = ("date-time", "date", "time", "duration", "uuid")
_NULL = {"type": "null"}


class _Inexpressible(Exception):
    """A free-form dict, a tuple or `Any`."""


def strict(schema: Schema, kept: Set[str] = _KEPT) -> Schema | None:
    """None if strict mode cannot say what this schema says."""
    try:
        shared = {
            name: _convert(one, schema, kept) for name, one in schema.get("$defs", {}).items()
        }
        return _convert(schema, schema, kept) | ({"$defs": shared} if shared else {})
    except _Inexpressible:
        return None


def _convert(node: Schema, root: Schema, kept: Set[str]) -> Schema:
    if "$ref" in node:
        return {"$ref": node["$ref"]}  # it may have no other keyword beside it
    made = {key: value for key, value in node.items() if key in kept}
    if options := node.get("anyOf") or node.get("oneOf"):
        return made | {"anyOf": [_convert(option, root, kept) for option in options]}
    kind = node.get("type")
    if not kind or "prefixItems" in node or (kind == "object" and "properties" not in node):
        raise _Inexpressible
    if "const" in node:
        made["enum"] = [node["const"]]
    if node.get("format") in _FORMATS:
        made["format"] = node["format"]
    if kind == "array":
        made["items"] = _convert(node.get("items", {}), root, kept)
    if kind == "object":
        fields = {
            name: {"anyOf": [*_options(_convert(field, root, kept)), _NULL]}
            if _null_means_absent(name, node, root)
            else _convert(field, root, kept)
            for name, field in node["properties"].items()
        }
        made |= {"properties": fields, "required": list(fields), "additionalProperties": False}
    return made


def _options(node: Schema) -> list[Schema]:
    return list(node.get("anyOf", [node]))


def without_nulls(value: Any, root: Schema, node: Schema | None = None) -> Any:
    """Drops each null that stands for a field left out, so that the field gets its default.

    It also mends the case of a choice, which Anthropic does not hold to.
    """
    shapes = list(_shapes(root if node is None else node, root))
    if isinstance(value, list):
        items = {"anyOf": [shape["items"] for shape in shapes if "items" in shape]}
        return [without_nulls(item, root, items) for item in value]
    if isinstance(value, str):
        return _as_listed(value, shapes)
    if not isinstance(value, dict):
        return value
    shape = max(shapes, key=lambda shape: _likeness(value, shape), default={})
    others = shape.get("additionalProperties")
    others = others if isinstance(others, dict) else {}
    return {
        name: without_nulls(item, root, shape.get("properties", {}).get(name, others))
        for name, item in value.items()
        if item is not None or not _null_means_absent(name, shape, root)
    }


def _as_listed(value: str, shapes: list[Schema]) -> str:
    if any(s.get("type", "string") == "string" and "enum" not in s for s in shapes):
        return value  # other text is allowed too
    choices = [c for shape in shapes for c in shape.get("enum", ()) if isinstance(c, str)]
    alike = {choice for choice in choices if choice.casefold() == value.casefold()}
    return alike.pop() if len(alike) == 1 else value


def _null_means_absent(name: str, owner: Schema, root: Schema) -> bool:
    field = owner.get("properties", {}).get(name)
    if field is None or name in owner.get("required", ()):
        return False
    return not any(
        None in shape["enum"] if "enum" in shape else shape.get("type", "null") == "null"
        for shape in _shapes(field, root)
    )


def _shapes(node: Schema, root: Schema) -> Iterator[Schema]:
    """The alternatives that `node` allows, with references followed."""
    if "$ref" in node:
        yield from _shapes(root.get("$defs", {}).get(node["$ref"].rpartition("/")[2], {}), root)
    elif (options := node.get("anyOf", node.get("oneOf"))) is not None:
        for option in options:
            yield from _shapes(option, root)
    else:
        yield node


def _likeness(value: dict[str, Any], shape: Schema) -> tuple[bool, bool, int]:
    """Ranks a union's members: first by its tag, then by the keys that differ."""
    fields = shape.get("properties", {})
    tags = [value.get(name) == field["const"] for name, field in fields.items() if "const" in field]
    return shape.get("type") == "object", all(tags), -len(fields.keys() ^ value.keys())
