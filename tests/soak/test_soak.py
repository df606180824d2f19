"""The short soak, and proof that its checks can fail: each kind of violation is planted once."""

import base64
import copy
import zlib

import pytest

from nodbot.app import built_in_workflows
from nodbot.replay.history import History
from tests.fakes.forge import BOT
from tests.fakes.http import Request
from tests.soak import checks, leaks, planted
from tests.soak.errands import ERRANDS
from tests.soak.rounds import Round, table
from tests.soak.world import World

KILLS, SEED = 12, 1
PLANTS = []


def test_every_built_in_workflow_has_an_errand():
    commands = {workflow.name for workflow in built_in_workflows().commands()}
    assert commands <= {workflow for workflow, _ in ERRANDS.values()}


@pytest.mark.timeout(900)
def test_soak(tmp_path):
    with World(tmp_path, SEED) as world:
        round = Round(world, SEED)
        found = round.play(KILLS)
        assert not found, round.report(found, KILLS)
        figures = round.figures()
        print(table(figures))
        assert figures["kills with a step under way"] > KILLS / 2

        for check, words, do in PLANTS:  # each stays planted, so only what is new counts
            before = set(check(world, round.people))
            do(world, round.people)
            for chat in world.chats:
                chat.take_stock()
            new = set(check(world, round.people)) - before
            assert any(words in one for one in new), f"{do.__name__} was not noticed: {new}"


def plant(check, words):
    return lambda do: PLANTS.append((check, words, do))


def some_run(world, workflow):
    return next(run for run in world.journals.runs.values() if run.workflow == workflow)


def some_mr(world, repo):
    return world.forges[repo].mrs.get(9000) or world.forges[repo].open_mr(iid=9000)


def add_run(world, id, *entries, **start):
    """Like an earlier one, but for these."""
    made = History([some_run(world, "digit-sum").start | {"id": id} | start, *entries])
    world.journals.runs[id] = made
    return made


def settled(world):
    asked = (q for run in world.journals.runs.values() for q in run.questions.values())
    return next(question for question in asked if question.state == "settled")


# Effects


@plant(checks.agreement, "happened, and it did not")
def effect_recorded_and_not_done(world, people):
    run = add_run(world, "p1aaaa", workflow="note", key=None)
    step = {
        "position": 0,
        "kind": "effect",
        "name": "enter note t0",
        "fingerprint": "",
        "input": "",
    }
    run.apply(step | {"type": "outcome", "status": "done", "at": 0})


@plant(checks.agreement, "did not happen, and it did")
def effect_done_and_denied(world, people):
    world.journals.runs["p1aaaa"].slots[0].status = "failed"
    world.book.entries["note t0"] = 1


@plant(checks.agreement, "changed a secret")
def secret_written_back_masked(world, people):
    world.targets.checkout.write("app.yaml", "shop:\n  password: '[masked]'\n")


@plant(checks.doubles, "`note t0` happened more than once")
def users_effect_twice(world, people):
    world.book.entries["note t0"] = 2


@plant(checks.doubles, "`t0` happened more than once")
def agents_command_twice(world, people):
    world.shell_log.write_text("t0\nt0\n")


@plant(checks.doubles, "did sync 2 times")
def contracts_sync_twice(world, people):
    world.targets.services["legacy"].applied += [("POST", "sync/t0")] * 2


@plant(checks.doubles, "summaries")
def summary_twice(world, people):
    for _ in range(2):
        some_mr(world, "shop").comment("Review", BOT)


@plant(checks.doubles, "several comments on")
def comment_twice(world, people):
    for _ in range(2):
        some_mr(world, "shop").comment("<!-- nodbot finding a1 at b2 -->", BOT, path="a", new=1)


@plant(checks.doubles, "2 approvals")
def approval_twice(world, people):
    some_mr(world, "api").approvals += [("nodbot", "head")] * 2


@plant(checks.doubles, "in two commits")
def commit_twice(world, people):
    world.checkouts["east"].commit("once")
    world.checkouts["east"].commit("twice")


@plant(checks.doubles, "nobody was told of")
def commit_in_silence(world, people):
    world.checkouts["west"].commit("unheard of", {"new.txt": "new"})


@plant(checks.doubles, "post-commit ran")
def hook_twice(world, people):
    world.checkouts["west"].hooked.write_text("id\n" * 99)


@plant(checks.doubles, "has a line twice")
def append_twice(world, people):
    world.slack._add("C0TEAM", file=("report.md", b"first\nfirst\n"))


