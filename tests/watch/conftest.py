import pytest

from tests.fakes.github import FakeGitHub
from tests.fakes.gitlab import FakeGitLab
from tests.schedules.conftest import host  # noqa: F401
from tests.watch.team import Team


@pytest.fixture(params=[FakeGitLab, FakeGitHub], ids=["gitlab", "github"])
def either(request, host):  # noqa: F811
    with Team(host, request.param) as made:
        yield made


@pytest.fixture
def team(host):  # noqa: F811
    with Team(host, FakeGitLab) as made:
        yield made
