"""Opens the store that the settings name. It is apart from `app`, which is slower to import."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from nodbot.errors import SettingsError
from nodbot.i18n import t
from nodbot.settings import Settings, state_folder
from nodbot.store import LocalStore, Store

if TYPE_CHECKING:
    from nodbot.cluster.postgres import PostgresStore


def open_store(found: Settings, report: Callable[[str], None]) -> Store:
    if found.cluster:
        return cluster_store(found, report)
    return LocalStore(state_folder(found), time.time, report)


def cluster_store(found: Settings, report: Callable[[str], None]) -> "PostgresStore":
    """Its cache is a folder of its own, so that the state of before a migration stays as it is."""
    assert found.cluster
    if not (find_spec("psycopg") and find_spec("temporalio")):
        raise SettingsError(t("postgres.needs_extra"))
    from nodbot.cluster.postgres import PostgresStore

    address = found.cluster.postgres.get_secret_value()
    return PostgresStore(address, state_folder(found) / "cluster", time.time, report)
