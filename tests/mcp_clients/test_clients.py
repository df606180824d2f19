"""The official clients against real processes. Run it with `make test-mcp-clients`."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from nodbot_handlers import serve
from tests.fakes.slack import FakeSlack
from tests.laptop.conftest import MEI_TOKEN, Server
from tests.mcp.hosts import SUM_TO_87, Host, Said, connected, judged, over_http, process
from tests.support import Site, eventually
from tests.web.hosting import ANY_PORT, OPERATOR, address

# The TypeScript packages, of the 2025 and the 2026 revision, and the Python client.
# tests/mcp has the Python client over stdio.
CLIENTS = ["sdk-http", "client-stdio", "python-http"]
BUG = "def mean(values):\n    return sum(values) / (len(values) - 1)\n"
FINDING = {
    "path": "stats.py",
    "quote": "return sum(values) / (len(values) - 1)",
    "line": 2,
    "title": "Divides by one too few",
    "detail": "mean([2, 4]) is 6, and mean([1]) raises.",
    "severity": "high",
}


class Node(Host):
    def __init__(self, child, person):
        self._child, self._person, self.dialogues = child, person, []
        self.opening = self._read()

    def _read(self):
        return json.loads(self._child.stdout.readline())

    def _write(self, value):
        print(json.dumps(value), file=self._child.stdin, flush=True)

    def __call__(self, name, /, **arguments):
        self._write({"name": name, "arguments": arguments})
        while form := (line := self._read()).get("form"):
            self.dialogues.append(Said(form))
            self._write({"action": "accept", "content": self._person(self.dialogues[-1])})
        result = line["result"]
        text = result["content"][0]["text"]
        return Said(result["structuredContent"], text=text, is_error=result.get("isError"))


@contextmanager
def opened(client, site, person=lambda form: {}):
    """A server and this client. `host.kill()` kills the server."""
    library, transport = client.split("-")
    if transport == "http":
        site.settings(f'{ANY_PORT}token = "{OPERATOR}"')
        server = site.spawn("serve")
        url = address(server)
        target = {"url": f"{url}/mcp", "token": OPERATOR}
    else:
        target = process(site).model_dump(mode="json", include={"command", "args", "env", "cwd"})

    def kill():
        if transport == "http":
            server.kill()
            server.wait()
        else:
            os.kill(int((site.root / "pid").read_text()), signal.SIGKILL)

    if library == "python":
        with connected(over_http(url, OPERATOR), person=person) as host:
            host.kill = kill
            yield host
        return
    command = ["node", Path(__file__).with_name("client.mjs"), library, json.dumps(target)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen(command, **pipes) as child:
        host = Node(child, person)
        assert {"commit", "continue_run"} < set(host.opening["tools"])
        assert library == "sdk" or host.opening["revision"] == "2026-07-28"
        host.kill = kill
        yield host


def person(form):
    return {"value": "Commit" if "Commit" in form.message else 87}


def model(reply):
    fields = reply.schema.get("properties", {})
    if "findings" in fields:
        assert "len(values) - 1" in reply.task
        return {"findings": [FINDING]}
    if "verdict" in fields:
        return {"reason": "Two values are divided by one.", "verdict": "upheld"}
    return json.dumps({"type": "feat", "subject": "add the mean", "body": ""})


@pytest.mark.parametrize("client", CLIENTS)
def test_digit_sum_survives_a_kill_and_the_client_is_the_model_of_review_and_commit(
    client, site, checkout
):
    lengths = []

    def play(host, reply, until=None):
        while reply.task and reply.step != until:
            reply = host.go(reply, judged(reply.task))
            lengths.append(len(reply.text))
        return reply

    with opened(client, site, person) as host:
        halfway = play(host, host("digit-sum"), until=45)  # the dialogue asks for the number
        host.kill()
    with opened(client, site, person) as host:
        assert play(host, halfway).result == SUM_TO_87
        assert (len(lengths), max(lengths) < 200) == (87, True)
        print(f"{client}: {min(lengths[:-1])}-{max(lengths)} characters a step")

        checkout.commit("Begin", {"README": "Shop\n"})
        checkout.write("stats.py", BUG)
        (patch := site.root / "change.diff").write_text(
            checkout.git("add", "-A") + checkout.git("diff", "--cached") + "\n"
        )
        for name, arguments in [
            ("review", {"target": str(patch)}),
            ("commit", {"repo": str(checkout.path)}),
        ]:
            reply = host(name, **arguments)
            while reply.status == "processing":
                reply = host.go(reply, model(reply)) if reply.task else host.status(reply)
            assert reply.status == "done", reply.text
            assert name == "commit" or "Divides by one too few" in "".join(reply.messages)
        assert "len(values) - 1" in host.dialogues[-1].message
        assert checkout.git("log", "-1", "--format=%s") == "feat: add the mean"


def test_serve_does_not_import_the_sdk_to_have_the_route():
    code = "import sys, nodbot_handlers.mcp.route; sys.exit('mcp' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_on_a_laptop_to_has_the_team_s_bot_ask_and_no_dialogue_can_answer(
    site, tmp_path, monkeypatch
):
    with FakeSlack() as slack, ExitStack() as stack:
        team = Server(Site(tmp_path / "team"), slack)
        stack.callback(team.stop)
        listen = serve._serve_http
        monkeypatch.setattr(
            serve, "_serve_http", lambda *a: vars(team).setdefault("url", listen(*a))
        )
        team.start()
        site.settings(f'[server]\nurl = "http://127.0.0.1:{team.port}"\ntoken = "{MEI_TOKEN}"')
        host = stack.enter_context(connected(process(site), person=person))
        reply = host("digit-sum", to="me")
        assert (reply.status, reply.step, host.dialogues) == ("waiting", None, [])
        asked = eventually(lambda: team.runs and team.runs[0].question)
        mei = team.app.setup().access.person("web:mei")
        assert team.app.engine.answer(asked.id, "3", mei, "slack").counted
        assert "digits of 1 " in eventually(lambda: host.status(reply).task)
