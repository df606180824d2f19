"""Contracts that come from an instance's file, or from an earlier run."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, cast

from nodbot.context import Context
from nodbot.definition import command_name
from nodbot.errors import UsageError
from nodbot.i18n import series, t
from nodbot.inputs import File, RunId, Scope
from nodbot.loader import Library
from nodbot.tools.contracts.commands import Command, is_template, keeper

if TYPE_CHECKING:
    from nodbot.tools.contracts.format import Instance
    from nodbot.tools.contracts.reading import Source


@dataclass(frozen=True)
class InstanceFile:
    """`cwd` is the operator's current folder, since the run may go on from another."""

    name: str
    file: File
    cwd: Path | None
    takes_upload: ClassVar[bool] = True
    has_default: ClassVar[bool] = False

    @classmethod
    def resolve(cls, text: str, scope: Scope) -> "InstanceFile":
        file = scope.file(text)
        return cls(file.name, file, scope.cwd)


def find_template(library: Library, source: "Source") -> "tuple[Instance, Command]":
    from nodbot.tools.contracts.format import Instance, nearest
    from nodbot.tools.contracts.reading import Mistake

    if source.is_template:
        source.refuse([Mistake([], t("contract.is_template"))])
    instance = source.as_a(Instance)
    name = command_name(instance.template.strip().removesuffix(".yaml").removesuffix(".yml"))
    if not isinstance(found := library.get(name), Command):
        known = [w.name for w in library.commands() if isinstance(w, Command)]
        why = t("contract.no_template", name=name[:60], hint=nearest(name, known))
        source.refuse([Mistake(["template"], library.problem(name) or why)])
    assert isinstance(found, Command)
    return instance, found


def check_file(library: Library, scope: Scope, name: str) -> str:
    """What the file is, in words. Raises whatever a run of it would, before its first step."""
    from nodbot.tools.contracts import checking, opening, rules
    from nodbot.tools.contracts.reading import Mistake, Source

    source = Source.read(path := Path(name).expanduser(), name)
    if source.is_template:
        template = checking.template(source, scope.settings)
        source.refuse(rules.contradictions(template))
        source.refuse([] if is_template(path) else [Mistake([], t("contract.unrecognised"))])
        return t("contract.fine_template", steps=series(step.id for step in template.steps))
    instance, command = find_template(library, source)
    given = opening.written(source, instance, template := command.template, scope)
    made = opening.contract(command.name, template, given, scope, path.absolute().parent)
    for step in made.steps:
        tool = getattr(step, "tool", "") if step.if_ is True else ""
        if tool and (why := rules.objection(made.rules, tool)):
            source.refuse([Mistake(["forbiddenTools"], t("contract.would_block", why=why))])
    return t("contract.fine_instance", name=command.name)


def read_instance(ctx: Context, given: InstanceFile, dry_run: bool) -> Any:
    """The contract, as JSON."""
    from nodbot.tools.contracts import opening, sealing
    from nodbot.tools.contracts.reading import Source

    session, file = ctx._session, given.file
    session.survey()  # others who may start `contract` may have no access to this template
    source = Source.read(file.path, file.name)
    instance, command = find_template(session.setup.workflows, source)
    session.setup.access.require_start(ctx.starter, command)
    scope = session.engine.scope(ctx.starter, session.history.conversation, given.cwd)
    template = command.template
    values = opening.written(source, instance, template, scope)
    values = opening.sealed(template, values, ctx.tools.masker, sealing.Vault(ctx).mark)
    beside = file.path.parent if Path(file.location).is_absolute() else None
    made = opening.contract(command.name, template, values, scope, beside)
    more = {"dry_run": dry_run, "source": file if sealing.marks(made.params) else None}
    return made.model_copy(update=more).model_dump(mode="json", by_alias=True)


def read_change(ctx: Context, run: str, dry_run: bool) -> Any:
    ctx._session.survey()
    scope = ctx._session.engine.scope(ctx.starter, ctx._session.history.conversation)
    return reverting(run, scope) | {"dry_run": dry_run}


def reverting(run: str, scope: Scope) -> dict[str, Any]:
    """The contract that reverts a run's change, as JSON."""
    from nodbot.tools.contracts import audit, checking, expressions, sealing
    from nodbot.tools.contracts.opening import Contract

    assert scope.engine
    history = scope.run(RunId.resolve(run, scope).id)
    if not (record := audit.record(history)):
        raise UsageError(t("contract.no_contract", run=history.id))
    access = scope.engine.setup().access
    access.require_start(scope.person, keeper(record["contract"]["template"]))
    if not history.ended:
        raise UsageError(t("contract.not_ended", run=history.id))
    if not record.get("written"):
        raise UsageError(t("contract.nothing_changed", run=history.id))
    if sealing.marks(record["old"]) - sealing.marks(record["new"]):
        raise UsageError(t("contract.old_secret", run=history.id))
    done = Contract.model_validate(record["contract"])
    query, diff, _, modify = (cast(Any, done.steps[at]) for at in checking.roles(done.steps))
    params, new = dict(done.params), ("steps", diff.id, "new")
    carriers: list[tuple[str, ...]] = [new]
    # Conditions, messages and later steps must see the value that is written now.
    name = expressions.parameter(diff.diff.new)
    finds = [parts[:2] for parts in expressions.names(query.with_)]
    if name and name not in done.paths and ("params", name) not in finds:
        params[name] = record["old"]["value"]
        carriers.append(("params", name))
    follows = any(n[: len(c)] == c for n in expressions.names(modify.with_) for c in carriers)
    if not follows and not done.tools[modify.tool].writes:
        raise UsageError(t("contract.one_way", step=modify.id, name=".".join(new)))
    undo = {"run": history.id} | {key: record[key] for key in ("old", "new", "before", "seen")}
    return {**record["contract"], "params": params, "undo": undo, "source": None}
