"""The chat page."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from nodbot.app import built_in_workflows
from nodbot.cards import card_from_json
from nodbot.i18n import t
from nodbot.replay.history import History, Json
from nodbot_handlers import starting
from nodbot_handlers.web.pages import cards
from nodbot_handlers.web.pages.acting import DEMO
from nodbot_handlers.web.pages.looking import Look, Page
from nodbot_handlers.web.pages.transcript import Transcript

PAGE, MOST_OFFERS = 40, 6
_EXAMPLE, _BUILT_IN = "digit-sum", ("review", "commit", "digest")


class Item(NamedTuple):
    """`run` is there only if they may open it. A message can be sent to someone who may not."""

    stored: Json
    shown: cards.Shown | None
    run: History | None = None
    header: str = ""
    source: str = ""  # names the run, where the message before was not from it too


class Offer(NamedTuple):
    """One that is not `ready` is only put in the box, to be completed and sent."""

    command: str
    about: str
    ready: bool = True


def show(look: Look) -> Page:
    stored = Transcript(look.app, look.conversation).read()["items"]
    ids = [item["id"] for item in stored]
    # A page that is open keeps its first item, so that nothing vanishes while it is being read.
    first = look.visit.query.get("from", "")
    start = ids.index(first) if first in ids else max(0, len(ids) - PAGE)
    page: list[Json] = [{}, *stored[start:]]
    items = [item for before, one in itertools.pairwise(page) if (item := _item(look, one, before))]
    runs = {item.run.id: item.run for item in items if item.run}
    working = [run for run in runs.values() if run.status == "running"]
    return Page(
        "chat.html",
        {
            "items": items,
            "working": working,
            "earlier": start and f"/chat?from={ids[max(0, start - PAGE)]}#m-{ids[start - 1]}",
            "offers": [] if items else list(_offers(look)),
            "draft": look.visit.query.get("text", ""),
            "follows": "chat" if all(run.ended for run in runs.values()) else "chat runs",
            "busy": bool(working),
            "refresh": f"/chat?from={ids[start]}" if ids else "/chat",
        },
    )


def _item(look: Look, stored: Json, before: Json) -> Item | None:
    if "typed" in stored:
        stored, reply = stored | {"typed": look.masker.text(stored["typed"])}, stored.get("reply")
        return Item(stored, reply and cards.fitted(card_from_json(reply), look.masker, cards.LARGE))
    history = look.history(stored["run"])
    if not history or not (shown := cards.message(look, history, stored["message"])):
        return None  # it is past its retention, or a reminder of what has been answered
    item = Item(stored, shown, look.visible(history.id))
    if stored["message"] == "run":
        return item._replace(header=t("card.header", run=history.id, who=history.starter.name))
    follows = before.get("run") == history.id
    return item._replace(source="" if follows else f"{history.workflow} {history.id}")


def _offers(look: Look) -> Iterator[Offer]:
    """Only what is harmless, and works with no settings, starts at a click."""
    library = look.setup.workflows
    own = [w for w in library.commands() if not built_in_workflows().get(w.name)]
    offers = [Offer(DEMO, t("page.offer_demo"))] if look.person.operator else []
    for workflow in filter(None, [library.get(_EXAMPLE), *own, *map(library.get, _BUILT_IN)]):
        if starting.offered(look.setup, look.person, workflow):
            offers.append(Offer(workflow.name, workflow.summary, workflow.name == _EXAMPLE))
    yield from offers[: MOST_OFFERS - 1]
    yield Offer("help", t("page.offer_help"))
