"""A 1 MB diff from real git, through the real command, to a fake model."""

import random
import re
from dataclasses import dataclass
from time import perf_counter

from tests.fakes.model import FakeModel
from tests.support import Checkout, Site

SIZE = 1_000_000
WORDS = ["order", "price", "total", "cart", "user", "item", "stock", "refund", "coupon", "invoice"]
SHAPES = (
    "    {a}_{n} = {b}.{c}({a})",
    "def {a}_{b}_{n}({c}):",
    "    return {a}_{n}",
    "    # 订单 {n} {a}",
)


@dataclass
class Sent:
    diff: int
    changed: int
    missing: int
    prompts: int
    characters: int
    seconds: float


def make(checkout):
    """Scattered edits, new files and deleted ones, and one file that is larger than any prompt."""
    dice, numbers = random.Random(1), iter(range(10**5, 10**6))

    def lines(count):
        return [
            dice.choice(SHAPES).format(
                n=next(numbers), **dict(zip("abc", dice.sample(WORDS, 3), strict=True))
            )
            for _ in range(count)
        ]

    def texts(files):
        return {name: "\n".join(content) + "\n" for name, content in files.items()}

    old = {f"shop/{WORDS[n % 10]}/part_{n}.py": lines(dice.randint(40, 400)) for n in range(130)}
    checkout.commit("before", texts(old))
    checkout.git("checkout", "-q", "-b", "feature")
    new = {
        name: [
            new
            for line in content
            for new in (lines(dice.randint(0, 3)) if dice.random() < 0.1 else [line])
        ]
        for name, content in old.items()
    }
    for name in list(new)[:5]:
        del new[name]
        (checkout.path / name).unlink()
    checkout.commit("edit", texts(new | {"shop/large.py": lines(6000)}))
    while len(diff := checkout.git("-c", "core.quotepath=off", "diff", "main..feature")) < SIZE:
        added = {
            f"shop/new/part_{next(numbers)}.py": lines(dice.randint(20, 200)) for _ in range(5)
        }
        checkout.commit("add", texts(added))
    return diff


def review(folder):
    checkout, site = Checkout(folder / "shop"), Site(folder / "site")
    diff = make(checkout)
    with FakeModel(lambda chat: {"findings": []}) as model:
        site.settings(model.toml())
        began = perf_counter()
        done = site("run", "review", "main..feature", "--json", cwd=checkout.path)
        seconds = perf_counter() - began
    assert done.code == 0, done.text
    changed = [line[1:] for line in diff.split("\n") if re.match(r"[+-](?![+-]{2} )", line)]
    # Each line holds a number of its own, so one that arrives cannot stand in for another.
    seen = {}
    for chat in model.chats:
        for line in chat.text.split("\n"):
            for number in re.findall(r"\d{6}", line):
                seen.setdefault(number, []).append(line)
    missing = sum(
        not any(sent.endswith(line) for sent in seen.get(re.search(r"\d{6}", line)[0], ()))
        for line in changed
    )
    characters = sum(len(chat.text) for chat in model.chats)
    return Sent(len(diff), len(changed), missing, len(model.chats), characters, seconds)
