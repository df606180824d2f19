"""The terminal, Slack, both WeCom modes and the web behind one face.

Two people use each: mei and lead. `sees` waits for text that has not been waited for before.
"""

import copy
import re
import subprocess
from collections import Counter

import pytest

from nodbot.people import Conversation
from nodbot_handlers.web.pages.transcript import Transcript
from tests.fakes import slack, wecom_app, wecom_robot
from tests.support import NODBOT, eventually
from tests.test_serve import started
from tests.web import hosting
from tests.web.hosting import ANY_PORT, LEAD, MEI, address
from tests.web.reading import Tab

PEOPLE = f"""
[people.mei]
login = "mei"
token = "{MEI}"
slack = "{slack.MEI}"
wecom = ["{wecom_app.MEI}", "{wecom_robot.MEI}"]
[people.lead]
login = "lead"
token = "{LEAD}"
slack = "{slack.LEAD}"
wecom = ["{wecom_app.LEAD}", "{wecom_robot.LEAD}"]
groups = ["leads"]
"""


class Surface:
    def __init__(self, site):
        self.site, self._seen = site, Counter()

    def sees(self, text):
        self._seen[text] += 1
        try:
            eventually(lambda: self.transcript.count(text) >= self._seen[text])
        except AssertionError:
            raise AssertionError(f"no new {text!r} in:\n{self.transcript}") from None

    @property
    def question(self):
        """The id in the newest hint on how to answer by typing."""
        return [None, *re.findall(r"answer ([a-z]\d\w{4})\b", self.transcript)][-1]


class Terminal(Surface):
    """`nodbot chat`, once for each person. Its buttons are the labels, typed."""

    settings = ""

    def __enter__(self):
        self._chats, self._log = {}, self.site.root / "chat.log"
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        self._log.touch()

    def kill(self):
        while self._chats:
            _, chat = self._chats.popitem()
            chat.kill()
            chat.communicate()

    def types(self, text, who="mei"):
        if who not in self._chats:
            with self._log.open("ab") as log:
                env = self.site.env | {"LOGNAME": who, "PYTHONUNBUFFERED": "1"}
                self._chats[who] = subprocess.Popen(
                    [*NODBOT, "chat"],
                    cwd=self.site.root,
                    env=env,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    bufsize=0,
                )
        self._chats[who].stdin.write(f"{text}\n".encode())

    def button(self, label):
        id = self.question
        return lambda: self.types(f"answer {id} {label}")

    @property
    def transcript(self):
        return self._log.read_text("utf-8", errors="replace")


class Chat(Surface):
    """`nodbot serve` and a fake platform. People write to the bot directly."""

    def __enter__(self):
        self.fake = self.make().__enter__()
        self.settings = self.fake.settings + ANY_PORT
        return self

    def __exit__(self, *exception):
        self.site.close()
        self.fake.__exit__(*exception)

    def start(self):
        self._process = started(self.site)

    def kill(self):
        self._process.kill()
        self._process.wait()
        self.fake.drop()

    def types(self, text, who="mei"):
        self.fake.dm(text, getattr(self.people, who.upper()))

    def button(self, label):
        """A click on it as it is now, which can be made later and more than once."""
        found = eventually(lambda: [m for m in self.seen_by_mei() if label in self.labels(m)])
        card = copy.copy(found[-1])
        return lambda: self.fake.click(label, on=card)

    def seen_by_mei(self):
        return [m for m in self.fake.messages if getattr(m, self.place) != self.leads_chat]

    def labels(self, message):
        return message.buttons

    @property
    def transcript(self):
        return self.fake.transcript


class Slack(Chat):
    make, people = slack.FakeSlack, slack
    place, leads_chat = "channel", slack.direct(slack.LEAD)

    def labels(self, message):
        return message.controls


class Robot(Chat):
    make, people = wecom_robot.FakeRobot, wecom_robot
    place, leads_chat = "chat", wecom_robot.LEAD


class App(Chat):
    make, people = wecom_app.FakeWeComApp, wecom_app
    place, leads_chat = "user", wecom_app.LEAD

    def start(self):
        super().start()
        self.fake.bot_url = address(self._process)

    def types(self, text, who="mei"):
        self.fake.type(text, who)


class Web(Surface):
    """The chat page, as a browser without script uses it.

    Its server runs in the test's own process, to save time. `tests/browser` kills a real one.
    """

    settings = ANY_PORT

    def __enter__(self):
        self._patch, self._replies, self._last = pytest.MonkeyPatch(), [], (None, None)
        self._patch.chdir(self.site.root)
        self._web = hosting.Web(self.site, self._patch)
        return self

    def __exit__(self, *exception):
        self._web.__exit__(*exception)
        self._patch.undo()

    def start(self):
        self._web.restart()
        self._tabs = {"mei": Tab(self._web.client(MEI)), "lead": Tab(self._web.client(LEAD))}

    def kill(self):
        self._web.stop()

    def types(self, text, who="mei"):
        assert self._tabs[who].types(text).status_code == 303

    def button(self, label):
        form = eventually(lambda: self._page.form(label))
        return lambda: self._replies.append(self._tabs["mei"].submit(form, label).notice)

    @property
    def _page(self):
        """It is fetched again only when a live page would be."""
        version = Transcript(self._web.app, Conversation("web", "mei")).read()["version"]
        if version != self._last[0]:
            self._last = version, self._tabs["mei"].open("/chat")
        return self._last[1]

    @property
    def transcript(self):
        return "\n".join([self._page.text, *self._replies])

    @property
    def question(self):
        return [None, *re.findall(r"Question ([a-z]\d\w{4}),", self.transcript)][-1]
