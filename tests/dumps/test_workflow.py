"""The model, the count, a watched folder, and the ways in."""

import gzip
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nodbot.errors import Refused, ServiceError, UsageError
from nodbot.runtime.session import Session
from nodbot.testing import Harness, rehearse
from nodbot.tools.dumps import folders
from tests.dumps.inputs import SYMBOLS, analysis, minidump, symbols
from tests.fakes.slack import FakeSlack
from tests.logs.test_opening import zstd
from tests.slack.hosting import Bot

SAID = {"cause": "The basket is null.", "next_steps": ["Check who frees it."]}
TOKEN = "glpat" + "-Zk3vQ8mW1xTb7RcN5yLd"


def test_the_same_crash_again_is_counted_and_costs_no_model_call(saved):
    with Harness(replies=lambda prompt: SAID) as bot:
        first = bot.start("dump", saved(analysis()))
        bot.wait("3d")
        again = bot.start("dump", saved(analysis().replace("+0x2c", "+0x30"), "other.txt"))
        assert len(bot.prompts) == 1
        assert "seen" not in first.said[0]
        since = first.result["since"][:16].replace("T", " ")
        assert f"seen 2 times since {since}." in again.said[0]
        assert "The basket is null.\nNext steps\n1. Check who frees it." in again.said[0]
        assert (again.result["explanation"], again.result["model"]) == (SAID, None)
        assert bot.start("dump", saved(minidump())).result["seen"] == 1
        assert len(bot.prompts) == 2


def test_the_model_is_asked_if_it_was_missing_or_failed_before(saved):
    with Harness() as bot:
        path = saved(minidump())
        assert bot.start("dump", path).result["explanation"] is None
        bot._replies = iter([ServiceError("It is down."), SAID])
        bot.configure({})
        assert "The model did not answer: It is down." in bot.start("dump", path).said[0]
        result = bot.start("dump", path).result
        assert (result["seen"], result["explanation"]) == (3, SAID)


def test_what_an_mcp_hosts_model_says_is_not_passed_on(saved):
    with Harness(replies=lambda prompt: SAID, hosted=True) as bot:
        results = [bot.start("dump", saved(minidump())).result for _ in range(2)]
        assert ([r["explanation"] for r in results], len(bot.prompts)) == ([SAID, SAID], 2)


def test_restarts_change_nothing(saved):
    assert rehearse("dump", saved(analysis()), replies=[SAID]).result["seen"] == 1


def test_a_run_that_dies_before_its_count_is_recorded_counts_once(saved, monkeypatch):
    class Killed(BaseException):
        pass

    def dying(session, type, task, fields, entry=Session._entry):
        if type == "outcome" and task.identity.name == "count_crash":
            raise Killed
        return entry(session, type, task, fields)

    with Harness() as bot:
        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(Session, "_entry", dying)
            bot.start("dump", path := saved(minidump()))
        [killed] = [bot.run(history.id) for history in bot._engine.store.histories()]
        bot.restart()
        assert bot.start("dump", path).result["seen"] == 2
        killed.resume()
        assert (killed.result["seen"], bot.start("dump", path).result["seen"]) == (1, 3)


def test_runs_that_race_are_each_counted_and_ask_once(saved):
    asked, go = threading.Event(), threading.Event()

    def slow(prompt):
        asked.set()
        go.wait(30)
        return SAID

    with Harness(replies=slow) as bot, ThreadPoolExecutor(1) as pool:
        first = pool.submit(bot.start, "dump", path := saved(minidump()))
        assert asked.wait(30)
        second = bot.start("dump", path)
        assert second.status == "waiting"
        go.set()
        assert first.result().result["seen"] == 1
        bot.wait("2s")
        assert (second.result["seen"], second.result["explanation"], len(bot.prompts)) == (
            2,
            SAID,
            1,
        )


def test_secrets_and_user_names_reach_no_journal_card_or_model(saved):
    message = f"Key  : CLR.System.Exception._message\nValue: {TOKEN} our-own-secret /home/mei/a\n"
    with Harness(
        replies=lambda prompt: SAID, settings={"secrets": {"pay": "our-own-secret"}}
    ) as bot:
        runs = [bot.start("dump", saved(content)) for content in (message + analysis(), minidump())]
        everything = str([bot.prompts, *(run._history.entries for run in runs)])
        assert "[masked] [secret pay] /home/[user]/a" in bot.prompts[0]
        assert "till!Basket::total  basket.cpp:41" in bot.prompts[0]
        for hidden in (
            TOKEN,
            "our-own",
            "Mei Lin",
            "mei/",
            "launch-argument",
            "from-the-env",
            "mSec",
        ):
            assert hidden not in everything


def test_several_dumps_get_a_run_each(saved):
    with Harness() as bot:
        run = bot.start("dump", [saved(minidump()), saved(analysis(), "a.txt")])
        assert [bot.run(id).result["module"] for id in run.result["started"]] == [
            "till.exe",
            "till",
        ]
        for nothing in ((), ([],)):
            with pytest.raises(UsageError, match="Name a file"):
                bot.start("dump", *nothing)
        with pytest.raises(Refused, match="only your own uploads"):
            bot.start("dump", saved(minidump()), by="mei")


