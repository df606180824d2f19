"""What all three channels say, seen through the JSON webhook."""

import pytest

from nodbot.errors import SettingsError
from nodbot.runtime.scheduler import Scheduler
from tests.fakes.http import Response
from tests.fakes.webhook import KEY, FakeReceiver
from tests.support import eventually

ASK = "yield from AskUser('Ship it?', details='Three files', to='team'{})"
SLACK = '[slack]\nbot_token = "b"\napp_token = "a"\napi_url = "{url}"\n'
WECOM = '[wecom.robot]\nbot_id = "b"\nsecret = "s"\nurl = "ws{place}"\n'


def texts(receiver):
    return [event["data"]["text"] for event in receiver.events]


def with_chats(bot, receiver, chats):
    bot.configure(receiver.settings + chats.format(url=receiver.url, place=receiver.url[4:]))


def test_a_question_gives_the_terminal_command_and_its_outcome_follows_once(bot, receiver):
    bot.run(ASK.format(", expires=None"))
    id = bot.question
    bot.type(f"answer {id} yes")
    assert bot.later(0) == []
    assert texts(receiver) == [
        f"Three files\n\nShip it?\nQuestion {id}, for tester\n\n"
        "Replies here are not read. Use a terminal on the bot's machine.\n"
        f"To answer: nodbot answer {id} yes|no",
        f"Ship it? ({id})\nApproved by tester: Yes",
    ]
    asked, closed = receiver.events
    assert (asked["type"], closed["type"]) == ("question.asked", "question.closed")
    assert (asked["data"]["follows"], closed["data"]["follows"]) == (None, receiver.ids[0])
    assert closed["data"]["question"] == {
        "id": id, "text": "Ship it?", "schema": {"type": "boolean"},
        "state": "settled", "answer": True,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("chats", "policy", "place", "terminal"),
    [
        (SLACK + WECOM, ", approvers=['leads']", "Slack or WeCom", False),
        (WECOM, ", approvers=['mei']", "WeCom", False),
        (SLACK, "", "Slack", True),  # it is for the operator, whom Slack does not know
    ],
)
def test_a_question_names_the_chats_that_are_configured(
    bot, receiver, chats, policy, place, terminal
):
    with_chats(bot, receiver, chats)
    bot.run(ASK.format(policy))
    [text] = texts(receiver)
    assert f"Write to the bot in {place}.\nTo answer: answer {bot.question} yes|no" in text
    assert ("nodbot answer" in text) == terminal


def test_options_and_the_fields_of_a_form_are_listed(bot, receiver):
    bot.run(
        "import pydantic",
        "Form = pydantic.create_model('Form', region=(Literal['east', 'west'], ...), n=(int, 1))",
        "yield from AskUser('Where?', Form, to='team')",
    )
    assert "region: Region · Options: east, west\nn: N\n" in texts(receiver)[0]
    assert texts(receiver)[0].endswith("region=east|west n=1")


def test_a_partial_approval_is_no_news(bot, receiver):
    bot.run(ASK.format(", approvers=['leads'], quorum=2"))
    bot.type(f"approve {bot.question}", "wecom:MeiLi")
    assert len(receiver.events) == 1
    bot.type(f"approve {bot.question}", "slack:U0KAI")
    assert texts(receiver)[1:] == [
        f"Ship it? ({bot.question})\nApproved by mei: Yes\nApproved by kai: Yes"
    ]


def test_a_reminder_follows_its_question_and_so_does_its_expiry(bot, receiver):
    bot.run("try: " + ASK.format(", remind='2h', expires='3h'"), "except Expired: pass")
    bot.later(7300)
    bot.later(3600)
    _, reminder, closed = (event["data"] for event in receiver.events)
    assert reminder["text"].startswith("Still waiting for tester: Ship it?")
    assert reminder["text"].endswith(f"nodbot answer {bot.question} yes|no")
    assert reminder["follows"] == closed["follows"] == receiver.ids[0]
    assert closed["question"]["state"] == "expired"
    assert closed["text"] == f"Ship it? ({bot.question})\nExpired: nobody settled it in time."


