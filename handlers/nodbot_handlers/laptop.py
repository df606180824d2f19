"""The laptop's client of `[server]`: it hands over and withdraws questions, and collects verdicts.

It only ever calls out, to that one address.
"""

import json
import re
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from nodbot import log, network
from nodbot.app import App
from nodbot.errors import NodbotError, UsageError
from nodbot.i18n import series, speaking, t
from nodbot.inputs import File
from nodbot.masking import map_texts
from nodbot.people import SERVER, TERMINAL, Conversation, Person, unrestricted
from nodbot.replay.history import History, Json, Question
from nodbot.runtime import handing
from nodbot.runtime.outbox import Channel, Progress, Undelivered
from nodbot.runtime.posts import Post
from nodbot.store import Journal
from nodbot_handlers import handover, outgoing
from nodbot_handlers.handover import PATH, Standing

T = TypeVar("T")
PAUSE, LONGEST_PAUSE = 1.0, 30.0
_THEIRS = f"{SERVER}:"  # before an id that would have the operator's rights here


class _Refused(Undelivered):
    """The server will never take this question, or these names."""


class _Stranger(Undelivered):
    """The server does not know the token. Whatever waits goes on once that is mended."""


def channel(app: App, kind: str) -> Channel:
    return _Server(app)


def checks(app: App) -> Iterator[tuple[str, Callable[[], str]]]:
    yield "server", lambda: t("laptop.known_as", name=_greet(app, []), url=address(app))


def check_places(app: App, names: Sequence[str]) -> None:
    """Refuse a wrong token or name before a run starts. An outage only delays its questions."""
    with suppress(Undelivered):
        try:
            _greet(app, names)
        except (_Refused, _Stranger) as error:
            raise UsageError(str(error)) from None


def _greet(app: App, names: Sequence[str]) -> str:
    reply = _call(app, "GET", "", dict[str, Any], params={"to": list(names)}, timeout=5)
    return str(reply.get("person"))


def address(app: App) -> str:
    return network.shown(app.settings.server.url) if app.settings.server else t("laptop.the_server")


def _call(
    app: App, method: str, path: str, kind: type[T], timeout: float = 60, **request: Any
) -> T:
    """Raises `Undelivered`."""
    import httpx

    setup = app.setup()
    if not (server := setup.settings.server):
        raise Undelivered(t("laptop.no_server"))
    way, url = setup.tools.network, address(app)
    headers = {"Authorization": f"Bearer {server.token.get_secret_value()}"}
    limits = httpx.Timeout(timeout, connect=min(timeout, 10))
    try:
        with way.client(server.url, headers=headers, timeout=limits) as client:
            reply = client.request(method, PATH + path, **request)
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        raise Undelivered(way.explain(error, server.url, "[server] url")) from None
    status, said = reply.status_code, ""
    with suppress(ValidationError):
        if status == 200:
            return TypeAdapter(kind).validate_json(reply.content)
        said = TypeAdapter(dict[str, str]).validate_json(reply.content).get("error", "")
    said = setup.masker.text(said[:2000])
    if status == 401:
        raise _Stranger(t("laptop.bad_token", url=url))
    if status == 413 or (said and status in (400, 422)):
        raise _Refused(t("laptop.refused", url=url, reason=said or t("laptop.proxy_limit")))
    if said and status != 404:
        raise Undelivered(t("laptop.refused", url=url, reason=said))
    if status >= 500:
        raise Undelivered(t("laptop.down", url=url, status=status))
    raise Undelivered(t("laptop.not_nodbot", url=url, status=status))


# Handing over


class _Server:
    def __init__(self, app: App) -> None:
        self._app = app

    def send(self, post: Post, to: Conversation, receipt: Json, anchor: Json) -> Progress:
        assert post.question is not None
        journal = self._app.store.open(post.run)
        question = journal.history.questions[post.question.id]
        path, receipt = f"/questions/{question.handed['key']}", receipt or {}
        if question.state == "withdrawn":
            # Even with no receipt: a kill may have come between the question and its record.
            _call(self._app, "DELETE", path, Standing, params={"why": question.reason})
        elif question.away and not receipt:
            try:
                form = _form(self._app, journal.history, question)
                standing = _call(self._app, "PUT", path, Standing, files=form)
            except _Refused as error:
                handing.record(self._app.engine, journal, question.id, _failure(str(error)))
            else:
                _take(self._app, journal, question, standing)
                receipt = {"id": to.id, "asked": standing.asked and standing.asked.model_dump()}
        return Progress(receipt, True)


def whereabouts(app: App, history: History, question: Question) -> str:
    """Where the server asks it, once the server has said."""
    if asked := (handing.receipt(history, question) or {}).get("asked"):
        names = {"names": series(asked["to"]), "who": series(asked["awaited"])}
        return t("laptop.handed", url=address(app), id=asked["id"], **names)
    return ""


def _document(history: History, question: Question) -> Json:
    """All that the verdict is bound to. It comes from the journal alone, so it never changes."""

    def theirs(name: str) -> str:
        return "me" if name == history.starter.id else name.removeprefix(_THEIRS)

    details, policy = dict(question.shown["details"]), dict(question.policy)
    if "files" in details:
        details["files"] = [{"name": file["name"]} for file in details["files"]]
    for part in ("approvers", "escalate_to", "to"):
        policy[part] = [theirs(name) for name in policy[part]]
    document = {
        "shown": {**question.shown, "details": details},
        "policy": policy,
        "workflows": question.handed["workflows"],
        "to": history.start["server"],
    }
    return map_texts(document, outgoing.encodable)


