"""What a new team meets first: a slip makes no run, and `doctor` knows every kind of setting."""

import sys

import pytest

from nodbot.errors import UsageError
from nodbot.testing import Harness
from nodbot_handlers import words
from tests.fakes.admin import TOKEN, Admin


@pytest.mark.parametrize(
    ("command", "options", "said"),
    [
        (["watch"], {}, "on a forge"),
        (["watch", "."], {}, "on a forge"),
        (["review"], {"choose": True}, "only on a merge request"),
        (["revert", "k7m2xa"], {}, "no run k7m2xa"),
        (["logs"], {}, "attach one"),
    ],
)
def test_a_slip_is_a_usage_error_and_not_a_failed_run(
    checkout, monkeypatch, command, options, said
):
    checkout.commit()
    monkeypatch.chdir(checkout.path)
    with Harness() as bot, pytest.raises(UsageError, match=said):
        bot.start(*command, **options)


def test_a_local_review_cannot_be_posted(checkout, monkeypatch):
    checkout.commit()
    monkeypatch.chdir(checkout.path)
    with Harness() as bot:
        shown = bot.start("review")
        with pytest.raises(UsageError, match="only on a merge request"):
            bot.start("review", post=shown.id)


@pytest.mark.parametrize(("typed", "meant"), [("日志 app.log", "logs"), ("回滚k7m2xa", "revert")])
def test_logs_and_revert_have_chinese_names(typed, meant):
    name, _ = words.command_words(typed, lambda name: False)
    assert words.ALIASES.get(name.text, name.text) == meant


def test_doctor_tries_services_and_looks_for_programs(site):
    with Admin() as admin:
        site.settings(f"""
            services.good = {{ url = "{admin.url}/api", token = "{TOKEN}" }}
            services.stale = {{ url = "{admin.url}/api", token = "an-old-token" }}
            commands.there.run = ['{sys.executable}']
            commands.gone = {{ run = ['{sys.executable}'], check = ["./published.sh"] }}
            dump.debugger = "./nowhere/gdb"
        """)
        found = {one["name"]: one for one in site("doctor", "--json").json}
    problems = {name for name, one in found.items() if one["status"] == "problem"}
    assert problems == {"services.stale", "commands.gone", "dump"}
    assert {"services.good", "commands.there"} <= set(found)
    assert "[services.stale] token" in found["services.stale"]["text"]
    assert {request.method for request in admin.requests} == {"GET"}
