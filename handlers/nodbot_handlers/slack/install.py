"""Setting the Slack app up: its manifest, and the check that `nodbot doctor` makes."""

import json
import re
from collections.abc import Iterator

from nodbot import arguments
from nodbot.app import App
from nodbot.errors import ServiceError
from nodbot.i18n import t
from nodbot.network import Network
from nodbot.replay.history import Json
from nodbot_handlers.slack.api import OPEN_SOCKET, Api, Rejected
from nodbot_handlers.slack.blocks import shorten
from nodbot_handlers.slack.sending import SHUT_OUT, cannot_post

NEEDED = ("app_mentions:read", "chat:write", "commands", "im:history")
OPTIONAL = (
    "channels:read", "files:read", "files:write", "groups:read", "im:write", "usergroups:read",
    "users:read",
)  # fmt: skip
MOST_COMMANDS = 50
PATH = "/slack/events"
PLACEHOLDER = "YOUR-PUBLIC-ADDRESS"
# One of Slack's own names makes it refuse the whole manifest.
_BUILT_IN = {
    "active", "apps", "archive", "away", "call", "canvas", "close", "collapse", "darkmode", "dm",
    "dnd", "downloads", "drafts", "expand", "feed", "feedback", "huddle", "invite", "invite-people",
    "join", "keys", "kick", "leave", "list", "me", "mentions", "msg", "mute", "open", "part",
    "people", "prefs", "pro", "purpose", "remind", "remove", "rename", "saved", "search",
    "shortcuts", "shrug", "star", "status", "topic", "unarchive", "who",
}  # fmt: skip


def by_http(app: App) -> bool:
    return app.settings.slack is not None and app.settings.slack.app_token is None


def manifest(app: App) -> str:
    """JSON for "Create New App" at api.slack.com/apps. It needs no `[slack]` settings."""
    commands = [_command("/nodbot", t("slack.main_command"), "help")]
    for workflow in app.setup().workflows.commands():
        name = f"/nodbot-{workflow.name}" if workflow.name in _BUILT_IN else f"/{workflow.name}"
        if len(commands) < MOST_COMMANDS and re.fullmatch(r"/[a-z0-9-]{1,31}", name):
            hint = arguments.usage(workflow).partition(" ")[2]
            commands.append(_command(name, workflow.summary or workflow.name, hint))
        else:
            app.report(t("slack.no_slash", name=workflow.name, most=MOST_COMMANDS))
    request_url = {}
    if by_http(app):
        url = f"https://{PLACEHOLDER}{PATH}"
        request_url, commands = {"request_url": url}, [c | {"url": url} for c in commands]
        app.report(t("web.fill_in", placeholder=PLACEHOLDER))
    found = {
        "display_information": {"name": "nodbot", "description": t("slack.description")},
        "features": {
            "bot_user": {"display_name": "nodbot", "always_online": True},
            "app_home": {"messages_tab_enabled": True, "messages_tab_read_only_enabled": False},
            "slash_commands": commands,
        },
        "oauth_config": {"scopes": {"bot": sorted(NEEDED + OPTIONAL)}},
        "settings": {
            "socket_mode_enabled": not request_url,
            "interactivity": {"is_enabled": True, **request_url},
            "event_subscriptions": {"bot_events": ["app_mention", "message.im"], **request_url},
        },
    }
    return json.dumps(found, indent=2, ensure_ascii=False)


def _command(name: str, description: str, hint: str) -> Json:
    command = {"command": name, "description": shorten(description, 100), "should_escape": True}
    return command | ({"usage_hint": shorten(hint, 1000)} if hint else {})


def check(app: App) -> str:
    """It asks for a socket's address and does not connect, so a running bot misses nothing."""
    assert app.settings.slack is not None
    api = Api(app.settings.slack, Network(app.settings.network))
    me, problems = api.identity, []
    try:
        if not by_http(app):
            api.call(OPEN_SOCKET)
    except Rejected as error:
        problems.append(str(error))
    missing = set() if me.scopes is None else {*NEEDED, *OPTIONAL} - me.scopes
    if missing & set(NEEDED):
        problems.append(t("slack.no_scope", scopes=", ".join(sorted(missing))))
    problems += _closed_channels(app, api)
    if problems:
        raise ServiceError("\n".join(problems))
    text = t("slack.fine", bot=me.name, team=me.team_name)
    if by_http(app):
        text += " " + t("web.slack_by_http", path=PATH, port=app.settings.web.port)
    if missing:
        text += " " + t("slack.optional_scopes", scopes=", ".join(sorted(missing)))
    return text


def _closed_channels(app: App, api: Api) -> Iterator[str]:
    for name, channel in app.settings.channels.items():
        if channel.kind != "slack" or channel.id.startswith(("U", "W", "D")):
            continue
        try:
            found = api.call("conversations.info", channel=channel.id)["channel"]
            anywhere = "chat:write.public" in (api.identity.scopes or ())
            code = "" if found.get("is_member") or anywhere else "not_in_channel"
            code = "is_archived" if found.get("is_archived") else code
        except Rejected as error:
            code = error.code  # for lack of a scope, nobody can tell
        if code in SHUT_OUT:
            yield f"[channels.{name}] {cannot_post(channel.id, code, api.identity.name)}"
