"""One use of a tool, as the steps that the interpreter yields."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from nodbot.context import Context
from nodbot.errors import NodbotError, NotDone
from nodbot.i18n import t
from nodbot.inputs import File, Scope
from nodbot.people import Person
from nodbot.steps import Retry, Say, Work
from nodbot.tools.contracts import actions, breaker, expressions, rehearsing, rules, sealing
from nodbot.tools.contracts.actions import failures
from nodbot.tools.contracts.actions.failures import Unanswered, Unreachable
from nodbot.tools.contracts.format import SHELL, TOOLS, Rules
from nodbot.tools.contracts.reading import Source
from nodbot.tools.contracts.rehearsing import Rehearsal
from nodbot.tools.documents import Node, Patch, State

W = TypeVar("W", bound=Work[Any])
LONGEST_WAIT = 600.0


@dataclass(frozen=True)
class _Policy(Retry):
    layers: Sequence[Rules] = ()

    def most(self, type: str, least: int = 1) -> int:
        """A conflict is not tried again as it stands: the change is previewed afresh."""
        kind = failures.kind(type)
        return 1 if kind == "conflict" else rules.attempts(self.layers, kind)

    def pause(self, failures: int, error: BaseException | None = None) -> float:
        asked = error.wait if isinstance(error, Unreachable | Unanswered) else 0
        return max(super().pause(failures), min(asked, LONGEST_WAIT))


def under(layers: list[Rules], step: W) -> W:
    step.retries = _Policy(rules.attempts(layers, "network"), layers=layers)
    return step


def recording(say: Say, record: dict[str, Any], *, passing: bool) -> Say:
    """See `audit.record`, and `Post.passing`."""
    say._notes = {"record": record, "passing": passing}
    return say


def wrong_tool(why: str) -> None:
    raise failures.WrongTool(why)


def give_up(ctx: Context, why: str, *, conflict: bool = False) -> None:
    """Fails, until a person retries it."""
    if ctx._session.replay.position not in breaker.retries(ctx):
        raise (failures.Conflict if conflict else failures.Invalid)(why)


def state_of(tool: str, result: Any) -> State:
    if tool in TOOLS:
        return State(result["exists"], result["value"])
    return State(True, result["output"] if tool.startswith(f"{SHELL}.") else result)


@dataclass(frozen=True)
class Use:
    """`step` tells one effect from another. `source` is the instance's file, if it has secrets."""

    ctx: Context
    step: str
    tool: str
    arguments: dict[str, Any]
    source: File | None

    def read(self) -> Any:
        target = self._admit()
        result = self.look(sealing.Vault(self.ctx))
        breaker.worked(self.ctx, target, self.tool)
        return result

    def read_for_model(self, pinned: list[str]) -> Any:
        """A model has nobody's right to name any path."""
        if "file" not in pinned and self.tool in TOOLS and "file" in self.arguments:
            with failures.named_failures():
                nobody = Scope(self.ctx.tools.settings, Person("", ""))
                found = actions.locate(nobody, str(self.arguments["file"]))
            return replace(self, arguments=self.arguments | {"file": str(found)}).read()
        return self.read()

    def look(self, vault: sealing.Vault) -> Any:
        """The result, whose secrets go into `vault`."""
        with failures.named_failures():
            if actions.find(self.ctx.tools.settings, self.tool).changes:
                raise failures.Denied(t("contract.now_changes", name=self.tool))
        own = self._vault()
        with self._scrubbed(own):
            result = actions.run(self.ctx, self.tool, own.open(self.arguments))
        result = own.scrub(result)
        if len(expressions.as_text(result)) > expressions.LONGEST:
            raise failures.Invalid(t("contract.large_value", limit=expressions.LONGEST >> 10))
        key = sealing.key_of(self.arguments)
        if self.tool in TOOLS or self.tool.startswith(f"{SHELL}."):
            return {name: vault.seal(part, key) for name, part in result.items()}
        return vault.seal(result, key)

    def rehearse(self, trial: rehearsing.Trial) -> Rehearsal:
        vault, secret_key = self._vault(), sealing.key_of(self.arguments)
        with self._scrubbed(vault), failures.named_failures():
            document, at = actions.load(self.ctx, self.tool, vault.open(self.arguments))
            seen = rehearsing.rehearse(vault, document, at, trial, secret_key)
            real = self._target()
        return replace(seen, real=real, name=actions.name_of(self.ctx.tools.settings, real))

    def identity(self, digest: str) -> str:
        """Of the items that the key goes through, which must still be those of the digest."""
        with self._scrubbed(vault := self._vault()), failures.named_failures():
            document, at = actions.load(self.ctx, self.tool, vault.open(self.arguments))
            found = document.identity(at.key)
        if vault.digest(found) != digest:
            raise failures.Conflict(t("contract.item_moved"))
        return found

    def count_failure(self) -> None:
        with suppress(NotDone):  # what cannot even be named has no breaker
            breaker.failed(self.ctx, self._target(), self.tool)

    def _vault(self) -> sealing.Vault:
        """It knows the secrets that the instance's file still has."""
        vault, wanted = sealing.Vault(self.ctx), sealing.marks(self.arguments)
        with suppress(NodbotError):
            if self.source and wanted:
                for value in _scalars(Source.read(self.source.path).at("params")):
                    vault.learn(value, wanted)
        return vault

    def _target(self) -> str:
        return actions.target(self.ctx, self.tool, self.arguments)

    def _admit(self) -> str:
        with self._scrubbed(sealing.Vault(self.ctx)):
            breaker.admit(self.ctx, target := self._target())
        return target

    @contextmanager
    def _scrubbed(self, vault: sealing.Vault) -> Iterator[None]:
        """An error is shown to others, who need neither a secret nor the server's paths."""
        try:
            yield
        except Exception as error:
            text, own = vault.scrub(str(error)), self.tool not in TOOLS
            text = actions.with_names(self.ctx.tools.settings, text, own=own)
            if text == str(error):
                raise
            base = NotDone if isinstance(error, NotDone) else Exception
            raise type(type(error).__name__, (base,), {})(text) from None


