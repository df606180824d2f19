import base64
import json
import re
from pathlib import Path

import pytest

from tests.fakes.http import Response
from tests.fakes.proxy import FakeProxy
from tests.fakes.webhook import KEY, SECRET, FakeReceiver


def test_the_payload_is_the_one_in_the_manual(bot, receiver):
    bot.say(
        f"Card('Digest', '3 merged', fields={{'Open': '2'}}, files=[{bot.file('a.csv', b'1,2')}])"
    )
    page = (Path(__file__).parents[2] / "docs" / "notifications.md").read_text("utf-8")
    example = json.loads(re.search(r"```json\n(.*?)```", page, re.S)[1])
    [event] = receiver.events
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", event["timestamp"])
    example["data"] |= {"run": bot.id, "workflow": "go", "starter": "tester"}
    assert event == example | {"timestamp": event["timestamp"]}


@pytest.mark.parametrize("secret", ["plain words 123", SECRET.rstrip("=")])
def test_plain_and_unpadded_secrets_verify(bot, receiver, secret):
    receiver.secret = SECRET if secret in SECRET else secret.encode()
    bot.configure(receiver.settings.replace(SECRET, secret))
    assert (bot.say("'发布 🚀'"), receiver.events[0]["data"]["text"]) == ([], "发布 🚀")


def test_a_retry_keeps_its_id_and_equal_messages_do_not_share_one(bot, receiver):
    receiver.replies = [Response(0)]
    assert bot.run(*["yield from Say('same', to='team')"] * 2)
    bot.restart()
    assert bot.later(5) == []
    bot.say("'same'")
    assert (receiver.ids[0], len(set(receiver.ids))) == (receiver.ids[1], 3)
    assert receiver.requests[0].body == receiver.requests[1].body


@pytest.mark.parametrize(
    ("status", "fix"),
    [
        (307, "final address"),
        (401, "channels.team.secret"),
        (404, "channels.team.url"),
        (502, "busy"),
    ],
)
def test_a_refusal_names_the_fix_and_not_the_address(bot, receiver, status, fix):
    receiver.replies = [Response(status, receiver.address, {"Location": receiver.address})]
    [trouble] = bot.say("'hello'")
    assert (fix in str(trouble), "/hooks" in str(trouble), len(receiver.ids)) == (True, False, 1)


def test_retry_after_holds_for_every_run(bot, receiver):
    receiver.replies = [Response(429, headers={"Retry-After": "120"})]
    assert bot.say("'one'")[0].wait == 120
    assert (len(bot.say("'two'")), len(receiver.requests)) == (1, 1)
    assert bot.later(121) == []


def test_files_past_the_limit_or_gone_are_named_and_text_is_masked(bot, receiver, png):
    files = [
        bot.file("chart.png", png),
        bot.file("big.bin", bytes(5 * 2**20)),
        f"File('gone.txt', {str(bot.site.root / 'gone')!r})",
        bot.file("../env", f"key={KEY}".encode()),
    ]
    bot.say(f"Card(files=[{', '.join(files)}])")
    data = receiver.events[0]["data"]
    sent = [(f["name"], f["content"] and base64.b64decode(f["content"])) for f in data["files"]]
    assert sent == [
        ("chart.png", png), ("big.bin", None), ("gone.txt", None),
        (".._env", b"key=[secret channels.team.url]"),
    ]  # fmt: skip
    assert data["files"][1]["size"] == 5 * 2**20
    assert "big.bin is not attached: it is over this channel's limit of 5 MB." in data["text"]


def test_a_receiver_that_takes_no_large_body_gets_the_words(bot, receiver):
    receiver.largest = 5000
    assert bot.say(f"Card('Chart', files=[{bot.file('chart.bin', bytes(9000))}])") == []
    assert receiver.events[0]["data"]["files"] == [
        {"name": "chart.bin", "size": 9000, "content": None}
    ]
    assert "without its files" in bot.reports[0]


def test_a_huge_card_goes_whole_as_a_file(bot, receiver):
    bot.say("Card('Log', '很长 ' * 20000 + 'END')")
    data = receiver.events[0]["data"]
    assert (
        base64.b64decode(data["files"][0]["content"]).decode() == "Log\n" + "很长 " * 20000 + "END"
    )
    assert "message.txt has all of it" in data["text"]


def test_the_proxy_and_the_authority_apply_and_doctor_posts_nothing(bot, authority):
    with FakeReceiver(tls=authority.context()) as receiver, FakeProxy() as proxy:
        bot.configure(receiver.settings)
        assert "set [network] ca_file" in bot.check()
        [trouble] = bot.say("'hello'")
        assert ("not trusted" in str(trouble), "/hooks" in str(trouble)) == (True, False)
        bot.configure(receiver.settings + authority.trust + f'proxy = "{proxy.url}"\n')
        assert ("is fine" in bot.check(), receiver.requests) == (True, [])
        assert (bot.later(0), len(receiver.events)) == ([], 1)
        assert proxy.seen == [("CONNECT", f"127.0.0.1:{receiver.port}")] * 2


def test_a_proxy_that_wants_a_login_is_named(bot, receiver):
    with FakeProxy(login="mei:secret") as proxy:
        bot.configure(receiver.settings + f'[network]\nproxy = "{proxy.url}"\n')
        assert "[network] proxy" in bot.check()
        assert "[network] proxy" in str(bot.say("'hello'")[0])


@pytest.mark.parametrize("outage", [[], [Response(0)]], ids=["told", "not yet told"])
def test_a_failure_that_is_retried_is_told_once(bot, receiver, outage):
    receiver.replies = list(outage)
    bot.site.workflow("@workflow\ndef go():\n    yield from ()\n    raise Blocked('Not yet')")
    bot.type("go --to team")
    bot.site.workflow("@workflow\ndef go():\n    yield from ()\n    return 'Mended'")
    assert bot.type(f"retry {bot.id}") == []
    told = [event["data"]["text"] for event in receiver.events[-2:]]
    assert "Not yet" in told[0] and told[1] == "Mended"
    assert len(receiver.requests) == 2 + len(outage)


def test_a_message_is_kept_however_long_it_is_refused(bot, receiver):
    receiver.replies = [Response(410)] * 2
    assert bot.run("yield from Say('first', to='team')", "yield from Say('second', to='team')")
    assert bot.later(365 * 86400) and len(set(receiver.ids)) == 1
    assert bot.later(86400) == []
    assert [event["data"]["text"] for event in receiver.events[-2:]] == ["first", "second"]
