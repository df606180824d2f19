"""Takes questions from laptops, and tells them the verdicts. `handover.py` lists the routes.

Each question becomes a run of the hidden `standin` workflow, started by the token's person. That
run's key holds the person, so a token can reach no question but its own.
"""

import asyncio
import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial

from pydantic import ValidationError
from starlette.requests import Request as HttpRequest
from starlette.responses import JSONResponse, Response
from starlette.routing import BaseRoute

from nodbot.app import App
from nodbot.durations import spell
from nodbot.errors import Refused, ServiceError, UsageError, WorkflowError
from nodbot.i18n import aside, t
from nodbot.people import API, Conversation, Person
from nodbot.replay import values
from nodbot.replay.history import History, Json
from nodbot.runtime import asking, standin
from nodbot.store import Journal
from nodbot.store.journal import Missing, Unreadable
from nodbot_handlers import handover, outgoing, starting
from nodbot_handlers.handover import PATH, Asked, Handover, Standing
from nodbot_handlers.requests import Request, Upload
from nodbot_handlers.router import Router
from nodbot_handlers.web.guard import Guarded, Rejection, Visit

OVERTAKEN = 3600.0  # how long a withdrawal waits for a question that is still on its way
_NOWHERE = Conversation(API)  # so the question is all that the run shows: no header, and no end


def routes(app: App, router: Router) -> list[BaseRoute]:
    return [
        Guarded(app, PATH, partial(_greet, app)),
        Guarded(app, PATH + "/questions/{key}", partial(_change, app), ["PUT", "DELETE"]),
        _Verdicts(app),
    ]


def _greet(app: App, visit: Visit) -> Response:
    starting.places(app, Request(visit.person, _NOWHERE), visit.query.getlist("to"))
    return JSONResponse({"person": visit.person.name})


def _change(app: App, visit: Visit) -> Response:
    key, memory = _key(visit.person, visit.params["key"]), app.store.memory
    if visit.method == "DELETE":
        memory.set(f"nodbot:{key}", _why(visit.query.get("why", "")), OVERTAKEN)
    elif not _find(app, key):
        run = _start(app, visit, key).history.id
        app.engine.advance(run)  # so that the reply has the question's id
        app.engine.listener.ready(run)  # the scheduler may have found it busy, and keeps its timers
    if (journal := _find(app, key)) and (why := memory.get(f"nodbot:{key}")):
        _withdraw(app, journal, visit.person, why)
    standing = _standing(journal)
    if journal and (question := journal.history.question):
        awaited = app.engine.awaited(journal.history, question)
        to = [visit.person.name if n == visit.person.id else n for n in question.policy["to"]]
        standing.asked = Asked(id=question.id, to=to, awaited=awaited)
    return JSONResponse(standing.model_dump())


def _key(person: Person, given: str) -> str:
    if not re.fullmatch(r"[0-9a-f]{32}", given):
        raise UsageError(t("laptop.bad_key"))
    return f"laptop:{person.id}:{given}"


def _find(app: App, key: str) -> Journal | None:
    with suppress(Missing, Unreadable):
        return app.store.open(app.store.index.keyed(key) or "")
    return None


# Asking


def _start(app: App, visit: Visit, key: str) -> Journal:
    masker, files = app.setup().masker, app.store.files
    document, *attached = _contents(visit.uploads)
    given, digest = _parse(replace(visit, body=document).json(), len(attached))
    given = masker.shown(masker.known(given))
    shown = given["question"]["shown"]
    policy = _policy(app, visit.person, given["question"])
    command = " ".join(given["command"].split())
    owner = files.new_owner()
    if attached:
        app.store.expect_run(owner)
    try:
        for file, content in zip(shown["details"].get("files", ()), attached, strict=True):
            text = masker.known(content.decode(errors="surrogateescape"))
            file |= asdict(files.save(owner, file["name"], [text.encode(errors="surrogateescape")]))
        about = {"host": given["host"], "run": given["run"], "command": command, "digest": digest}
        return app.engine.start(
            standin.WORKFLOW,
            {"shown": shown, "policy": policy},
            visit.person,
            _NOWHERE,
            key=key,
            command=aside(command, given["host"]),
            files=owner,
            notes={"laptop": about},
        )
    except BaseException:
        files.delete(owner)
        raise


def _contents(uploads: Sequence[Upload]) -> list[bytes]:
    contents, room = [], handover.LARGEST_MB * outgoing.MB
    for upload in uploads:
        content = bytearray()
        for chunk in upload.fetch():
            content += chunk
            if (room := room - len(chunk)) < 0:
                limits = {"limit": handover.LARGEST_MB, "files": handover.MOST_FILES}
                raise Rejection(413, t("laptop.too_large", **limits))
        contents.append(bytes(content))
    return contents or [b""]


def _parse(document: Json, attached: int) -> tuple[Json, str]:
    """What may be used of it, and the digest of its question as it came."""
    try:
        found = Handover.model_validate_json(json.dumps(document))
    except ValidationError as error:
        raise UsageError(t("laptop.malformed", problem=values.explain(error)[:500])) from None
    if len(found.question.shown.details.files) != attached:
        raise UsageError(t("laptop.malformed", problem=t("laptop.files_differ")))
    given = found.model_dump(mode="json", by_alias=True, exclude_unset=True)
    return given, outgoing.digest(document["question"], 64)