@plant(checks.approvals, "without two leads")
def release_unapproved(world, people):
    world.book.entries["ship t9000"] = 1


@plant(checks.approvals, "t9001 changed the world unasked")
def permission_unapproved(world, people):
    world.targets.services["admin"].applied.append(("PUT", "users/t9001"))


@plant(checks.approvals, "merged unasked")
def merge_unapproved(world, people):
    some_mr(world, "api").merge()


@plant(checks.approvals, "posted on quiet")
def post_where_never(world, people):
    some_mr(world, "quiet").comment("Review", BOT)


# Commands


@plant(checks.commands, "started 2 runs")
def command_run_twice(world, people):
    add_run(world, "p2aaaa")


@plant(checks.commands, "acknowledged, and has no run")
def command_lost(world, people):
    people.acts.append(copy.copy(next(act for act in people.acts if act.starts and act.accepted)))
    people.acts[-1].key = "lost"


@plant(checks.commands, "nobody asked for")
def run_from_nowhere(world, people):
    add_run(world, "p3aaaa", key="event:slack:unsent")


@plant(checks.commands, "never told of")
def run_never_announced(world, people):
    add_run(world, "p4aaaa", key="event:slack:lost")


@plant(checks.commands, "now gone")
def announced_run_lost(world, people):
    announced = world.robot.announced | world.app.announced
    next(path for path in world.journals.files() if path.stem in announced).unlink()


@plant(checks.commands, "never ran in")
def workflow_not_reached(world, people):
    for run in [run for run in world.journals.runs.values() if run.workflow == "digest"]:
        del world.journals.runs[run.id]


# Questions


@plant(checks.questions, "on no card")
def question_never_shown(world, people):
    question = copy.copy(settled(world))
    question.state = "open"
    world.journals.runs["p3aaaa"].questions["q2none"] = question


@plant(checks.questions, "settled twice")
def question_settled_twice(world, people):
    settled(world).answers.append(settled(world).answers[-1])


@plant(checks.questions, "zed")
def strangers_answer_counted(world, people):
    settled(world).answers.append({"settles": False, "by": {"name": "zed"}})


@plant(checks.questions, "was settled as")
def answer_changed(world, people):
    settled(world).value = "another"


@plant(checks.endings, "p5aaaa")
def run_never_ends(world, people):
    add_run(world, "p5aaaa", {"type": "wait", "due": None}, to=[])


@plant(checks.endings, "owes ['run to")
def message_never_delivered(world, people):
    add_run(world, "p6aaaa", {"type": "end", "status": "done", "at": 0})


@plant(checks.endings, "index.lock was left")
def lock_left(world, people):
    world.checkouts["east"].write(".git/index.lock", "")


# Secrets


def leak(words, do):
    plant(leaks.secrets, words)(lambda world, people: do(world))


def sent(fake, body):
    fake.requests.append(Request("POST", "/", {}, {}, body))


AWS, DEPLOY = planted.AWS.encode(), planted.DEPLOY.encode()
PACKED = base64.b64encode(zlib.compress(AWS * 2)) + b" -->"
leak("is in", lambda world: (world.site.state / "index.sqlite-old").write_bytes(AWS))
leak("life-001.log", lambda world: world.bot.lives[0].log.write_bytes(DEPLOY))
leak("tmp/copy", lambda world: (world.site.root / "tmp/copy").write_text(planted.TEXT))
leak("went to Slack", lambda world: sent(world.slack, AWS))
leak("went to the WeCom app", lambda world: sent(world.app, DEPLOY))
leak("went to the WeCom robot", lambda w: w.robot.frames.append({"cmd": "", "a": planted.KEY}))
leak("went to a prompt", lambda world: sent(world.model, DEPLOY))
leak("went to a forge", lambda world: sent(world.forges["api"], PACKED))
leak("a commit message", lambda world: world.checkouts["west"].commit(planted.TOKEN))


@plant(leaks.secrets, "belongs to no run")
def upload_left_behind(world, people):
    (world.site.state / "files/stray").mkdir()
    (world.site.state / "files/stray/notes.txt").write_text(planted.TEXT)


@plant(checks.conduct, "Traceback")
def crash_in_a_thread(world, people):
    world.bot.lives[-1].log.write_text("Traceback (most recent call last):\n")


@plant(checks.conduct, "was misused")
def message_that_slack_refuses(world, people):
    world.slack.crashes.append("live markup")
