"""The runs in a stored state: how each began, what people type after the upgrade, and the outcome.

Old states are finished by these too. So add stories, and leave each one's `later` as it is.
In a line, {run}, {question} and its first {option} are the story's own. {NAME} is an earlier run.
"""

import json
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from nodbot import arguments
from nodbot.people import API, MCP, SCHEDULE, TERMINAL, Conversation
from nodbot.runtime import handing, hosting
from nodbot.tools import scratch, tallies
from nodbot_handlers import slack, starting
from nodbot_handlers.cli import demo
from nodbot_handlers.mcp import desk, replying
from nodbot_handlers.requests import in_memory
from nodbot_handlers.web import relay
from nodbot_handlers.web.guard import Visit
from tests.released.world import FOLDER, MADE

YES = "approve {question}"


@dataclass
class Story:
    """A move is a line that mei types, a person and their line, or a function of world and run.

    `sees` is given the world and the result, and must give `outcome`. By default it is the result.
    `asks` is how many questions are rightly new. A function may give another run to go on with.
    """

    begin: object
    later: list = field(default_factory=lambda: [YES])
    outcome: object = None
    sees: Callable = lambda world, result: result
    before: list = field(default_factory=list)
    status: str = "waiting"
    file: tuple = ()
    asks: int = 0
    ends: str = "done"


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

    return _unserved("killed", replaced={"migrate": die})(world)


def _unserved(name, *moves, replaced=(), kind=API, **notes):
    """The run comes to rest. Then no server is there to act on what the `moves` record."""

    def begin(world):
        engine = type(world.app.engine)(world.app.store, world.app.setup, world.app.engine.clock)
        engine.replaced, workflow = dict(replaced), engine.setup().workflows.for_run(name)
        person = world.request("mei").person
        run = engine.start(workflow, {}, person, Conversation(kind), notes=notes).history.id
        with suppress(_Kill):
            engine.advance(run)
        for move in moves:
            move(world, run)
        return run

    return begin


def _cancel(world, run):
    world.app.engine.cancel(run, world.request("mei").person)


def _server_says_yes(world, run):
    engine, journal = world.app.engine, world.app.store.open(run)
    by = {"by": asdict(world.request("lead").person), "where": "slack", "comment": ""}
    answers = [by | {"value": True, "at": engine.clock()}]
    handing.record(engine, journal, journal.history.question.id, {"answers": answers})


def _no_worker(world, run):
    """Only a cluster's engine writes this."""
    wait = {"type": "wait", "at": world.app.engine.clock(), "due": None, "queue": "default"}
    world.app.store.open(run).append(wait)


def _advance(world, run):
    world.app.engine.advance(run)


def _host_looks(world, run):
    caller = desk.Caller(world.request("mei").person)
    turn = desk.Turn(caller, "run_status", world.app.store.open(run), own=True)
    world.told = replying.reply(world.app, turn).given.get("messages")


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


def _touch(name):
    return lambda world, run: (FOLDER / name).touch()


_mend = _touch("mended")


def _watch(*numbers):
    """It looks at the repository while just these are open."""

    def look(world, run=None):
        every, forge = world.github.mrs, world.github
        for number in set(numbers) - set(every):
            forge.open_mr(files={f"tax{number}.py": "rate = 19\n"}, iid=number)
        forge.mrs = {number: every[number] for number in numbers}
        run = _and_children(world, _start(world, "watch", ["api"], "login:operator", API))
        forge.mrs = every
        return run

    return look


def _and_children(world, run):
    for child in world.rested(run).end["result"]["started"]:
        assert world.rested(child).status == "done"
    return run


def _children(see):
    return lambda world, result: [see(world.rested(run)) for run in result["started"]]


def _digest(seconds):
    about = {"name": "daily", "tick": MADE.timestamp() + seconds}
    return lambda world, run=None: _start(
        world, "digest", ["conf"], "schedule:daily", SCHEDULE, schedule=about
    )


def _log(*lines):
    def look(world, run=None):
        with (FOLDER / "app.log").open("a") as file:
            file.writelines(f"2026-01-05 08:00:00 ERROR {line}\n" for line in lines)
        return _start(world, "logs", [str(FOLDER / "app.log")], "schedule:logs", SCHEDULE)

    return look


