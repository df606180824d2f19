"""Several servers as one bot."""

import copy
import json
import threading
from collections import Counter
from contextlib import closing

import httpx

from nodbot.people import Conversation
from nodbot.runtime.outbox import Later, Outbox, Undelivered
from nodbot_handlers import signing_in
from nodbot_handlers.slack.backlog import Backlog
from tests.fakes.http import Response
from tests.fakes.slack import OPS_CHANNEL, FakeSlack
from tests.fakes.wecom_robot import TEAM, FakeRobot
from tests.mcp import hosts
from tests.slack.hosting import PEOPLE, SHIP
from tests.support import Site, eventually
from tests.web.reading import Tab

TOKEN = "ci-0123456789abcdef"
CI = f'[people.ci]\ntoken = "{TOKEN}"\n'
AS_CI = {"Authorization": f"Bearer {TOKEN}"}


def kill(process):
    process.kill()
    process.wait()


def test_each_tick_fires_once_and_each_message_is_sent_once(cluster):
    cluster.workflow("""
        @workflow
        def tick(ctx: Context):
            yield from Say(f"Tick of {ctx.run.id}.")
    """)
    with FakeSlack() as slack:
        schedule = '[schedules.beat]\nrun = "tick"\nevery = "1s"\nto = "ops"\n'
        cluster.settings(slack.settings + PEOPLE)
        cluster.worker()
        servers = [cluster.serve(), cluster.serve()]
        cluster.settings(slack.settings + PEOPLE + schedule)
        cluster.store.tell()
        eventually(lambda: len(cluster.runs("done")) >= 4, 90)
        assert cluster("schedules", "pause", "beat").code == 0
        runs = [cluster.ended(run.id) for run in cluster.runs()]
        eventually(lambda: not cluster.store.index.unsent())
        assert len({run.start["schedule"]["tick"] for run in runs}) == len(runs)
        said = Counter(m.text for m in slack.messages if "Tick of" in m.text)
        assert said == Counter(f"Tick of {run.id}." for run in runs)
        for server in servers:
            server.terminate()
        assert [server.wait() for server in servers] == [0, 0]
        assert not any("another connection" in server.log.read_text() for server in servers)


def test_the_other_server_takes_over_the_robot_and_the_debts(cluster):
    cluster.workflow(
        SHIP
        + """
@workflow(open=True)
def slow():
    yield from Say("Halfway")
    yield from Call(hold, "slow")
"""
    )
    with FakeSlack() as slack, FakeRobot() as robot:
        group = f'[channels.team]\nkind = "wecom"\nid = "{TEAM}"\n'
        cluster.settings(slack.settings + robot.settings + PEOPLE + CI + group)
        cluster.worker()
        holder, other = cluster.serve(), cluster.serve()

        def start(workflow, *to, **args):
            body = {"workflow": workflow, "args": args, "to": to}
            return httpx.post(f"{other.url}/api/runs", json=body, headers=AS_CI).json()["id"]

        start("ship", "team", what="one")  # at the server that cannot send it
        robot.mention("ship two")
        robot.wait_for("Ship one?"), robot.wait_for("Ship two?")
        slack.command("/ship three")
        card = copy.copy(slack.wait_for("Ship three?"))
        eventually(lambda: not cluster.store.index.unsent())
        assert robot.subscriptions == 1

        # Both owe a message of a run that has not come to rest, and the holder dies.
        robot.errors["aibot_send_msg"] = -1
        slow = start("slow", "team")
        cluster.reached("slow")
        eventually(lambda: robot.refusals)
        kill(holder)
        robot.errors.clear()
        robot.wait_for("Halfway")
        assert (robot.subscriptions, cluster.store.open(slow).history.status) == (2, "running")
        [two] = [run for run in cluster.runs() if run.start["args"] == {"what": "two"}]
        robot.mention(f"approve {two.question.id}")
        robot.wait_for("Shipped two")
        assert "Recorded" in slack.click("Yes", on=card).reply
        slack.wait_for("Shipped three")
        for text in ("Ship one?", "Halfway", "Shipped two"):
            assert sum(text in m.text for m in robot.messages if m.kind == "markdown") == 1
        assert slack.transcript.count("Shipped three") == 1
        kill(other)


def test_a_message_that_a_dead_server_was_sending_goes_out_from_another(cluster):
    cluster.workflow(SHIP)
    with FakeSlack() as slack:
        cluster.settings(slack.settings + PEOPLE)
        cluster.worker()
        first, respond = cluster.serve(), slack.respond
        sending, dead = threading.Event(), threading.Event()

        def stall(request):
            if "postMessage" not in request.path or sending.is_set():
                return respond(request)
            sending.set()
            dead.wait(100)
            return Response(0)  # it hangs up

        slack.respond = stall
        slack.command("/ship")
        assert sending.wait(100)
        second = cluster.serve()
        kill(first)
        dead.set()
        slack.wait_for("Ship it?")
        kill(second)


