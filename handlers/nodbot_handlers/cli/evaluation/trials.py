"""One contender's reviews. Each is a real run, in a scratch store that no server looks at."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from nodbot.app import App, built_in_workflows
from nodbot.models import Models
from nodbot.models.cache import Cache
from nodbot.models.costs import Tab
from nodbot.network import Network
from nodbot.people import API, Conversation
from nodbot.replay import values
from nodbot.replay.history import History
from nodbot.replay.replayer import Perform
from nodbot.runtime.engine import Engine
from nodbot.runtime.session import Session
from nodbot.runtime.setup import Setup
from nodbot.settings.models import BudgetSettings
from nodbot.steps import Prompt
from nodbot.store import Store
from nodbot.tools.changes import Change
from nodbot.tools.findings import Finding
from nodbot_handlers.cli.evaluation import matching
from nodbot_handlers.cli.evaluation.cases import Case
from nodbot_handlers.cli.evaluation.contenders import Contender
from nodbot_handlers.cli.evaluation.purse import Purse, Stopped, total

WORKFLOW = "review-case"


class _Metered(Models):
    """Keeps every tab, so that those of a review that is cut short count too."""

    purse: Purse
    tabs: list[Tab]

    def ask(
        self,
        prompt: Prompt[Any],
        language: str,
        tab: Tab,
        workflows: Sequence[str] = (),
        cache: Cache | None = None,
    ) -> Any:
        tab.guard = self.purse.spending
        self.tabs.append(tab)
        return super().ask(prompt, language, tab, workflows, cache=None)


class Trial:
    """`verdicts` are by case, and lack those that were not measured."""

    def __init__(self, contender: Contender, app: App, scratch: Store, purse: Purse) -> None:
        self.contender, self._purse, self._tabs = contender, purse, list[Tab]()
        self._setup = setup = self._own(app.setup())
        self._engine = Engine(scratch, lambda: setup, app.engine.clock)
        self._runs: dict[str, str] = {}
        self.verdicts: dict[str, matching.Verdict] = {}
        self.seconds: dict[str, float] = {}
        self.answered = False

    def _own(self, setup: Setup) -> Setup:
        models = {
            name: model.model_copy(update={"fallback": None})
            for name, model in setup.settings.models.items()
        }
        changed = {"models": models, "prompts": self.contender.prompts, "budget": BudgetSettings()}
        settings = setup.settings.model_copy(update=changed)
        metered = _Metered(settings, Network(settings.network), setup.masker)
        metered.purse, metered.tabs = self._purse, self._tabs
        return replace(setup, settings=settings, models=metered, workflows=built_in_workflows())

    @property
    def spent(self) -> Tab:
        return total(list(self._tabs), self.contender.name)

    @property
    def priced(self) -> bool:
        """Whether its cost is the whole of it."""
        settings = self._setup.settings
        asked = {*self.contender.models, settings.review.refute}
        return all(model.price for name, model in settings.models.items() if name in asked)

    def prepare(self, case: Case) -> int:
        """Gives the number of prompts that its review begins with."""
        if not self.contender.models:
            self.verdicts[case.name] = matching.judge(case, case.change.findings)
            return 0
        args = {"change": values.encode(case.change, Change), "models": list(self.contender.models)}
        workflow, operator = self._setup.workflows.for_run(WORKFLOW), self._setup.access.operator()
        journal = self._engine.start(workflow, args, operator, Conversation(API))
        self._runs[case.name] = journal.history.id
        session = Session(self._engine, journal, dry=True)
        with session.active():
            first = session.next()
        return first.total if isinstance(first, Perform) else 0

    def review(self, case: Case) -> tuple[History, float]:
        """For any thread. The seconds leave out the wait for a person."""
        began = time.monotonic() - self._purse.waited
        history = self._engine.advance(self._runs[case.name]).history
        return history, max(time.monotonic() - self._purse.waited - began, 0)

    def record(self, case: Case, history: History, seconds: float) -> str | None:
        """Gives the error, if it failed. Half a panel's review is not the panel's, so that does."""
        steps = history.steps()
        self.answered |= any(slot.kind == "prompt" and slot.status == "done" for slot in steps)
        if any(slot.error and slot.error["type"] == Stopped.__name__ for slot in steps):
            return None
        self.seconds[case.name] = seconds
        result = history.end.get("result") or {"errors": [history.end.get("error")]}
        for error in map(str, result["errors"]):
            self.verdicts[case.name] = matching.failed(case, error)
            return error
        findings = values.decode(result["findings"], list[Finding])
        self.verdicts[case.name] = matching.judge(case, findings)
        return None

    @property
    def mute(self) -> bool:
        """Whether it was asked, and could answer nothing."""
        return not self.answered and any(verdict.error for verdict in self.verdicts.values())
