"""The engine's contract: the same commands do the same on one machine and in a cluster."""

import pytest

from tests.cluster.team import Team
from tests.fakes.model import FakeModel
from tests.fakes.slack import FakeSlack
from tests.slack.hosting import PEOPLE
from tests.support import eventually


@pytest.fixture(params=["tinydb", "cluster"])
def team(request, site):
    """The worker begins with no workflows, so each test also shows that it takes up edits."""
    if request.param == "cluster":
        (made := request.getfixturevalue("cluster")).worker()
        yield made
    else:
        yield (made := Team(site))
        made.close()


def test_a_run_asks_once_and_acts_on_the_first_answer(team):
    team.workflow("""
        @workflow
        def ship(what: str):
            yield from Say(f"Looking at {what}")
            if not (yield from AskUser(f"Ship {what}?")):
                raise Blocked("Kept")
            return (yield from Effect(do, what))
    """)
    waiting = team("run", "ship", "shop", "--json")
    run, question = waiting.json["id"], waiting.json["question"]["id"]
    assert (waiting.code, waiting.err.count("Looking at shop"), team.deeds) == (3, 1, [])
    again = team("resume", run, "--json")
    assert (again.code, again.json) == (3, waiting.json)
    assert team("answer", question, "perhaps").code == 1
    done = team("approve", question, "--json")
    assert (done.code, done.json["status"], done.json["result"]) == (0, "done", "shop")
    late = team("reject", question)
    assert (late.code, "Already answered" in late.text, team.deeds) == (1, True, ["shop"])
    assert team("show", run, "--json").json == done.json
    assert [(r["id"], r["status"]) for r in team("runs", "--json").json] == [(run, "done")]
    assert team("run", "ship").code == 2


def test_cancel_lets_an_effect_finish_and_then_cleans_up(team):
    team.workflow("""
        @workflow
        def upgrade(ask: bool = False):
            try:
                yield from AskUser("Go?") if ask else Effect(held_deed, "migrate")
                yield from Effect(do, "announce")
            finally:
                yield from Effect(do, "unlock")
    """)
    waiting = team("upgrade", "--ask", "--json").json
    cancelled = team("cancel", waiting["id"], "--json")
    assert (cancelled.code, cancelled.json["status"], team.deeds) == (0, "cancelled", ["unlock"])
    assert team("approve", waiting["question"]["id"]).code == 1

    command = team.spawn("upgrade")
    team.reached("migrate")
    accepted = team("cancel", team.runs()[-1].id, "--json")
    assert (accepted.code, accepted.json["status"]) == (0, "running")
    team.open("migrate")
    assert (command.wait(), team.runs()[-1].status) == (1, "cancelled")
    assert team.deeds == ["unlock", "migrate", "unlock"]


def test_retry_goes_on_from_the_step_that_failed(team):
    team.workflow("""
        def read(name: str) -> str:
            do("try")
            return Path(name).read_text()

        @workflow
        def load():
            yield from Effect(do, "first")
            return (yield from Call(read, "input").retry(attempts=2, delay=0.1))
    """)
    failed = team("load", "--json")
    assert (failed.code, failed.json["status"]) == (1, "failed")
    assert "FileNotFoundError" in failed.json["error"]
    (team.site.root / "input").write_text("found")
    done = team("retry", failed.json["id"], "--json")
    assert (done.code, done.json["result"]) == (0, "found")
    assert team.deeds == ["first", "try", "try", "try"]


def test_timers_sleep_remind_and_expire(team):
    team.workflow("""
        @workflow(open=True)
        def nag():
            yield from Sleep(0.2)
            yield from AskUser("Awake?", remind=0.5)
            try:
                yield from AskUser("Anyone?", expires=0.3)
            except Expired:
                return "Nobody came"
    """)
    with FakeSlack() as slack:
        team.settings(slack.settings + PEOPLE)
        server = team.serve()
        slack.command("/nag")
        slack.wait_for("Awake?")
        team.when(team.runs()[0].id, lambda run: run.question.reminded)
        slack.click("Yes")
        slack.wait_for("Nobody came")
        [run] = team.runs()
        server.kill()
    times = {e.get("why", e["type"]): e["at"] for e in reversed(run.entries)}
    assert run.started + 0.2 <= times["ask"] <= times["remind"] - 0.5
    assert times["answer"] + 0.3 <= times["end"]


