"""Reads Slack's payloads: who sent one, from where, and what they typed."""

import json
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from nodbot.replay.history import Json
from nodbot_handlers import words

_ENTITIES = {"&lt;": "<", "&gt;": ">", "&amp;": "&"}
_REFERENCE = re.compile(r"<([@#!]|tel:)([^<>|]+)(?:\|([^<>]*))?>")


@dataclass(frozen=True)
class Origin:
    """`team` is the sender's own workspace, or empty if the payload leaves that in doubt.

    `thread` is set when they are looking at a thread. `ts` is their message, if they sent one.
    `card` is the thread of the message that they clicked on.
    """

    key: str
    user: str
    team: str
    channel: str
    name: str = ""
    thread: str = ""
    ts: str = ""
    files: Sequence[Json] = ()
    response_url: str = field(default="", repr=False)
    card: str = ""

    @property
    def in_direct_message(self) -> bool:
        return bool(self.ts) and self.channel.startswith("D")


def of_command(body: Json) -> Origin:
    return Origin(
        body["trigger_id"],
        body["user_id"],
        body.get("team_id", ""),
        body["channel_id"],
        body.get("user_name", ""),
        response_url=body.get("response_url", ""),
    )


def of_message(body: Json) -> Origin | None:
    """None for what is not a person's new message to the bot."""
    event = body["event"]
    direct = event.get("channel_type") == "im" or event.get("channel", "").startswith("D")
    if (
        not (direct or event["type"] == "app_mention")
        or event.get("subtype") not in (None, "file_share", "thread_broadcast")
        or event.get("user") in (None, "USLACKBOT")
        or event.get("bot_id")
        or event.get("edited")
    ):
        return None
    home = "" if body.get("is_ext_shared_channel") else body.get("team_id", "")
    return Origin(
        # A mention in a direct message may come as two events, with two ids.
        f"{event['channel']}:{event['ts']}" if direct else body["event_id"],
        event["user"],
        event.get("user_team") or event.get("team") or home,
        event["channel"],
        thread=event.get("thread_ts", ""),
        ts=event["ts"],
        files=event.get("files", ()),
    )


def of_click(body: Json) -> Origin:
    container = body.get("container") or {}
    channel = (body.get("channel") or {}).get("id") or container.get("channel_id")
    thread = container.get("thread_ts") or (body.get("message") or {}).get("thread_ts")
    origin = _of_interaction(body, channel or body["user"]["id"], thread or "")
    own = "" if container.get("is_ephemeral") else container.get("message_ts", "")
    return replace(origin, card=thread or own)


def metadata(question: str, origin: Origin) -> str:
    """What a modal has to remember, because its submission names no conversation."""
    return json.dumps([question, origin.channel, origin.thread])


def of_submission(body: Json) -> tuple[str, Origin]:
    question, channel, thread = json.loads(body["view"]["private_metadata"])
    return question, _of_interaction(body, channel, thread)


def _of_interaction(body: Json, channel: str, thread: str) -> Origin:
    user = body["user"]
    return Origin(
        body.get("trigger_id", ""),
        user["id"],
        user.get("team_id") or (body.get("team") or {}).get("id", ""),
        channel,
        user.get("username") or user.get("name", ""),
        thread,
        response_url=body.get("response_url", ""),
    )


def typed(text: str, bot: str) -> str:
    """The text as it was typed, without the mention that addresses the bot.

    Entities are undone last and in one pass, so that a typed "<" is never taken for Slack's own.
    """
    text = re.sub(rf"<@{re.escape(bot)}(?:\|[^<>]*)?>[:,：，]?", "", text, count=1)
    text = words.tidy(_REFERENCE.sub(_reference, text))
    return re.sub("|".join(_ENTITIES), lambda entity: _ENTITIES[entity[0]], text)


def _reference(match: re.Match[str]) -> str:
    """A person or group becomes a name that `approvers` and `to` understand."""
    kind, id, label = match.groups()
    if kind == "@":
        return f"slack:{id}"
    if kind == "#":
        return f"#{label or id}"
    if kind == "!" and "^" not in id:
        return f"@{id}"
    return label or id.removeprefix("subteam^")


def command_line(command: str, text: str, bot: str, workflows: Collection[str]) -> str:
    """`/review`, `/nodbot-review` and `/nodbot review` are one command, as with the bot's name."""
    name = command.lstrip("/").casefold().replace("_", "-")
    for prefix in sorted({bot.casefold().replace("_", "-"), "nodbot"}, key=len, reverse=True):
        if name not in workflows and f"{name}-".startswith(f"{prefix}-"):
            name = name[len(prefix) + 1 :]
            break
    return f"/{name} {text}" if name else text
