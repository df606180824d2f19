"""Queues, and workers that stop, pause, or were never told."""

import signal

from nodbot.people import API, Conversation
from tests.cluster.team import Team
from tests.cluster.temporal_server import free_port
from tests.fakes.slack import FakeSlack
from tests.support import Site
from tests.test_serve import logged

WHERE = """
@workflow(open=True)
def dump():
    return (yield from Call(os.getpid))

@workflow(open=True)
def other():
    return (yield from Call(os.getpid))
"""
QUEUES = '[cluster.queues]\nDump = "Windows"\n'


def findings(done):
    return {f["name"][8:]: f["status"] for f in done.json if f["name"].startswith("cluster.")}


def test_a_run_waits_for_its_queue_and_says_so_once(cluster):
    cluster.settings(cluster=QUEUES)
    cluster.workflow(WHERE)
    usual = cluster.worker()
    assert cluster("other", "--json").json["result"] == usual.pid
    waiting = cluster("dump", "--json")
    run = waiting.json["id"]
    assert (waiting.code, waiting.json["status"], waiting.json["steps"]) == (3, "waiting", [])
    assert waiting.text.count("`nodbot worker --queue windows`") == 1
    again = cluster("resume", run)
    assert (again.code, "--queue" in again.text) == (3, False)
    assert "waiting for a worker on the queue windows" in again.text
    doctor = cluster("doctor", "--json")
    found = {"temporal": "ok", "queues.default": "ok", "queues.windows": "problem"}
    assert (doctor.code, findings(doctor)) == (1, found)
    assert cluster.database.partition("@")[0].rpartition(":")[2] not in doctor.text

    with cluster.app() as app:  # as a server does it
        mei, here = app.setup().access.operator(), Conversation(API)
        spare = app.engine.start(app.setup().workflows.for_run("dump"), {}, mei, here).history.id
        app.engine.set_going(spare)
    cancelled = cluster("cancel", spare, "--json")
    assert (cancelled.code, cancelled.json["status"]) == (0, "cancelled")

    typo = cluster("worker", "--queue", "windoes")
    assert (typo.code, "Did you mean windows?" in typo.text) == (2, True)
    cluster.workflow(WHERE.replace("os.getpid", 'hold, "dump"'))
    windows = cluster.worker("WINDOWS")
    cluster.reached("dump")
    assert cluster.store.open(run).history.status == "running"
    cluster.open("dump")
    assert cluster.ended(run).end["result"] == windows.pid
    assert (cluster("doctor").code, cluster.store.index.due(float("inf"))) == (0, [])
    cluster.settings(cluster=QUEUES.replace("Dump", "dunp"))
    assert "Did you mean dump?" in cluster("doctor").text


def test_the_demo_and_an_evaluation_need_no_worker(cluster):
    question = cluster("demo", "--json").json["question"]["id"]
    assert len(cluster("answer", question, "yes", "--json").json["result"]["commit"]) == 40
    assert cluster("eval").code == 0
    assert [(run.workflow, run.status) for run in cluster.runs()] == [
        ("demo-run", "done"),
        ("eval", "done"),
    ]


def test_a_worker_with_other_settings_or_code_says_why_it_cannot_go_on(cluster, tmp_path):
    cluster.settings(cluster=QUEUES)
    cluster.workflow(WHERE)
    odd = Team(Site(tmp_path / "odd"), cluster.temporal, cluster.database)
    odd.settings(cluster='[cluster.queues]\nelse = "windows"')
    cluster.worker("default", "windows", NODBOT_CONFIG=odd.site.config)
    for name, reason in [("dump", "send dump to the queue default"), ("other", "other")]:
        refused = cluster(name)
        assert (refused.code, "The worker on" in refused.err, reason in refused.err) == (
            1,
            True,
            True,
        )
    odd.settings(cluster=QUEUES)
    odd.workflow(WHERE)
    assert [cluster("resume", run.id).code for run in cluster.runs()] == [0, 0]


def test_sigterm_lets_an_effect_finish_and_another_worker_does_the_rest(cluster):
    cluster.workflow("""
        @workflow
        def pay():
            yield from Effect(held_deed, "pay")
            return (yield from Call(os.getpid))

        @workflow
        def think():
            return (yield from Call(hold, "think"))
    """)
    first = cluster.worker()
    commands = [cluster.spawn("pay"), cluster.spawn("think")]
    assert cluster.reached("pay") == cluster.reached("think") == {first.pid}
    second = cluster.worker()
    first.terminate()
    logged(first, "Waiting for a running effect")
    cluster.open("pay")
    assert first.wait() == 0
    cluster.open("think")
    assert [command.wait() for command in commands] == [0, 0]
    assert [run.end["result"] for run in cluster.runs()] == [second.pid] * 2
    assert cluster.deeds == ["pay"]


