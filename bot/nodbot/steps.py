"""The steps that a workflow yields. They only describe work; the engine does it."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Generator, Iterable, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NoReturn,
    ParamSpec,
    Self,
    TypeAlias,
    TypeVar,
    cast,
    overload,
)

from nodbot.cards import LARGEST, MOST_PARTS, Card, card_to_json, fits
from nodbot.durations import Duration, seconds
from nodbot.errors import ServiceError, StepFailed, WorkflowError
from nodbot.i18n import t
from nodbot.unyielded import Tracked

if TYPE_CHECKING:
    from typing_extensions import TypeForm

    from nodbot.people import Person

MOST_STEPS, MOST_MESSAGES = 50_000, 2000  # of one run
MOST_ATTEMPTS = 1000

T = TypeVar("T")
R = TypeVar("R")
T_co = TypeVar("T_co", covariant=True)
P = ParamSpec("P")
Names = str | Iterable[str]
ExceptionTypes = type[BaseException] | tuple[type[BaseException], ...]


class Step(Tracked, Generic[T_co]):
    """Anything that a workflow may yield. `yield from` gives its result, with its type."""

    kind: ClassVar[str]
    name = ""

    def __init__(self) -> None:
        super().__init__(type(self).__name__)

    def __iter__(self) -> Generator[Step[Any], Any, T_co]:
        return cast(T_co, (yield self))

    def __bool__(self) -> NoReturn:
        raise self._note.error()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Step):
            raise self._note.error()
        return self is other

    def __hash__(self) -> int:
        return id(self)

    def __format__(self, spec: str) -> NoReturn:
        raise self._note.error()

    def _misuse(self, problem: str) -> WorkflowError:
        self._mark_used()
        return WorkflowError(f"{self._note.place}: {problem}")

    def _card(self, content: str | Card) -> dict[str, Any]:
        try:
            if fits(content):
                return card_to_json(content)
        except (TypeError, AttributeError):
            raise self._misuse(t("workflow.bad_card")) from None
        raise self._misuse(t("limits.large_card", limit=LARGEST >> 20, parts=MOST_PARTS))

    def _seconds(self, duration: Duration) -> float:
        try:
            return seconds(duration)
        except ValueError as error:
            raise self._misuse(str(error)) from None


Flow: TypeAlias = Generator[Step[Any], Any, T]


@dataclass(frozen=True)
class Retry:
    attempts: int = 1
    delay: float = 1.0
    on: ExceptionTypes = Exception

    def most(self, type: str, least: int = 1) -> int:
        """Attempts in all. In a contract, that depends on the failure's `type`."""
        return max(self.attempts, least)

    def pause(self, failures: int, error: BaseException | None = None) -> float:
        """Seconds to wait after so many failures: doubling, up to ten minutes.

        A rate limit is waited out in one pause, if the tries that are left would last that long.
        """
        own = [self._doubled(n) for n in range(failures, min(self.attempts, failures + 100))]
        asked = (error.wait or 0) if isinstance(error, ServiceError) else 0
        return max(self._doubled(failures), asked if asked <= sum(own) else 0)

    def _doubled(self, failures: int) -> float:
        return min(self.delay * 2.0 ** min(failures - 1, 20), max(self.delay, 600))


class Work(Step[T_co]):
    """A step that can fail, and so can be tried again or given a time limit."""

    retries = Retry()
    time_limit: float | None = None

    def retry(
        self, attempts: int = 3, *, delay: Duration = 1, on: ExceptionTypes = Exception
    ) -> Self:
        """Try up to `attempts` times in all. The pause doubles each time, and survives restarts."""
        if type(attempts) is not int or not 1 <= attempts <= MOST_ATTEMPTS:
            raise self._misuse(t("workflow.bad_attempts", limit=MOST_ATTEMPTS))
        kinds = tuple(on) if isinstance(on, Iterable) else (on,)
        if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
            raise self._misuse(t("workflow.bad_retry_on"))
        self.retries = Retry(attempts, self._seconds(delay), kinds)
        return self

    def timeout(self, duration: Duration) -> Self:
        """Give up on an attempt after this long."""
        self.time_limit = self._seconds(duration)
        if not self.time_limit:
            raise self._misuse(t("workflow.zero_timeout"))
        return self


