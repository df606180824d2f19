"""Where the files that ship with nodbot are: inside the package, or at the top of a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).parent


def _folder(name: str) -> Path:
    installed = PACKAGE / f"_{name}"
    return installed if installed.is_dir() else PACKAGE.parent.parent / name


DATA = _folder("data")
CONTRACTS = DATA / "contracts"
WORKFLOWS = _folder("workflows")
