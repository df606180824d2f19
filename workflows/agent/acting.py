"""Carries out an action that the rules have admitted, asking the person where that is needed."""

import json
from collections.abc import Mapping
from typing import Any, TypeVar

from nodbot import AskUser, Call, Card, Context, Effect, Flow, StepFailed
from nodbot.tools import t, workspace
from nodbot.tools.browsing import addresses
from nodbot.tools.browsing.fetching import Page
from nodbot.tools.charts import Chart
from nodbot.tools.functions import Typed

from . import actions, showing
from .desk import Desk
from .discipline import Broken
from .transcript import Transcript, cut

T = TypeVar("T")
MOST_REDIRECTS, LONGEST_QUESTION = 5, 2000
MOST_LABELS, MOST_SERIES = 400, 7
PATIENCE = "2m"


class Failed(Exception):
    """A tool did. The model is told, and goes on; any other failure ends the run."""

    def __init__(self, message: str, type: str = "") -> None:
        super().__init__(message)
        self.type = type


def _tried(step: Call[T] | Effect[T]) -> Flow[T]:
    try:
        return (yield from step)
    except StepFailed as failure:
        if failure.type == "Stopped":  # by the person who was asked whether an effect happened
            raise
        raise Failed(str(failure), failure.type) from None


class Hands:
    def __init__(
        self, ctx: Context, settings: Mapping[str, Any], own: dict[str, Typed], seen: Transcript
    ) -> None:
        self._ctx, self._settings, self._own, self._seen = ctx, settings, own, seen
        self._sites: dict[str, bool] = {}  # what the person has said of each
        self.written: dict[str, dict[str, str]] = {}  # each file, the newest last; a chart's key

    @property
    def desk(self) -> Desk:
        return Desk(self._ctx, self._seen.head)

    def act(self, action: Any) -> Flow[str]:
        """Gives the round's result. Raises `Failed`, `Refused` or `Broken` if there is none."""
        desk, result = self.desk, ""
        match action:
            case actions.Bash():
                result = yield from self._bash(action.command)
            case actions.WriteFile() | actions.EditFile():
                result = yield from self._write(action)
            case actions.ReadFile():
                result = yield from _tried(Call(desk.read_file, action.path, action.offset))
            case actions.SearchFiles():
                result = yield from _tried(Call(desk.search_files, action.pattern, action.path))
            case actions.Fetch():
                result = yield from self._fetch(action.url)
            case actions.WebSearch():
                where = self._settings["searxng"]
                result = yield from _tried(
                    Call(desk.web_search, where, action.query).timeout(PATIENCE)
                )
            case actions.DrawChart():
                result = yield from self._chart(action)
            case actions.Ask():
                result = yield from self._ask(action.question)
            case _:
                value = yield from _tried(self._own[action.tool].step(self._ctx, action))
                result = yield from Call(desk.keep_result, value)
        return result or "(empty)"

    def _write(self, action: actions.WriteFile | actions.EditFile) -> Flow[str]:
        desk, path = self.desk, workspace.tidy(action.path) or "."
        if isinstance(action, actions.WriteFile) and not action.append:
            yield from _tried(Call(desk.write_file, path, action.content))
        else:
            version = yield from _tried(Call(desk.file_version, path))
            yield from _tried(
                Call(desk.append_file, path, action.content, version)
                if isinstance(action, actions.WriteFile)
                else Call(desk.edit_file, path, action.old, action.new, version)
            )
        self._wrote(path, {})
        return f"Saved {path}."

    def _wrote(self, path: str, key: dict[str, str]) -> None:
        self.written.pop(path, None)
        self.written[path] = key

    def _chart(self, action: actions.DrawChart) -> Flow[str]:
        series = {one.name: one.values for one in action.series}
        if not (0 < len(action.labels) <= MOST_LABELS and 0 < len(series) <= MOST_SERIES):
            raise Broken(f"A chart has 1 to {MOST_LABELS} labels and 1 to {MOST_SERIES} series.")
        if len(series) < len(action.series) or any(
            len(values) != len(action.labels) for values in series.values()
        ):
            raise Broken("Each series needs a name of its own, and one value for each label.")
        path = workspace.tidy(action.path) or "chart"
        path += "" if path.lower().endswith(".png") else ".png"
        chart = Chart(action.title, action.labels, series, action.kind)
        key = yield from _tried(Call(self.desk.chart, path, chart))
        self._wrote(path, key)
        if not key:
            return f"Saved {path}."
        marks = cut(json.dumps(key, ensure_ascii=False), self._seen.head)
        return (
            f"Saved {path}. No installed font can draw some texts, so it has these marks: {marks}"
        )

    def _ask(self, question: str) -> Flow[str]:
        if not 0 < len(question.strip()) <= LONGEST_QUESTION:
            raise Broken(f"A question has 1 to {LONGEST_QUESTION} characters.")
        answer = yield from AskUser(question, str, details=Card(t("agent.asks")))
        self._seen.heard(answer)
        return (yield from Call(self.desk.keep, f"The person answered: {answer}"))

    def _approved(self, question: str, details: Card) -> Flow[bool]:
        approved = yield from AskUser(question, details=details)
        if comment := self._ctx.answers[-1].comment:
            self._seen.heard(comment)
        return approved

    def _bash(self, command: str) -> Flow[str]:
        allow, timeout = self._settings["allow"], self._settings["timeout"]
        shown, words = yield from _tried(Call(self.desk.check_command, command, allow))
        if not words and not (yield from self._approved(*showing.command(shown))):
            raise Broken("The person declined this command, so it did not run. Find another way.")
        step = Effect(self.desk.bash, command, words, timeout)
        result: str | None = yield from _tried(step.named(f"bash: {' '.join(shown.split())}"))
        return result or "It ran, but was interrupted, and its output is lost."

    def _fetch(self, url: str) -> Flow[str]:
        source = ""
        for _ in range(MOST_REDIRECTS + 1):
            address = addresses.parse(url)
            page = yield from self._visit(address, source)
            if not page.redirect:
                return page.text
            source, url = address.url, page.redirect
        raise Failed(f"More than {MOST_REDIRECTS} redirects.")

    def _visit(self, address: addresses.Address, source: str) -> Flow[Page]:
        listed, site = addresses.listed(address, self._settings["hosts"]), address.site
        if listed != "named" and site not in self._sites:
            if listed == "wildcard":
                try:
                    return (yield from self._get(address, public_only=True))
                except Failed as failure:
                    if failure.type != "NotPublic":
                        raise
            card = showing.address(address.url, source, private=listed == "wildcard")
            self._sites[site] = yield from self._approved(t("agent.visit", site=site), card)
        if listed == "named" or self._sites[site]:
            return (yield from self._get(address, public_only=False))
        raise Broken(f"The person declined {site}, so it was not fetched.")

    def _get(self, address: addresses.Address, *, public_only: bool) -> Flow[Page]:
        step = Call(self.desk.fetch, address, public_only).named(f"fetch: {address.url}")
        return (yield from _tried(step.timeout(PATIENCE)))
