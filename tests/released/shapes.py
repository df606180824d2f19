"""Signatures, types and JSON as lines, spelt the same by every Python and every pydantic."""

import ast
import dataclasses
import inspect
import json
import textwrap
from collections.abc import Mapping
from datetime import datetime
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, ClassVar, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import BaseModel

REQUIRED = " (required)"
_PLAIN = {bool: "boolean", int: "integer", float: "number", str: "string", NoneType: "null"}
_PLAIN |= {PurePath: "string", datetime: "time"}
_ITEMS = {"items": "[]", "additionalProperties": ".NAME"}


def default(value):
    """As the end of a line. It is empty for what has no spelling that lasts."""
    if inspect.isclass(value) and value.__module__ == "builtins":
        return f" = {value.__name__}"
    try:
        return f" = {json.dumps(value, ensure_ascii=False)}"
    except TypeError:
        return ""


def signature(name, function):
    """A line for each parameter, so that one more keyword changes none."""
    yield name
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for number, p in enumerate(given, 1):
        if stars := {p.VAR_POSITIONAL: "*", p.VAR_KEYWORD: "**"}.get(p.kind):
            yield f"{name} {stars}{p.name}"
        else:
            place = "" if p.kind is p.KEYWORD_ONLY else f"#{number}:"
            ending = REQUIRED if p.default is p.empty else default(p.default)
            yield f"{name} {place}{p.name}{ending}"


def of_type(path, kind, *, given=False, inside=()):
    """Each key under `path`, and each type or value that it may have.

    What is `given` to nodbot also has its default, or is required.
    """
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        yield from (f"{path}: {json.dumps(part, ensure_ascii=False)}" for part in parts)
    elif origin in (Annotated, Union, UnionType):
        for part in parts[:1] if origin is Annotated else parts:
            if not (given and part is NoneType):
                yield from of_type(path, part, given=given, inside=inside)
    elif inspect.isclass(origin):
        step, parts = (".NAME", parts[1:]) if issubclass(origin, Mapping) else ("[]", parts)
        for part in parts:
            yield from of_type(path + step, part, given=given, inside=inside)
    elif inspect.isclass(kind) and kind not in inside:
        if plain := next((word for base, word in _PLAIN.items() if issubclass(kind, base)), ""):
            yield f"{path}: {plain}"
        for name, inner, ending in _fields(kind):
            yield f"{path}.{name}{ending if given else ''}"
            yield from of_type(f"{path}.{name}", inner, given=given, inside=(*inside, kind))


def _fields(kind):
    if issubclass(kind, BaseModel):
        hints = get_type_hints(kind)
        for name, field in kind.model_fields.items():
            unset = "" if field.default in (None, [], {}) else default(field.default)
            yield field.alias or name, hints[name], REQUIRED if field.is_required() else unset
    elif dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"):
        hints = get_type_hints(kind).items()
        yield from ((name, hint, "") for name, hint in hints if get_origin(hint) is not ClassVar)


def of_schema(path, schema):
    """The same for a JSON Schema that is written by hand, or shipped as a file."""
    if not isinstance(schema, dict):
        return
    if "$ref" in schema:
        yield f"{path}: {schema['$ref'].rpartition('/')[2]}"
    if values := schema.get("enum") or ([schema["const"]] if "const" in schema else []):
        yield from (f"{path}: {json.dumps(value, ensure_ascii=False)}" for value in values)
    elif schema.get("type") in _PLAIN.values():
        yield f"{path}: {schema['type']}"
    for name, inner in schema.get("properties", {}).items():
        unset = default(inner["default"]) if "default" in inner else ""
        yield f"{path}.{name}{REQUIRED if name in schema.get('required', ()) else unset}"
        yield from of_schema(f"{path}.{name}", inner)
    for word, step in _ITEMS.items():
        yield from of_schema(path + step, schema.get(word))
    for inner in (*schema.get("anyOf", ()), *schema.get("oneOf", ())):
        yield from of_schema(path, inner)
    for name, inner in schema.get("$defs", {}).items():
        yield from of_schema(f"{path} {name}", inner)


def source(code):
    return ast.parse(textwrap.dedent(inspect.getsource(code)))


def written(path, node):
    """The keys that this code puts into dicts, where JSON is built by hand and has no type."""
    found = {}
    if isinstance(node, ast.Dict):
        found = dict(zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
        found = {node.targets[0].slice: node.value}
    elif isinstance(node, ast.DictComp):
        listed = [g.iter for g in node.generators if ast.unparse(g.target) == ast.unparse(node.key)]
        found = {key: node.value for keys in listed for key in getattr(keys, "elts", ())}
        found = found or {node.key: node.value}
    elif isinstance(node, ast.AugAssign) and isinstance(node.op, ast.Add):
        found = {ast.Constant(ast.unparse(node.target)): node.value}
    for key, value in found.items():
        if named := key and f"{path}.{key.value if isinstance(key, ast.Constant) else 'NAME'}":
            yield named
        yield from written(named or path, value)  # `**more` has no key
    for inner in () if found else ast.iter_child_nodes(node):
        yield from written(path + "[]" * isinstance(node, ast.ListComp), inner)
