"""As `tests.forking`, with the cluster's libraries imported too."""

import importlib

from tests import forking

if __name__ == "__main__":
    for name in ("postgres", "worker", "temporal"):
        importlib.import_module(f"nodbot.cluster.{name}")
    forking.main()
