"""Values to JSON and back, by their declared type."""

import copy
import dataclasses
import inspect
import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, SimpleNamespace
from typing import Any, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from nodbot import nesting
from nodbot.errors import WorkflowError
from nodbot.i18n import clauses, labelled, t
from nodbot.replay.history import Json
from nodbot.validation import reword

LARGEST = 32 * 2**20
_BYTES = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class Unstorable(WorkflowError):
    """A value would not come back from JSON as it went in."""


def adapter(kind: Any) -> TypeAdapter[Any]:
    try:
        hash(kind)
    except TypeError:
        return _adapter.__wrapped__(kind, "")
    # Literal["a", "b"] equals Literal["b", "a"]; its repr does not.
    return _adapter(kind, repr(kind))


@lru_cache(maxsize=512)
def _adapter(kind: Any, spelling: str) -> TypeAdapter[Any]:
    try:
        try:
            return TypeAdapter(kind, config=_BYTES)
        except PydanticUserError:  # a model or dataclass brings its own configuration
            return TypeAdapter(kind)
    except Exception:
        raise Unstorable(t("workflow.bad_type", type=type_name(kind))) from None


def json_schema(kind: Any) -> dict[str, Any]:
    try:
        return copy.deepcopy(_json_schema(adapter(kind)))
    except PydanticUserError:
        raise Unstorable(t("workflow.bad_type", type=type_name(kind))) from None


@lru_cache(maxsize=512)
def _json_schema(codec: TypeAdapter[Any]) -> dict[str, Any]:
    return codec.json_schema()


def holds(kind: Any, wanted: tuple[type, ...], seen: tuple[Any, ...] = ()) -> bool:
    """Whether a value of this type can have one of the `wanted` classes somewhere inside it."""
    if any(kind is other for other in seen):
        return False
    # What stands behind a generic class, a NewType, a type alias or a type variable counts too.
    behind = ("__origin__", "__supertype__", "__value__", "__bound__")
    parts = [*get_args(kind), *getattr(kind, "__constraints__", ())]
    parts += filter(None, (getattr(kind, name, None) for name in behind))
    if isinstance(kind, type):
        if issubclass(kind, wanted):
            return True
        if issubclass(kind, BaseModel):
            parts += [field.annotation for field in kind.model_fields.values()]
        else:
            with suppress(Exception):
                parts += get_type_hints(kind).values()
    return any(holds(part, wanted, (*seen, kind)) for part in parts)


def type_name(kind: Any) -> str:
    return kind.__name__ if isinstance(kind, type) else str(kind).replace("typing.", "")


def encode(value: object, kind: Any) -> Json:
    """The JSON for `value`, having checked that `decode` gives an equal value back."""
    if kind in (Any, type(value)) and (value is None or type(value) in (int, bool)):
        return value
    codec = adapter(kind)
    require_shallow(value)
    try:
        text = codec.dump_json(value, warnings=False, by_alias=True, round_trip=True)
        require_size(text)
        back = codec.validate_json(text)
    except ValidationError as error:
        raise Unstorable(
            t("workflow.wrong_type", type=type_name(kind), problem=explain(error))
        ) from None
    except (ValueError, TypeError, RecursionError) as error:
        raise Unstorable(t("workflow.not_json", problem=error)) from None
    if back != value:
        raise Unstorable(t("workflow.changes_in_json", problem=_culprit(value, back)))
    return json.loads(text)


def require_shallow(value: object) -> None:
    try:
        nesting.check(value)
    except nesting.TooDeep:
        raise Unstorable(t("limits.deep_value", limit=nesting.DEEPEST)) from None


def require_size(text: bytes) -> None:
    if len(text) > LARGEST:
        size = math.ceil(len(text) / 2**20)
        raise Unstorable(t("workflow.too_large", size=size, limit=LARGEST >> 20))


def decode(stored: Json, kind: Any) -> Any:
    """A fresh value, which the caller may change. Raises `ValidationError`."""
    if kind in (Any, type(stored)) and not isinstance(stored, list | dict):
        return stored
    return adapter(kind).validate_json(json.dumps(stored))


def _culprit(value: Any, back: Any) -> str:
    """Names the innermost part that changed, without its content, which may be a secret."""
    if type(value) is type(back):
        if isinstance(value, BaseModel) or dataclasses.is_dataclass(value):
            value, back = (getattr(v, "__dict__", v) for v in (value, back))
        if isinstance(value, dict):
            for key in value:
                if key not in back:
                    return t("workflow.a_key", type=type(key).__name__)
                if value[key] != back[key]:
                    return _culprit(value[key], back[key])
        elif isinstance(value, list | tuple):
            for one, other in zip(value, back, strict=False):
                if one != other:
                    return _culprit(one, other)
    if isinstance(value, float):
        return t("workflow.a_float", value=str(value).replace("nan", "NaN"))
    return t("workflow.a_value", type=type(value).__name__)


def problems(error: ValidationError) -> dict[str, str]:
    """What is wrong, by field. The key for the value as a whole is empty."""
    return {".".join(map(str, e["loc"])): reword(e) for e in error.errors()}


def explain(error: ValidationError) -> str:
    found = list(problems(error).items())[:5]
    return clauses(labelled(where, what) for where, what in found)


def return_type(fn: Callable[..., Any]) -> Any:
    """What `fn` says that it returns. Its other annotations need not be readable."""
    while isinstance(fn, partial):
        fn = fn.func
    if isinstance(fn, type):
        return fn
    if hasattr(fn, "__wrapped__"):
        fn = inspect.unwrap(fn)
    elif not (isinstance(fn, FunctionType) or inspect.isroutine(fn)):  # the first test is quicker
        fn = inspect.unwrap(type(fn).__call__)
    try:
        declared = getattr(fn, "__annotations__", {}).get("return", Any)
        if isinstance(declared, type):
            return declared
        only = SimpleNamespace(__annotations__={"return": declared})
        return get_type_hints(only, getattr(fn, "__globals__", {}), include_extras=True)["return"]
    except NameError:
        return Any
