"""What makes a step the same step: its kind, its name, and its arguments as canonical JSON.

Nothing here may depend on the process, the module's path or the version of Python, or waiting runs
would be rewound for no reason. A function counts by its name and the values that it closes over,
not by its body. A lambda has no name, so the names and constants in it stand in.
"""

import copy
import dataclasses
import dis
import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Set
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from types import BuiltinFunctionType, CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel, SecretStr

from nodbot.context import Tool
from nodbot.definition import Workflow
from nodbot.errors import StepFailed
from nodbot.i18n import t
from nodbot.masking import Masker, Secret
from nodbot.nesting import DEEPEST
from nodbot.replay import questions
from nodbot.replay.history import Json
from nodbot.steps import AskUser, Code, Delegate, Prompt, Sleep, Start, Step

_SPELT = (str, PurePath, Decimal, UUID, timedelta, range, int, float)  # they count as their text


class Identity(NamedTuple):
    kind: str
    name: str
    fingerprint: str
    arguments: str


class NotData(Exception):
    """Carries the name of the type."""


def identify(step: Step[Any], masker: Masker) -> Identity:
    try:
        arguments = masker.known(_arguments(step))
    except NotData as error:
        raise step._misuse(t("workflow.not_data", name=step.name[:60], type=error)) from None
    name = masker.known(step.name)
    text = _dump(arguments)
    digest = hashlib.sha256(f"{step.kind}\0{name}\0{text}".encode(errors="surrogatepass"))
    return Identity(step.kind, name, digest.hexdigest()[:32], text)


def predates_secret(fingerprint: str, step: Step[Any], masker: Masker) -> bool:
    """Whether this very step had that fingerprint, before a value in it was made a secret."""
    return any(identify(step, fewer).fingerprint == fingerprint for fewer in masker.earlier())


def _arguments(step: Step[Any]) -> Json:
    if isinstance(step, Code):
        carried = _carried(step.fn, (), named=step.renamed)
        return _call(step.args, step.kwargs) | ({"with": carried} if carried else {})
    if isinstance(step, Prompt):
        text = None if step.renamed else str(step.text)
        return {"text": text, "data": canonical(step.data), "model": step.model}
    if isinstance(step, AskUser):
        # When it reminds or expires is no part of what was approved; who may approve is. The
        # control stands for the schema, whose spelling changes with the version of pydantic.
        rules = {k: step.policy[k] for k in ("approvers", "quorum", "allow_starter", "escalate_to")}
        relay = {"relay": True} if step.relay else {}
        return questions.describe(step) | rules | relay | {"schema": None}
    if isinstance(step, Delegate):
        return {"task": step.task}
    if isinstance(step, Start):
        return _call(step.args, step.kwargs) | {"key": canonical(step.key)}
    assert isinstance(step, Sleep)
    return step.seconds


def _call(
    args: tuple[Any, ...], kwargs: dict[str, Any], inside: tuple[int, ...] = ()
) -> dict[str, Json]:
    given = {"args": list(args), "kwargs": kwargs}
    return {name: canonical(part, inside) for name, part in given.items() if part}


_dump = json.JSONEncoder(sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode


def canonical(value: Any, inside: tuple[int, ...] = ()) -> Json:
    """JSON that is equal for equal values, in any process. Raises `NotData`."""
    if value is None or type(value) in (str, int, bool, float):
        return value
    if isinstance(value, Step):
        raise value._note.error()
    if id(value) in inside:
        return {"$cycle": inside.index(id(value))}
    if len(inside) > DEEPEST:
        raise NotData(t("workflow.too_deep", limit=DEEPEST))
    inside = (*inside, id(value))
    if isinstance(value, Secret):
        return {"$secret": value.name}
    if isinstance(value, Tool):
        return {"$tool": value.tool_name}
    if isinstance(value, Enum):
        return canonical(value.value, inside)
    if isinstance(value, list | tuple):
        return [canonical(item, inside) for item in value]
    if isinstance(value, Mapping):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: canonical(item, inside) for key, item in value.items()}
        return {"$map": sorted((canonical(pair, inside) for pair in value.items()), key=_dump)}
    if isinstance(value, Set):
        return {"$set": sorted((canonical(item, inside) for item in value), key=_dump)}
    if isinstance(value, BaseModel):
        return canonical(dict(value), inside)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {
            f.name: canonical(getattr(value, f.name), inside) for f in dataclasses.fields(value)
        }
    return _special(value, inside)


