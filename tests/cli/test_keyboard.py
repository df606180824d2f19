"""The real command on a real pseudo-terminal."""

import pexpect
import pytest

from tests.support import NODBOT

DOWN, ENTER, TAB = "\x1b[B", "\r", "\t"
FLOWS = """
import time
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, Field

class Server(BaseModel):
    host: str = Field(min_length=3)
    port: int = 22

@workflow
def order():
    size = yield from AskUser("Which size?", Literal["small", "medium", "large"])
    extras = yield from AskUser("Which extras?", list[Literal["milk", "sugar", "ice"]])
    server = yield from AskUser("Which server?", Server)
    note = yield from AskUser("Any note?", str, default="first")
    return [size, extras, server, note, (yield from AskUser("Sure?"))]

def until(name):
    while not Path(name).exists():
        time.sleep(0.01)

@workflow
def slow():
    yield from Parallel([Call(until, "."), Call(until, "go")])
    return (yield from AskUser("Deploy?"))
"""


@pytest.fixture
def spawn(site):
    site.workflow(FLOWS)
    children = []

    def spawn(*words):
        env = site.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        children.append(
            pexpect.spawn(
                NODBOT[0],
                [*NODBOT[1:], *words],
                cwd=site.root,
                env=env,
                encoding="utf-8",
                timeout=40,
                dimensions=(40, 120),
            )
        )
        return children[-1]

    yield spawn
    for child in children:
        child.close(force=True)


def press(child, after, keys):
    child.expect_exact(after)
    child.send(keys)


def exit_code(child):
    child.expect(pexpect.EOF)
    return child.wait()


def test_every_kind_of_question_is_answered_by_keyboard(site, spawn):
    child = spawn("run", "order")
    press(child, "3. large", "huge" + ENTER)
    child.expect_exact("Choose one of")
    press(child, "3. large", DOWN * 2 + ENTER)
    press(child, "[ ] ice", DOWN + TAB + DOWN * 2 + " " + ENTER)
    press(child, "Host", "x" + ENTER)
    press(child, "Port", ENTER)
    press(child, "at least 3 characters", "yz" + ENTER)
    press(child, "Alt+Enter", "\x1b" + ENTER + "second" + ENTER)
    press(child, "2. No", "1" + ENTER)
    assert exit_code(child) == 0
    assert site("runs", "--json").json[0]["result"] == [
        "medium",
        ["milk", "ice"],
        {"host": "xyz", "port": 22},
        "first\nsecond",
        True,
    ]


def test_progress_is_shown_and_keys_pressed_early_answer_nothing(site, spawn):
    child = spawn("run", "slow")
    press(child, "(1 of 2 done)", "yes" + ENTER)
    child.expect_exact("yes")
    (site.root / "go").touch()
    press(child, "2. No", ENTER)
    child.expect_exact("To answer: nodbot answer")
    assert exit_code(child) == 3


def test_chat_takes_commands_and_a_question_left_open_takes_a_bare_yes(site, spawn):
    (site.root / "go").touch()
    child = spawn("chat")
    press(child, "nodbot>", "/Slwo" + ENTER)
    child.expect_exact("Did you mean slow?")
    press(child, "nodbot>", "/slow" + ENTER)
    press(child, "2. No", "\x03")
    child.expect_exact("To answer: answer")
    press(child, "nodbot>", "yes" + ENTER)
    child.expect_exact("Approved by tester")
    press(child, "nodbot>", "\x04")
    assert exit_code(child) == 0


def test_chat_reads_piped_lines(site):
    done = site("chat", input="digit-sum\n10\nquit\n")
    assert (done.code, "Up to which number?" in done.out, "\n50\n" in done.out) == (0, True, True)


def test_resume_brings_a_question_into_a_new_chat(site):
    run = site("run", "digit-sum", "--json").json["id"]
    done = site("chat", input=f"10\nresume {run}\n10\n")
    assert ("no command 10" in done.err, done.out.count("Up to which number?")) == (True, 1)
    assert site("show", run, "--json").json["result"] == 50
