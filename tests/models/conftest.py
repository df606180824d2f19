from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest
import stamina

from nodbot import Prompt
from nodbot.errors import ServiceError
from nodbot.masking import Masker
from nodbot.models import Models
from nodbot.models.costs import Tab
from nodbot.network import Network
from nodbot.settings.reading import validate
from tests.fakes.model import FakeModel, in_turn

NETWORK = Network(validate({}, Path("nodbot.toml")).network)  # loading certificates is slow


class Asker:
    """The real `Models`, set up for one fake server."""

    def __init__(self, server, settings):
        found = validate(server.settings(**settings), Path("nodbot.toml"))
        self.server, self.usage = server, Counter()
        self.models = Models(found, NETWORK, Masker(found.secret_values()))

    def __call__(self, schema=str, text="Judge this.", language="en", **options):
        return self.models.ask(Prompt(text, schema, **options), language, Tab(self.usage))

    def fails(self, *args, **options):
        with pytest.raises(ServiceError) as caught:
            self(*args, **options)
        return str(caught.value)

    @property
    def sent(self):
        return [request.json() for request in self.server.requests]

    @property
    def formats(self):
        return [body.get("response_format", {}).get("type") for body in self.sent]


@pytest.fixture
def waits(monkeypatch):
    """The pauses between tries, which are recorded and not taken."""
    taken, real = [], stamina.retry_context

    def recording(on, **options):
        def decide(error):
            if (wait := on(error)) is False:
                return False
            taken.append("backoff" if wait is True else wait)
            return 0.0

        return real(decide, **options)

    monkeypatch.setattr(stamina, "retry_context", recording)
    return taken


@pytest.fixture
def asker(waits):
    """`asker(reply, ..., settings={...}, provider=...)`. The last reply is repeated."""
    with ExitStack() as stack:

        def make(*replies, settings=None, **options):
            reply = replies[0] if callable(replies[0]) else in_turn(*replies)
            return Asker(stack.enter_context(FakeModel(reply, **options)), settings or {})

        yield make
