"""The runs in a stored state: how each began, what people type after the upgrade, and the outcome.

Old states are finished by these too. So add stories, and leave each one's `later` as it is.
In a line, {run}, {question} and its first {option} are the story's own. {NAME} is an earlier run.
"""

import json
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from nodbot import arguments
from nodbot.people import API, MCP, SCHEDULE, TERMINAL, Conversation
from nodbot.runtime import hosting
from nodbot.tools import scratch
from nodbot_handlers import slack, starting
from nodbot_handlers.cli import demo
from nodbot_handlers.requests import in_memory
from nodbot_handlers.web import relay
from nodbot_handlers.web.guard import Visit
from tests.released.world import FOLDER

YES = "approve {question}"


@dataclass
class Story:
    """A move is a line that mei types, a person and their line, or a function of world and run.

    `sees` is given the world and the result, and must give `outcome`. By default it is the result.
    `asks` is how many questions are rightly new.
    """

    begin: object
    later: list = field(default_factory=lambda: [YES])
    outcome: object = None
    sees: Callable = lambda world, result: result
    before: list = field(default_factory=list)
    status: str = "waiting"
    file: tuple = ()
    asks: int = 0


def git(repo, *args):
    done = subprocess.run(["git", *args], cwd=FOLDER / repo, capture_output=True, check=True)
    return done.stdout.decode().strip()


def _start(world, name, words, person, kind, **notes):
    request = replace(world.request(person), conversation=Conversation(kind))
    workflow = world.app.setup().workflows.for_run(name)
    return starting.start(world.app, request, workflow, words, notes=notes).history.id


def _demo(world):
    app, here = world.app, Conversation(TERMINAL)
    repo = scratch.make(app.store.root / "demo" / "000000" / "shop")
    workflow, person = app.setup().workflows.for_run(demo.WORKFLOW), app.setup().access.operator()
    args = arguments.parse(workflow, [], app.engine.scope(person, here, repo))
    return app.engine.start(workflow, args, person, here, command="demo").history.id


def _from_laptop(world):
    control = {"kind": "choice", "options": [{"value": True}, {"value": False}], "yes": True}
    policy = {"approvers": [], "quorum": 1, "allow_starter": True, "escalate_to": [], "to": []}
    question = {
        "shown": {"text": "Commit it?", "schema": {}, "details": {}, "control": control},
        "policy": policy | dict.fromkeys(["expires", "remind", "escalate_after"]),
        "workflows": ["commit"],
        "to": ["me"],
    }
    document = {"host": "laptop", "run": "r4tq8m", "command": "commit", "question": question}
    uploads = (in_memory("file", json.dumps(document).encode()),)
    visit = Visit(world.request("web:mei").person, uploads=uploads)
    return relay._start(world.app, visit, "laptop:web:mei:" + "ab" * 16).history.id


class _Kill(BaseException): ...


def _killed(world):
    """Its effect has happened, and the journal has only the intent."""

    def die(deed):
        with (FOLDER / "deeds.txt").open("a") as file:
            file.write(f"{deed}\n")
        raise _Kill

    engine = type(world.app.engine)(world.app.store, world.app.setup, world.app.engine.clock)
    engine.replaced, workflow = {"migrate": die}, engine.setup().workflows.for_run("killed")
    run = engine.start(workflow, {}, world.request("mei").person, Conversation(API)).history.id
    with suppress(_Kill):
        engine.advance(run)
    return run


def _show_host(world, run):
    hosting.hand_out(world.app.engine, world.app.store.open(run))


def _host_replies(world, run):
    assert hosting.give(world.app.engine, world.app.store.open(run), 1, 12)


def _click_old_card(world, run):
    stop = slack.connect(world.app, world.router)
    try:
        assert world.slack.click("Ship").reply
    finally:
        stop()


def _mend(world, run):
    (FOLDER / "mended").touch()


def _at_head(command, number):
    return lambda world: world.type(f"{command} shop!{number} {world.gitlab.mrs[number].head}")


def _comments(number):
    return lambda world, result: len(world.gitlab.mrs[number].comments)


def _setting(name):
    return lambda world, result: git("conf", "show", f"main:{name}.yaml")


def _subject(repo, *more):
    return lambda world, result: git(repo, "log", "-1", "--format=%s", *more)


_INSTANCE = b"template: change-setting\nparams: {file: conf/b.yaml, key: seats, value: 6}\n"
_PLAN = {"name": "plan.txt", "sizes": [1, 2.5]}