class Code(Work[T_co]):
    """A step that runs a function."""

    def __init__(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        super().__init__()
        if not callable(fn):
            raise self._misuse(t("workflow.not_callable", what=type(self).__name__))
        self.fn, self.args, self.kwargs = fn, args, kwargs
        self.name = function_name(fn)
        self.renamed = False

    def named(self, name: str) -> Self:
        """Call the step this in receipts. Its function may then be renamed while runs wait."""
        self.name, self.renamed = str(name), True
        return self


def function_name(fn: object) -> str:
    while isinstance(fn, partial):
        fn = fn.func
    return str(getattr(fn, "__name__", type(fn).__name__))


class Call(Code[T_co]):
    """Run code that is safe to repeat, plain or `async`.

    log = yield from Call(read_log, repo).retry().timeout("30s")
    """

    kind = "call"

    @overload
    def __init__(
        self: Call[R], fn: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    def __init__(
        self: Call[R], fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    def __init__(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        super().__init__(fn, args, kwargs)


class Effect(Code[T_co]):
    """Change the world, once.

    yield from Effect(push_tag, repo, version).check(find_tag)
    """

    kind = "effect"
    checker: Callable[..., Any] | None = None
    checker_takes_arguments = False

    @overload
    def __init__(
        self: Effect[R], fn: Callable[P, Awaitable[R]], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    @overload
    def __init__(
        self: Effect[R], fn: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
    ) -> None: ...
    def __init__(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        super().__init__(fn, args, kwargs)
        if not _accepts(fn, args, kwargs):  # as a failure it would look like an unknown outcome
            raise self._misuse(t("workflow.bad_arguments", name=self.name))

    def check(self, fn: Callable[..., T_co | Awaitable[T_co]]) -> Self:
        """Say how to find out whether it happened, should that be unknown.

        `fn` takes the effect's arguments, or none. It returns the effect's result, or raises
        `NotDone`.
        """
        self.checker = fn
        self.checker_takes_arguments = _accepts(fn, self.args, self.kwargs)
        if not self.checker_takes_arguments and not _accepts(fn, (), {}):
            raise self._misuse(t("workflow.bad_check"))
        return self


def _accepts(fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        inspect.signature(fn).bind(*args, **kwargs)
    except TypeError:
        return False
    except ValueError:  # some built-in functions have no signature
        pass
    return True


class Prompt(Work[T_co]):
    """Ask a model, and get an answer that fits `schema`. `data` is fenced off as untrusted.

    notes = yield from Prompt("Write release notes.", Notes, data=log)

    With `fresh`, the model is asked even if it has answered this very prompt before.
    """

    kind = "prompt"

    @overload
    def __init__(
        self: Prompt[str],
        text: str,
        *,
        data: object = None,
        name: str | None = None,
        model: str | None = None,
        fresh: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self: Prompt[R],
        text: str,
        schema: TypeForm[R],
        *,
        data: object = None,
        name: str | None = None,
        model: str | None = None,
        fresh: bool = False,
    ) -> None: ...
    def __init__(
        self,
        text: str,
        schema: Any = str,
        *,
        data: object = None,
        name: str | None = None,
        model: str | None = None,
        fresh: bool = False,
    ) -> None:
        super().__init__()
        self.text = text if isinstance(text, str) else str(text)
        self.schema, self.data, self.model, self.fresh = schema, data, model, fresh
        self.renamed = name is not None
        self.name = name or _headline(self.text)


class Delegate(Step[T_co]):
    """Have the agent of an MCP host do something with its own tools, once.

    report = yield from Delegate("Run the tests, and fix what fails.", Report)
    """

    kind = "delegate"

    @overload
    def __init__(self: Delegate[str], task: str) -> None: ...
    @overload
    def __init__(self: Delegate[R], task: str, schema: TypeForm[R]) -> None: ...
    def __init__(self, task: str, schema: Any = str) -> None:
        super().__init__()
        self.task, self.schema = str(task), schema
        self.name = _headline(self.task)
        if not self.name:
            raise self._misuse(t("mcp.empty_task"))


class AskUser(Step[T_co]):
    """Ask a person. The schema picks the control: buttons, a choice, text or a form.

        if (yield from AskUser("Tag v2?", approvers=["leads"], quorum=2)): ...

    For a choice, `yes` and `no` name the options that a typed "yes" and "no" mean. `labels` gives
    options their words: `{True: "Post"}`. `default` is text to start editing from.
    `escalate` is how long to wait, and who may answer too from then on. With `relay`, the agent of
    an MCP host may pass the answer on, which proves nothing about who gave it.
    """

    kind = "ask"

    @overload
    def __init__(
        self: AskUser[bool],
        question: str,
        *,
        details: str | Card = "",
        approvers: Names = (),
        quorum: int = 1,
        allow_starter: bool = True,
        expires: Duration | None = "7d",
        remind: Duration | None = None,
        escalate: tuple[Duration, Names] | None = None,
        to: Names = (),
        labels: Mapping[Any, str] | None = None,
        relay: bool = False,
    ) -> None: ...
    @overload
    def __init__(
        self: AskUser[R],
        question: str,
        schema: TypeForm[R],
        *,
        details: str | Card = "",
        approvers: Names = (),
        quorum: int = 1,
        allow_starter: bool = True,
        expires: Duration | None = "7d",
        remind: Duration | None = None,
        escalate: tuple[Duration, Names] | None = None,
        to: Names = (),
        labels: Mapping[Any, str] | None = None,
        relay: bool = False,
        yes: object = None,
        no: object = None,
        default: str = "",
    ) -> None: ...
    def __init__(
        self,
        question: str,
        schema: Any = bool,
        *,
        details: str | Card = "",
        approvers: Names = (),
        quorum: int = 1,
        allow_starter: bool = True,
        expires: Duration | None = "7d",
        remind: Duration | None = None,
        escalate: tuple[Duration, Names] | None = None,
        to: Names = (),
        labels: Mapping[Any, str] | None = None,
        relay: bool = False,
        yes: object = None,
        no: object = None,
        default: str = "",
    ) -> None:
        super().__init__()
        self.question, self.schema, self.details = str(question), schema, self._card(details)
        self._card(self.question)
        self.labels, self.yes, self.no, self.default = labels or {}, yes, no, default
        self.name, self.relay = _headline(self.question), bool(relay)
        if not self.name:
            raise self._misuse(t("workflow.empty_question"))
        if escalate is not None and not (isinstance(escalate, tuple | list) and len(escalate) == 2):
            raise self._misuse(t("workflow.bad_escalate"))
        self.policy: dict[str, Any] = {
            "approvers": _names(approvers),
            "quorum": quorum,
            "allow_starter": allow_starter,
            "expires": None if expires is None else self._seconds(expires),
            "remind": None if remind is None else self._seconds(remind),
            "escalate_after": self._seconds(escalate[0]) if escalate else None,
            "escalate_to": _names(escalate[1]) if escalate else [],
            "to": _names(to),
        }
        for name in ("expires", "remind"):
            if self.policy[name] == 0:
                raise self._misuse(t("workflow.zero_duration", name=name))


class Say(Step[None]):
    """Tell the conversation, or the channels and people in `to`.

    A later `Say` with the same `key` updates the message in place.
    """

    kind = "say"
    _notes: Mapping[str, Any] = {}  # they join its entry in the journal

    def __init__(self, message: str | Card, *, to: Names = (), key: str | None = None) -> None:
        super().__init__()
        self.card, self.to, self.key = self._card(message), _names(to), key and str(key)


class Sleep(Step[None]):
    """Wait, across restarts: seconds, a `timedelta`, or text such as "10m"."""

    kind = "sleep"

    def __init__(self, duration: Duration) -> None:
        super().__init__()
        past = isinstance(duration, timedelta) and duration < timedelta(0)  # deadline - ctx.now
        self.seconds = 0 if past else self._seconds(duration)
        self.name = f"{self.seconds:g}s"


class Parallel(Step[list[T]]):
    """Run `Call` and `Prompt` steps side by side, and get their results in list order.

    It finishes them all, then raises the first failure.
    """

    kind = "parallel"
    raises = True

    def __init__(self, steps: Iterable[Call[T] | Prompt[T]]) -> None:
        super().__init__()
        self.steps = list(islice(steps, MOST_STEPS + 1))  # replay refuses so many
        for step in self.steps:
            if not isinstance(step, Call | Prompt):
                raise self._misuse(t("workflow.bad_member", what=type(step).__name__))
            step._mark_used()

    def outcomes(self) -> Step[list[T | StepFailed]]:
        """Raise nothing: a step that failed gives its `StepFailed` in place of a result."""
        self.raises = False
        return cast("Step[list[T | StepFailed]]", self)


class Start(Step[str]):
    """Start another run, and get its id. There is at most one run of a workflow for each `key`."""

    kind = "start"
    _starter: Person | None = None  # in place of this run's
    _quiet = False  # its failure is told by someone else

    def __init__(
        self,
        workflow: Callable[..., Flow[Any]] | str,
        /,
        *args: Any,
        key: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        name = workflow if isinstance(workflow, str) else getattr(workflow, "name", None)
        if not name:
            raise self._misuse(t("workflow.bad_start"))
        self.name, self.args, self.kwargs, self.key = name, args, kwargs, key


def _names(names: Names) -> list[str]:
    return sorted({names} if isinstance(names, str) else {str(name) for name in names or ()})


def _headline(text: str) -> str:
    # Long enough that a secret in it is still whole when the name is masked, and then cut.
    return text.strip().partition("\n")[0][:1000]
