"""What a workflow may know about its run. All of it is the same live and on replay."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from nodbot import unyielded
from nodbot.durations import Duration, seconds
from nodbot.errors import WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.inputs import File
from nodbot.masking import Secret
from nodbot.people import Answer, Person

if TYPE_CHECKING:
    from nodbot.runtime.session import Session
    from nodbot.tools.box import Toolbox


class Tool:
    """Something configured, not data. Steps share it, and it counts by name in a fingerprint."""

    tool_name: str

    def __deepcopy__(self, memo: object) -> Self:
        return self


def steps_only(what: str) -> None:
    if unyielded.current.get() is not None:
        raise WorkflowError(t("workflow.steps_only", what=what))


@dataclass(frozen=True)
class Run:
    id: str
    workflow: str
    started: datetime


@dataclass(frozen=True)
class Model:
    """`context` is the size of its window, in tokens."""

    name: str
    context: int


# A host's window is far larger, but hosts cut a long reply of a tool short.
HOST = Model("MCP host", 16384)


class _Part(Tool):
    def __init__(self, session: Session) -> None:
        self._session = session
        self.tool_name = type(self).__name__.lower()


class Context(_Part):
    """Annotate a workflow's first parameter with it."""

    @property
    def run(self) -> Run:
        history = self._session.history
        return Run(history.id, history.workflow, self._time(history.started))

    @property
    def starter(self) -> Person:
        return self._session.history.starter

    @property
    def language(self) -> str:
        return self._session.history.language

    @property
    def now(self) -> datetime:
        """The time of the last recorded step. Use it in place of `datetime.now()`."""
        return self._time(self._session.replay.now)

    @property
    def answers(self) -> list[Answer]:
        """The answers so far, oldest first: who said what, when and where."""
        return [
            Answer(
                a["question"],
                a["value"],
                Person(**a["by"]),
                self._time(a["at"]),
                a["where"],
                a["comment"],
                a.get("how", ""),
            )
            for a in self._session.replay.answers
        ]

    @property
    def vars(self) -> Mapping[str, Any]:
        """`[vars]` from the settings. A run keeps each value that it has read."""
        return Vars(self._session)

    @property
    def model(self) -> Model | None:
        """The model that answers a `Prompt`, or None when there is none."""
        if self._session.history.hosted:
            return HOST
        found = self._session.read(" ".join(["model", *self._session.replay.workflows]))
        return Model(**found) if found else None

    @property
    def tools(self) -> Toolbox:
        """The configured tools, for use inside steps."""
        return self._session.setup.tools

    @property
    def memory(self) -> Memory:
        return Memory(self._session)

    @property
    def runs(self) -> Runs:
        return Runs(self._session)

    def secret(self, name: str) -> str:
        """The present value of `[secrets]` NAME. It is never stored, shown or sent to a model."""
        secrets = self._session.setup.settings.secrets
        if name not in secrets:
            raise WorkflowError(t("workflow.no_secret", name=name, hint=suggestion(name, secrets)))
        return Secret(name, secrets[name].get_secret_value())

    def save(self, name: str, content: str | bytes) -> File:
        """Keep a large result with the run, as a file. For use inside steps."""
        steps_only("ctx.save")
        return self._session.save(name, content)

    def _time(self, timestamp: float) -> datetime:
        return datetime.fromtimestamp(timestamp, self._session.zone)


class _NoVariable(WorkflowError, KeyError):
    __str__ = Exception.__str__  # a KeyError would quote it


class Vars(_Part, Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        found = self._session.read(f"vars.{name}")
        if found is None:  # TOML has no null
            raise _NoVariable(t("workflow.no_var", name=name))
        return found

    def __iter__(self) -> Iterator[str]:
        yield from self._session.read("vars")

    def __len__(self) -> int:
        return len(self._session.read("vars"))


class Memory(_Part):
    """JSON values that outlive runs and are shared by all of them. For use inside steps."""

    def get(self, key: str, default: Any = None) -> Any:
        steps_only("ctx.memory.get")
        return self._session.store.memory.get(key, default)

    def set(self, key: str, value: Any, *, expires: Duration | None = None) -> None:
        steps_only("ctx.memory.set")
        value = self._session.setup.masker.known(value)
        self._session.store.memory.set(key, value, _lifetime(expires))

    def delete(self, key: str) -> None:
        steps_only("ctx.memory.delete")
        self._session.store.memory.delete(key)

    def claim(self, key: str, *, expires: Duration | None = None) -> bool:
        """True for the one run that takes `key`, each time it asks; False for every other."""
        steps_only("ctx.memory.claim")
        return self._session.store.memory.claim(key, self._session.history.id, _lifetime(expires))


def _lifetime(expires: Duration | None) -> float | None:
    return None if expires is None else seconds(expires)


class Runs(_Part):
    """The runs that the starter may see, as `--json` prints them. For use inside steps."""

    def get(self, id: str) -> dict[str, Any] | None:
        steps_only("ctx.runs.get")
        return self._session.find_run(id)

    def list(
        self, *, workflow: str | None = None, status: str | None = None, limit: int = 100
    ) -> list[dict[str, Any]]:
        """Newest first, without their steps."""
        steps_only("ctx.runs.list")
        return self._session.list_runs(workflow, status, limit)
