"""The list that `doctor` and `check` print."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from nodbot import prompts
from nodbot.app import App
from nodbot.errors import NodbotError, SettingsError
from nodbot.i18n import phrase, suggestion, t
from nodbot_handlers.cli.output import BAD_USAGE, DONE, FAILED, Options
from nodbot_handlers.cli.screen import Screen
from nodbot_handlers.schedules.schedule import every_schedule

_LOOKS = {"ok": ("✓", "green"), "note": ("•", "yellow"), "problem": ("✗", "red")}


@dataclass(frozen=True)
class Diagnosis:
    name: str
    status: Literal["ok", "note", "problem"]
    text: str


def publish(options: Options, app: App, diagnoses: Iterable[Diagnosis]) -> int:
    """Print each as it comes. The exit code is 1 if any is a problem, or 2 for a bad schedule."""
    screen, seen = Screen(options.prefix, stderr=options.json), []
    for diagnosis in diagnoses:
        text = app.masker.text(diagnosis.text)
        mark, colour = _LOOKS[diagnosis.status]
        screen.line(f"{mark} {phrase(diagnosis.name)}: " + text.replace("\n", "\n    "), colour)
        seen.append(asdict(diagnosis) | {"text": text})
    if options.json:
        options.emit(seen)
    problems = [diagnosis["name"] for diagnosis in seen if diagnosis["status"] == "problem"]
    if any(name.startswith("schedules.") for name in problems):
        return BAD_USAGE  # settings, though they stop nothing else
    return FAILED if problems else DONE


def of_settings_and_workflows(app: App) -> Iterator[Diagnosis]:
    if app.config.exists():
        yield Diagnosis("settings", "ok", str(app.config))
    else:
        yield Diagnosis("settings", "note", t("doctor.no_settings", path=app.config))
    library = app.setup().workflows
    yield Diagnosis("workflows", "ok", ", ".join(workflow.name for workflow in library.commands()))
    yield from (Diagnosis("workflows", "problem", problem.text) for problem in library.problems)
    known = {*library.workflows, *(name for problem in library.problems for name in problem.names)}
    tables = [("access", list(app.settings.access)), ("approvals", list(app.settings.approvals))]
    tables += [(f"models.{name}", model.workflows) for name, model in app.settings.models.items()]
    for section, table in tables:
        for name in sorted(set(table) - known):
            yield Diagnosis(
                section,
                "problem",
                t("doctor.no_such_workflow", name=name, hint=suggestion(name, known)),
            )
    for name, model in app.settings.models.items():
        if (app.settings.budget.run_cost or app.settings.budget.day_cost) and not model.price:
            yield Diagnosis(f"models.{name}", "note", t("model.unpriced"))
    if app.settings.agent.tools:
        yield _of_agent_tools(app)
    yield from of_prompts(app)
    for schedule in every_schedule(app):
        problem = schedule.problem()
        text = problem or f"{schedule.command} · {schedule.rule().words}"
        yield Diagnosis(f"schedules.{schedule.name}", "problem" if problem else "ok", text)


def _of_agent_tools(app: App) -> Diagnosis:
    from nodbot.agent import check_tools

    try:
        check_tools(app.settings)
    except NodbotError as error:
        return Diagnosis("agent.tools", "problem", str(error))
    return Diagnosis("agent.tools", "ok", ", ".join(app.settings.agent.tools))


def of_prompts(app: App) -> Iterator[Diagnosis]:
    folder, files = app.settings.prompts, {f"{name}.md": name for name in prompts.names()}
    try:
        paths = sorted(folder.iterdir()) if folder else []
    except OSError:
        paths = []
        if folder and (folder != app.config.with_name("prompts") or folder.exists()):
            yield Diagnosis("prompts", "problem", t("prompts.no_folder", path=folder))
            return
    paths = [p for p in paths if p.is_file() and p.stem != "README" and p.name[0] != "."]
    if not paths:
        yield Diagnosis("prompts", "ok", t("prompts.all_built_in"))
    for path in paths:
        if path.name in files:
            yield from _of_template(prompts.Templates(folder), files[path.name])
        elif not path.name.endswith(("~", ".bak", ".orig")):
            hint = suggestion(path.name, files)
            yield Diagnosis("prompts", "problem", t("prompts.stray", path=path, hint=hint))


def _of_template(templates: prompts.Templates, name: str) -> Iterator[Diagnosis]:
    from nodbot.prompts.checking import problems

    label, original = f"prompts.{name}", prompts.built_in(name)
    try:
        own = templates[name]
    except SettingsError as error:
        yield Diagnosis(label, "problem", str(error))
        return
    yield from [Diagnosis(label, "problem", text) for text in problems(own)] or [
        Diagnosis(label, "ok", t("prompts.fine", path=own.path, version=own.version))
    ]
    if own.copied_from not in (None, original.version):
        names = {"path": own.path, "original": original.path, "version": original.version}
        yield Diagnosis(label, "note", t("prompts.outdated", **names))
