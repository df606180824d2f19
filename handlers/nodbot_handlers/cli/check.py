"""`nodbot check`: what would the present code do to waiting runs? It changes nothing."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from nodbot import bundled
from nodbot.app import App
from nodbot.errors import NodbotError, WorkflowError
from nodbot.i18n import shortened, speaking, t
from nodbot.people import TERMINAL, Conversation
from nodbot.runtime.forecast import forecast
from nodbot.tools.contracts.commands import Command
from nodbot_handlers import platforms
from nodbot_handlers.cli.checkup import Diagnosis, of_settings_and_workflows, publish
from nodbot_handlers.cli.output import Options


def run(options: Options, files: Sequence[str] = ()) -> int:
    """With `files`, only those contracts are checked."""
    reported: list[str] = []
    app = platforms.make_app(options.config, reported.append)
    with speaking(app.settings.language):
        found = _of_contracts(app, files) if files else _diagnoses(app, reported)
        return publish(options, app, found)


def _of_contracts(app: App, files: Sequence[str]) -> Iterator[Diagnosis]:
    if not files:
        return
    from nodbot.tools.contracts.instances import check_file

    setup = app.setup()
    scope = app.engine.scope(setup.access.operator(), Conversation(TERMINAL), Path.cwd())
    for file in files:
        try:
            yield Diagnosis(Path(file).name, "ok", check_file(setup.workflows, scope, file))
        except NodbotError as error:
            yield Diagnosis(Path(file).name, "problem", str(error))
    yield Diagnosis(t("contract.editors"), "ok", t("contract.schemas", path=bundled.CONTRACTS))


def _diagnoses(app: App, reported: list[str]) -> Iterator[Diagnosis]:
    yield from of_settings_and_workflows(app)
    paths = [w.path for w in app.setup().workflows.commands() if isinstance(w, Command)]
    yield from _of_contracts(app, [str(p) for p in paths if p.parent != bundled.CONTRACTS])
    runs = [h.id for status in ("waiting", "running") for h in app.store.histories(status=status)]
    for run in runs:
        yield _foresee(app, run)
    if not runs:
        yield Diagnosis("runs", "ok", t("check.none"))
    shown = {app.masker.text(problem.text) for problem in app.setup().workflows.problems}
    yield from (
        Diagnosis("state", "problem", text) for text in dict.fromkeys(reported) if text not in shown
    )


def _foresee(app: App, run: str) -> Diagnosis:
    journal = app.store.open(run)
    name = f"{run} ({shortened(journal.history.start['command'], 40)})"
    try:
        found = forecast(app.engine, journal)
    except WorkflowError as error:
        listed = str(error) in {problem.text for problem in app.setup().workflows.problems}
        return Diagnosis(name, "problem", t("check.no_code", error="" if listed else error).strip())
    if found.outcome == "resumes":
        return Diagnosis(name, "ok", t("check.resumes"))
    if found.outcome in ("blocks", "raises"):
        return Diagnosis(name, "problem", t("check.blocks", reason=found.reason))
    if found.outcome == "asks":
        return Diagnosis(name, "note", t("check.asks", step=found.reason))
    if found.outcome == "ends":
        return Diagnosis(name, "note", t("check.ends", step=found.reason))
    return Diagnosis(name, "note", t("check.rewinds", step=found.reason))
