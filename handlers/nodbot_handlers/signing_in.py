"""Who is at the web server: tokens, one-time sign-in links, and sessions.

A link or a session is stored under the hash of its secret, with a proof of what admitted its
person. So it ends as soon as that person is removed from the settings, or the token changes.
"""

import hashlib
import hmac
import secrets
from collections.abc import Iterator

from nodbot.app import App
from nodbot.cards import Card
from nodbot.errors import Refused, UsageError
from nodbot.i18n import sentences, t
from nodbot.people import TERMINAL, WEB, Person
from nodbot.runtime.setup import Setup
from nodbot.settings.web import MADE_TOKEN, is_loopback
from nodbot.store import disk
from nodbot_handlers import platforms
from nodbot_handlers.requests import Reply, Request

LINK_LASTS = 600
SESSION_LASTS = 14 * 86400
STRONG = 16  # characters: a shorter token might be guessed
_ADDRESS = "nodbot:web:address"


def command(app: App, request: Request, rest: list[str]) -> Reply:
    """`login`. The reply is never journalled, and goes to one person alone."""
    if rest:
        raise UsageError(t("web.login_usage"))
    kind, url = request.conversation.kind, app.settings.web.url
    if not (request.direct or kind in (TERMINAL, WEB)):
        raise Refused(t("web.ask_directly"))
    address = url or (platforms.serving(app) and app.store.memory.get(_ADDRESS))
    if not address:
        raise Refused(t("web.not_serving"))
    found = link(app, request.person, address)
    text = t("web.link", name=request.person.name, minutes=LINK_LASTS // 60)
    if not url and kind != TERMINAL and is_loopback(address):
        text = sentences([text, t("web.only_here")])
    if kind in (TERMINAL, WEB):
        return Reply(Card(text=f"{text}\n{found}"), private=True)
    return Reply(Card(text=text, url=found), private=True)  # in Slack, only this can be clicked


def listening(app: App, address: str) -> None:
    """Note where the server can be reached, for `nodbot login`: the port may not be the set one."""
    app.store.memory.set(_ADDRESS, address)


# Tokens


def make_token(app: App) -> None:
    """The operator's, if the settings have none. The app reads it as if they had."""
    if not app.setup().settings.web.token:
        with disk.reporting(path := app.store.root / MADE_TOKEN):
            disk.replace(path, [secrets.token_hex(32).encode(), b"\n"])


def _tokens(setup: Setup) -> Iterator[tuple[str, str, Person]]:
    settings, access = setup.settings, setup.access
    if settings.web.token:
        yield "web", settings.web.token.get_secret_value(), access.operator()
    for name, person in settings.people.items():
        if person.token:
            yield f"people.{name}", person.token.get_secret_value(), access.person(f"{WEB}:{name}")


def holder(app: App, token: str) -> Person | None:
    given = _hash(token)  # so that not even a token's length shows in the time taken
    found = [who for _, own, who in _tokens(app.setup()) if hmac.compare_digest(given, _hash(own))]
    return found[0] if found else None


def warnings(app: App) -> list[str]:
    return [
        t("web.short_token", table=table, least=STRONG)
        for table, token, _ in _tokens(app.setup())
        if len(token) < STRONG
    ]


# Links and sessions


def link(app: App, person: Person, address: str) -> str:
    return f"{address}/login?code={_issue(app, 'link', person, LINK_LASTS)}"


def invited(app: App, code: str) -> Person | None:
    """Whom the link would sign in. Looking does not use it up."""
    return _person(app, "link", code)


def redeem(app: App, code: str) -> Person | None:
    person, memory = invited(app, code), app.store.memory
    if not person or not memory.claim(_key("used", code), secrets.token_hex(8), LINK_LASTS):
        return None
    memory.delete(_key("link", code))
    return person


def begin(app: App, person: Person) -> str:
    """A new session's secret."""
    return _issue(app, "session", person, SESSION_LASTS)


def signed_in(app: App, session: str) -> Person | None:
    return _person(app, "session", session)


def end(app: App, session: str) -> None:
    app.store.memory.delete(_key("session", session))


def csrf(session: str) -> str:
    return _signed(session, "csrf")


def _issue(app: App, kind: str, person: Person, lifetime: float) -> str:
    secret = secrets.token_hex(20)
    record = {"id": person.id, "name": person.name, "proof": _proof(app, secret, person)}
    app.store.memory.set(_key(kind, secret), record, lifetime)
    return secret


def _person(app: App, kind: str, secret: str) -> Person | None:
    if not (record := secret and app.store.memory.get(_key(kind, secret))):
        return None
    person = app.setup().access.person(record["id"], record["name"])
    return person if hmac.compare_digest(record["proof"], _proof(app, secret, person)) else None


def _proof(app: App, secret: str, person: Person) -> str:
    """Keyed with a secret that is not stored, so it is no help in guessing a token.

    Whoever came without a token of their own depends on the operator's, who can so end them all.
    """
    setup, table = app.setup(), person.id.replace(f"{WEB}:", "people.", 1)
    tokens = {name: token for name, token, _ in _tokens(setup)}
    token = tokens.get(table if person.id.startswith(f"{WEB}:") else "web", "")
    return _signed(secret, f"{setup.access.key(person.id)}\n{token}")


def _key(kind: str, secret: str) -> str:
    return f"nodbot:web:{kind}:{_hash(secret)}"


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _signed(secret: str, text: str) -> str:
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()
