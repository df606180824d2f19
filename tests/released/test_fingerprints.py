"""A step whose fingerprint changes is another step, so a run that has taken it may be blocked.

Add to these tables, and change nothing that is in them.
"""

import dataclasses
import inspect
import json
import re
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial, wraps
from pathlib import PurePosixPath
from typing import Literal
from uuid import UUID

import pytest
from pydantic import AnyUrl, BaseModel, SecretStr

import nodbot.agent
from nodbot import (
    Answer,
    AskUser,
    Button,
    Call,
    Card,
    Context,
    Delegate,
    Effect,
    File,
    Folder,
    Person,
    Prompt,
    Repo,
    Section,
    Sleep,
    Start,
    StepFailed,
    context,
    testing,
)
from nodbot.masking import Masker, Secret
from nodbot.replay.fingerprint import canonical, identify
from nodbot.steps import Step
from nodbot.tools.box import Toolbox
from tests.released import surface

ADVICE = "This breaks a promise. Leave a new field out of the fingerprint while it has its default."
AT, PATH = datetime(2026, 1, 5, 9, tzinfo=UTC), PurePosixPath("/srv/shop")
CTX, AGENT = Context(None), nodbot.agent._runbook()
CARD = Card(
    "a", "b", fields={"c": "d"}, diff="e", files=[File("f", "g")], footer="h", url="i", tone="bad",
    buttons=[Button("j", "k")], mention=["l"],
    sections=[Section("m", "n", code="o", tone="good", links={"p": "q"})],
)  # fmt: skip


class Form(BaseModel):
    region: Literal["east", "west"]
    minutes: int = 30
    hosts: list[str] = []


@dataclasses.dataclass
class Site:
    name: str

    def __call__(self): ...
    def wipe(self): ...


def deploy(*args, **kwargs): ...


def closure(env):
    def go(first=1, *, second=2):
        return env

    return go


