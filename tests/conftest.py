import gc
import os

import pytest
from hypothesis import settings

from nodbot import i18n
from tests.support import Checkout, Site
from tests.world import bot  # noqa: F401

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()  # the modules and tests stay, so no collection need look at them again


def pytest_xdist_auto_num_workers():
    return (os.cpu_count() or 1) + 1  # tests also wait


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test sees the settings, proxies or git configuration of whoever runs it."""
    home = tmp_path_factory.mktemp("home")
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(
            ("NODBOT_", "SLACK_", "XDG_", "GIT_")
        ):
            monkeypatch.delenv(name)
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("LOGNAME", "tester")
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in ("fsync", "fdatasync"):  # only a loss of power could tell; subprocesses still sync
        monkeypatch.setattr(os, name, os.fstat, raising=False)
    i18n.speak("en")  # an App sets the language of its whole process
    return home


@pytest.fixture
def site(tmp_path, own_home):
    made = Site(tmp_path / "site")
    yield made
    made.close()


@pytest.fixture
def checkout(tmp_path, own_home):
    return Checkout(tmp_path / "shop")