def _special(value: Any, inside: tuple[int, ...]) -> Json:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, _SPELT) or type(value).__module__ == "pydantic.networks":  # or a URL
        return str(value)
    if isinstance(value, bytes | bytearray):
        return {"$bytes": hashlib.sha256(value).hexdigest()}
    if isinstance(value, SecretStr):
        return {"$secret": ""}
    if isinstance(value, re.Pattern):
        return {"$pattern": str(value.pattern)}
    if isinstance(value, StepFailed):
        return {"$failure": [value.type, value.message]}
    if isinstance(value, ModuleType | type | Workflow):
        return {"$code": value.__name__.rpartition(".")[2]}  # type: ignore[union-attr]
    if isinstance(value, FunctionType | MethodType | BuiltinFunctionType | partial):
        name = getattr(value, "__name__", None) or canonical(getattr(value, "func"), inside)  # noqa: B009
        return {"$code": name, **_carried(value, inside)}
    raise NotData(type(value).__name__)


def _carried(fn: Any, inside: tuple[int, ...], *, named: bool = False) -> dict[str, Json]:
    """The values that travel with a callable."""
    if isinstance(fn, partial):
        inner = _carried(fn.func, inside, named=named)
        return _call(fn.args, fn.keywords, inside) | ({"with": inner} if inner else {})
    if isinstance(fn, MethodType | BuiltinFunctionType):
        unbound = fn.__self__ is None or isinstance(fn.__self__, ModuleType)
        return {} if unbound else {"self": canonical(fn.__self__, inside)}
    if hasattr(fn, "__wrapped__"):  # a decorator's own state is not an argument
        return _carried(fn.__wrapped__, inside, named=named)
    if isinstance(fn, type):
        return {}
    if not isinstance(fn, FunctionType):
        has_state = hasattr(fn, "__dict__") or hasattr(fn, "__slots__")
        return {"self": canonical(fn, inside)} if has_state else {}
    if not fn.__closure__ and "<" not in fn.__qualname__ + fn.__name__:
        return {}
    carried: dict[str, Any] = {"closure": dict(_closure(fn))}
    if fn.__name__ == "<lambda>" and not named:
        carried["mentions"] = _mentions(fn.__code__)
    if "<" in fn.__qualname__:
        carried["defaults"] = [*(fn.__defaults__ or ()), *(fn.__kwdefaults__ or {}).items()]
    return {name: canonical(part, (*inside, id(fn))) for name, part in carried.items() if part}


def _closure(fn: FunctionType) -> Iterator[tuple[str, Any]]:
    for name, cell in zip(fn.__code__.co_freevars, fn.__closure__ or (), strict=True):
        try:
            yield name, cell.cell_contents
        except ValueError:  # not assigned yet
            continue


@lru_cache(maxsize=1024)
def _mentions(code: CodeType) -> list[str]:
    """A set, because versions of Python differ in the order and nesting of these."""
    found, waiting = set[str](), list[Any]([code])
    while waiting:
        part = waiting.pop()
        if isinstance(part, CodeType):
            small = [i.argval for i in dis.get_instructions(part) if i.opname == "LOAD_SMALL_INT"]
            waiting += [*part.co_names, *part.co_consts, *small]
        elif isinstance(part, tuple | frozenset):
            waiting += part
        elif isinstance(part, slice):
            waiting += [part.start, part.stop, part.step]
        elif part is not None:
            found.add(repr(part) if isinstance(part, bytes) else str(part))
    return sorted(found)


def detach(value: Any, memo: dict[int, Any]) -> Any:
    """A copy for a step to use, closures included.

    On replay the step does not run, so nothing that it changes in place may reach the workflow.
    """
    if value is None or type(value) in (str, int, bool, float):
        return value
    if id(value) in memo:
        return memo[id(value)]
    if isinstance(value, partial):
        return partial(
            detach(value.func, memo),
            *copy.deepcopy(value.args, memo),
            **copy.deepcopy(value.keywords, memo),
        )
    if isinstance(value, BuiltinFunctionType) and isinstance(value.__self__, list | dict | set):
        return getattr(copy.deepcopy(value.__self__, memo), value.__name__)
    if isinstance(value, ModuleType | Workflow | StepFailed) or hasattr(value, "__wrapped__"):
        return value
    if not isinstance(value, FunctionType):
        return copy.deepcopy(value, memo)
    if "<" not in value.__qualname__:
        return value
    cells = {name: CellType() for name in value.__code__.co_freevars}
    twin = memo[id(value)] = FunctionType(
        value.__code__, value.__globals__, value.__name__, None, tuple(cells.values())
    )
    twin.__defaults__ = value.__defaults__ and tuple(detach(v, memo) for v in value.__defaults__)
    twin.__kwdefaults__ = copy.deepcopy(value.__kwdefaults__, memo)
    for name, content in _closure(value):
        cells[name].cell_contents = detach(content, memo)
    return twin
