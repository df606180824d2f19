"""`logs` on a schedule."""

import gzip
import itertools
import os
import random
import shutil

import pytest

from nodbot.store import Journal
from nodbot.testing import Harness
from nodbot.tools.logs.mining import Miner
from tests.logs.test_opening import zstd
from tests.logs.test_workflow import NO_CHART, TRACE, line


class Watched:
    def __init__(self, bot, folder):
        self.bot, self.folder, self.log, self.source = bot, folder, folder / "app.log", "app"
        self._seconds = itertools.count()

    def add(self, *texts, to="app.log", encoding="utf-8"):
        with (self.folder / to).open("a", encoding=encoding) as file:
            file.writelines(line(next(self._seconds), text) for text in texts)

    def tick(self):
        self.bot.wait("5m")
        self.run = self.bot.start("logs", [self.source], by="schedule:logs")
        assert bool(self.run.said) == bool(self.run.result)
        return self.run.result

    def news(self):
        """The problems that it spoke of, each with its count and line."""
        found = (self.tick() or {"new": []})["new"]
        return {
            x["text"]: (x["count"], x["example"]["line"]) for x in found if x["level"] != "info"
        }


@pytest.fixture
def app(tmp_path):
    with Harness(settings={"folders": {"app": str(tmp_path)}}, replace=NO_CHART) as bot:
        yield Watched(bot, tmp_path)


def test_it_speaks_only_of_a_new_warning_error_or_trace(app):
    assert app.tick() is None
    app.add("INFO Started", "ERROR No route to 10.0.0.1")
    assert app.news() == {"No route to <*>": (1, 2)}
    assert app.tick() is None
    app.add("INFO Something else entirely", "ERROR No route to 10.0.0.2")
    assert app.tick() is None
    app.add("WARN Disk is filling", "ERROR No route to 10.0.0.3")
    assert app.news() == {"Disk is filling": (1, 5)}
    assert "2 lines added" in app.run.said[0] and "No route" not in app.run.said[0]
    for spoken in (True, False):
        app.add(f"ERROR No route to 10.0.0.4\n{TRACE.strip()}", to="other.log")
        assert bool(app.tick()) == spoken


def test_a_persons_look_takes_no_news_from_a_schedule(app):
    app.add("ERROR Disk is full")
    assert app.bot.start("logs", ["app"]).result["lines"] == 1
    assert app.news() == {"Disk is full": (1, 1)}


@pytest.mark.parametrize("encoding", ["utf-8", "gbk", "utf-16"])
def test_a_half_written_line_waits(app, encoding):
    whole = (line(0, "INFO Started") + line(1, "ERROR 磁盘已满了")).encode(encoding)
    for size in (1, len(whole) - 5, len(whole) - 5):
        app.log.write_bytes(whole[:size])
        assert app.tick() is None
    app.log.write_bytes(whole)
    assert app.news() == {"磁盘已满了": (1, 2)}


def test_last_words_with_no_line_end_are_told_in_the_end(app):
    app.log.write_text(line(0, "FATAL Out of memory").strip())
    assert app.tick() is None
    app.bot.wait("1h")
    assert (app.news(), app.news()) == ({"Out of memory": (1, 1)}, {})


def rename(log, old):
    log.rename(old)


def copytruncate(log, old):
    shutil.copy(log, old)
    os.truncate(log, 0)


def compress(log, old):
    old.with_name(f"{old.name}.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


def compress_with_zstd(log, old):
    old.with_name(f"{old.name}.zst").write_bytes(zstd.compress(log.read_bytes()))
    log.unlink()


@pytest.mark.parametrize("source", ["app", "app/app.log", "app/*.log"])
@pytest.mark.parametrize("rotate", [rename, copytruncate, compress, compress_with_zstd])
def test_rotation_loses_and_repeats_nothing(app, rotate, source):
    app.source = source
    app.add("ERROR Before")
    app.tick()
    app.add("ERROR In the tail")
    rotate(app.log, app.folder / "app.log.2")
    app.add("ERROR Never seen live")
    rotate(app.log, app.folder / "app.log.1")
    app.add(*["INFO Longer than the old one"] * 5, "ERROR After")
    assert app.news() == {"In the tail": (1, 2), "Never seen live": (1, 1), "After": (1, 6)}
    assert app.run.result["lines"] == 8
    rotate(app.log, app.folder / "app.log.0")
    assert app.tick() is None


def test_files_that_begin_alike_are_told_apart(app):
    banner = "INFO Welcome to the shop\n" * 100
    for text in ("ERROR One thing broke here", "ERROR Another", "WARN And a third, the longest"):
        app.log.write_text(banner + line(0, text))
        assert app.news() == {text.partition(" ")[2]: (1, 101)}


def test_every_line_is_read_once_whatever_happens_to_the_files(app):
    rng, written, read = random.Random(3), 0, 0
    for turn in range(40):
        for _ in range(rng.randint(0, 3)):
            app.add(
                *["INFO Busy as ever, with a line that is long enough"] * (n := rng.randint(1, 30))
            )
            written += n
            if rng.random() < 0.4:
                rng.choice([rename, copytruncate, compress])(app.log, app.folder / f"old{written}")
        if (plain := sorted(app.folder.glob("old*[0-9]"))) and rng.random() < 0.5:
            packed, half = gzip.compress(plain[0].read_bytes()), rng.random() < 0.5
            plain[0].with_name(f"{plain[0].name}.gz").write_bytes(packed[: -40 if half else None])
            if not half:
                plain[0].unlink()
        app.tick()
        outcomes = app.bot._engine.store.open(app.run.id).history.slots
        read += outcomes[0].value["summary"]["lines"]
        assert read == written, turn


def test_a_burst_of_a_known_error_is_told_once(app):
    def look(errors):
        app.add(*["ERROR No route to 10.0.0.1"] * errors)
        return app.tick()

    assert [bool(look(n)) for n in (3, 25, 30, 20)] == [True, False, False, False]
    assert look(280)["surge"]["count"] == 280 and "280× No route" in app.run.said[0]
    assert [bool(look(n)) for n in (290, 25, 280)] == [False, False, True]


def test_what_it_remembers_always_fits(app, monkeypatch):
    monkeypatch.setattr(Miner, "known", lambda miner: ["1" + "磁盘已满 " * 20] * 4000)
    app.add("ERROR Disk is full")
    assert app.news() == {"Disk is full": (1, 1)}


class Killed(BaseException):
    pass


def test_killed_before_any_entry_it_tells_its_news_once(app, monkeypatch):
    append, left = Journal.append, [0]

    def dying(journal, *args):
        left[0] -= 1
        if left[0] == 0:
            raise Killed
        return append(journal, *args)

    monkeypatch.setattr(Journal, "append", dying)
    words = iter(["Disk full", "No memory is left", "Too many open files", "Down", "A b c d e"])
    for entry, text in enumerate(words, 1):
        app.add(f"ERROR {text}")
        left[0] = entry
        with pytest.raises(Killed):
            app.tick()
        app.bot.restart()
        [run] = [app.bot.run(h.id) for h in app.bot._engine.store.histories(status="running")]
        run.resume()
        assert (len(run.said), [new["text"] for new in run.result["new"]]) == (1, [text])
        assert app.tick() is None
