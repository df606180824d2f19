"""`nodbot check`: what would the present code do to waiting runs? It changes nothing."""

from collections.abc import Iterator

from nodbot.app import App
from nodbot.errors import WorkflowError
from nodbot.i18n import speaking, t
from nodbot.runtime.forecast import forecast
from nodbot_handlers import platforms
from nodbot_handlers.cli.findings import Finding, of_settings_and_workflows, publish
from nodbot_handlers.cli.output import Options


def run(options: Options) -> int:
    reported: list[str] = []
    app = platforms.make_app(options.config, reported.append)
    with speaking(app.settings.language):
        return publish(options, app, _findings(app, reported))


def _findings(app: App, reported: list[str]) -> Iterator[Finding]:
    yield from of_settings_and_workflows(app)
    runs = [h.id for status in ("waiting", "running") for h in app.store.histories(status=status)]
    for run in runs:
        yield _foresee(app, run)
    if not runs:
        yield Finding("runs", "ok", t("check.none"))
    shown = {app.masker.text(problem.text) for problem in app.setup().workflows.problems}
    yield from (
        Finding("state", "problem", text) for text in dict.fromkeys(reported) if text not in shown
    )


def _foresee(app: App, run: str) -> Finding:
    journal = app.store.open(run)
    name = f"{run} ({journal.history.start['command'][:40]})"
    try:
        found = forecast(app.engine, journal)
    except WorkflowError as error:
        listed = str(error) in {problem.text for problem in app.setup().workflows.problems}
        return Finding(name, "problem", t("check.no_code", error="" if listed else error).strip())
    if found.outcome == "resumes":
        return Finding(name, "ok", t("check.resumes"))
    if found.outcome in ("blocks", "raises"):
        return Finding(name, "problem", t("check.blocks", reason=found.reason))
    if found.outcome == "asks":
        return Finding(name, "note", t("check.asks", step=found.reason))
    if found.outcome == "ends":
        return Finding(name, "note", t("check.ends", step=found.reason))
    return Finding(name, "note", t("check.rewinds", step=found.reason))
