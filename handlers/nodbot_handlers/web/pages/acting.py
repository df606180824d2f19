"""What a form asks for: an answer, or a command. Both go through the router."""

import secrets
from dataclasses import replace

from nodbot import arguments
from nodbot.app import App
from nodbot.cards import Card, card_to_json
from nodbot.errors import NodbotError
from nodbot.i18n import t
from nodbot.tools import scratch
from nodbot_handlers import words
from nodbot_handlers.answering import find_question
from nodbot_handlers.outgoing import digest
from nodbot_handlers.router import Reply, Request, Router
from nodbot_handlers.web.guard import Visit
from nodbot_handlers.web.pages import cards, controls, transcript
from nodbot_handlers.web.pages.looking import Look

DEMO = "demo"
LONGEST_KEPT = 4000


def act(look: Look, router: Router) -> Reply:
    """The reply to show on the page that was posted to."""
    form = look.visit.form
    if "question" in form:
        return _answer(look, router, form["question"])
    reply = router.handle(_request(look), controls.typed(form.get("text", "")))
    if reply == Reply():
        return Reply(Card(text=t("page.sent_already")))
    return reply


def chat(look: Look, router: Router) -> Reply | None:
    """A line and its reply join the transcript. A reply that must not be stored is given back."""
    app, request = look.app, _request(look)
    line = controls.typed(look.visit.form.get("text", "")).strip()
    if not (line or request.uploads):
        return None
    chat, id = transcript.Transcript(app, look.conversation), digest(request.key)
    names = [look.brief(upload.name) for upload in request.uploads]
    chat.add(id, typed=transcript.without_links(look.brief(line, LONGEST_KEPT)), files=names)
    if look.person.operator and words.keyword(line) == DEMO:
        reply = _demo(app, request)
    else:
        reply = router.handle(request, line)
    if not reply.card:
        return None
    said = card_to_json(cards.fitted(reply.card, look.masker, cards.SMALL).card)
    kept = transcript.without_links(said)
    chat.amend(id, reply=kept if kept == said else card_to_json(t("page.link_not_kept")))
    return None if kept == said else replace(reply, private=True)


def _request(look: Look) -> Request:
    return Request(
        look.person, look.conversation, _key(look.visit), uploads=look.visit.uploads, direct=True
    )


def _key(visit: Visit) -> str:
    """The same for a double click or a reload, but not for other words on a page gone back to."""
    once = visit.form.get("once") or secrets.token_hex(8)
    names = [upload.name for upload in visit.uploads]
    return f"web:{digest([visit.person.id, once, visit.form.get('text'), names], 32)}"


def _answer(look: Look, router: Router, id: str) -> Reply:
    """It has no key: the judge knows a repeat, and has words for it."""
    form = look.visit.form
    try:
        _, question = find_question(look.engine, id, look.person)
    except NodbotError as error:
        return Reply(Card(text=str(error), tone="warning"), "refused")
    value = controls.answer(question.shown["control"], form)
    comment = controls.typed(form.get("comment", "")).strip()
    return router.answer(Request(look.person, look.conversation), id, value, comment)


def _demo(app: App, request: Request) -> Reply:
    """As `nodbot demo`. The folder is named for the request, so a repeat makes no second one."""
    folder = app.store.root / DEMO / digest(request.key, 6) / "shop"
    try:
        folder.mkdir(parents=True)
        repo, workflow = scratch.make(folder), app.setup().workflows.for_run("demo-run")
        scope = app.engine.scope(request.person, request.conversation, repo)
        args = arguments.parse(workflow, [], scope)
        app.engine.start(workflow, args, request.person, request.conversation, command=DEMO)
    except FileExistsError:
        return Reply()
    except (NodbotError, OSError) as error:
        return Reply(Card(text=str(error), tone="warning"), "refused")
    return Reply(Card(text=t("terminal.demo", path=repo)))
