"""A world for workflows under test to change. Steps get copies of closures, so it is a global."""

from collections import defaultdict

import pytest

from nodbot import NotDone
from nodbot.testing import Harness

done = []
troubles = defaultdict(list)  # for a deed: what its next tries raise


def do(deed):
    """Raises before it changes anything."""
    if troubles[deed]:
        raise troubles[deed].pop(0)
    done.append(deed)
    return deed


def do_then_fail(deed):
    """Raises after it has changed the world."""
    done.append(deed)
    if troubles[deed]:
        raise troubles[deed].pop(0)
    return deed


def was_done(deed):
    if deed not in done:
        raise NotDone(f"{deed} has not happened")
    return deed


TEAM = {
    "people": {
        "ann": {"slack": "U1", "login": "ann", "groups": ["leads"]},
        "bo": {"slack": "U2", "groups": ["leads"]},
        "cy": {"slack": "U3", "groups": ["leads"]},
        "di": {"slack": "U4", "groups": ["managers"]},
        "ed": {"slack": "U5"},
    },
    "access": {"flow": ["everyone"]},
}


@pytest.fixture
def bot():
    done.clear()
    troubles.clear()
    with Harness(settings=TEAM) as harness:
        yield harness
