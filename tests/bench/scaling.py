"""`review` and `commit` on a change of 20 files and of 200, and `logs` on 5 MB and on 50."""

import random
from contextlib import closing
from time import perf_counter

from tests.bench import large_log
from tests.bench.large_diff import SHAPES, WORDS
from tests.fakes.model import FakeModel
from tests.support import Checkout, Site

USUAL, LINES, LOG, ROUNDS = 20, 150, 5_000_000, 3


def _change(folder, files):
    """Each file has a third of its lines changed, and is staged."""
    dice, checkout = random.Random(1), Checkout(folder)

    def line():
        words = dict(zip("abc", dice.sample(WORDS, 3), strict=True))
        return dice.choice(SHAPES).format(n=dice.randrange(10**6), **words) + "\n"

    old = {f"shop/part_{n}.py": [line() for _ in range(LINES)] for n in range(files)}
    checkout.commit("before", {name: "".join(lines) for name, lines in old.items()})
    for name, lines in old.items():
        checkout.write(name, "".join(line() if dice.random() < 1 / 3 else one for one in lines))
    checkout.git("add", "-A")
    return checkout


def _reply(chat):
    if "findings" in (chat.schema or {}).get("properties", ()):
        return {"findings": []}
    return {"type": "chore", "subject": "rename the parts", "body": ""}


def _review(site, checkout):
    done = site("run", "review", "--fresh", "--json", cwd=checkout.path)
    assert done.code == 0, done.text


def _commit(site, checkout):
    asked = site("run", "commit", "--json", cwd=checkout.path)
    done = site("approve", asked.json["question"]["id"], "--json")
    assert done.json["result"]["commit"], done.text
    checkout.git("reset", "--soft", "HEAD^")


def _log(path, size):
    large_log.write(path, size=size)
    return path


def _logs(site, path):
    done = site("run", "logs", path, "--json")
    assert done.json["result"]["templates"], done.text


def measure(folder):
    """For each, the least seconds at either size. The commands begin with their imports done."""
    with FakeModel(_reply) as model, closing(Site(folder / "scaling")) as site:
        site.settings(model.toml(cache=False))
        checkouts = [_change(folder / f"change-{n}", n) for n in (USUAL, 10 * USUAL)]
        logs = [_log(folder / f"{n}.log", n) for n in (LOG, 10 * LOG)]
        cases = {
            "review": (_review, checkouts),
            "commit": (_commit, checkouts),
            "logs": (_logs, logs),
        }
        for name, (work, inputs) in cases.items():
            seconds = ([], [])
            for _ in range(ROUNDS):
                for given, times in zip(inputs, seconds, strict=True):
                    began = perf_counter()
                    work(site, given)
                    times.append(perf_counter() - began)
            yield name, *map(min, seconds)