def test_runs_in_one_lane_take_turns(team):
    team.workflow("""
        @workflow(exclusive="env")
        def deploy(env: str, name: str, ask: bool = False):
            if ask:
                yield from AskUser("Go?")
            yield from Effect(do, name)
    """)
    first = team("deploy", "east", "one", "--ask", "--json").json
    queued = [team("deploy", "east", name, "--json") for name in ("two", "three")]
    assert [(one.code, first["id"] in one.err) for one in queued] == [(3, True)] * 2
    assert team("deploy", "west", "other").code == 0
    assert team("approve", first["question"]["id"]).code == 0
    assert team.ended(queued[1].json["id"]).status == "done"
    assert team.deeds == ["other", "one", "two", "three"]


def test_parallel_prompts_and_one_child_for_each_key(team):
    team.workflow("""
        def meet(mine: str, other: str) -> str:
            Path(mine).touch()
            hold(other)
            return mine

        @workflow
        def child(name: str):
            yield from Say(f"Child of {name}")
            yield from Effect(do, name)

        @workflow
        def parent():
            both = [Call(meet, "a", "b"), Call(meet, "b", "a"), Prompt("Name a colour.")]
            found = yield from Parallel(both)
            first = yield from Start(child, "kid", key="k")
            return [*found, first == (yield from Start(child, "twin", key="k"))]
    """)
    with FakeModel(lambda chat: "teal") as model:
        team.settings(model.toml())
        done = team("parent", "--json")
    assert (done.code, done.json["result"]) == (0, ["a", "b", "teal", True])
    assert (done.err.count("Child of kid"), team.deeds, len(model.chats)) == (1, ["kid"], 1)


def test_an_effect_of_unknown_outcome_is_checked_or_asked_about(team):
    team.workflow("""
        def do_then_fail(deed: str) -> str:
            do(deed)
            raise TimeoutError("no reply")

        @workflow
        def pay():
            checked = yield from Effect(do_then_fail, "checked").check(was_done).retry(delay=0.1)
            yield from Effect(do_then_fail, "unchecked")
            return checked
    """)
    waiting = team("pay", "--json")
    assert (waiting.code, "no reply" in waiting.err) == (3, True)
    done = team("answer", waiting.json["question"]["id"], "happened", "--json")
    assert (done.code, done.json["result"], team.deeds) == (0, "checked", ["checked", "unchecked"])


def test_an_old_yes_does_not_hold_for_changed_code(team):
    source = """
        @workflow
        def deploy():
            if (yield from AskUser("Deploy to {0}?")):
                yield from Effect(do, "{0}")
    """
    team.workflow(source.format("test"))
    first = team("deploy", "--json").json
    team.workflow(source.format("staging"))
    second = team("resume", first["id"], "--json").json["question"]
    team.workflow(source.format("production"))
    refused = team("approve", second["id"], "--json")
    third = refused.json["question"]
    assert (second["text"], third["text"]) == ("Deploy to staging?", "Deploy to production?")
    assert (refused.code, team("approve", first["question"]["id"]).code, team.deeds) == (1, 1, [])

    team.workflow("")
    gone = team("resume", first["id"])
    assert (gone.code, "deploy" in gone.err) == (1, True)
    team.workflow(source.format("production"))
    assert (team("approve", third["id"]).code, team.deeds) == (0, ["production"])


def test_files_go_to_the_step_and_results_come_back(team):
    team.workflow("""
        def shout(ctx: Context, file: File) -> File:
            return ctx.save("loud.bin", file.read_bytes().upper())

        @workflow(open=True)
        def loud(ctx: Context, file: File):
            yield from AskUser("Shout?")
            made = yield from Call(shout, ctx, file)
            yield from Say(Card(text="Here it is", files=[made]))
            return (yield from Call(File.read_text, made))[:5]
    """)
    content = b"quiet\0" * 400_000
    with FakeSlack() as slack:
        team.settings(slack.settings + PEOPLE)
        server = team.serve()
        slack.dm("loud", files=[slack.file("note.bin", content)])
        slack.wait_for("Shout?")
        slack.click("Yes")
        [shared] = eventually(lambda: [message.file for message in slack.messages if message.file])
        assert shared == ("loud.bin", content.upper())
        slack.wait_for("QUIET")
        server.kill()
    (team.site.root / "mine.txt").write_text("hello")
    question = team("loud", "mine.txt", "--json").json["question"]["id"]
    assert team("approve", question, "--json").json["result"] == "HELLO"
