"""The engine's suites, with the test kit's store in PostgreSQL."""

import importlib
import inspect
import re

import pytest

from nodbot import testing
from tests.cluster.stores import databases  # noqa: F401

SUITES = ("steps", "approvals", "effects", "incidents", "promises", "budgets")
ON_DISK = re.compile(r"\bsite\b|\._folder\b")  # it runs the command, or reads the state folder


@pytest.fixture(autouse=True)
def in_postgres(databases, monkeypatch):  # noqa: F811
    monkeypatch.setattr(
        testing, "LocalStore", lambda root, *rest: databases.open(root, root, *rest)
    )


for suite in SUITES:
    for name, item in vars(importlib.import_module(f"tests.runtime.test_{suite}")).items():
        if name.startswith("test_") and not ON_DISK.search(inspect.getsource(item)):
            globals()[f"test_{suite}_{name[5:]}"] = item
        elif type(item) is type(in_postgres):
            globals()[name] = item
