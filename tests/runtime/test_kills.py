"""Real processes, real SIGKILL, and a real limit on the size of files."""

import json
import random
import resource
import signal
from collections import Counter

import pytest

from nodbot import AskUser, Call, Effect, workflow
from nodbot.runtime import survivors
from tests.support import eventually
from tests.world import do, done, was_done

PRELUDE = """
import os, signal, subprocess, sys, time
from pathlib import Path

def note(line):
    with open("world.log", "a") as log:
        log.write(line + "\\n")

def world():
    return Path("world.log").read_text().splitlines() if Path("world.log").exists() else []

def change(name):
    time.sleep(0.002)
    note(name)
    time.sleep(0.002)
    return name

def changed(name):
    if name not in world():
        raise NotDone
    return name

def die_once():
    if not Path("died").exists():
        Path("died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
"""


def world(site):
    log = site.root / "world.log"
    return log.read_text().splitlines() if log.exists() else []


def only_run(site):
    [run] = site("runs", "--json").json
    return run["id"]


def recorded(site):
    """The inputs of the steps that have an outcome on disk, read from the file itself."""
    lines = [
        line
        for path in site.state.glob("*/**/*.json")
        for line in path.read_text().split("\n")[1:-1]
    ]
    entries = [json.loads(line.partition(": ")[2]) for line in lines if ": " in line]
    return {json.loads(e["input"])["args"][0] for e in entries if e["type"] == "outcome"}


def test_sigkill_at_random_moments_repeats_no_recorded_step_and_no_effect(site):
    site.workflow(
        PRELUDE
        + """
@workflow
def flow():
    results = []
    for n in range(40):
        results.append((yield from Call(change, f"call {n}")))
        results.append((yield from Effect(change, f"effect {n}").check(changed)))
        results += yield from Parallel([Call(change, f"left {n}"), Call(change, f"right {n}")])
    return results
"""
    )
    chance, command, kills = random.Random(7), ["run", "flow"], 0
    while True:
        safe, before = recorded(site), len(world(site))
        process = site.spawn(*command)
        goal = before + chance.randint(1, 20)
        while process.poll() is None and len(world(site)) < goal:
            pass
        sum(range(chance.randrange(300_000)))  # up to a few milliseconds more
        process.kill()
        code = process.wait()
        assert not safe & set(world(site)[before:]), "a recorded step ran again"
        if code != -signal.SIGKILL or list(site.state.glob("archive/*/*")):
            break
        kills += 1
        command = ["resume", next(site.state.glob("runs/*.json")).stem]
    run = site("resume", only_run(site), "--json")
    names = [f"{kind} {n}" for n in range(40) for kind in ("call", "effect", "left", "right")]
    assert (run.code, run.json["result"]) == (0, names)
    counts = Counter(world(site))
    assert [counts[f"effect {n}"] for n in range(40)] == [1] * 40
    assert kills >= 3


def test_a_kill_inside_an_effect_with_no_check_asks_a_person(site):
    site.workflow(
        PRELUDE
        + """
def deploy():
    note("deployed")
    die_once()

@workflow
def flow():
    yield from Effect(deploy)
    return "after"
"""
    )
    assert site("run", "flow").code == -signal.SIGKILL
    waiting = site("resume", only_run(site), "--json")
    assert (waiting.code, world(site)) == (3, ["deployed"])
    end = site("answer", waiting.json["question"]["id"], "It happened", "--json")
    assert (end.code, end.json["result"], world(site)) == (0, "after", ["deployed"])


