"""`python -m tests.released.state` stores this release's state, for all later ones to finish."""

import argparse
import io
import itertools
import json
import os
import re
import shutil
import socket
import sys
import tarfile
import tempfile
import tomllib
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import pytest

from nodbot.replay.history import FORMAT
from nodbot.runtime import survivors
from nodbot_handlers.requests import in_memory
from tests.fakes.slack_api import Message
from tests.released.finishing import finish
from tests.released.stories import STORIES, git, play
from tests.released.world import BUGS, FOLDER, LATER, World, folder
from tests.support import Checkout

HERE = Path(__file__).parent
STATES = HERE / "states"
COMMAND = "python -m tests.released.state"
LANGUAGES = ("en", "zh")  # a question's words are part of what was approved
NOBODY = 2**22 + 1  # no process has this id
_PLACES = rb"(?:/(?:home|root|Users|work|var|opt|usr|private)|/tmp(?!/nodbot-released))/[\w./-]*"


def stored():
    """Oldest first."""
    return sorted(STATES.glob("*.tar.xz"), key=lambda p: [*map(int, re.findall(r"\d+", p.name)), p])


def contents(path):
    """By name. A folder has None."""
    with tarfile.open(path) as tar:
        return {m.name: tar.extractfile(m).read() if m.isfile() else None for m in tar}


def about(path):
    return json.loads(contents(path)["about.json"])


@contextmanager
def unpacked(files, monkeypatch):
    with folder(), World(monkeypatch, LATER) as world:
        for name, content in files.items():
            (FOLDER / name).mkdir() if content is None else (FOLDER / name).write_bytes(content)
        about = json.loads(files["about.json"])
        world.slack.messages += [Message(**message) for message in about["slack"]]
        world.slack._numbers = itertools.count(100_000)
        world.runs = about["runs"]
        yield world


def strays(files, *words):
    """What belongs to the machine that made them."""
    signs = [_PLACES, rb"127\.0\.0\.1:\d+", rb"login:(?!operator)\w+"]
    pattern = re.compile(b"|".join([*signs, *(rb"\b%s\b" % re.escape(w.encode()) for w in words)]))
    found = {(name, hit) for name, data in files.items() for hit in pattern.findall(data or b"")}
    # A step's input is cut short, anywhere.
    return {(name, hit) for name, hit in found if not bytes(FOLDER).startswith(hit)}


def _set_up(language):
    settings = (HERE / "nodbot.toml").read_text("utf-8").replace('"en"', f'"{language}"')
    (FOLDER / "nodbot.toml").write_text(settings, "utf-8")
    (FOLDER / "flows").mkdir()
    shutil.copyfile(HERE / "flows.py", FOLDER / "flows/team.py")
    seats = {f"{name}.yaml": "seats: 1\n" for name in "abcd"}
    Checkout(FOLDER / "conf").commit("base", seats | {"e.yaml": "password: letters\n"})
    for name in ("east", "west"):
        (checkout := Checkout(FOLDER / name)).commit("base", {"README": "A shop\n"})
        checkout.write("pay.py", BUGS[0])
    git(".", "init", "-q", "--bare", "-b", "main", "east.git")
    git("east", "remote", "add", "origin", "../east.git")
    git("east", "push", "-qu", "origin", "main")


def _begin(world):
    runs, cut_short = {}, {n: story for n, story in STORIES.items() if story.status == "running"}
    with world.serving():
        for name in (name for name in STORIES if name not in cut_short):
            runs[name] = _tell(world, STORIES[name], runs)
        world.type("schedules pause nightly", "login:operator")
    return runs | {name: story.begin(world) for name, story in cut_short.items()}


def _tell(world, story, runs):
    if callable(story.begin):
        run = story.begin(world)
    else:
        uploads = [in_memory(*story.file)] if story.file else []
        run = world.type(story.begin.format(**runs), uploads=uploads)
    history = world.rested(play(world, story.before, run, runs))
    assert history.status == story.status, (story.begin, history.status, history.end)
    return run


def _isolate(patch, home):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith(("NODBOT_", "XDG_", "GIT_")):
            patch.delenv(name)
    for name, value in {"HOME": home, "GIT_TEMPLATE_DIR": home, "GIT_CONFIG_NOSYSTEM": "1"}.items():
        patch.setenv(name, value)
    attempt = survivors.new_attempt
    anonymous = {"pid": NOBODY, "session": NOBODY, "mark": "NODBOT_PROCESS_GONE"}
    patch.setattr(survivors, "new_attempt", lambda machines: attempt(machines) | anonymous)


def make(language):
    """The files, as `contents` gives them. "finished" has the journals once all runs have ended."""
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as home:
        _isolate(patch, home)
        with unpacked(files := _waiting(language, patch), patch) as world:
            world.open()
            finish(world)
            shutil.copytree(FOLDER / "state/archive", FOLDER / "finished/archive")
            return files | {"finished": None} | _files(FOLDER / "finished")


def _files(root):
    paths = sorted(p for p in root.rglob("*") if "__pycache__" not in p.parts)
    return {
        p.relative_to(FOLDER).as_posix(): p.read_bytes() if p.is_file() else None for p in paths
    }


def _waiting(language, patch):
    with folder():
        _set_up(language)
        with World(patch) as world:
            world.proxy.down.add("hook.test")
            world.open()
            runs = _begin(world)
        cards = [asdict(message) | {"file": ()} for message in world.slack.messages]
        (FOLDER / "about.json").write_text(
            json.dumps({"format": FORMAT, "runs": runs, "slack": cards})
        )
        shutil.rmtree(FOLDER / "state/locks")
        return _files(FOLDER)


def pack(files, path):
    """With no owners and no times."""
    with tarfile.open(path, "w:xz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.type, member.mode = (
                (tarfile.DIRTYPE, 0o700) if content is None else (tarfile.REGTYPE, 0o600)
            )
            member.size = len(content or b"")
            tar.addfile(member, io.BytesIO(content or b""))


def main(given=None):
    parser = argparse.ArgumentParser(COMMAND, description=__doc__)
    parser.add_argument("--replace", action="store_true", help="this version is not released yet")
    options = parser.parse_args(given)
    version = tomllib.loads((HERE.parent.parent / "pyproject.toml").read_text("utf-8"))["project"][
        "version"
    ]
    paths = {language: STATES / f"{version}-{language}.tar.xz" for language in LANGUAGES}
    if any(path.exists() for path in paths.values()) and not options.replace:
        sys.exit(
            f"The state of {version} is stored already, and people may have runs like those in it."
            " Raise the version in pyproject.toml. If it was never released, add --replace."
        )
    print("hook.test is down on purpose, so that one message stays undelivered.")
    made = {path: make(language) for language, path in paths.items()}
    if found := set().union(*(strays(files, socket.gethostname()) for files in made.values())):
        sys.exit(f"Nothing was stored, since these belong to this machine: {sorted(found)}")
    STATES.mkdir(exist_ok=True)
    for path, files in made.items():
        pack(files, path)
        print(f"{path.name}: {len(STORIES)} runs, {path.stat().st_size // 1024} KB")


if __name__ == "__main__":
    main()
