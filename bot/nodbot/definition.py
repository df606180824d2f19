"""`@workflow`: what a generator function tells us about itself."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, update_wrapper
from typing import Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from nodbot import unyielded
from nodbot.context import Context
from nodbot.errors import WorkflowError
from nodbot.i18n import phrase, t
from nodbot.inputs import Scope
from nodbot.steps import Flow

P = ParamSpec("P")
T = TypeVar("T")
Vet = Callable[[dict[str, Any], Scope], object]

# Names of later commands are kept free too, so that a workflow that loads today always will.
COMMANDS = frozenset({
    "answer", "approve", "cancel", "chat", "check", "demo", "doctor", "eval", "help", "init",
    "login", "mcp", "migrate", "no", "nodbot", "prompts", "reject", "resume", "retry", "run",
    "runs", "schedules", "serve", "show", "whoami", "worker", "yes",
    "cancel-run", "continue-run", "run-status",  # tools of the MCP server
})  # fmt: skip
FLAGS = frozenset({"config", "help", "json", "to"})


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Any
    default: Any
    keyword_only: bool
    variadic: bool

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty and not self.variadic

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")


def command_name(text: str) -> str:
    return text.strip("_").replace("_", "-").casefold()


class Workflow(Generic[P, T]):
    """A workflow. Calling it gives its generator, for `yield from` in another workflow."""

    def __init__(self, fn: Callable[P, Flow[T]], *, open: bool, exclusive: str | None) -> None:
        update_wrapper(self, fn)
        self.fn, self.open, self.exclusive = fn, open, exclusive
        self.name = command_name(fn.__name__)
        self.hidden = fn.__name__.startswith("_")  # other workflows start it; people do not
        self.personal = False  # see `nodbot.tools.personal`
        self.vet: Vet | None = None  # see `nodbot.tools.vetted`
        if not inspect.isgeneratorfunction(fn):
            raise self._error(t("workflow.not_generator"))
        if self.name in COMMANDS or not self.name:
            raise self._error(t("workflow.name_clash"))
        names = inspect.signature(fn).parameters
        for name, parameter in names.items():
            if name.casefold() in FLAGS:
                raise self._error(t("workflow.flag_clash", name=name))
            if parameter.kind is parameter.VAR_KEYWORD:
                raise self._error(t("workflow.kwargs", name=name))
        if exclusive is not None and exclusive not in names:
            raise self._error(t("workflow.bad_exclusive", name=exclusive))

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Flow[T]:
        return self._flow(unyielded.Tracked(self.fn.__name__), self.fn(*args, **kwargs))

    def _flow(self, call: unyielded.Tracked, flow: Flow[T]) -> Flow[T]:
        call._mark_used()
        inside = call._ledger.workflows if call._ledger else []
        inside.append(self.name)
        try:
            return (yield from flow)
        finally:
            inside.pop()

    @property
    def help(self) -> str:
        return phrase(inspect.getdoc(self.fn) or "")

    @property
    def summary(self) -> str:
        return " ".join(self.help.partition("\n\n")[0].split())

    @cached_property
    def _hints(self) -> dict[str, Any]:
        try:
            return get_type_hints(self.fn, include_extras=True)
        except Exception as error:
            raise self._error(t("workflow.bad_annotation", error=error)) from None

    @cached_property
    def takes_context(self) -> bool:
        first = next(iter(inspect.signature(self.fn).parameters), "")
        return self._hints.get(first) is Context

    @cached_property
    def parameters(self) -> list[Parameter]:
        """What a person can give. One with no annotation has its default's type, or is text."""
        found = []
        for p in list(inspect.signature(self.fn).parameters.values())[self.takes_context :]:
            plain = str if p.default is p.empty or p.default is None else type(p.default)
            kind: Any = self._hints.get(p.name, plain)
            if kind is Context:
                raise self._error(t("workflow.context_first"))
            variadic = p.kind is p.VAR_POSITIONAL
            found.append(
                Parameter(
                    p.name,
                    list[kind] if variadic else kind,
                    p.default,
                    p.kind is p.KEYWORD_ONLY,
                    variadic,
                )
            )
        return found

    def keep(self, args: dict[str, Any], scope: Scope) -> dict[str, Any]:
        """What a run stores, given its arguments as JSON."""
        if self.vet:
            self.vet(args, scope)
        return args

    def _error(self, problem: str) -> WorkflowError:
        code = getattr(self.fn, "__code__", None)
        place = unyielded.place(code.co_filename, code.co_firstlineno) if code else ""
        return WorkflowError(
            t("workflow.unusable", place=place, name=self.fn.__name__, problem=problem)
        )


AnyWorkflow = Workflow[..., Any]


@overload
def workflow(fn: Callable[P, Flow[T]], /) -> Workflow[P, T]: ...
@overload
def workflow(
    *, open: bool = False, exclusive: str | None = None
) -> Callable[[Callable[P, Flow[T]]], Workflow[P, T]]: ...
def workflow(fn: Any = None, /, *, open: bool = False, exclusive: str | None = None) -> Any:
    """Make a generator function a command. Its docstring is the help.

    `open=True` lets anyone in chat start it, unless `[access]` says otherwise. `exclusive="env"`
    queues runs that share that argument's value.
    """
    if fn is None:
        return lambda fn: Workflow(fn, open=open, exclusive=exclusive)
    return Workflow(fn, open=open, exclusive=exclusive)