@pytest.mark.parametrize(
    "start",
    [
        "subprocess.Popen(command, stdout=quiet, stderr=quiet, start_new_session=True)",
        "subprocess.Popen(command, stdout=quiet, stderr=quiet, env={})",
        # As a contract's or the agent's command is run. Its job gets a group of its own.
        "programs.run(['bash', '-c', f'set -m; {shlex.join(command)} &'], Path(), Masker({}), 30)",
    ],
)
def test_a_child_that_outlives_the_kill_is_not_raced(site, start):
    site.workflow(
        PRELUDE
        + f"""
import shlex
from nodbot import programs
from nodbot.masking import Masker

WAIT = "for i in $(/usr/bin/seq 600); do [ -e go ] && break; /bin/sleep 0.05; done"

def deploy(name):
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", WAIT + "; echo deployed >> world.log"]
    {start}
    die_once()

@workflow
def flow():
    return (yield from Effect(deploy, "deployed").check(changed))
"""
    )
    assert site.spawn("run", "flow").wait() == -signal.SIGKILL
    waiting = site("resume", only_run(site), "--json")
    (site.root / "go").touch()
    assert (waiting.code, "may still be running" in waiting.text) == (3, True)
    eventually(lambda: world(site))
    end = site("answer", waiting.json["question"]["id"], "again", "--json")
    assert (end.json["result"], world(site)) == ("deployed", ["deployed"])


def test_cancel_does_not_wait_for_the_process_that_drives_the_run(site):
    site.workflow(
        PRELUDE
        + """
def slow():
    note("began")
    while not Path("go").exists():
        time.sleep(0.01)
    note("finished")

@workflow
def flow():
    try:
        yield from Effect(slow)
        yield from Effect(note, "next")
    finally:
        yield from Effect(note, "cleaned")
"""
    )
    process = site.spawn("run", "flow")
    eventually(lambda: world(site))
    cancel = site("cancel", only_run(site))
    assert (cancel.code, world(site)) == (0, ["began"])
    (site.root / "go").touch()
    assert (process.wait(), world(site)) == (1, ["began", "finished", "cleaned"])


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_and_sigterm_say_how_to_go_on(site, stop):
    site.workflow(
        PRELUDE
        + """
def slow():
    note("began")
    time.sleep(60 if len(world()) == 1 else 0)

@workflow
def flow():
    yield from Call(slow)
"""
    )
    process = site.spawn("run", "flow")
    eventually(lambda: world(site))
    process.send_signal(stop)
    assert process.wait() == 130
    run = only_run(site)
    assert f"nodbot resume {run}" in process.log.read_text()
    assert site("resume", run).code == 0


def test_sigterm_ends_a_chat_which_ctrl_c_does_not(site):
    flow = "@workflow\ndef flow():\n    yield from Call(os.kill, os.getpid(), {})"
    site.workflow("import os\n" + flow.format(int(signal.SIGINT)))
    site.workflow("import os\n" + flow.format(int(signal.SIGTERM)).replace("flow(", "end("), "end")
    chat = site("chat", input="flow\nend\nflow\n")
    assert (chat.code, len(list(site.state.glob("runs/*.json")))) == (130, 2)


def test_a_full_disk_fails_the_step_clearly_and_loses_nothing(site):
    site.workflow(
        PRELUDE
        + """
def large(name):
    return change(name) + "." * 2_000_000

@workflow
def flow():
    yield from Effect(change, "first")
    return len((yield from Effect(large, "second").check(changed)))
"""
    )
    full = site(
        "run", "flow", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    )
    run = only_run(site)
    assert full.code == 1
    assert "The disk is full" in full.err
    assert f"nodbot resume {run}" in full.err
    assert json.loads((site.state / "runs" / f"{run}.json").read_text()), "the file is whole again"
    assert (site("resume", run).code, world(site)) == (0, ["first", "second"])


def test_a_journal_torn_at_every_byte_of_its_last_entries_goes_on_to_the_same_end(bot, monkeypatch):
    @workflow
    def flow():
        yield from Call(do, "read")
        yield from AskUser("Go?")
        return (yield from Effect(do, "write").check(was_done))

    monkeypatch.setattr(survivors, "_alive", lambda intent: False)  # a scan for each byte is slow
    run = bot.start(flow)
    run.answer("yes")
    [path] = bot._engine.store.root.glob("archive/*/*")
    whole = path.read_bytes()
    intent_end = whole.index(b"\n", whole.index(b'"intent"')) + 1
    for cut in range(intent_end, len(whole)):
        path.write_bytes(whole[:cut])
        run.resume()
        assert (run.result, done) == ("write", ["read", "write"])
