"""What Slack has been told of outlives a kill, also when it had not been carried out."""

import threading
from contextlib import contextmanager

import pytest

from nodbot.errors import StoreError
from nodbot.people import Conversation, Person
from nodbot_handlers.router import Request, Router
from nodbot_handlers.slack import backlog, listening
from tests.fakes.slack import MEI, TEAM_CHANNEL
from tests.slack.hosting import ECHO, PEOPLE, SHIP, flow
from tests.support import eventually

SECRET = "t0p&secret-value"
COUNT = (
    "@workflow(open=True)\ndef count(file: File):\n    return (yield from Call(file.read_text))\n"
)


@contextmanager
def killed_before_any_work(bot, monkeypatch):
    """Whatever is sent inside is acknowledged, and then only the next start can see to it."""
    with monkeypatch.context() as patch:
        patch.setattr(listening.Inbox, "_begin", lambda self, job: (listening.Future(), False))
        yield
        bot.stop()


def test_every_kind_of_request_is_carried_out_after_the_kill(bot, slack, monkeypatch):
    source = ECHO + SHIP + COUNT + flow("return f\"Got {(yield from AskUser('Name?', str))}\"")
    bot(source)
    slack.command("/ship")
    slack.command("/go")
    slack.click("Answer…")
    slack.modal()
    slack.wait_for("Ship it?")
    with killed_before_any_work(bot, monkeypatch):
        sent = [slack.command(f"/echo number {number}.") for number in range(20)]
        sent += [slack.submit({"Your answer": "tea"}), slack.click("Yes"), sent[0].again()]
        sent += [slack.dm("count", files=[slack.file("a.txt", b"the text")])]
        assert all(one.ack == {} for one in sent)
    assert b"secret-hook" not in bot.site.stored()
    bot(source)
    for text in ("Got tea", "Shipped it", "the text", *(f"Echo: number {n}." for n in range(20))):
        slack.wait_for(text)
    assert eventually(lambda: bot.app.store.memory.get(backlog.KEY) == {})
    assert len(bot.runs) == 23


def test_old_yes_does_not_answer_a_question_asked_since(bot, slack, monkeypatch):
    bot(SHIP)
    with killed_before_any_work(bot, monkeypatch):
        assert (sent := slack.mention("yes")).ack == {}
    app = bot.prepare(SHIP)
    mei = Request(Person(f"slack:{MEI}", "mei"), Conversation("slack", TEAM_CHANNEL))
    assert app.outbox.flush(app.engine.advance(Router(app).handle(mei, "ship").run), bool) == []
    bot(SHIP)
    assert "Recorded" not in sent.reply
    assert [run.status for run in bot.runs] == ["waiting"]


@pytest.mark.parametrize("text", ["t0p&amp;secret-value", "too many"])
def test_request_that_cannot_be_kept_is_acknowledged_only_once_done(bot, slack, monkeypatch, text):
    bot(ECHO, PEOPLE + f'[secrets]\ndeploy = "{SECRET}"\n')
    monkeypatch.setattr(listening, "PATIENCE", 0)
    refused, keep, attempt = threading.Event(), backlog.Backlog.keep, listening.Inbox._attempt
    acks_before = []

    def full(*args):
        raise StoreError("full")

    def held(*args):
        assert refused.wait(30)
        assert slack.event("reaction_added").ack == {}  # a later one overtakes it
        acks_before.append(len(slack.acks))
        return attempt(*args)

    if text == "too many":
        monkeypatch.setattr(bot.app.store.memory, "update", full)
    monkeypatch.setattr(backlog.Backlog, "keep", lambda *args: keep(*args) or refused.set())
    monkeypatch.setattr(listening.Inbox, "_attempt", held)
    assert slack.command(f"/echo {text}").ack == {}
    assert (acks_before, b"secret-value" in bot.site.stored()) == ([1], False)


@pytest.mark.parametrize("line", ["echo hi", "schedules fire daily"])
def test_command_is_not_taken_for_done_when_only_the_index_heard_of_it(bot, line):
    schedule = '[schedules.daily]\nrun = "echo hi"\nevery = "1d"\n[access]\necho = ["mei"]\n'
    app = bot.prepare(ECHO, PEOPLE + schedule)
    request = Request(Person(f"slack:{MEI}", "mei"), Conversation("slack", TEAM_CHANNEL), "slack:1")
    key = "event:slack:1" if line == "echo hi" else "schedule:daily:fired:slack:1"
    start = {"workflow": "echo", "at": 0, "starter": {"id": "x"}, "key": key, "lane": None}
    app.store.index.new_run(start)
    Router(app).handle(request, line)
    assert [run.start["key"] for run in bot.runs] == [key]


def test_copy_of_a_request_is_not_acknowledged_before_the_first_is_on_disk(bot, monkeypatch):
    app = bot.prepare(ECHO)
    router, begun, seen, start = Router(app), threading.Event(), [], app.engine.start
    request = Request(Person(f"slack:{MEI}", "mei"), Conversation("slack", TEAM_CHANNEL), "slack:1")

    def copy():
        begun.set()
        router.handle(request, "echo hi")
        seen.append(len(bot.runs))

    def slowly(*args, **options):
        second.start()
        assert begun.wait(30)
        second.join(0.1)
        return start(*args, **options)

    second = threading.Thread(target=copy)
    monkeypatch.setattr(app.engine, "start", slowly)
    router.handle(request, "echo hi")
    second.join(30)
    assert seen == [1]


def test_acknowledgement_for_a_socket_that_has_gone_logs_no_traceback(bot, slack, caplog):
    bot.prepare()
    channel = bot.app.channel("slack")
    inbox = listening.Inbox(bot.app, Router(bot.app), channel)
    client = listening.Connection(channel.api, listening.make_bolt(inbox, channel)).client
    client.connect()
    client.close()
    client.send_message("{}")
    assert "Traceback" not in caplog.text
