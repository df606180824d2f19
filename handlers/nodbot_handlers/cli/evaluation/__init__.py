"""`nodbot eval`: runs the review over labelled diffs, and compares models and templates."""

import queue
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from nodbot.app import App
from nodbot.bundled import DATA
from nodbot.i18n import labelled, t
from nodbot.replay import questions
from nodbot.replay.history import History
from nodbot.runtime.execution import in_thread
from nodbot.store import LocalStore
from nodbot_handlers import platforms
from nodbot_handlers.cli.evaluation import cases, contenders, showing
from nodbot_handlers.cli.evaluation.cases import Case
from nodbot_handlers.cli.evaluation.purse import Plea, Purse, opened
from nodbot_handlers.cli.evaluation.trials import Trial
from nodbot_handlers.cli.output import DONE, FAILED, INTERRUPTED, Options
from nodbot_handlers.cli.screen import Screen

SHIPPED = DATA / "eval"
SIDE_BY_SIDE = 4  # reviews
Review = Future[tuple[History, float]]


def run(
    options: Options,
    folder: Path | None = None,
    models: Sequence[str] = (),
    prompts: Sequence[Path] = (),
    details: bool = False,
) -> int:
    app = platforms.make_app(options.config, options.complain)
    setup = app.setup()
    chosen = contenders.choose(setup.settings, models, prompts)
    found = cases.load(folder or SHIPPED, setup.tools)
    sitting = _Sitting(options, app, found)
    with (
        tempfile.TemporaryDirectory(prefix="nodbot-", ignore_cleanup_errors=True) as scratch,
        closing(LocalStore(Path(scratch), app.engine.clock, options.complain)) as store,
        opened(app, sitting.events.put) as purse,
    ):
        trials, stopped = list[Trial](), "interrupted"
        try:
            with suppress(KeyboardInterrupt):
                trials = [Trial(contender, app, store, purse) for contender in chosen]
                stopped = sitting.measure(trials, purse)
        finally:
            purse.stopped = True
            sitting.notes.rest()
            report = showing.report(purse.run, found, trials, stopped, setup.settings)
            spent = {
                trial.contender.name: trial.spent for trial in trials if trial.contender.models
            }
            purse.close(spent, "cancelled" if stopped else "done", showing.figures(report))
    if options.json:
        options.emit(report)
    else:
        showing.show(Screen(options.prefix), report, details=details, shipped=not folder)
    if stopped == "interrupted":
        return INTERRUPTED
    return FAILED if stopped or any(trial.mute for trial in trials) else DONE


class _Sitting:
    """The main thread's part: it starts reviews, takes their results, and asks about the budget."""

    def __init__(self, options: Options, app: App, found: list[Case]) -> None:
        self._options, self._app, self._cases = options, app, found
        self.notes = Screen(options.prefix, stderr=True)
        self.events: queue.SimpleQueue[Review | Plea] = queue.SimpleQueue()
        self._tenths = 0

    def measure(self, trials: list[Trial], purse: Purse) -> str:
        """Gives why it stopped early, if it did."""
        self._announce(sum(trial.prepare(case) for trial in trials for case in self._cases))
        # Case by case, so that after a stop the contenders have seen much the same ones.
        left = [(one, case) for case in self._cases for one in trials if one.contender.models][::-1]
        running: dict[Review, tuple[Trial, Case]] = {}
        total, complained = len(left), set()
        while running or (left and not purse.stopped):
            while left and len(running) < SIDE_BY_SIDE and not purse.stopped:
                trial, case = left.pop()
                running[review := in_thread(partial(trial.review, case))] = trial, case
                review.add_done_callback(self.events.put)
            self._progress(total - len(left) - len(running), total)
            if isinstance(event := self._next(purse), Plea):
                event.answer.set_result(self._allows(event))
            elif event is None:
                return "cancelled"
            else:
                trial, case = running.pop(event)
                if (error := trial.record(case, *event.result())) and trial not in complained:
                    complained.add(trial)  # at once, so that nobody waits out a wrong key
                    self.notes.line(labelled(f"{trial.contender.name} · {case.name}", error), "red")
        return "budget" if purse.stopped else ""

    def _next(self, purse: Purse) -> Review | Plea | None:
        while not purse.cancelled:
            with suppress(queue.Empty):
                return self.events.get(timeout=1)  # on Windows, Ctrl-C ends no endless wait
        return None

    def _progress(self, done: int, total: int) -> None:
        if sys.stderr.isatty():
            self.notes.working(t("eval.working"), done, total)
        elif (tenths := 10 * done // total) > self._tenths:  # a log gets a line for each
            self._tenths = tenths
            self.notes.line(t("terminal.progress", step=t("eval.working"), done=done, total=total))

    def _announce(self, prompts: int) -> None:
        for problem in dict.fromkeys(p for case in self._cases for p in case.change.problems):
            self.notes.line(problem, "yellow")
        if not self._app.settings.models:
            self.notes.line(t("eval.without_model"), "dim")
        else:
            self.notes.line(t("eval.sending", count=prompts), "dim")

    def _allows(self, plea: Plea) -> bool:
        self.notes.line(plea.shown["details"]["text"], "yellow")
        if not (self._options.interactive and plea.may_ask):
            return False
        from nodbot_handlers.cli import controls

        controls.discard_typeahead()
        self.notes.line(plea.shown["text"], "bold")
        control = plea.shown["control"]
        while (given := controls.ask_now(control)) is not None:
            with suppress(questions.Misfit):
                return questions.read(control, given) is True
        return False
