from nodbot.cards import Card
from nodbot.people import Conversation, Person
from nodbot.runtime.posts import Post
from nodbot_handlers.wecom.sending import WeComChannel
from tests.slack.hosting import ECHO


class Recorder:
    dialect, limit = "basic", 2048

    def __init__(self):
        self.chats = []

    def push(self, chat, message):
        self.chats.append(chat)


def test_a_chat_gets_the_mode_that_was_typed_in_and_otherwise_the_first(robot):
    app, mei = robot.prepare(ECHO), Person("wecom:mei", "mei")
    echo = app.setup().workflows.get("echo")
    run = app.engine.start(echo, {"text": "hi"}, mei, Conversation("terminal"), command="echo")
    post = Post("say", run.history.id, mei, Card(text="hi"))

    def landed(modes, thread):
        channel = WeComChannel(app, {mode: Recorder() for mode in modes})
        receipt = channel.send(post, Conversation("wecom", "chat", thread), None, None).receipt
        assert channel.transports[receipt["thread"]].chats == [receipt["id"]] == ["chat"]
        return receipt["thread"]

    both = ("robot", "app")
    assert [landed(both, thread) for thread in ("app", "robot", "")] == ["app", "robot", "robot"]
    assert [landed(["app"], thread) for thread in ("", "robot")] == ["app", "app"]
