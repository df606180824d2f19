import json
import subprocess
import sys

import pytest

# One process: it waits for the word, then answers from several threads at once.
VOTERS = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
from nodbot.app import App

app = App(None, {}, print)
question, first, count, mixed = sys.argv[1], *map(int, sys.argv[2:])
access, together = app.setup().access, threading.Barrier(count)

def vote(n):
    together.wait()
    person = access.person(f"slack:U{n}")
    verdict = app.engine.answer(question, not (mixed and n % 2), person, "test")
    app.engine.advance(verdict.run)
    return [f"U{n}", verdict.counted, verdict.text]

print("ready", flush=True)
sys.stdin.readline()
print(json.dumps(list(ThreadPoolExecutor(count).map(vote, range(first, first + count)))))
"""


@pytest.mark.parametrize(("quorum", "mixed"), [(1, 1), (7, 0)])
def test_fifty_threads_in_five_processes_settle_a_question_once(site, quorum, mixed):
    site.workflow(f"""
        def note(line):
            with open("world.log", "a") as log:
                log.write(line + "\\n")

        @workflow
        def flow(ctx: Context):
            value = yield from AskUser("Go?", approvers="everyone", quorum={quorum})
            yield from Effect(note, str(value))
            return sorted(answer.person.name for answer in ctx.answers)
    """)
    run = site("run", "flow", "--json").json
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [
        subprocess.Popen(
            [sys.executable, "-c", VOTERS, run["question"]["id"], str(first), "10", str(mixed)],
            cwd=site.root,
            env=site.env,
            **pipes,
        )
        for first in range(0, 50, 10)
    ]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 5
    for process in processes:
        process.stdin.write("\n")
        process.stdin.flush()
    votes = [vote for process in processes for vote in json.loads(process.communicate()[0])]

    counted = sorted(name for name, counts, _ in votes if counts)
    assert (len(votes), len(counted)) == (50, quorum)
    assert all("Already answered by" in text for _, counts, text in votes if not counts)
    assert site("show", run["id"], "--json").json["result"] == counted
    expected = not (mixed and int(counted[0][1:]) % 2)
    assert (site.root / "world.log").read_text() == f"{expected}\n"
