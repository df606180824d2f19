from contextlib import ExitStack

import pytest

from tests.agent.support import Bot


@pytest.fixture
def scripted():
    with ExitStack() as stack:
        yield lambda *replies, **settings: stack.enter_context(Bot(*replies, **settings))