def test_a_paused_worker_that_wakes_records_no_step_and_starts_no_effect(cluster):
    """One run is paused inside a step, and one between an effect's intent and its start."""
    cluster.workflow("""
        from nodbot.cluster.worker import _Host

        # The last thing that a worker does between the two.
        _Host.progress = lambda self, step, *_: step == "charge" and hold("intent")

        @workflow
        def slow():
            pid = yield from Call(hold, "call")
            yield from Effect(do, f"after-{pid}")

        @workflow
        def charge():
            yield from Effect(do, "charge").named("charge")
    """)
    paused = cluster.worker()
    commands = [cluster.spawn("slow"), cluster.spawn("charge")]
    assert cluster.reached("call") == cluster.reached("intent") == {paused.pid}
    heir = cluster.worker()
    paused.send_signal(signal.SIGSTOP)
    cluster.open("call")
    cluster.open("intent")
    assert [command.wait() for command in commands] == [0, 3]
    before = {run.id: run.entries for run in cluster.runs()}

    paused.send_signal(signal.SIGCONT)
    for run in before:
        logged(paused, f"run={run}")  # it has been refused
    assert {run.id: run.entries for run in cluster.runs()} == before
    assert cluster.deeds == [f"after-{heir.pid}"]
    heir.terminate()
    assert heir.wait() == 0
    [doubt] = cluster.runs("waiting")
    assert cluster("answer", doubt.question.id, "again").code == 0  # by the one that was paused
    assert cluster.deeds == [f"after-{heir.pid}", "charge"]


def test_work_that_temporal_never_heard_of_is_found_in_the_index(cluster):
    """As after a kill between the journal and the signal, or the loss of Temporal's data."""
    cluster.workflow(WHERE)
    cluster.settings(cluster=f'temporal = "127.0.0.1:{free_port()}"')
    told = cluster("dump")
    [run] = cluster.runs()
    assert (told.code, "Connection refused" in told.text) == (1, True)
    assert f"Run {run.id} is recorded" in told.text
    cluster.settings()
    worker = cluster.worker()
    assert cluster.ended(run.id).end["result"] == worker.pid


def test_a_run_is_not_held_back_for_the_workers_that_died_with_it(cluster):
    cluster.workflow(WHERE)
    run = cluster("dump", "--json").json["id"]
    with cluster.app() as app:
        cluster.temporal.lose_tasks(app.engine.temporal.task_queue("default"), 10)
    worker = cluster.worker()
    assert cluster.ended(run).end["result"] == worker.pid


def test_chat_is_told_once_that_temporal_is_away(cluster):
    cluster.workflow('@workflow(open=True)\ndef hello():\n    yield from Say("Hello")')
    with FakeSlack() as slack:
        cluster.settings(slack.settings, cluster=f'temporal = "127.0.0.1:{free_port()}"')
        cluster.serve()
        slack.command("/hello")
        slack.wait_for("goes on when Temporal is back")
        cluster.settings(slack.settings)
        cluster.worker()
        slack.wait_for("Hello")
        assert len(slack.find("Temporal is back")) == 1
        cluster.site.close()


def test_timers_and_children_need_neither_a_server_nor_a_look_at_the_index(cluster):
    cluster.workflow("""
        from nodbot.cluster.engine import ClusterEngine

        ClusterEngine.overdue = lambda self, now: []

        @workflow
        def child():
            yield from Effect(do, "child")

        @workflow
        def nap():
            yield from Sleep(0.5)
            yield from Call(hold, "alone")
            return (yield from Start(child))
    """)
    cluster.worker()
    command = cluster.spawn("nap")
    cluster.reached("alone")
    command.kill()
    cluster.open("alone")
    assert cluster.ended(cluster.ended(cluster.runs()[0].id).end["result"]).status == "done"
    assert cluster.deeds == ["child"]


def test_a_command_follows_its_run_though_temporal_seems_idle(cluster, monkeypatch):
    cluster.workflow("@workflow\ndef ask():\n    yield from AskUser('Go?')")
    cluster.worker()
    run = cluster("ask", "--json").json
    with cluster.app() as app:
        temporal, me = app.engine.temporal, app.setup().access.operator()
        wakes = iter([lambda *given: None])  # the first is lost
        wake = temporal.wake
        monkeypatch.setattr(temporal, "wake", lambda *given: next(wakes, wake)(*given))
        app.engine.answer(run["question"]["id"], True, me, "terminal")
        assert app.engine.advance(run["id"]).history.status == "done"


def test_a_long_run_starts_afresh_and_only_its_id_reaches_temporal(cluster):
    cluster.workflow("""
        def fail(word: str):
            raise ValueError(word)

        @workflow
        def long(word: str):
            for _ in range(11):
                yield from AskUser(word)
            yield from Call(fail, word)
    """)
    cluster.worker()
    run = cluster("long", "confidential", "--json").json["id"]
    with cluster.app() as app:
        while question := app.engine.advance(run).history.question:
            app.engine.answer(question.id, True, app.setup().access.operator(), "terminal")
    assert "confidential" in cluster.ended(run).end["error"]
    histories = cluster.temporal.histories(run, least=2)
    assert all(run.encode() in one and b"confidential" not in one for one in histories)
