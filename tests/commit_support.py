"""What the tests of `commit` do to a repository, and ask of it."""

from nodbot import Repo
from nodbot.people import Person
from nodbot.tools import commits
from tests.tools.support import toolbox

MEI = Person("login:mei", "mei")
TOKEN = "glpat" + "-" + "a1B2c3D4e5F6g7H8i9J0"


def view(checkout, settings=None, run="run1"):
    """The checkout as one run sees it."""
    return commits.Checkout(toolbox(**settings or {}), Repo("shop", checkout.path), run)


def land(here, snapshot=None, message="fix: it", approvers=(MEI,)):
    """All that follows an approval. Gives the commit."""
    snapshot = snapshot or commits.take_snapshot(here)
    made = commits.prepare_commit(here, snapshot, message, approvers).commit
    assert made
    assert commits.move_branch(here, snapshot, made)
    return made


def hook(checkout, name, script, folder=".git/hooks"):
    checkout.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n")
    path = checkout.path / folder / name
    path.chmod(0o755)
    return path


def add_remote(checkout, name="origin"):
    path = checkout.path.with_name(f"{name}.git")
    checkout.git("init", "-q", "--bare", "-b", "main", str(path))
    checkout.git("remote", "add", name, str(path))
    return path


def remote_refs(checkout, name="origin"):
    lines = checkout.git("ls-remote", "--refs", name).splitlines()
    return {ref: id for id, ref in map(str.split, lines)}


def status(checkout):
    return checkout.git("status", "--porcelain", "-uall").splitlines()


def last_message(checkout):
    return checkout.git("log", "-1", "--format=%B")


def count(checkout):
    return int(checkout.git("rev-list", "--count", "HEAD"))


def leftovers(checkout):
    refs = checkout.git("for-each-ref", "refs/nodbot").splitlines()
    git = checkout.path / ".git"
    return [*refs, *git.glob("nodbot*"), *git.rglob("*.lock")]
