"""The scratch repository that the demo reviews and commits to."""

from pathlib import Path

from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot.tools.git import UNCONFIGURED, git

# In pieces, or scanners would report this file.
_FAKE_TOKEN = "glpat" + "-" + "Zk3vQ8mW1xTb7RcN5yLd"
_BEFORE = """\
def refund(http, order, settings):
    return http.post(order.url, headers={"Token": settings.token})
"""
_AFTER = f"""\
def refund(http, order, settings):
    token = "{_FAKE_TOKEN}"
    breakpoint()
    return http.post(order.url, headers={{"Token": token}}, verify=False)
"""


def make(folder: Path) -> Path:
    """Make `folder`, which must be new or empty, a repository with changes that deserve a look."""
    folder = folder.absolute()
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UsageError(t("demo.not_empty", path=folder))

    def run(*args: str) -> None:
        git(folder, *args, env=UNCONFIGURED)

    run("init", "--quiet", "--template=", "--initial-branch=main")
    # These override the person's own configuration for the commands that come later.
    nowhere = (folder / ".git" / "none").as_posix()
    for name, value in {
        "user.name": "nodbot demo",
        "user.email": "demo@example.com",
        "commit.gpgSign": "false",
        "core.autocrlf": "false",
        "core.fsmonitor": "false",
        "core.hooksPath": nowhere,
        "core.excludesFile": nowhere,
        "core.attributesFile": nowhere,
    }.items():
        run("config", name, value)
    (folder / "payments.py").write_bytes(_BEFORE.encode())
    run("add", "--all")
    run("commit", "--quiet", "--message=feat: refund an order")
    (folder / "payments.py").write_bytes(_AFTER.encode())
    return folder
