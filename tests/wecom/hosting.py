"""A bot on the robot's fake gateway, inside the test's own process."""

from functools import partial

from nodbot_handlers import wecom
from tests.fakes.wecom_robot import KAI, LEAD, MEI, OPS
from tests.hosting import Host, people
from tests.support import eventually

PEOPLE = people("wecom", MEI, LEAD, KAI, OPS)


class Bot(Host):
    platform, people = wecom, PEOPLE

    def _start(self):
        self._earlier = len(self.fake.sent)
        super()._start()

    def delivered(self):
        """First wait until all that people did has been answered."""
        channel = self.app.channel("wecom")
        for sent in self.fake.sent[self._earlier :]:
            key = ("robot", sent.body["msgid"])
            assert eventually(partial(channel.inbox._seen.get, key)).wait(30)
        assert channel.inbox._workers.join(30) and channel.turns._lines.join(30)
        super().delivered()
