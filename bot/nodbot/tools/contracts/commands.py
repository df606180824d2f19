"""A template as a command, and the workflow of a run that has kept one.

Every start of nodbot passes through here, so whatever is slow is imported when it is used.
"""

import inspect
import io
import re
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from nodbot import bundled
from nodbot.context import Context
from nodbot.definition import AnyWorkflow, Parameter, Workflow, command_name
from nodbot.errors import UsageError, WorkflowError
from nodbot.i18n import labelled, phrase, t
from nodbot.inputs import Scope
from nodbot.steps import Flow
from nodbot.textfiles import decode

if TYPE_CHECKING:
    from nodbot.settings import Settings
    from nodbot.tools.contracts.format import Param, Template

KEPT = "kept_contract"  # the one argument of a run that a template started
_TYPES = {"integer": int, "number": int | float, "boolean": bool, "any": Any}
_KEY = re.compile(
    r"^[\"']?(steps|params|(?:allowed|forbidden).?tools|retry.?policy|template)[\"' \t]*[:：]",
    re.I | re.M,
)


def is_template(path: Path) -> bool:
    """Two of a template's keys make one, even if it is broken. CI files have `steps` alone."""
    try:
        with path.open("rb") if path.is_file() else io.BytesIO() as file:
            keys = {
                key.lower() for key in _KEY.findall(decode(file.read(2**18)).replace("\r", "\n"))
            }
    except OSError:
        return False
    return len(keys) > 1 and "template" not in keys


def _named(name: str) -> Any:
    def interpret(ctx: Context, kept_contract: Any) -> Flow[Any]:
        from nodbot.tools.contracts.opening import Contract

        return (yield from _runbook().carry_out(ctx, Contract.model_validate(kept_contract)))

    interpret.__name__ = name
    return interpret


def keeper(name: str) -> AnyWorkflow:
    """It needs no file. Steps inside it are under that name's `[approvals]` and model."""
    return Workflow(_named(name), open=False, exclusive=None)


@cache
def _runbook() -> Any:
    from nodbot import loader

    return loader.load_module([bundled.WORKFLOWS], "contract.interpreter")


class Command(Workflow[..., Any]):
    """It only takes the arguments. Its runs are a `keeper`'s."""

    def __init__(self, path: Path, settings: "Settings | None" = None) -> None:
        self.path, self._settings = path, settings
        self._file = str(Path(path.parent.name, path.name))  # its mistakes are shown in chat too
        super().__init__(_named(command_name(path.stem)), open=False, exclusive=None)
        if not re.fullmatch(r"[^\W_][\w-]*", self.name):
            raise self._error(t("common.sentence", text=t("contract.bad_name")))

    @cached_property
    def template(self) -> "Template":
        from nodbot.tools.contracts import checking, reading

        return checking.template(reading.Source.read(self.path, self._file), self._settings)

    @property
    def help(self) -> str:
        params = self.template.params.items()
        lines = [labelled(name.upper(), p.description) for name, p in params if p.description]
        return "\n\n".join([phrase(self.template.description.strip()), "\n".join(lines)]).strip()

    @cached_property
    def parameters(self) -> list[Parameter]:
        found = [_parameter(name, param) for name, param in self.template.params.items()]
        found.sort(key=lambda parameter: parameter.keyword_only)
        return [*found, Parameter("dry_run", bool, False, True, False)]

    def keep(self, args: dict[str, Any], scope: Scope) -> dict[str, Any]:
        from nodbot.masking import Masker
        from nodbot.tools.contracts import opening

        def refuse(secret: object) -> str:
            raise UsageError(t("contract.typed_secret"))

        template, masker = self.template, Masker(scope.settings.secret_values())
        given = opening.sealed(template, opening.typed(template, args), masker, refuse)
        made = opening.contract(self.name, template, given, scope)
        made = made.model_copy(update={"dry_run": args.get("dry_run", False)})
        return {KEPT: made.model_dump(mode="json", by_alias=True)}

    def _error(self, problem: str) -> WorkflowError:
        return WorkflowError(f"{self._file}:1: {t('contract.file_name', problem=problem)}")


def _parameter(name: str, param: "Param") -> Parameter:
    literal: Any = Literal
    listed = param.enum and param.type != "any"
    kind: Any = literal[tuple(param.enum)] if listed else _TYPES.get(param.type, str)
    if param.required:
        kind = bool | str if kind is bool else kind  # a switch would be false if it were left out
        return Parameter(name, kind, inspect.Parameter.empty, False, False)
    nullable = param.default is None and kind is not Any
    return Parameter(name, kind | None if nullable else kind, param.default, True, False)