def _policy(app: App, person: Person, question: Json) -> Json:
    """The laptop's policy in this bot's names and under its settings, if it can be met."""
    setup, own, control = app.setup(), question["policy"], question["shown"]["control"]
    access, request = setup.access, Request(person, _NOWHERE)

    def reachable(names: list[str]) -> list[str]:
        """A Slack user group passes, and a stranger's id does not, as with `--to` in chat."""
        return [n if n[0] == "@" else starting.place(app, request, n) for n in names]

    own |= {name: reachable(own[name]) for name in ("to", "escalate_to")}
    own["approvers"] = [access.key(person.id if n == starting.ME else n) for n in own["approvers"]]
    policy = asking.under_settings(setup, own, question["workflows"], control)
    typed = [starting.place(app, request, name) for name in question["to"]]
    policy["to"] = list(dict.fromkeys(typed + policy["to"]))
    try:
        asking.check_policy(access, person, policy, control)
        for name in policy["to"]:
            with suppress(ServiceError):  # an outage only delays the question
                access.conversations(name)
    except WorkflowError as error:
        raise UsageError(str(error)) from None
    return policy


# Withdrawing


def _why(reason: str) -> str:
    return {
        "changed": t("verdict.changed"),
        "blocked": t("verdict.changed"),
        "cancelled": t("verdict.cancelled"),
        "unfit": t("laptop.unfit_there"),
    }.get(reason, t("verdict.ended"))


def _withdraw(app: App, journal: Journal, person: Person, why: str) -> None:
    with suppress(Refused):  # it has ended
        app.engine.cancel(journal.history.id, person, why)
    journal.refresh()  # no answer counts from here on
    for question in list(journal.history.questions.values()):
        if question.state == "settled":  # its card must not go on saying that it was approved
            void = {"question": question.id, "state": "withdrawn", "reason": "cancelled"}
            journal.append({"type": "close", "at": app.engine.clock(), **void, "why": why})
            app.engine.listener.recorded(journal)


# Telling


def _standing(journal: Journal | None) -> Standing:
    if journal is None:
        return Standing(state="gone")
    history = journal.history
    question = next(reversed(history.questions.values()), None)
    news: dict[str, Json] = {"state": "open", "digest": history.start["laptop"]["digest"]}
    if question and question.state == "settled":
        news |= {"state": "settled", "answers": question.answers}
    elif question and question.state == "expired":
        news |= {"state": "expired", "detail": spell(question.policy["expires"])}
    elif history.status in ("failed", "blocked"):
        news |= {"state": "failed", "detail": history.end["error"]}
    elif history.ended:
        names = [entry["by"]["name"] for entry in history.entries if entry["type"] == "cancel"]
        news |= {"state": "cancelled", "detail": names[0] if names else history.starter.name}
    return Standing.model_validate(news)


def _look(app: App, visit: Visit) -> Response:
    if len(keys := visit.query.getlist("key")) > handover.MOST_KEYS:
        raise UsageError(t("laptop.bad_key"))
    found = {key: _standing(_find(app, _key(visit.person, key))) for key in keys}
    response = JSONResponse({key: standing.model_dump() for key, standing in found.items()})
    return response if any(s.state != "open" for s in found.values()) else _NoNews(response.body)


class _NoNews(Response):
    media_type = "application/json"


class _Verdicts(Guarded):
    """A long poll, which holds no thread. It ends when any of its person's questions moves."""

    def __init__(self, app: App) -> None:
        super().__init__(app, PATH + "/verdicts", partial(_look, app))
        self._waiting: set[Callable[[str], object]] = set()
        app.engine.watchers.append(self._rested)

    def _rested(self, history: History) -> None:
        if "laptop" in history.start:
            for tell in self._waiting.copy():
                with suppress(RuntimeError):  # the server has stopped
                    tell(history.starter.id)

    async def respond(self, request: HttpRequest) -> Response:
        moved: asyncio.Queue[str] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def tell(person: str) -> None:
            loop.call_soon_threadsafe(moved.put_nowait, person)

        self._waiting.add(tell)  # before the first look, or news could fall between the two
        try:
            response, wait = await super().respond(request), request.query_params.get("wait", "")
            if not (isinstance(response, _NoNews) and re.fullmatch(r"[1-9][0-9]{0,3}", wait)):
                return response
            await _until_news(request, moved, min(float(wait), handover.LONGEST_WAIT))
            return await super().respond(request)
        finally:
            self._waiting.discard(tell)


async def _until_news(request: HttpRequest, moved: asyncio.Queue[str], seconds: float) -> None:
    async def news() -> None:
        while await moved.get() != request.state.visit.person.id:
            pass

    ends = [asyncio.ensure_future(end) for end in (news(), request.app.state.stopping.wait())]
    try:
        await asyncio.wait(ends, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for end in ends:
            end.cancel()