def test_a_pause_that_one_server_is_asked_for_holds_for_the_other(cluster):
    cluster.workflow(SHIP)
    tries = []

    class Busy:
        def send(self, *post):
            tries.append(self)
            raise Undelivered("Too many requests", 300)

    with cluster.app() as app:
        mei, ship = app.setup().access.operator(), app.setup().workflows.for_run("ship")
        run = app.engine.start(ship, {}, mei, Conversation("slack", OPS_CHANNEL)).history.id
        for _ in range(2):
            [error] = Outbox(app.engine, lambda kind: Busy()).flush(app.store.open(run), bool)
    assert (len(tries), type(error), 0 < error.wait <= 300) == (1, Later, True)


def test_a_request_that_a_dead_server_had_acknowledged_is_carried_out_by_another(cluster):
    stall = """
from nodbot_handlers.slack.listening import Inbox, Future

if os.environ.get("STALL"):
    Inbox._begin = lambda self, job: (Future(), False)
"""
    cluster.workflow(SHIP + stall)
    with FakeSlack() as slack:
        cluster.settings(slack.settings + PEOPLE)
        stalled = cluster.serve(STALL="1")
        assert slack.command("/ship").ack == {}
        other = cluster.serve()
        with cluster.app() as app:
            assert (Backlog(app).left(), cluster.runs()) == ([], [])
        kill(stalled)
        assert [run.workflow for run in eventually(cluster.runs, 90)] == ["ship"]
        kill(other)


def test_a_page_on_one_server_shows_what_happened_through_the_other(cluster):
    cluster.workflow(SHIP)
    cluster.worker()
    one, other = cluster.serve(), cluster.serve()
    link = httpx.URL(cluster("login").text.split()[-1])
    with httpx.Client(base_url=one.url, timeout=60) as client:
        Tab(client).click(f"/login?code={link.params['code']}", "Sign in")
        cookies = client.cookies
        client.csrf = signing_in.csrf(*cookies.values())
        with (
            httpx.Client(base_url=other.url, cookies=cookies, timeout=60) as elsewhere,
            elsewhere.stream("GET", "/events") as live,
        ):
            assert live.status_code == 200
            pulses = (json.loads(line[5:]) for line in live.iter_lines() if line[:5] == "data:")
            assert next(pulses)["inbox"] == 0
            assert Tab(client).types("ship").status_code == 303
            assert any(pulse["inbox"] == 1 for pulse in pulses)
            Tab(elsewhere).click("/inbox", "Yes")
        eventually(lambda: "Shipped it" in Tab(client).open("/chat").text)


def test_mcp_hosts_and_a_laptop_hear_of_what_workers_do(cluster, tmp_path):
    guess = """
@workflow(open=True)
def guess():
    return (yield from Call(str.upper, (yield from Prompt("Name a colour."))))
"""
    cluster.workflow(guess)
    with FakeSlack() as slack, closing(Site(tmp_path / "laptop")) as laptop:
        cluster.settings(f'{slack.settings}{PEOPLE}{CI}[approvals.ship]\napprovers = ["mei"]')
        cluster.worker()
        one, other = cluster.serve(), cluster.serve()  # Slack gives clicks to the newer
        for target in (hosts.over_http(one.url, TOKEN), hosts.process(cluster.site)):
            with hosts.connected(target) as host:
                task = host("guess")
                assert ("Name a colour." in task.text, host.go(task, "teal").result) == (
                    True,
                    "TEAL",
                )

        laptop.settings(f'[server]\nurl = "{one.url}"\ntoken = "{TOKEN}"\n[web]\nport = 0')
        laptop.workflow(SHIP)
        waiting = laptop("ship", "--to", "ops", "--json")
        assert (waiting.code, "Sent to ops" in waiting.err) == (3, True)
        collector = laptop.spawn("serve")
        slack.wait_for("Ship it?", OPS_CHANNEL)
        slack.click("Yes")
        eventually(lambda: "event=done" in collector.log.read_text())
        assert laptop("show", waiting.json["id"], "--json").json["result"] == "Shipped it"
        kill(one), kill(other)


def test_a_question_asked_before_migrate_is_answered_after_it_from_the_same_card(cluster):
    cluster.workflow(SHIP.replace("    return", "    yield from Effect(do, what)\n    return"))
    with FakeSlack() as slack:
        database, cluster.database = cluster.database, None
        cluster.settings(slack.settings + PEOPLE)
        alone = cluster.serve()
        slack.command("/ship shop")
        card = slack.wait_for("Ship shop?")
        alone.terminate()
        assert alone.wait() == 0
        slack.drop()

        cluster.database = database
        cluster.settings(slack.settings + PEOPLE)
        assert cluster("migrate").code == 0
        cluster.worker()
        server = cluster.serve()
        assert "Recorded" in slack.click("Yes", on=copy.copy(card)).reply
        slack.wait_for("Shipped shop")
        eventually(lambda: "Approved by" in card.text)
        assert (cluster.deeds, slack.transcript.count("Ship shop?")) == (["shop"], 1)
        kill(server)
