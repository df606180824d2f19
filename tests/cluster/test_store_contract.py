"""The store's contract, on PostgreSQL."""

from tests.cluster.stores import *  # noqa: F403
from tests.store.test_contract import *  # noqa: F403
