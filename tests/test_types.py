"""What mypy knows about a workflow. Each `ignore` is an error that it must find."""

import subprocess
import sys
from pathlib import Path

EXAMPLE = """
from typing import Literal, assert_type
from pydantic import BaseModel
from nodbot import *

class Notes(BaseModel):
    text: str

def count(word: str) -> int: return 1
async def fetch(url: str) -> bytes: return b""

@workflow(open=True)
def inner(n: int) -> Flow[float]:
    yield from Sleep("1s")
    return 1.0

@workflow
def outer(ctx: Context) -> Flow[None]:
    assert_type((yield from Call(count, "a").retry().timeout(1).named("x")), int)
    assert_type((yield from Call(fetch, url="a")), bytes)
    assert_type((yield from Effect(count, "a").check(count)), int)
    assert_type((yield from Prompt("p")), str)
    assert_type((yield from Prompt("p", list[Notes])), list[Notes])
    assert_type((yield from AskUser("q")), bool)
    assert_type((yield from AskUser("q", Literal["a", "b"])), Literal["a", "b"])
    assert_type((yield from AskUser("q", int | None)), int | None)
    assert_type((yield from Parallel([Call(count, "a")])), list[int])
    assert_type((yield from Parallel([Call(count, "a")]).outcomes()), list[int | StepFailed])
    assert_type((yield from Start(inner, 1)), str)
    assert_type((yield from inner(1)), float)
    yield from Call(count, 1)  # type: ignore[call-overload]
    yield from inner("1")  # type: ignore[arg-type]
    yield from Effect(count, "a").check(fetch)  # type: ignore[arg-type]
"""


def test_yield_from_gives_each_steps_type(tmp_path):
    (tmp_path / "example.py").write_text(EXAMPLE)
    command = [sys.executable, "-m", "mypy", "--strict", str(tmp_path / "example.py")]
    done = subprocess.run(command, cwd=Path(__file__).parent.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
