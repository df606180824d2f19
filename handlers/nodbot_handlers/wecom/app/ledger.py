"""Sends one message to one member, without WeCom dropping it in silence.

WeCom answers "ok" and drops a message in two cases: past a member's rate limit, and when its check
for duplicates, which makes a retry safe, finds the same text. A ledger of the last hour's messages
avoids both. It is on disk, unlike `pace`, because terminal commands send beside `serve`.
"""

from nodbot.app import App
from nodbot.replay.history import Json
from nodbot.runtime.outbox import Undelivered
from nodbot_handlers.outgoing import digest
from nodbot_handlers.wecom import pace
from nodbot_handlers.wecom.app.api import NOBODY, Api, Rejected, Unanswered, unreachable

KEPT = pace.WINDOWS[-1][0]
DUPLICATES_WITHIN = 1800


def deliver(app: App, api: Api, user: str, message: Json) -> Json:
    if user.startswith("@") or "|" in user:  # these would name everyone, or several
        raise unreachable(user)
    message = {"touser": user.lower(), **message}
    member, this = digest(user.lower()), digest(message)
    memory, name, clock = app.store.memory, f"nodbot:wecom:sent:{member}", app.engine.clock
    with app.store.lock("bot", f"wecom-{member}"):
        sent = [entry for entry in memory.get(name, []) if entry[0] > clock() - KEPT]
        pace.require_room(user, [at for at, _ in sent], clock())
        # The same text after one that surely arrived is meant twice, so it goes unchecked.
        if all(this != arrived for _, arrived in sent):
            message |= {"enable_duplicate_check": 1, "duplicate_check_interval": DUPLICATES_WITHIN}
        memory.set(name, [*sent, [clock(), ""]], KEPT)  # it counts even if we never hear back
        try:
            found = _sent(api, user, message)
        except Undelivered as error:
            if not isinstance(error, Unanswered):  # or an outage would use up the hour's room
                memory.set(name, sent, KEPT)
            raise
        memory.set(name, [*sent, [clock(), this]], KEPT)
        return found


def _sent(api: Api, user: str, message: Json) -> Json:
    try:
        found = api.post("message/send", message)
    except Rejected as error:
        raise unreachable(user) if error.code == NOBODY else error from None
    if found.get("invaliduser") or found.get("unlicenseduser"):
        raise unreachable(user)
    return found
