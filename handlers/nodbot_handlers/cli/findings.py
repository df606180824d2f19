"""The list that `doctor` and `check` print."""

from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Literal

from nodbot.app import App
from nodbot.i18n import phrase, suggestion, t
from nodbot_handlers.cli.output import BAD_USAGE, DONE, FAILED, Options
from nodbot_handlers.cli.screen import Screen
from nodbot_handlers.schedules.schedule import every_schedule

_LOOKS = {"ok": ("✓", "green"), "note": ("•", "yellow"), "problem": ("✗", "red")}


@dataclass(frozen=True)
class Finding:
    name: str
    status: Literal["ok", "note", "problem"]
    text: str


def publish(options: Options, app: App, findings: Iterable[Finding]) -> int:
    """Print each as it comes. The exit code is 1 if any is a problem, or 2 for a bad schedule."""
    screen, seen = Screen(options.prefix, stderr=options.json), []
    for finding in findings:
        text = app.masker.text(finding.text)
        mark, colour = _LOOKS[finding.status]
        screen.line(f"{mark} {phrase(finding.name)}: " + text.replace("\n", "\n    "), colour)
        seen.append(asdict(finding) | {"text": text})
    if options.json:
        options.emit(seen)
    problems = [finding["name"] for finding in seen if finding["status"] == "problem"]
    if any(name.startswith("schedules.") for name in problems):
        return BAD_USAGE  # settings, though they stop nothing else
    return FAILED if problems else DONE


def of_settings_and_workflows(app: App) -> Iterator[Finding]:
    if app.config.exists():
        yield Finding("settings", "ok", str(app.config))
    else:
        yield Finding("settings", "note", t("doctor.no_settings", path=app.config))
    library = app.setup().workflows
    yield Finding("workflows", "ok", ", ".join(workflow.name for workflow in library.commands()))
    yield from (Finding("workflows", "problem", problem.text) for problem in library.problems)
    known = {*library.workflows, *(name for problem in library.problems for name in problem.names)}
    for section, table in (("access", app.settings.access), ("approvals", app.settings.approvals)):
        for name in sorted(set(table) - known):
            yield Finding(
                section,
                "problem",
                t("doctor.no_such_workflow", name=name, hint=suggestion(name, known)),
            )
    for schedule in every_schedule(app):
        problem = schedule.problem()
        text = problem or f"{schedule.command} · {schedule.rule().words}"
        yield Finding(f"schedules.{schedule.name}", "problem" if problem else "ok", text)