class Watched:
    def __init__(self, bot, folder):
        self.bot, self.folder, self._known = bot, folder, set()

    def put(self, name, content, age=20):
        (path := self.folder / name).parent.mkdir(exist_ok=True)
        path.write_bytes(content)
        os.utime(path, (time.time() - age,) * 2)

    def look(self):
        """How each run ended that this look started."""
        look = self.bot.start("dump", "crashes", by="schedule:crashes")
        assert (look.result, look.said) == (None, [])
        new = [
            h
            for h in self.bot._engine.store.histories()
            if h.start["parent"] and h.id not in self._known
        ]
        self._known |= {history.id for history in new}
        return {history.start["args"]["file"][0]["name"]: history.status for history in new}


@pytest.fixture
def watched(tmp_path):
    (folder := tmp_path / "crashes").mkdir()
    with Harness(settings={"folders": {"crashes": str(folder)}}) as bot:
        yield Watched(bot, folder)


def test_a_watched_folder_reads_each_dump_once_when_it_is_whole(watched, saved):
    assert watched.look() == {}
    watched.put("till/a.dmp", minidump()[:900])
    watched.put("b.gz", gzip.compress(minidump())[:-9])
    watched.put("c.txt", analysis().encode()[:-99])
    watched.put("fresh.dmp", minidump(), age=-3000)
    watched.put("d.dmp.part", minidump())
    watched.put("notes.txt", b"No dump", age=9999)
    (watched.folder / "link.dmp").symlink_to(saved(minidump()))
    assert watched.look() == {"fresh.dmp": "done"}  # from a machine whose clock is ahead
    watched.put("till/a.dmp", minidump())
    watched.put("b.gz", gzip.compress(minidump()))
    watched.put("c.txt", analysis().encode())
    assert watched.look() == {"till/a.dmp": "done", "b.gz": "done", "c.txt": "done"}
    watched.bot.restart()
    assert watched.look() == {}
    watched.put("till/a.dmp", minidump(pc=0x2000), age=10)
    assert watched.look() == {"till/a.dmp": "done"}


def test_a_dump_that_has_just_changed_waits(watched, monkeypatch):
    monkeypatch.setattr(folders, "WHOLE", 500)
    watched.put("a.dmp", minidump())
    assert watched.look() == {}
    assert "1 more will be read" in watched.bot.start("dump", "crashes").said[0]


def test_a_bad_file_is_reported_once_and_stops_no_other(watched, monkeypatch):
    monkeypatch.setattr(folders, "AT_ONCE", 3)
    for age, (name, content) in enumerate(
        [("d", minidump()), ("c", minidump()), ("b.dmp", b""), ("a", minidump()[:900])]
    ):
        watched.put(name, content, age=700 + age)
    assert watched.look() == {"a": "failed", "b.dmp": "failed", "c": "done"}
    assert (watched.look(), watched.look()) == ({"d": "done"}, {})


def test_what_systemd_packed_is_read_or_else_not_passed_over_in_silence(watched):
    watched.put("core.till.7.zst", zstd.compress(minidump()), age=700)
    watched.put("core.till.8.lz4", b"\x04\x22\x4d\x18", age=700)
    assert watched.look() == {"core.till.7.zst": "done", "core.till.8.lz4": "failed"}


def test_a_name_in_gbk(watched):
    watched.put(os.fsdecode("收银.dmp".encode("gbk")), minidump())
    assert watched.look() == {"收银.dmp": "done"}


def test_a_look_that_dies_before_it_notes_its_dumps_starts_none_again(watched):
    watched.put("a.dmp", minidump())
    watched.bot._replaced["mark_seen"] = lambda *args: None
    assert (watched.look(), watched.look()) == ({"a.dmp": "done"}, {})


def test_a_look_by_hand_takes_nothing_from_the_schedule(watched):
    watched.put("a.dmp", minidump())
    assert watched.bot.start("dump", "crashes", by="mei").said == ["Reading 1 new dump."]
    assert watched.bot.start("dump", "crashes", by="mei").said == ["There is no new dump to read."]
    assert len([*watched.bot._engine.store.histories()]) == 3
    watched.look()
    assert len([*watched.bot._engine.store.histories()]) == 5


def test_pasted_in_slack(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    text = analysis() + 'It\'s "--json" <!channel>\n' + "More of it.\n" * 3000
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    with FakeSlack() as slack:
        bot = Bot(site, slack)
        try:
            bot()
            slack.command(f"/nodbot dump {text}")
            slack.wait_for("c0000005 in till!Basket::total")
            slack.mention(f"Dump\n```{text}```")
            slack.wait_for("seen 2 times")
            bot.delivered()
            assert [symbols(run.end["result"]) for run in bot.runs] == [SYMBOLS] * 2
            assert "launch-argument" not in str([run.entries for run in bot.runs])
        finally:
            bot.stop()


def test_the_command_with_no_settings_from_a_file_and_from_standard_input(site, saved):
    site.config.write_text("")
    run = site("run", "dump", saved(analysis()), "--json").json
    assert (run["status"], symbols(run["result"])) == ("done", SYMBOLS)
    assert "seen 2 times" in site("run", "dump", "-", input=analysis()).out
    assert site("run", "dump", saved(b"MDMP\x93\xa7")).code == 1
