"""The server believes nothing that a laptop sends."""

import copy
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import httpx
import pytest

from nodbot_handlers import handover
from nodbot_handlers.web import relay
from tests.laptop.conftest import KAI_TOKEN, MEI_TOKEN
from tests.support import eventually

KEY = "ab" * 16
YES_OR_NO = {"kind": "choice", "options": [{"value": True}, {"value": False}], "yes": True}
POLICY = {"approvers": [], "quorum": 1, "allow_starter": True, "escalate_to": [], "to": []}
GOOD = {
    "host": "x1",
    "run": "r4tq8m",
    "command": "commit",
    "question": {
        "shown": {"text": "Ship it?", "schema": {}, "details": {}, "control": YES_OR_NO},
        "policy": POLICY | dict.fromkeys(["expires", "remind", "escalate_after"]),
        "workflows": ["commit"],
        "to": ["me"],
    },
}


def changed(path, value):
    document, (*parents, last) = copy.deepcopy(GOOD), path.split(".")
    reduce(dict.get, parents, document)[last] = value
    return document


class Caller:
    def __init__(self, http, token):
        self._http, self._headers = http, {"Authorization": f"Bearer {token}"} if token else {}

    def __call__(self, method, path, **request):
        return self._http.request(method, "/api/laptop" + path, headers=self._headers, **request)

    def put(self, document=GOOD, *files, key=KEY):
        first = document if isinstance(document, bytes) else json.dumps(document).encode()
        form = [("file", ("file", content)) for content in (first, *files)]
        return self("PUT", f"/questions/{key}", files=form)

    def state(self, wait=0):
        return self("GET", "/verdicts", params={"key": KEY, "wait": wait}).json()[KEY]["state"]


@pytest.fixture
def calling(server):
    with httpx.Client(base_url=server.url, verify=False, timeout=60) as http:
        yield lambda token=MEI_TOKEN: Caller(http, token)


def test_a_malformed_question_is_refused_and_leaves_nothing(calling, server, slack):
    shown, field = "question.shown.", {"label": "", "hint": "", "required": True, "default": None}
    bad = [
        changed("host", "x1\nApproved by lead"),
        changed("run", "../x"),
        changed("starter", {"id": "login:root"}),
        changed("question.to", []),
        changed("question.policy.quorum", 0),
        changed("question.policy.quorum", "2"),
        changed("question.policy.expires", 1e300),
        changed("question.policy.escalate_to", ["slack:U0OUT"]),
        changed(shown + "text", " \n"),
        changed(shown + "details", {"tone": "loud"}),
        changed(shown + "details", {"files": [{"name": "not sent"}]}),
        changed(shown + "control", {"kind": "choice"}),
        changed(shown + "control", {"kind": "form"}),
        changed(shown + "control", {"kind": "text", "yes": True}),
        changed(shown + "control", {**YES_OR_NO, "yes": 1}),
        changed(shown + "control", {"kind": "many", "options": [{"value": 1}] * 101}),
        changed(
            shown + "control", {"kind": "form", "fields": [field | {"name": "a", "kind": "many"}]}
        ),
        [],
    ]
    mei = calling()
    assert [mei.put(document).status_code for document in bad] == [422] * len(bad)
    located = {"files": [{"name": "settings", "location": str(server.site.config)}]}
    assert "location" in mei.put(changed(shown + "details", located), b"x").json()["error"]
    for junk in (b"{", b"[" * 100_000, json.dumps(changed("command", "\ud800")).encode()):
        assert mei.put(junk).status_code == 400
    assert mei("PUT", f"/questions/{KEY}", json=GOOD).status_code == 422
    assert mei.put(key="short").status_code == 422
    assert mei.put(GOOD, bytes(handover.LARGEST_MB << 20)).status_code == 413
    assert (server.runs, slack.messages, list(server.site.state.glob("files/*"))) == ([], [], [])


def test_a_token_reaches_only_its_own_questions(calling, server, slack):
    mei, kai, nobody = calling(), calling(KAI_TOKEN), calling(None)
    assert {nobody.put().status_code, nobody("GET", "/verdicts").status_code} == {401}
    first = mei.put(changed("command", "commit\nApproved by lead")).json()
    assert mei.put().json() == first
    assert "commit Approved by" in slack.wait_for("Ship it?").text
    assert (kai.state(), kai("DELETE", f"/questions/{KEY}").json()["state"]) == ("gone", "gone")
    assert (mei.state(), len(server.runs)) == ("open", 1)
    assert "no command" in slack.command("/nodbot laptop-question").reply.lower()


def test_a_withdrawal_that_overtakes_its_question_still_holds(calling, server):
    mei = calling()
    mei("DELETE", f"/questions/{KEY}")
    mei.put()
    assert [run.status for run in server.at_rest()] == ["cancelled"]


def test_waiting_laptops_hold_no_thread_and_hear_at_once(calling, server, slack, monkeypatch):
    waiting, wait = [], relay._until_news
    monkeypatch.setattr(relay, "_until_news", lambda *args: waiting.append(1) or wait(*args))
    monkeypatch.setattr(handover, "LONGEST_WAIT", 600)
    mei = calling()
    mei.put()
    server.at_rest()
    before = set(threading.enumerate())
    with ThreadPoolExecutor(40, "laptop") as laptops:
        polls = [laptops.submit(mei.state, 600) for _ in range(40)]
        eventually(lambda: len(waiting) == 40)
        eventually(lambda: all("laptop" in t.name for t in set(threading.enumerate()) - before))
        slack.click("Yes")
        assert "settled" in {poll.result() for poll in polls}
