"""The real `nodbot mcp`, and /mcp on the web server."""

import os
import signal

import pytest

from tests.mcp.hosts import SUM_TO_87, connected, judged, over_http, process
from tests.web.hosting import LEAD, MEI, PEOPLE, Web

NOISY = """
    import os, sys
    print("while loading", flush=True)
    def shout():
        print("from a step", flush=True)
        return os.system(f"{sys.executable} -S -c \\"print('from a child', input())\\"")
    @workflow
    def noisy():
        return bool((yield Call(shout)))
"""


def test_digit_sum_to_87_with_the_server_killed_halfway(site, caplog):
    site.workflow(NOISY)
    lengths = []

    def play(host, reply, until):
        while reply.task and reply.step != until:
            lengths.append(len(reply.text))
            reply = host.go(reply, judged(reply.task))
        return reply

    with connected(process(site), "legacy") as host:
        assert host("noisy").result is True  # the child found nothing to read
        halfway = play(host, host("digit-sum", n=87), until=44)
        os.kill(int((site.root / "pid").read_text()), getattr(signal, "SIGKILL", signal.SIGTERM))
    with connected(process(site)) as host:
        assert play(host, halfway, until=None).result == SUM_TO_87
    assert (len(lengths), max(lengths) < 200) == (87, True)
    assert [record for record in caplog.records if record.levelname == "ERROR"] == []


@pytest.fixture
def web(site, monkeypatch):
    with Web(site, monkeypatch) as served:
        yield served


def test_the_route_takes_a_token_and_nothing_else(web):
    web()
    browser, mei = web.browser(), web.client(MEI)
    for response, status in [
        (web.client(None).post("/mcp"), 401),
        (web.client("wrong-0123456789abcdef").post("/mcp"), 401),
        (browser.post("/mcp", headers={"X-CSRF-Token": browser.csrf}), 401),
        (mei.post("/mcp", headers={"Host": "other.example"}), 403),
        (mei.post("/mcp", headers={"Origin": "https://other.example"}), 403),
        (mei.get("/mcp", headers={"Origin": "https://other.example"}), 403),
    ]:
        assert (response.status_code, list(response.json())) == (status, ["error"])


def test_over_http_commands_are_for_chat_and_not_for_the_hosts_terminal(web):
    source = """
        @workflow(open=True)
        def asks():
            yield AskUser("Go?")
        @workflow(open=True)
        def fails():
            yield Call(int, "x")
    """
    web(source, PEOPLE)
    with connected(over_http(web.url, MEI)) as mei:
        asked, failed = mei("asks"), mei("fails")
    assert f"To answer: answer {asked.question['id']} yes|no" in asked.text
    assert "terminal" not in asked.text
    assert f"`retry {failed.run_id}`" in failed.text


def test_over_http_each_person_has_their_own_rights_and_runs(web, site, mode):
    source = """
        @workflow(open=True)
        def flow(ctx: Context, notes: File | None = None):
            yield AskUser("Go?")
            return [(yield Prompt("Secret task?")), ctx.answers[0].person.name]
    """
    web(source, PEOPLE + '[access]\ndigit-sum = ["leads"]')
    with (
        connected(over_http(web.url, MEI), mode, lambda form: {"value": "Yes"}) as mei,
        connected(over_http(web.url, LEAD), mode) as lead,
    ):
        assert set(lead.tools()) - set(mei.tools()) == {"digit-sum"}
        assert mei("digit-sum", n=3).is_error and mei("flow", notes=str(site.config)).is_error
        reply = mei("flow")
        assert "cannot continue it" in lead.go(reply, "mine").error
        assert lead("cancel_run", run_id=reply.run_id).is_error
        assert "Secret task" not in str(lead.status(reply))
        assert mei.go(reply, "hers").result == ["hers", "mei"]
    assert "MCP · in the host" in web.client(MEI).get(f"/runs/{reply.run_id}").text
