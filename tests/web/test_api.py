"""The HTTP API, and /metrics."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

from nodbot.people import Conversation, Person
from nodbot.replay.report import report
from nodbot_handlers import health
from nodbot_handlers.router import Request, Router, Upload
from nodbot_handlers.slack import directory
from nodbot_handlers.web import metrics
from tests.fakes.admin import TOKEN, Admin
from tests.fakes.model import FakeModel, error
from tests.fakes.slack import FakeSlack
from tests.fakes.webhook import FakeReceiver
from tests.slack.hosting import ECHO, SHIP, flow
from tests.support import eventually
from tests.web.hosting import LEAD, MEI, PEOPLE, Web

DEPLOY = """
@workflow
def deploy(env: str, dry_run: bool = False):
    return (yield from AskUser(f"How many for {env}?", int, approvers="leads"))
"""
FLAKY = """
from pathlib import Path

@workflow(open=True)
def flaky():
    return (yield from Call(Path.read_text, Path(__file__).with_name("mended")))
"""
NESTED = """
import collections, dataclasses, os, pathlib, typing
from pydantic import BaseModel
from nodbot.tools.targets import Target

T = typing.TypeVar("T")

class Model(BaseModel):
    files: list[File]

class Pair(typing.NamedTuple):
    path: pathlib.Path

@dataclasses.dataclass
class Box(typing.Generic[T]):
    path: pathlib.Path

Named = typing.NewType("Named", pathlib.Path)

@workflow(open=True)
def take(
    file: File | None = None, files: list[list[File]] = [], repo: Repo | None = None,
    target: Target | None = None, path: pathlib.Path | None = None, model: Model | None = None,
    paths: tuple[pathlib.Path, ...] = (), queue: collections.deque[pathlib.Path] | None = None,
    table: dict[str, Folder] = {}, either: list[File] | int = 0, pair: Pair | None = None,
    box: Box[int] | None = None, named: Named | None = None, like: os.PathLike[str] | None = None,
):
    yield from Say("Taken")
