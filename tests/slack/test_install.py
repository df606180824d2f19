"""The manifest, and the check for `nodbot doctor`."""

import json
import subprocess
import sys

import pytest

from nodbot.errors import ServiceError
from nodbot_handlers import slack as platform
from tests.fakes.slack import APP_TOKEN, OPS_CHANNEL
from tests.slack.hosting import ECHO


def named(*names):
    return "".join(f"@workflow\ndef {name}():\n    yield from Sleep(1)\n" for name in names)


def commands(app):
    found = json.loads(platform.manifest(app))["features"]["slash_commands"]
    return {command["command"]: command for command in found}


def test_manifest_gives_each_workflow_a_command_that_slack_allows(bot):
    found = commands(bot.prepare(ECHO + named("status", "_hidden", "发布", "x" * 32)))
    assert {"/nodbot", "/echo", "/digit-sum", "/nodbot-status"} <= set(found)
    assert not [name for name in found if name == "/status" or "hidden" in name or name[32:]]
    assert found["/echo"]["usage_hint"] == "TEXT"
    assert all(command["description"] for command in found.values())
    assert [report.split()[0] for report in bot.reports] == ["x" * 32, "发布"]


def test_manifest_stays_within_fifty_commands(bot):
    assert len(commands(bot.prepare(named(*(f"w{n:02}" for n in range(60)))))) == 50
    assert any("/nodbot w59" in report for report in bot.reports)


def test_manifest_needs_no_settings_and_asks_for_every_scope_in_use(site, slack):
    found = site("init", "--slack-manifest").json
    assert set(found["oauth_config"]["scopes"]["bot"]) == slack.scopes
    assert found["features"]["app_home"]["messages_tab_read_only_enabled"] is False
    assert found["settings"]["socket_mode_enabled"] is True


def test_check_posts_nothing_and_opens_no_socket(bot, slack):
    assert platform.check(bot.prepare()) == "@nodbot in Home."
    assert (slack.connections, slack.messages) == (0, [])


def test_check_names_every_problem_at_once(bot, slack):
    slack.settings = slack.settings.replace(APP_TOKEN, "wrong")
    slack.scopes.remove("chat:write")
    slack.channels[OPS_CHANNEL] = False
    with pytest.raises(ServiceError) as caught:
        platform.check(bot.prepare())
    token, scope, channel = str(caught.value).splitlines()
    assert "app_token" in token
    assert "chat:write" in scope
    assert channel.startswith("[channels.ops]") and "/invite @nodbot" in channel


def test_check_only_mentions_optional_scopes(bot, slack):
    slack.scopes -= {"channels:read", "files:write"}
    assert platform.check(bot.prepare()).endswith("channels:read, files:write.")


def test_importing_the_package_loads_no_heavy_library():
    code = "import sys, nodbot_handlers.slack; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"slack_bolt", "slack_sdk", "websocket", "httpx"} & set(loaded)
