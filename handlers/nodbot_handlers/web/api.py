"""The HTTP API. It answers with the run as `--json` prints it, and never waits for a step."""

import hashlib
import itertools
import json
import re
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.responses import Response
from starlette.routing import Route

from nodbot import log
from nodbot.app import App
from nodbot.definition import command_name
from nodbot.errors import Refused, UsageError
from nodbot.i18n import sentences, series, suggestion, t
from nodbot.people import API, Conversation
from nodbot.replay import values
from nodbot.replay.history import History, Json
from nodbot.replay.report import report
from nodbot.runtime.judge import standing
from nodbot.settings.fields import Names
from nodbot_handlers import starting, words
from nodbot_handlers.answering import find_question
from nodbot_handlers.replies import STATUSES
from nodbot_handlers.requests import Request
from nodbot_handlers.router import Router
from nodbot_handlers.web.guard import Guarded, Rejection, Visit

PAGE, LARGEST_PAGE = 100, 1000


class _Fields(BaseModel):
    model_config = ConfigDict(defer_build=True)


class _Start(_Fields):
    workflow: str
    args: dict[str, Any] | None = None
    to: Names | None = None


class _Answer(_Fields):
    value: Any
    comment: str | None = None


class _Filters(_Fields):
    workflow: str = ""
    status: str = ""
    limit: int = Field(PAGE, ge=1, le=LARGEST_PAGE)
    before: str = ""


F = TypeVar("F", bound=_Fields)


def routes(app: App, router: Router) -> list[Route]:
    def route(path: str, handle: Callable[[App, Visit], Response], *methods: str) -> Route:
        return Guarded(app, f"/api/{path}", partial(handle, app), methods)

    return [
        route("runs", _runs, "GET", "POST"),
        route("runs/{id}", _show, "GET"),
        route("runs/{id}/retry", _retry, "POST"),
        route("runs/{id}/cancel", _cancel, "POST"),
        route("questions/{id}", _answer, "POST"),
    ]


def _runs(app: App, visit: Visit) -> Response:
    return _list(app, visit) if visit.method == "GET" else _start(app, visit)


def _start(app: App, visit: Visit) -> Response:
    given, setup = _read(_Start, _body(visit)), app.setup()
    try:
        workflow = setup.workflows.for_command(given.workflow.strip())
    except UsageError as error:
        known = [
            w.name for w in setup.workflows.commands() if starting.offered(setup, visit.person, w)
        ]
        listed = t("web.may_start", names=series(known) or t("common.none"))
        raise Rejection(404, sentences([str(error), listed])) from None
    args = {name.replace("-", "_"): value for name, value in (given.args or {}).items()}
    key = visit.headers.get("idempotency-key", "").strip()
    key = key and f"{API}:{_digest([setup.access.key(visit.person.id), key])}"
    to = [name for text in given.to or () for name in starting.names_in(text)]
    # The run that comes back may be an earlier one with this key. Its mark tells.
    mark = {"body": _digest([workflow.name, args, to]), "once": secrets.token_hex(8)}
    request = Request(visit.person, Conversation(API), key or None)
    history = starting.start(app, request, workflow, args, to, {API: mark}).history
    if history.start[API]["body"] != mark["body"]:
        raise Rejection(409, t("web.key_reused", run=history.id))
    if created := history.start[API] == mark:
        _log("started", visit, history)
    return _json(report(history), 201 if created else 200, {"Location": f"/api/runs/{history.id}"})


def _list(app: App, visit: Visit) -> Response:
    given = _read(_Filters, dict(visit.query))
    if (status := words.keyword(given.status)) not in ("", *STATUSES):
        raise UsageError(t("web.bad_status", known=series(STATUSES)))
    place = re.fullmatch(r"([0-9]{1,12}\.[0-9]{1,20})-(\w+)", given.before)
    if given.before and not place:
        raise UsageError(t("web.bad_before"))
    found = app.engine.runs(
        visit.person,
        workflow=command_name(given.workflow.strip()) or None,
        status=status or None,
        before=(float(place[1]), place[2]) if place else None,
    )
    page, headers = list(itertools.islice(found, given.limit)), {}
    if next(found, None):
        query = urlencode({**visit.query, "before": f"{float(page[-1].started)}-{page[-1].id}"})
        site = app.settings.web.url or f"http://{visit.headers.get('host', '')}"
        headers["Link"] = f'<{site}/api/runs?{query}>; rel="next"'
    return _json([report(history, steps=False) for history in page], headers=headers)


def _show(app: App, visit: Visit) -> Response:
    return _json(report(_open(app, visit)))


def _retry(app: App, visit: Visit) -> Response:
    history, setup = _open(app, visit), app.setup()
    workflow = setup.workflows.get(history.workflow)
    allowed = app.engine.may_order(history, visit.person) and (
        history.start["parent"] or setup.access.may_start(visit.person, history.workflow, workflow)
    )
    with _refusing(409 if allowed else 403):
        history = app.engine.retry(history.id, visit.person).history
    _log("retried", visit, history)
    return _json(report(history))


def _cancel(app: App, visit: Visit) -> Response:
    history = _open(app, visit)
    with _refusing(409 if app.engine.may_order(history, visit.person) else 403):
        history = app.engine.cancel(history.id, visit.person).history
    _log("asked to cancel", visit, history)
    return _json(report(history))


def _answer(app: App, visit: Visit) -> Response:
    given, id, engine = _read(_Answer, _body(visit)), words.keyword(visit.params["id"]), app.engine
    with _refusing(404):
        journal, question = find_question(engine, id, visit.person)
    history = journal.history
    # This raises if a group cannot be looked up, which is worth another try and is no refusal.
    barred = question.open and standing(app.setup(), history, question, visit.person) != "approver"
    if not engine.visible(history, visit.person):
        raise Rejection(404, t("run.no_question", id=id))
    verdict = engine.answer(id, given.value, visit.person, API, given.comment or "")
    journal.refresh()
    if verdict.problems:
        return _json({"error": verdict.text, "problems": verdict.problems}, 422)
    if not verdict.counted:
        raise Rejection(403 if barred else 409, verdict.text)
    _log("answered", visit, history, question=id)
    return _json(report(history))


def _open(app: App, visit: Visit) -> History:
    with _refusing(404):
        return app.engine.open(words.keyword(visit.params["id"]), visit.person).history


def _body(visit: Visit) -> Json:
    if not visit.body and (visit.form or visit.uploads):
        raise Rejection(400, t("web.form_body"))
    return visit.json()


def _read(shape: type[F], given: Json) -> F:
    known = shape.model_fields
    if not isinstance(given, dict):
        raise UsageError(t("web.not_object", known=series(known)))
    for name in sorted(given.keys() - known.keys()):
        hint = suggestion(name, known)
        raise UsageError(t("web.unknown_field", name=name[:60], known=series(known), hint=hint))
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        raise UsageError(t("common.sentence", text=values.explain(error))) from None


@contextmanager
def _refusing(status: int) -> Iterator[None]:
    try:
        yield
    except Refused as error:
        raise Rejection(status, str(error)) from None


def _digest(data: Json) -> str:
    return hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:32]


def _log(event: str, visit: Visit, history: History, **more: str) -> None:
    about = {"run": history.id, "workflow": history.workflow, "person": visit.person.id}
    log.get().info(event, **about, via=API, **more)


def _json(data: Json, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(json.dumps(data) + "\n", status, headers, "application/json")
