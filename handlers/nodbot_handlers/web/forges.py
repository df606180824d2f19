"""The forges' webhooks. Each only records a run, which then asks the forge what is true."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from nodbot import log
from nodbot.app import App
from nodbot.errors import NodbotError, TooMany
from nodbot.i18n import t
from nodbot.people import HOOK, Conversation, Person
from nodbot.runtime.setup import Setup
from nodbot.settings.platforms import ChatChannel
from nodbot.tools.forges.base import Event, Malformed, Unverified
from nodbot_handlers import starting
from nodbot_handlers.router import Request, Router
from nodbot_handlers.schedules.schedule import Mark, Schedule, every_schedule
from nodbot_handlers.web.hooks import Delivery, Hook, Rejection


def routes(app: App, router: Router) -> list[Route]:
    return [Hook(app, f"/hooks/{kind}", partial(_take, app, kind)) for kind in ("gitlab", "github")]


def _take(app: App, kind: str, delivery: Delivery) -> Response:
    """Whatever is verified gets a 200, since a forge turns off a hook that keeps failing."""
    setup = app.setup()
    forges, event = _verify(setup, kind, delivery)
    if event is None:
        return PlainTextResponse(t("watch.hook_ignored"))
    names = event.project.casefold(), event.id
    for name, repo in setup.settings.repos.items():
        if repo.forge in forges and repo.project and repo.project.casefold() in names:
            return PlainTextResponse(_start(app, name, repo.forge or "", event))
    return PlainTextResponse(t("watch.hook_unknown"))


def _verify(setup: Setup, kind: str, delivery: Delivery) -> tuple[list[str], Event | None]:
    """The forges whose secret it proves, and what it tells of."""
    proven, event = [], None
    for name, settings in setup.settings.forges.items():
        if settings.kind == kind and (secret := settings.webhook_secret):
            try:
                with setup.tools.forge(name) as forge, suppress(Unverified):
                    event = forge.event(delivery.headers, delivery.body, secret.get_secret_value())
                    proven.append(name)
            except Malformed:
                raise Rejection(400, t("web.malformed")) from None
    if not proven:
        raise Rejection(401, t("web.bad_signature", setting="[forges] webhook_secret"))
    return proven, event


def _start(app: App, repo: str, forge: str, event: Event) -> str:
    """The review goes where a poll's would. With no poll, to the channels of this repository."""
    setup, polls = app.setup(), list(_polls(app, repo))
    active = [poll for poll in polls if not Mark.load(app.store, poll.name).paused_by]
    if polls and not active:
        return t("watch.hook_paused")
    to = [name for poll in active for name in poll.settings.to] or [
        name
        for name, channel in setup.settings.channels.items()
        if isinstance(channel, ChatChannel) and channel.repo == repo
    ]
    request = Request(
        Person(f"{HOOK}:{forge}", forge),
        Conversation(HOOK, forge),
        # With no commit in them, the deliveries of two pushes may be the same.
        key=f"{HOOK}:{forge}:{event.delivery}:{event.number}:{event.head}" if event.head else None,
    )
    given = {"repo": repo, "number": event.number, "head": event.head}
    try:
        journal = starting.start(app, request, setup.workflows.for_run("watch-hook"), given, to)
    except TooMany as error:
        log.get().warning(str(error))
        return str(error)
    return t("watch.hook_taken", run=journal.history.id)


def _polls(app: App, repo: str) -> Iterator[Schedule]:
    for schedule in every_schedule(app):
        if schedule.workflow == "watch":
            with suppress(NodbotError):
                named = [given["name"] for given in schedule.call()[1].get("repos", ())]
                yield from [schedule] if repo in named or not named else []
