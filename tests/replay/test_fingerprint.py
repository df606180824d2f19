import os
import subprocess
import sys
from dataclasses import dataclass
from functools import partial

import pytest

from nodbot import AskUser, Call, Card, Effect, Prompt, Sleep
from nodbot.errors import WorkflowError
from nodbot.masking import Masker, Secret
from nodbot.replay.fingerprint import identify


def mark(step):
    return identify(step, Masker({})).fingerprint


def deploy(*args, **kwargs):
    pass


def closure(env):
    def go():
        return env

    return go


@dataclass
class Cluster:
    name: str

    def wipe(self):
        pass


class Client:
    def get(self):
        pass


def test_steps_that_differ_in_any_value_have_different_fingerprints():
    steps = [
        Call(deploy), Effect(deploy), Call(deploy).named("x"), Call(deploy, None),
        Call(deploy, 1), Call(deploy, "1"), Call(deploy, True), Call(deploy, 1.0),
        Call(deploy, x=1),
        Call(deploy, [1]), Call(deploy, {1}), Call(deploy, {1: 1}), Call(deploy, {"1": 1}),
        Call(deploy, {"$set": [1]}), Call(deploy, b"a"), Call(deploy, b"b"),
        Call(deploy, float("nan")), Call(deploy, Secret("a", "v")), Call(deploy, Secret("b", "v")),
        Call(closure("staging")), Call(closure("production")),
        Call(deploy, closure("staging")), Call(deploy, closure("production")),
        Call(closure("staging")).named("n"), Call(closure("production")).named("n"),
        Call(Cluster("a").wipe), Call(Cluster("b").wipe),
        Call(partial(deploy, "a")), Call(partial(deploy, "b")),
        Call(lambda: deploy("staging")), Call(lambda: deploy("production")),
        Call(lambda: deploy(replicas=1)), Call(lambda: deploy(replicas=100)),
        Call(lambda env="a": env), Call(lambda env="b": env),
        Prompt("a"), Prompt("a", data="x"), Prompt("a", model="m"), Sleep(1), Sleep(2),
    ]  # fmt: skip
    assert len({mark(step) for step in steps}) == len(steps)


def test_what_is_no_change():
    def renamed():
        pass

    assert mark(Call(deploy, {"a": 1, "b": 2})) == mark(Call(deploy, {"b": 2, "a": 1}))
    assert mark(Call(deploy, Secret("a", "old"))) == mark(Call(deploy, Secret("a", "new")))
    assert mark(Call(deploy).named("n")) == mark(Call(renamed).named("n").retry().timeout(5))
    assert mark(AskUser("Go?", expires="1h")) == mark(AskUser("Go?", remind="1h"))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Call(Client().get),
        lambda: Call(closure(Client())),
        lambda: Call(deploy, [{"c": Client()}]),
    ],
)
def test_a_client_is_not_data(make):
    with pytest.raises(WorkflowError, match="Client, which is not data"):
        mark(make())


def test_cycles_and_deep_nesting_do_not_overflow():
    loop, deep = [], []
    loop.append(loop)
    for _ in range(5000):
        deep = [deep]
    assert mark(Call(deploy, loop))
    with pytest.raises(WorkflowError, match="nested more than"):
        mark(Call(deploy, deep))


def test_fingerprints_are_the_same_in_every_process():
    code = (
        "from nodbot import Call; from nodbot.masking import Masker;"
        "from nodbot.replay.fingerprint import identify;"
        "print(identify(Call(len, {'a', 'b', 'c', ('d', 1)}), Masker({})).fingerprint)"
    )
    for seed in "12":
        env = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
        assert printed.strip() == mark(Call(len, {"a", "b", "c", ("d", 1)}))


def test_fingerprints_are_part_of_the_stored_format():
    """If these change, every waiting run is rewound or blocked by the upgrade."""
    steps = [
        Effect(deploy, "prod", {2, 1}, cluster=Cluster("a")),
        Call(lambda: deploy("prod", [n for n in range(3)], replicas=2)),  # noqa: C416
        Prompt("Write.", data={"a": 1}),
        AskUser("Go?", details=Card("Title", fields={"a": "b"})),
    ]
    assert [mark(step)[:12] for step in steps] == [
        "fac6dbe41e8a",
        "813e7d2ce5b8",
        "cbb5fd0dcb5b",
        "e5dd58bf36a1",
    ]
