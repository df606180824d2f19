import pytest

from tests.digest.support import Bot


@pytest.fixture
def local(checkout):
    return {"repos": {"shop": {"path": str(checkout.path)}}}


@pytest.fixture
def bot(local):
    with Bot(local) as made:
        yield made