def _form(app: App, history: History, question: Question) -> list[tuple[str, tuple[str, bytes]]]:
    document = {
        "host": re.sub(r"[^\w.-]", "_", socket.gethostname())[:64] or "_",
        "run": history.id,
        "command": outgoing.encodable(history.start["command"]),
        "question": _document(history, question),
    }
    contents = [json.dumps(document, ensure_ascii=False).encode()]
    files = [File(**file) for file in question.shown["details"].get("files", ())]
    room = handover.LARGEST_MB * outgoing.MB - len(contents[0])
    for file in files:
        try:
            size, content = outgoing.Source(file.name, file).read(room, app.masker.text)
        except OSError as error:
            raise _Refused(t("laptop.unreadable", name=file.name, error=error.strerror)) from None
        contents.append(content)
        room -= size
    if room < 0 or len(files) > handover.MOST_FILES:
        raise _Refused(t("laptop.too_large", limit=handover.LARGEST_MB, files=handover.MOST_FILES))
    return [("file", ("file", content)) for content in contents]


# Collecting


def collect(app: App, journals: Sequence[Journal], *, wait: bool) -> bool:
    """Record the verdicts that these runs wait for. False if none does. Raises `Undelivered`.

    With `wait`, the server holds its reply for a while, unless it has news.
    """
    away = [
        (journal, question)
        for journal in journals
        if (question := journal.history.question)
        and question.away
        and handing.receipt(journal.history, question)
    ]
    for first in range(0, len(away), handover.MOST_KEYS):
        some = away[first : first + handover.MOST_KEYS]
        seconds = int(handover.LONGEST_WAIT) if wait and some[-1] is away[-1] else 0
        query = {"key": [question.handed["key"] for _, question in some], "wait": seconds}
        found = _call(app, "GET", "/verdicts", dict[str, Standing], seconds + 15, params=query)
        for journal, question in some:
            if (standing := found.get(question.handed["key"])) and not app.engine.stopping.is_set():
                _take(app, journal, question, standing)
    return bool(away)


def _take(app: App, journal: Journal, question: Question, standing: Standing) -> None:
    with speaking(journal.history.language):
        if verdict := _verdict(app, journal.history, question, standing):
            handing.record(app.engine, journal, question.id, verdict)


def _verdict(app: App, history: History, question: Question, standing: Standing) -> Json:
    about, detail = {"url": address(app), "run": history.id}, app.masker.text(standing.detail)
    if standing.state == "gone":
        return _failure(t("laptop.gone", **about))
    if standing.digest != outgoing.digest(_document(history, question), 64) or (
        standing.state == "settled" and not standing.answers
    ):
        return _failure(t("laptop.other_question", **about))
    if standing.state == "settled":
        return {"answers": [_answer(app, answer.model_dump()) for answer in standing.answers]}
    return {
        "expired": _failure(t("run.expired", time=detail), "Expired"),
        "cancelled": _failure(t("laptop.cancelled", name=detail, **about)),
        "failed": _failure(t("laptop.refused", url=about["url"], reason=detail)),
    }.get(standing.state)


def _failure(message: str, type: str = "NodbotError") -> Json:
    return {"error": {"type": type, "message": message}}


def _answer(app: App, answer: Json) -> Json:
    """The server's operator is not this machine's, and its terminal is not this one."""
    person = Person(**answer["by"])
    id = _THEIRS + person.id if unrestricted(person) else person.id
    return answer | {
        "by": {"id": id, "name": person.name},
        "where": SERVER if answer["where"] == TERMINAL else answer["where"],
        "comment": app.masker.text(answer["comment"]),
    }


def start(app: App) -> Callable[[], None]:
    """Collect verdicts for as long as `serve` lives, on one thread. Gives what stops it."""
    stop, news = threading.Event(), threading.Event()

    def watch(history: History) -> None:
        if history.question and history.question.away:
            news.set()

    def finish() -> None:
        stop.set()
        news.set()

    app.engine.watchers.append(watch)
    threading.Thread(
        target=_keep_collecting, args=(app, stop, news), name=SERVER, daemon=True
    ).start()
    return finish


def _keep_collecting(app: App, stop: threading.Event, news: threading.Event) -> None:
    """With nothing to collect it rests ever longer, until a run asks.

    It still looks now and then: a command may have been killed before it could wake this server.
    """
    pause, said = PAUSE, ""
    while True:
        pause = PAUSE if news.wait(pause) else min(pause * 2, LONGEST_PAUSE)
        news.clear()
        if stop.is_set():
            return
        try:
            if app.settings.server and collect(app, list(_waiting(app)), wait=True):
                pause = PAUSE
            said = ""
        except Exception as error:  # nothing may end this thread while the server looks alive
            if said != (said := str(error)) and not stop.is_set():
                expected = isinstance(error, NodbotError)
                log.get().warning(said) if expected else log.get().exception("unexpected error")


def _waiting(app: App) -> Iterator[Journal]:
    for run in app.store.index.asking_at(handing.PLACE):
        with suppress(NodbotError):  # one that cannot be read holds up no other
            yield app.store.open(run)