LOOP = [1]
LOOP.append(LOOP)
_MEI = {"id": "slack:U0", "name": "mei"}
_EMPTY = dict.fromkeys(["title", "text", "diff", "footer", "url"], "") | {"tone": "plain"}
_EMPTY |= {"fields": {}, "sections": [], "files": [], "buttons": [], "mention": []}
_GO = {"$code": "go", "closure": {"env": "a"}, "defaults": [1, ["second", 2]]}
_SHA = "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"
TYPES = [
    (File("a", "b"), {"name": "a", "location": "b"}),
    (Folder("a", PATH), {"name": "a", "path": "/srv/shop"}),
    (Repo("a"), {"name": "a", "path": None, "forge": None, "project": None}),
    (Person(**_MEI), _MEI),
    (
        Answer("a", True, Person(**_MEI), AT, "web"),
        {"question": "a", "value": True, "person": _MEI, "at": "2026-01-05T09:00:00+00:00",
         "where": "web", "comment": "", "how": ""},
    ),
    (Button("a", "b"), {"label": "a", "command": "b"}),
    (Section(), {"title": "", "text": "", "code": "", "tone": "plain", "links": {}}),
    (Card(), _EMPTY),
    (context.Run("a", "b", AT), {"id": "a", "workflow": "b", "started": AT.isoformat()}),
    (context.Model("a", 1), {"name": "a", "context": 1}),
    (
        AGENT.Result("a", [AGENT.Item(text="b", status="done")], [], 1, "c"),
        {"answer": "a", "plan": [{"text": "b", "status": "done"}], "files": [], "rounds": 1,
         "reason": "c"},
    ),
    (testing.By("a", 1), {"person": "a", "value": 1}),
    (
        testing.Question("a", "b", "c", [], Card(), "d"),
        {"id": "a", "text": "b", "details": "c", "options": [], "card": _EMPTY, "default": "d"},
    ),
    (CTX, {"$tool": "context"}),
    (CTX.memory, {"$tool": "memory"}),
    (CTX.runs, {"$tool": "runs"}),
    (CTX.vars, {"$tool": "vars"}),
    (object.__new__(Toolbox), {"$tool": "tools"}),
]  # fmt: skip
BRANCHES = [
    ((None, "é", 1, 1.0, True), [None, "é", 1, 1.0, True]),
    ([LOOP], [[1, {"$cycle": 1}]]),
    (Secret("a", "b"), {"$secret": "a"}),
    (SecretStr("a"), {"$secret": ""}),
    (Enum("Size", {"LARGE": 3}).LARGE, 3),
    ({"a": 1}, {"a": 1}),
    ({"$a": 1}, {"$map": [["$a", 1]]}),
    ({2: "a", 10: "b"}, {"$map": [[10, "b"], [2, "a"]]}),
    ({2, 10, "a"}, {"$set": ["a", 10, 2]}),
    (frozenset(), {"$set": []}),
    (Form(region="east"), {"region": "east", "minutes": 30, "hosts": []}),
    (Site("a"), {"name": "a"}),
    ([AT, date(2026, 1, 5), time(9)], ["2026-01-05T09:00:00+00:00", "2026-01-05", "09:00:00"]),
    ([PATH, Decimal("1.50"), timedelta(1)], ["/srv/shop", "1.50", "1 day, 0:00:00"]),
    ([UUID(int=1), range(3)], ["00000000-0000-0000-0000-000000000001", "range(0, 3)"]),
    ([type("Own", (kind,), {})(1) for kind in (str, int, float)], ["1", "1", "1.0"]),
    (AnyUrl("https://shop.test/a"), "https://shop.test/a"),
    ([b"a", bytearray(b"a")], [{"$bytes": _SHA}] * 2),
    (re.compile("a+"), {"$pattern": "a+"}),
    (StepFailed("a", type="b", step="c"), {"$failure": ["b", "a"]}),
    ([testing, Site], [{"$code": "testing"}, {"$code": "Site"}]),
    (nodbot.agent.agent, {"$code": "agent"}),
    ([deploy, len], [{"$code": "deploy"}, {"$code": "len"}]),
    ("a".upper, {"$code": "upper", "self": "a"}),
    (Site("a").wipe, {"$code": "wipe", "self": {"name": "a"}}),
    (closure("a"), _GO),
    (wraps(closure("a"))(closure("b")), _GO),
    (partial(deploy, 1, a=2), {"$code": {"$code": "deploy"}, "args": [1], "kwargs": {"a": 2}}),
    (partial(closure("a")), {"$code": _GO, "with": {k: _GO[k] for k in ("closure", "defaults")}}),
    (
        lambda: deploy(CTX[1:7], b"a", ("b", 300), c=None),
        {"$code": "<lambda>", "mentions": ["1", "300", "7", "CTX", "b", "b'a'", "c", "deploy"]},
    ),
]
STEPS = {
    "0406425d97cebbbdeedaeb54e7da1b40": lambda: Call(deploy),
    "fa44fc1e2e1b04ac5f48a184b8c85328": lambda: Call(Site, "a"),
    "22ba0803074e0e2b7068d53c011b2751": lambda: Call(Site("a")),
    "098ebaef9859daedd479923e8e2e9a34": lambda: Call(lambda: deploy("a")).named("b"),
    "ceed23c9e76b18b134aee37f23220be5": lambda: Call(deploy, "a made-up-value"),
    "3f17161a737956329b42184e75e2fa9c": lambda: Effect(
        closure("a"), "é\ud800", second={"b": 1.5, "a": None}
    ),
    "6954c1058ea6b71176b0a98b32cf4e4f": lambda: Prompt("Write.\nBriefly."),
    "c1ee24813f4fa68c65890c437f7cffcc": lambda: Prompt(
        "Write.", Form, data=PATH, name="a", model="b"
    ),
    "a543440c24b92d1c2a7f1c036698233f": lambda: Delegate("Count.\nAll.", int),
    "e456a4db4cbd15b5d97aa5079a66a00a": lambda: Sleep("90s"),
    "2637b8ca636c667ce795d45adc81a884": lambda: Start("a"),
    "75b6fc442b6f51b8814bc5f7ea9d1f4e": lambda: Start("a", 1, key="b", c=2),
    "b17dcacd93c76df0529a87b760702f2e": lambda: AskUser("Go?\nNow?", details="a", relay=True),
    "6e0ac2f615c21b41cb9f0e6c79f4aeee": lambda: AskUser("Go?", details=CARD, labels={True: "a"}),
    "a2e5d675bdf89b07973426ff800522a2": lambda: AskUser(
        "Go?", approvers=["b", "a"], quorum=2, allow_starter=False, escalate=("1h", "c")
    ),
    "3dc8120f1fba710018d2bf4b8548e384": lambda: AskUser(
        "Which?", Literal["a", "b", "c"], yes="b", no="c"
    ),
    "20b79f6d3736d4b0c1239391968baf89": lambda: AskUser("Which?", list[Literal["a", "b"]]),
    "c033bbc27a0a98c417c16ee020f58f0a": lambda: AskUser("Which?", str, default="a"),
    "706145d9de71ce3073c1411db93635c8": lambda: AskUser("Which?", int),
    "3128e9d24c8fd84c32a629a7008b4f2d": lambda: AskUser("Which?", list[str]),
    "34ae04def4c0942be8d10346fac5fe29": lambda: AskUser("Which?", dict[str, int]),
    "a11f9eea2518e6bd32a30258d6c00999": lambda: AskUser("Which?", Form),
}


def public():
    named = (getattr(module, name) for module in surface.MODULES for name in module.__all__)
    return set(filter(inspect.isclass, [*named, *surface.PARTS])) - {nodbot.Flow}


@pytest.mark.parametrize(("value", "form"), TYPES + BRANCHES)
def test_an_argument_counts_as_it_did(value, form):
    # As text, since 1, 1.0 and True are equal.
    assert json.dumps(canonical(value), sort_keys=True) == json.dumps(form, sort_keys=True), ADVICE


@pytest.mark.parametrize("fingerprint", STEPS)
def test_a_step_has_the_fingerprint_that_it_had(fingerprint):
    found = identify(STEPS[fingerprint](), Masker({"key": "made-up-value"}))
    assert found.fingerprint == fingerprint, f"{ADVICE} {found.arguments}"


def test_every_public_type_of_data_and_every_kind_of_step_is_in_a_table():
    data = (BaseModel, tuple, Enum, context.Tool)
    wanted = {c for c in public() if dataclasses.is_dataclass(c) or issubclass(c, (*data, Step))}
    pinned = {type(value) for value, _ in TYPES} | {type(make()) for make in STEPS.values()}
    assert wanted - pinned == {nodbot.Say, nodbot.Parallel}  # they have no fingerprint