def test_a_question_withdrawn_during_an_outage_is_not_asked_afterwards(bot, receiver):
    receiver.replies = [Response(0)]
    assert bot.run(ASK.format(""))
    assert bot.type(f"cancel {bot.id}") == []
    assert [event["data"]["question"]["state"] for event in receiver.events] == [
        "open",
        "withdrawn",
    ]
    assert receiver.events[1]["data"]["follows"] == receiver.ids[0]


def test_a_keyed_message_is_sent_again_only_when_it_changed(bot, receiver):
    bot.run(
        "for state in ('red', 'red', 'green', 'red'):",
        "    yield from Say(state, to='team', key='light')",
        "    yield from Sleep('1m')",
    )
    for _ in range(4):
        bot.later(61)
    assert texts(receiver) == ["red", "green", "red"]
    assert len(set(receiver.ids)) == 3


def test_buttons_become_commands(bot, receiver):
    card = "Card('Done', buttons=[Button('Again', 'review MR-1')])"
    bot.say(card)
    with_chats(bot, receiver, SLACK)
    bot.say(card)
    assert [text.splitlines()[-1] for text in texts(receiver)] == [
        "Again: nodbot review MR-1",
        "Again: review MR-1",
    ]


def test_a_removed_channel_keeps_its_messages(bot, receiver):
    receiver.replies = [Response(503)]
    bot.say("'hello'")
    bot.configure(receiver.settings.replace("team", "other"))
    [trouble] = bot.later(0)
    assert "Put [channels.team] back" in str(trouble)
    bot.configure(receiver.settings)
    assert (bot.later(0), texts(receiver)) == ([], ["hello", "hello"])


def test_the_key_in_an_address_is_masked_by_itself(bot, receiver):
    bot.say(f"'{KEY[:5]}' + '{KEY[5:]} leaked'")
    assert texts(receiver) == ["[secret channels.team.url] leaked"]
    assert KEY.encode() not in bot.site.stored()


def test_the_terminal_sends_and_serve_delivers_what_it_could_not(site):
    with FakeReceiver() as receiver:
        site.settings(receiver.settings)
        site.workflow(
            "import logging\nlogging.basicConfig(level='INFO')\n"
            "@workflow\ndef go():\n    yield from Say('hello', to='team')\n"
        )
        receiver.replies = [Response(500, receiver.address.encode())]
        done = site("go")
        assert (done.code, "The message is kept" in done.text) == (0, True)
        server = site.spawn("serve")
        eventually(lambda: len(receiver.events) == 2)
    assert len(set(receiver.ids)) == 1
    assert KEY not in done.text + server.log.read_text() + site.stored().decode("latin-1")


EMAIL = 'kind = "email"\nhost = "mail.test"\nsender = "bot@example.com"\nto = "mei@example.com"\n'


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ('kind = "wecom-webhook"\nurl = "https://wecom.test/send"', "/webhook/send?key="),
        ('kind = "webhook"\nurl = "https://hook.test"\nsecret = "whsec_?!"', "base64"),
        ('kind = "webhook"\nurl = "https://hook.test"\nsecret = ""', "plain text"),
        (EMAIL + 'user = "bot"', "both user and password"),
        (EMAIL.replace("mail.test", "mail.test:587"), "only the server's name"),
        (EMAIL.replace("mei@", "kai@example.com, mei@"), "several go in a list"),
        (EMAIL.replace("mei@example.com", "Kai <k@example.com>, Mei <m@example.com>"), "a list"),
        (EMAIL.replace("bot@example.com", "Bot\\nBcc: x <bot@example.com>"), "one address"),
    ],
)
def test_bad_settings_name_the_fix(bot, settings, fix):
    with pytest.raises(SettingsError) as raised:
        bot.configure(f"[channels.team]\n{settings}\n")
    assert fix in str(raised.value)


def test_serve_says_each_trouble_once_however_they_take_turns(bot, receiver, caplog):
    two = receiver.settings + receiver.settings.replace("team", "ops")
    bot.configure(two)
    receiver.replies = [Response(503)] * 2
    bot.run("yield from Say('hello', to=['team', 'ops'])")
    bot.configure(receiver.settings.replace("team", "other"))
    scheduler = Scheduler(bot.app.engine, bot.app.outbox)
    for _ in range(3):
        scheduler._deliver(bot.id)
    assert caplog.text.count("no longer in the settings") == 2