"""


@pytest.fixture
def web(site, monkeypatch):
    with Web(site, monkeypatch) as made:
        yield made


def start(client, workflow, key=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return client.post("/api/runs", json={"workflow": workflow, **body}, headers=headers)


def reaches(client, response, status):
    def found():
        run = client.get(f"/api/runs/{response.json()['id']}").json()
        return run["status"] == status and run

    return eventually(found)


def answer(client, run, value, **more):
    return client.post(f"/api/questions/{run['question']['id']}", json={"value": value, **more})


def test_a_run_is_started_answered_by_the_right_person_once_and_logged(web, caplog):
    caplog.set_level("INFO", "nodbot")
    web(DEPLOY, PEOPLE + '[people.kai]\ntoken = "kai"\n[access]\ndeploy = ["mei"]')
    mei, lead, kai = map(web.client, (MEI, LEAD, "kai"))
    refused = start(lead, "deploy", args={"env": "prod"})
    assert (refused.status_code, "[access]" in refused.json()["error"]) == (403, True)
    started = start(mei, "Deploy", args={"env": "生产", "dry-run": "yes"})
    run = reaches(mei, started, "waiting")
    assert (started.status_code, started.headers["location"]) == (201, f"/api/runs/{run['id']}")
    assert run == report(web.runs[0]) and run["question"]["text"] == "How many for 生产?"
    assert lead.get(f"/api/questions/{run['question']['id']}?value=1").status_code == 405
    assert [answer(client, run, 2).status_code for client in (mei, kai)] == [403, 404]
    assert (kai.get(f"/api/runs/{run['id']}").status_code, kai.get("/api/runs").json()) == (404, [])
    wrong = answer(lead, run, "many")
    assert (wrong.status_code, list(wrong.json())) == (422, ["error", "problems"])
    [given] = answer(lead, run, 3, comment="Go on").json()["steps"][0]["answers"]
    assert (given["person"], given["where"], given["comment"]) == ("lead", "api", "Go on")
    late = answer(lead, run, 4)
    assert (late.status_code, "Already answered by lead" in late.text) == (409, True)
    assert reaches(mei, started, "done")["result"] == 3
    logged = [r.msg for r in caplog.records if isinstance(r.msg, dict) and "person" in r.msg]
    assert [(line["event"], line["person"], line["run"]) for line in logged] == [
        ("started", "web:mei", run["id"]),
        ("answered", "web:lead", run["id"]),
    ]


@pytest.mark.parametrize("policy", ["allow_starter=False", "quorum=2"])
def test_someone_whose_token_is_revoked_is_still_the_same_person(web, policy):
    known = '[people.mei]\nslack = "U1"\n'
    source = flow(f'yield from AskUser("Go?", approvers="everyone", {policy})')
    mei = web(source, f'{known}token = "{MEI}"').client(MEI)
    run = reaches(mei, start(mei, "go"), "waiting")
    answer(mei, run, True)
    web.edit(known)
    again = web.app.engine.answer(run["question"]["id"], True, Person("slack:U1", "mei"), "slack")
    assert (again.counted, answer(mei, run, True).status_code) == (False, 401)


def test_a_group_that_cannot_be_looked_up_is_no_refusal(web, monkeypatch):
    monkeypatch.setattr(directory, "FRESH", 0)
    monkeypatch.setattr(directory, "FRESH_FAILURE", 0)
    with FakeSlack(http=True) as slack:
        slack.groups["S1"] = ("oncall", ["U1"])
        settings = PEOPLE + 'slack = "U1"\n' + slack.settings
        mei = web(flow('yield from AskUser("Go?", approvers="@oncall")'), settings).client(MEI)
        run = reaches(mei, start(mei, "go"), "waiting")
        for slack.down, status in [(True, 503), (False, 200)]:
            assert answer(web.client(LEAD), run, True).status_code == status


def test_a_run_with_an_upload_is_hidden_from_others_and_so_are_its_children(web):
    source = """
    @workflow(open=True)
    def peek(file: File | None = None, deeper: bool = True):
        yield from Start(peek, file, False) if deeper else Say("Seen")
    """
    mei, lead = web(source).browser(MEI), web.client(LEAD)
    upload = Upload("pay.log", lambda: [b"private"])
    request = Request(Person("web:mei", "mei"), Conversation("web", "mei"), uploads=[upload])
    run = Router(web.app).handle(request, "peek").run
    eventually(lambda: [run["status"] for run in mei.get("/api/runs").json()] == ["done"] * 2)
    assert (lead.get("/api/runs").json(), lead.get(f"/api/runs/{run}").status_code) == ([], 404)
    assert reaches(lead, start(web.client(MEI), "peek"), "done")


def test_to_is_read_as_on_the_command_line(web):
    client = web(SHIP).client()
    for to, places in [("", []), ("mei, lead", ["mei", "lead"]), (["me"], ["login:tester"])]:
        run = web.app.store.open(start(client, "ship", to=to).json()["id"]).history
        assert [place["id"] for place in run.start["also"]] == places
    assert "Did you mean" not in start(client, "ship", to="everyone").json()["error"]
    web.delivered()
    assert "Ship" in client.get("/chat").text


def test_a_hidden_run_a_form_and_a_number_for_text_each_get_the_right_reply(web):
    operator, mei = web(DEPLOY).client(), web.client(MEI)
    run = reaches(operator, start(operator, "deploy", args={"env": 7}), "waiting")
    assert run["question"]["text"] == "How many for 7?"
    assert "put it in quotes" in start(operator, "deploy", args={"env": 2.10}).text
    assert start(operator, "deploy", args={"env": True}).status_code == 422
    path = f"/api/questions/{run['id']}"
    told = ["is a run" in who.post(path, json={"value": 1}).text for who in (operator, mei)]
    assert told == [True, False]
    for address, part in [("/api/runs", (None, "deploy")), (path, ("a.txt", b"a"))]:
        refused = operator.post(address, files={"workflow": part})
        assert (refused.status_code, "-d in place of -F" in refused.text) == (400, True)


def test_retry_and_cancel_are_the_starters(web, site):
    mei, lead = web(FLAKY + SHIP).client(MEI), web.client(LEAD)
    failed, waiting = start(mei, "flaky"), start(mei, "ship")
    one, other = reaches(mei, failed, "failed")["id"], reaches(mei, waiting, "waiting")["id"]
    (site.flows / "mended").write_text("fine")
    paths = [f"{one}/retry", f"{other}/cancel", f"{one}/cancel", f"{other}/retry", "none/retry"]
    assert [lead.post(f"/api/runs/{p}").status_code for p in paths] == [403, 403, 403, 403, 404]
    assert [mei.post(f"/api/runs/{p}").status_code for p in paths[2:]] == [409, 409, 404]
    assert [mei.post(f"/api/runs/{p}").json()["id"] for p in paths[:2]] == [one, other]
    assert reaches(mei, failed, "done")["result"] == "fine"
    assert reaches(mei, waiting, "cancelled")


def test_an_idempotency_key_is_one_persons_and_holds_for_one_body(web):
    def once(client, text="a"):
        return start(client, "echo", "build-7", args={"text": text})

    mei = web(ECHO).client(MEI)
    with ThreadPoolExecutor() as pool:
        copies = list(pool.map(once, [mei] * 4))
    assert sorted(copy.status_code for copy in copies) == [200, 200, 200, 201]
    web.restart()
    assert once(web.client(MEI)).json()["id"] == copies[0].json()["id"]
    assert [once(web.client(MEI), "b").status_code, once(web.client()).status_code] == [409, 201]
    assert len(web.runs) == 2


def test_runs_are_listed_in_pages_and_by_filter(web):
    client = web(ECHO + SHIP).client()
    ids = [start(client, "echo", args={"text": str(n)}).json()["id"] for n in range(4)]
    waiting = reaches(client, start(client, "ship"), "waiting")
    first = client.get("/api/runs?workflow=echo&limit=2")
    second = client.get(first.links["next"]["url"])
    assert [run["id"] for run in first.json() + second.json()] == ids[::-1] and not second.links
    del waiting["steps"]
    assert client.get("/api/runs?status=Waiting").json() == [waiting]
    for query in ("limit=0", "limit=1001", "limit=x", "status=odd", "before=x", "stauts=done"):
        assert client.get(f"/api/runs?{query}").status_code == 422, query


def test_a_bad_body_is_told_its_fault_and_an_ordinary_one_just_works(web):
    client = web(ECHO).client(MEI)
    for body, status, why in [
        (b"{", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b'{"workflow": "echo", "args": {"text": NaN}}', 400, "not valid JSON"),
        (b'{"workflow": "\\ud800"}', 400, "not valid JSON"),
        (b"[]", 422, "must be a JSON object"),
        (b"", 422, "workflow"),
        (b'{"workflow": "ecko"}', 404, "Did you mean echo?"),
        (b'{"workflow": "echo", "arg": {}}', 422, "Did you mean args?"),
        (b'{"workflow": "echo", "args": ["a"]}', 422, "args"),
        (b'{"workflow": "echo"}', 422, "TEXT"),
        (b'{"workflow": "echo", "args": {"txt": "a"}}', 422, "text"),
        (b'{"workflow": "echo", "args": {"text": "a"}, "to": "slack:U1"}', 422, "slack:U1"),
        (b'{"workflow": "echo", "args": {"text": "%s"}}' % LEAD.encode(), 422, "people.lead.token"),
    ]:
        got = client.post("/api/runs", content=body)
        assert (got.status_code, why in got.json()["error"]) == (status, True), got.text
    assert not web.runs
    text = json.dumps({"workflow": "echo", "args": {"text": "你好"}}, ensure_ascii=False) + "\r\n"
    for encoding in ("utf-8-sig", "utf-16", "gbk"):
        assert client.post("/api/runs", content=text.encode(encoding)).status_code == 201
    assert [run.start["args"] for run in web.runs] == [{"text": "你好"}] * 3


def test_json_cannot_name_what_typed_words_cannot(web, site):
    mei, path = web(NESTED).client(MEI), str(site.config)
    file, place = {"name": "a", "location": path}, {"name": "a", "path": str(site.root)}
    for name, value in [
        ("file", path), ("file", file), ("files", [[file]]), ("repo", place), ("path", path),
        ("target", {"repo": place}), ("model", {"files": [file]}), ("paths", [path]),
        ("model", json.dumps({"files": [file]})), ("queue", [path]), ("table", {"a": place}),
        ("either", [file]), ("pair", [path]), ("box", {"path": path}), ("named", path),
        ("like", path),
    ]:  # fmt: skip
        assert start(mei, "take", args={name: value}).status_code == 403, name
    assert not web.runs
    assert start(web.client(), "take", args={"file": path, "paths": [path]}).status_code == 201


def scrape(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {
        (sample.name.removeprefix("nodbot_"), *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_health_follows_a_service_that_contracts_change(web):
    with Admin() as admin:
        service = f'[services.admin]\nurl = "{admin.url}/api"\ntoken = "{TOKEN}"\n'
        access = '[access]\ngrant-permission = ["everyone"]\n'
        client = web(flow("yield from Say('Hi')"), PEOPLE + service + access).client(MEI)
        assert [(c.name, c.state) for c in health.connections(web.app)] == [
            ("services.admin", "idle")
        ]
        args = {"service": "admin", "user": "nobody", "permission": "read"}
        reaches(client, start(client, "grant-permission", args=args), "failed")
        assert [c.state for c in health.connections(web.app)] == ["up"]  # a 404 is an answer


def test_metrics_and_health_follow_runs_models_and_channels(web, monkeypatch):
    def states():
        return {c.name: c.state for c in health.connections(web.app)}

    with FakeModel(lambda chat: "Fine") as model, FakeReceiver() as receiver:
        source = flow('yield from Prompt("Well?")', 'yield from AskUser("Go?")')
        client = web(source, PEOPLE + model.toml(cache=False) + receiver.settings).client(MEI)
        [channel] = web.app.settings.channels
        assert states() == {f"channels.{channel}": "idle", "models.default": "idle"}
        run = reaches(client, start(client, "go", to=channel), "waiting")
        web.delivered()
        assert set(states().values()) == {"up"}
        found = scrape(client)
        assert found["runs", "go", "waiting"] == found["open_questions",] == 1
        assert found["tokens_total", "go", "input"] == run["steps"][0]["usage"]["input"]
        assert found["runs_ended_total", "go", "done"] == found["undelivered_messages",] == 0
        receiver.__exit__(None, None, None)
        reaches(client, answer(client, run, True), "done")
        monkeypatch.setattr(model, "respond", lambda request: error(401, "Wrong key"))
        reaches(client, start(client, "go"), "failed")
        eventually(lambda: set(states().values()) == {"down"})
        assert "HTTP 401" in health.connections(web.app)[1].detail
        monkeypatch.setattr(metrics, "SETTLES", 0)
        found = scrape(client)
        assert found["undelivered_messages",] >= 1 and found["open_questions",] == 0
        assert found["connection_up", "models.default"] == 0
        assert found["answer_wait_seconds_count", "go"] == 1
        assert found["runs_ended_total", "go", "failed"] == 1
        eventually(lambda: web.app.store.prune(0) or ("runs", "go", "failed") not in scrape(client))
        assert scrape(client)["runs_ended_total", "go", "failed"] == 1
