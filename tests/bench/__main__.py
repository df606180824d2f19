"""`python -m tests.bench [PART…]` prints one run's figures, and exits 1 if a target is missed."""

import importlib.util
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tests.bench import (
    burst,
    contracts,
    crowded,
    large_diff,
    large_log,
    runs_page,
    scaling,
    starting,
    working,
)
from tests.bench.contenders import Floor, LangGraph, Nodbot

ROUNDS, STEPS, ANSWERS, LONG = 30, 100, 5, 10_000


class Row(NamedTuple):
    name: str
    value: float
    form: str = "{:.2f}"
    at_most: float | None = None

    @property
    def missed(self):
        return self.at_most is not None and self.value > self.at_most

    def __str__(self):
        line = f"{self.name:<48}{self.form.format(self.value):>12}"
        if self.at_most is None:
            return line
        return f"{line}   at most {self.at_most:<6.3g}{'MISSED' if self.missed else 'ok'}"


def milliseconds(name, seconds):
    return Row(name, median(seconds) * 1000, "{:.3f} ms")


def beside_langgraph(folder):
    """The contenders take turns, so that a busy moment of the machine falls on them all."""
    with (
        closing(Nodbot(folder / "nodbot")) as nodbot,
        closing(LangGraph(folder / "langgraph")) as langgraph,
        closing(Floor(folder / "floor.log")) as floor,
    ):
        steps, answers = {nodbot: [], langgraph: [], floor: []}, {nodbot: [], langgraph: []}
        for _ in range(ROUNDS):
            for contender, seconds in steps.items():
                seconds += contender.steps(STEPS)
            for contender, seconds in answers.items():
                seconds += [contender.answer() for _ in range(ANSWERS)]
    yield (ours := milliseconds("A durable Call", steps[nodbot]))
    yield (theirs := milliseconds("LangGraph's step", steps[langgraph]))
    yield (least := milliseconds("A bare append and sync", steps[floor]))
    yield Row("  Call / LangGraph's step", ours.value / theirs.value, "{:.3f}", at_most=1 / 3)
    yield Row("  Call / bare append", ours.value / least.value, at_most=4)
    yield (ours := milliseconds("From an answer to the end of the run", answers[nodbot]))
    yield (theirs := milliseconds("The same in LangGraph", answers[langgraph]))
    yield Row("  nodbot / LangGraph", ours.value / theirs.value, at_most=1)


def long_run(folder):
    """Past its step 10,000, the long run takes turns with new runs of 15 steps."""
    early = []
    with closing(Nodbot(folder / "long")) as long, closing(Nodbot(folder / "short")) as short:

        def between(step):
            if step >= LONG and step % 10 == 0:
                early.extend(short.steps(15)[-10:])

        late = long.steps(LONG + 10 * ROUNDS, between)[-10 * ROUNDS :]
    yield (first := milliseconds("A Call near step 10", early))
    yield (last := milliseconds("A Call past step 10,000", late))
    yield Row("  step 10,000 / step 10", last.value / first.value, at_most=1.5)


def whole_diff(folder):
    sent = large_diff.review(folder)
    yield Row("Characters in the diff", sent.diff, "{:,}")
    yield Row(f"Characters in its {sent.prompts} prompts", sent.characters, "{:,}")
    yield Row("  prompts / diff", sent.characters / sent.diff, at_most=1.5)
    yield Row(f"  changed lines not sent, of {sent.changed:,}", sent.missing, "{:,}", at_most=0)
    yield Row("The whole review command, with a fake model", sent.seconds, "{:.1f} s")


def many_runs(folder):
    for case, few, many in runs_page.measure(folder):
        yield milliseconds(f"The runs page: {case}", [few])
        yield milliseconds("  with 100,000 runs", [many])
        yield Row("  100,000 runs / 100", many / few, at_most=2)


def crowded_server(folder):
    empty, full = crowded.measure(folder)
    yield Row("Memory of serve, with no runs", empty.megabytes, "{:.0f} MB")
    yield Row("  with 10,000 waiting and 100,000 finished", full.megabytes, "{:.0f} MB", at_most=90)
    yield Row("  threads", full.threads, "{}", at_most=empty.threads)
    yield Row("  percent of a core when idle", 100 * full.idle, at_most=1)
    yield Row("  ready after", full.ready, "{:.2f} s")
    yield Row("  that / an empty start", full.ready / empty.ready, at_most=3)
    for workflow, megabytes in working.measure(folder):
        yield Row(f"Memory once {workflow} has run too", megabytes, "{:.1f} MB", at_most=90)


def start_up(folder):
    ours, theirs = starting.measure(folder)
    yield Row("nodbot runs --json", ours * 1000, "{:.0f} ms")
    yield Row("import langgraph.graph", theirs * 1000, "{:.0f} ms")
    yield Row("  nodbot / LangGraph", ours / theirs, "{:.3f}", at_most=1 / 4)


def slack_burst(folder):
    seconds, wrong = burst.measure(folder)
    yield Row("The slowest of 500 acknowledgements", max(seconds), "{:.2f} s", at_most=3)
    yield Row("  commands lost or doubled", wrong, "{}", at_most=0)


def ten_times(folder):
    for case, usual, large in (*scaling.measure(folder), *contracts.measure(folder)):
        yield Row(f"The usual {case}", usual * 1000, "{:.0f} ms")
        yield Row("  ten times as large / usual", large / usual, at_most=12)


def logs(folder):
    """Drain3 is slower the more templates there are."""
    path = folder / "service.log"
    for messages in (large_log.MESSAGES, large_log.WITH_A_TAIL):
        large_log.write(path, messages)
        ours, theirs = (large_log.measure(read, path) for read in (large_log.mine, large_log.drain))
        yield Row(
            f"Lines a second, in 200 MB with {ours.templates} templates", ours.rate, "{:,.0f}"
        )
        yield Row("  Drain3's", theirs.rate, "{:,.0f}")
        yield Row("  time / Drain3's", theirs.rate / ours.rate, "{:.3f}", at_most=1 / 5)
    longer = large_log.measure(large_log.mine, path, 10)
    yield Row("Peak memory, for 200 MB", ours.memory / 1e6, "{:.0f} MB")
    yield Row("  for 2 GB", longer.memory / 1e6, "{:.0f} MB")
    yield Row("  2 GB / 200 MB", longer.memory / ours.memory, at_most=1.25)


PARTS = (
    beside_langgraph, long_run, start_up, crowded_server, slack_burst, many_runs, whole_diff,
    ten_times, logs,
)  # fmt: skip


def main(names):
    parts = {part.__name__: part for part in PARTS}
    if set(names) - set(parts):
        sys.exit(f"The parts are {', '.join(parts)}.")
    if not all(map(importlib.util.find_spec, ("langgraph", "drain3"))):
        sys.exit("The benchmark needs LangGraph and Drain3: pip install -e '.[dev,bench]'")
    os.environ.pop("NODBOT_STATE", None)
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    missed = False
    # In the checkout, because the system's temporary folder may be memory, where a sync is free.
    with tempfile.TemporaryDirectory(prefix=".bench-", dir=Path(__file__).parents[2]) as folder:
        for part in names or parts:
            for row in parts[part](Path(folder)):
                print(row, flush=True)
                missed |= row.missed
            print()
    return int(missed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