BUILT_IN = {
    "digit_sum": Story("digit-sum", ["answer {question} 6"], 16),
    "review": Story("review shop!1", [YES], 2, _comments(1)),
    "review_of_one": Story(
        "review api!1", [YES], 1, lambda world, result: len(world.github.mrs[1].comments)
    ),
    "review_choice": Story(
        "review shop!2", ["answer {question} 1"], 1, _comments(2), ["answer {question} choose"]
    ),
    "review_offer": Story(
        lambda world: _start(world, "review", ["shop!3"], "schedule:watch", SCHEDULE),
        ["review shop!3 --post {run}"], 2, _comments(3), status="done",
    ),
    "review_declined": Story(
        "review shop!4", [], 0, _comments(4), ["reject {question}"], status="done"
    ),
    "mark": Story(
        "mark {review_declined} wrong", ["answer {question} {option}"], 1,
        lambda world, result: len(result["findings"]),
    ),
    "approve_mr": Story(
        _at_head("approve-mr", 5), [("lead", YES)], 1,
        lambda world, result: len(world.gitlab.mrs[5].approvals),
    ),
    "merge": Story(
        _at_head("merge", 6), [YES], "merged", lambda world, result: world.gitlab.mrs[6].state
    ),
    "commit": Story(
        "commit east --review --push", [YES], "feat: add refunds", _subject("east.git")
    ),
    "commit_edit": Story(
        "commit west", ["answer {question} fix: my own words", YES], "fix: my own words",
        _subject("west"), ["answer {question} edit"], asks=1,
    ),
    "demo": Story(
        _demo, [("login:operator", YES)], "feat: add refunds", _subject("state/demo/000000/shop")
    ),
    "agent_command": Story(
        "agent File the notes", [YES], "All done.", lambda world, result: result["answer"],
        file=("notes.txt", b"filed\n"),
    ),
    "agent_question": Story(
        "agent Ask me where", ["answer {question} east"], "All done.",
        lambda world, result: result["answer"],
    ),
    "change_setting": Story("change-setting conf/a.yaml seats 5", [YES], "seats: 5", _setting("a")),
    "contract": Story("contract", [YES], "seats: 6", _setting("b"), file=("b.yaml", _INSTANCE)),
    "changed": Story(
        "change-setting conf/c.yaml seats 7", [], "changed",
        lambda world, result: result["outcome"], [YES], "done",
    ),
    "revert": Story("revert {changed}", [YES], "seats: 1", _setting("c")),
    "revert_later": Story(
        "change-setting conf/d.yaml seats 8", ["revert {run}", YES], "seats: 1", _setting("d"),
        [YES], "done", asks=1,
    ),
    "change_api": Story(
        "change-api admin menus/main seats 5 --sync sync/menus", [YES], {"seats": 5},
        lambda world, result: world.admin.resources["menus/main"],
    ),
    "grant_permission": Story(
        "grant-permission admin mei deploy", [YES], {"permissions": ["deploy"]},
        lambda world, result: world.admin.resources["users/mei"],
    ),
    "laptop": Story(_from_laptop),
}  # fmt: skip
OWN = {
    "click": Story("click", [_click_old_card], [[300_000], "east", [False, True]]),
    "form": Story("form", ["answer {question} region=west"], ["west", 30]),
    "quorum": Story("quorum", [("kai", YES)], ["lead", "kai"], before=[("lead", YES)]),
    "timer": Story("timer", [], "woke"),
    "doubt": Story("doubt", ["answer {question} happened"], "settled"),
    "budget": Story("spend", [YES], True),
    "blocked": Story("blocked", [_mend, "retry {run}"], "unblocked", status="blocked"),
    "failed": Story("failed", [_mend, "retry {run}"], "retried", status="failed"),
    "undelivered": Story(
        "announce", [], ["The shop is open."],
        lambda world, result: [event["data"]["card"]["text"] for event in world.hook.events],
        status="done",
    ),
    "upload": Story(
        "upload", [YES], ["plan b", "PLAN B", _PLAN, False], file=("plan.txt", b"plan b")
    ),
    "lane": Story("deploy north v1 --ask", [YES], "deployed v1"),
    "queued": Story("deploy north v2", [], "deployed v2"),
    "parent": Story("parent", [YES], True),
    "hosted": Story(
        lambda world: _start(world, "hosted", [], "login:operator", MCP, hosted=True),
        [_host_replies], 12, before=[_show_host],
    ),
    "killed": Story(_killed, [], "migrated", status="running"),
}  # fmt: skip
STORIES = BUILT_IN | OWN


def play(world, moves, run, runs):
    """Gives the run that the last move was about, which a move may have started."""
    for move in moves:
        question = world.rested(run).question
        if callable(move):
            move(world, run)
        else:
            name, line = ("mei", move) if isinstance(move, str) else move
            options = question.shown["control"].get("options") if question else None
            own = {"question": question and question.id, "option": options and options[0]["value"]}
            line = line.format(run=run, **own, **runs)
            run = world.type(line, name) or run
    return run
