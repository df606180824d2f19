"""Logs are read by a real process of their own."""

import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from nodbot import programs
from nodbot.testing import Harness
from tests.support import eventually

SECRET = "opensesame"


@pytest.fixture(autouse=True)
def in_this_process():
    """Not here."""


def look(folder, **settings):
    with Harness(settings={"folders": {"app": str(folder)}, **settings}) as bot:
        run = bot.start("logs", ["app"])
        return run.error if run.status == "failed" else run.result


def test_it_masks_secrets_that_it_can_only_know_from_its_pipe(tmp_path, monkeypatch):
    (tmp_path / "a.log").write_text(f"ERROR Said {SECRET} twice\n")
    (tmp_path / "b.log").touch()
    started, start = [], subprocess.Popen.__init__
    spy = lambda *args, **options: (started.append((args[1:], options)), start(*args, **options))[1]  # noqa: E731
    monkeypatch.setattr(subprocess.Popen, "__init__", spy)
    for name in ("DOOR", "PYTHONTZPATH"):
        monkeypatch.setenv(name, SECRET)
    result = look(tmp_path, secrets={"door": SECRET}, language="zh")
    assert "[secret " in result["errors"][0]["text"] and SECRET not in str(result)
    assert "是空的" in result["cuts"][0]
    assert "logs.scanning" in str(started) and SECRET not in str(started)
    assert all(options["env"] is not None for _, options in started)


def test_its_refusal_is_the_runs_error(tmp_path, monkeypatch):
    (log := tmp_path / "a.log").write_text("Started\n")
    run = programs.run

    def swapped(*args, **options):
        log.unlink()
        log.mkdir()
        return run(*args, **options)

    monkeypatch.setattr(programs, "run", swapped)
    assert look(tmp_path).startswith("app/a.log: Is a directory.")


def test_its_death_is_an_error_that_says_so(tmp_path, monkeypatch):
    (tmp_path / "a.log").write_text("Started\n")
    run, dies = programs.run, [sys.executable, "-Sc", "raise MemoryError"]
    monkeypatch.setattr(programs, "run", lambda _, *args, **options: run(dies, *args, **options))
    assert "ended early (MemoryError)" in look(tmp_path)


def test_it_dies_with_a_bot_that_has_not_loaded_numpy(site):
    (site.root / "a.log").write_bytes(b"Started\n" * 1_000_000)
    site.cold = True
    bot = psutil.Process(site.spawn("run", "logs", "a.log").pid)

    def reading():
        with suppress(psutil.Error):  # of some other child, which has just ended
            return [child for child in bot.children() if "a.log" in str(child.open_files())]

    def gone():
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    [child] = eventually(reading)
    child.suspend()  # so that it cannot end by itself
    assert "numpy" not in str(bot.memory_maps())
    bot.kill()
    eventually(gone)
