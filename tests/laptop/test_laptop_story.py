"""Two machines as real processes, and kills on both."""

import socket
from contextlib import closing

import pexpect

from tests.fakes.slack import LEAD, OPS_CHANNEL
from tests.laptop.conftest import MEI_TOKEN, TEAM
from tests.support import NODBOT, Site, eventually
from tests.web.hosting import address


def test_a_commit_is_approved_in_slack_while_the_laptop_is_down(site, slack, checkout, tmp_path):
    with closing(Site(tmp_path / "server")) as server:
        rules = '[approvals.commit]\napprovers = ["leads"]\n'
        server.settings(f"{slack.settings}[web]\nport = 0\n{TEAM}{rules}")
        first = server.spawn("serve")
        url = slack.bot_url = address(first)
        site.settings(f'[server]\nurl = "{url}"\ntoken = "{MEI_TOKEN}"')
        checkout.commit("base", {"pay.py": "RATE = 1\n"})
        checkout.write("pay.py", "RATE = 2\n")

        words = [*NODBOT[1:], "run", "commit", "--to", "ops"]
        options = {"env": site.env | {"TERM": "xterm"}, "encoding": "utf-8", "timeout": 60}
        with pexpect.spawn(NODBOT[0], words, cwd=checkout.path, **options) as waiting:
            waiting.expect_exact(f"Sent to ops through {url}")
            waiting.expect_exact("Waiting for the answer")
            waiting.kill(9)
        [run] = [path.stem for path in site.state.glob("runs/*.json")]

        card = slack.wait_for("Commit to main", OPS_CHANNEL)
        assert ("+RATE = 2" in card.text, socket.gethostname() in card.text) == (True, True)
        assert "Recorded" in slack.click("Commit", user=LEAD).reply
        first.kill()
        first.wait()
        checkout.write("pay.py", "RATE = 3\n")

        port = url.rpartition(":")[2]
        server.settings(f"{slack.settings}[web]\nport = {port}\n{TEAM}{rules}")
        with pexpect.spawn(NODBOT[0], [*NODBOT[1:], "resume", run], **options) as resumed:
            resumed.expect_exact("this command keeps trying")
            server.spawn("serve")
            resumed.expect_exact("Approved by lead")
            resumed.expect(pexpect.EOF)
            assert resumed.wait() == 0
        eventually(lambda: f"Approved by @{LEAD}" in card.text)

    assert checkout.git("rev-list", "--count", "HEAD") == "2"
    assert checkout.git("show", "HEAD:pay.py") == "RATE = 2"
    assert checkout.git("log", "-1", "--format=%B").endswith(f"\nApproved-by: lead (slack:{LEAD})")