@dataclass(frozen=True)
class Change(Use):
    """An effect. With `old`, it is the previewed one, and happens only while that holds.

    `seen` is from the preview, and `patch` from that of the run that it reverts.
    """

    query: Use
    new: State
    old: State | None
    seen: Rehearsal
    patch: Patch | None

    def make(self) -> Any:
        target, vault = self._admit(), self._vault()
        with _unchanged():
            approved = self._approved()
            if (self.old and not self._checks_itself) or sealing.marks(self.arguments):
                now = self._now(vault)
                if self.old and not now.equals(self.old):
                    raise failures.Conflict(t("contract.moved"))
        with self._scrubbed(vault):
            result = actions.run(self.ctx, self.tool, self._opened(vault) | approved, self.step)
        if not self.old:
            breaker.worked(self.ctx, target, self.tool)
        return self._kept(vault, result)

    def check(self) -> Any:
        """A tool with no check of its own has happened if the new value is there."""
        vault = self._vault()
        checked = actions.find(self.ctx.tools.settings, self.tool).check is not None
        try:
            now = self._now(vault) if not checked or sealing.marks(self.arguments) else None
            if not checked:  # another item's value would say nothing about ours
                self._approved()
        except NotDone as error:  # that it could not look does not mean "not done"
            raise Unanswered(str(error)) from None
        if checked:
            with self._scrubbed(vault):
                given = vault.open(self.arguments, partly=True)
                result = actions.check(self.ctx, self.tool, given, self.step)
            return self._kept(vault, result)
        if now and self._is_new(now, vault):
            return None
        if now and self.old and now.equals(self.old):
            raise NotDone
        raise Unanswered(t("contract.neither"))

    def tidy(self) -> None:
        with suppress(NodbotError, NotDone):
            actions.tidy(self.ctx, self.tool, self.arguments)

    def read_back(self) -> None:
        vault = sealing.Vault(self.ctx)
        if not self._is_new(now := self._now(vault), vault):
            shown = expressions.as_text(now.value)[:200] if now.exists else t("contract.unset")
            raise failures.Failure(t("contract.not_written", value=shown))
        breaker.worked(self.ctx, self._target(), self.tool)

    @property
    def _checks_itself(self) -> bool:
        return "old" in self.arguments and self.tool in TOOLS

    def _approved(self) -> dict[str, Any]:
        """Arguments for our own tools, which compare the items again under their lock or ETag."""
        if self.old and self.seen.real and self.seen.real != self.query._target():
            raise failures.Conflict(t("contract.moved"))  # a link or the settings lead elsewhere
        ours, within = "value" in self.arguments and self.tool in TOOLS, None
        if self.seen.within and (self.old or ours):
            within = self.query.identity(self.seen.within)
        return {"within": within, "patch": self.patch} if ours else {}

    def _now(self, vault: sealing.Vault) -> State:
        return state_of(self.query.tool, self.query.look(vault))

    def _is_new(self, now: State, vault: sealing.Vault) -> bool:
        """A value that was given in the clear may be a secret once it is read from its key."""
        sealed = vault.seal(self.new.value, sealing.key_of(self.query.arguments))
        return now.equals(self.new) or now.equals(State(self.new.exists, sealed))

    def _opened(self, vault: sealing.Vault) -> dict[str, Any]:
        """History is for ever, so a message or a tag's name keeps its marks."""
        public = ("message", "name") if self.tool.startswith("git.") else ()
        return {k: v if k in public else vault.open(v) for k, v in self.arguments.items()}

    def _kept(self, vault: sealing.Vault, result: Any) -> Any:
        return None if self._checks_itself else vault.seal(vault.scrub(result))


def _scalars(node: Node) -> Iterator[Any]:
    if node.text is not None:
        yield from (node.value, node.text)
    else:
        for child in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _scalars(child)


@contextmanager
def _unchanged() -> Iterator[None]:
    """For the look before an effect: however that fails, the effect has not happened."""
    try:
        yield
    except NotDone:
        raise
    except Exception as error:
        network = failures.kind(type(error).__name__) == "network"
        raise (Unreachable if network else failures.Failure)(str(error)) from None