def _crash(*names):
    def look(world, run=None):
        (folder := FOLDER / "dumps").mkdir(exist_ok=True)
        for name in names:
            (folder / name).write_text(_BACKTRACE)
            os.utime(folder / name, (1e9, 1e9))  # a dump is known by its time, which a state lacks
        return _and_children(world, _start(world, "dump", [str(folder)], "login:operator", API))

    return look


def _known_crash(history):
    """It names no model when it has recalled the explanation."""
    found = history.end["result"]
    return found["seen"], found["explanation"]["cause"], found["model"]


def _tally(world, result):
    return [(one.useful, one.wrong) for one in tallies.read(world.app.store)["model"]]


def _at_head(command, number):
    return lambda world: world.type(f"{command} shop!{number} {world.gitlab.mrs[number].head}")


def _comments(number):
    return lambda world, result: len(world.gitlab.mrs[number].comments)


def _setting(name):
    return lambda world, result: git("conf", "show", f"main:{name}.yaml")


def _subject(repo, *more):
    return lambda world, result: git(repo, "log", "-1", "--format=%s", *more)


_INSTANCE = b"template: change-setting\nparams: {file: conf/b.yaml, key: seats, value: 6}\n"
_SECRET = b"template: change-setting\nparams: {file: conf/e.yaml, key: password, value: words}\n"
_BACKTRACE = """Program terminated with signal SIGSEGV, Segmentation fault.
#0  0x0000000000401136 in refund (order=0x0) at pay.c:4
#1  0x0000000000401150 in main () at pay.c:9
"""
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
    "retried": Story("retried", [YES], True, before=[_touch("retried"), "retry {run}"]),
    "edited": Story("edited", [YES], "2", before=[_touch("edited"), _advance, _advance]),
    "cancelled": Story(
        _unserved("cancelled", _cancel), [], True,
        lambda world, result: "unlocked" in (FOLDER / "deeds.txt").read_text(),
        status="running", ends="cancelled",
    ),
    "escalated": Story("escalated", [("kai", YES)], True, before=["resume {run}"]),
    "thrifty": Story("thrifty", [YES], [6], before=[YES, "reject {question}"]),
    "replied": Story(
        _unserved("replied", _host_looks, _host_replies, kind=MCP, hosted=True),
        [_host_looks], (12, None), lambda world, result: (result, world.told), status="running",
    ),
    "verdict": Story(
        _unserved("plain", _server_says_yes, server=["me"]), [], True, status="running"
    ),
    "taken": Story("plain", [YES], True, before=[_no_worker, _advance]),
    "equipped": Story("equipped", [YES], True),
}  # fmt: skip
# A later run must find what these left in memory.
REMEMBERED = {
    "watch": Story(  # 1 is reviewed, 2 is the backlog, and 3 is new
        _watch(2), [_watch(1, 2, 3)], ["review api#3"],
        _children(lambda history: history.start["command"]), status="done",
    ),
    "digest": Story(
        _digest(0), [_digest(300)], ["2026-01-05T17:00:00+08:00"] * 2,
        lambda world, result: [result["start"], result["repos"][0]["start"]], status="done",
    ),
    "logs": Story(
        _log("disk is full"), [_log("disk is full", "payment was refused by the bank")], (2, 1),
        lambda world, result: (result["files"][0]["first_line"], result["new_count"]),
        status="done",
    ),
    "dumps": Story(
        _crash("a.txt"), [_crash("a.txt", "b.txt")], [(2, "A null pointer.", None)],
        _children(_known_crash), status="done",
    ),
    "salt": Story("contract", [YES], "password: words", _setting("e"), file=("e.yaml", _SECRET)),
}  # fmt: skip
MARKED = {
    "tally": Story(  # the story "mark" adds the wrong one
        "mark {review_offer} useful", [], [(1, 1)], _tally, ["answer {question} {option}"], "done"
    ),
}
# In this order, since a review that is answered would remember its head afresh.
STORIES = REMEMBERED | BUILT_IN | MARKED | OWN


def play(world, moves, run, runs):
    """Gives the run that the last move was about, which a move may have started."""
    for move in moves:
        question = world.rested(run).question
        if callable(move):
            run = move(world, run) or run
        else:
            name, line = ("mei", move) if isinstance(move, str) else move
            options = question.shown["control"].get("options") if question else None
            own = {"question": question and question.id, "option": options and options[0]["value"]}
            line = line.format(run=run, **own, **runs)
            run = world.type(line, name) or run
    return run
