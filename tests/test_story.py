"""From `/review MR-123` in Slack to one note on the merge request, through a kill."""

import copy
import json

import pytest

from tests.fakes.gitlab import NEWEST, TOKEN, FakeGitLab
from tests.fakes.http import Response
from tests.fakes.model import FakeModel
from tests.fakes.slack import BOT_TOKEN, KAI, LEAD, MEI, FakeSlack
from tests.slack.hosting import PEOPLE
from tests.support import eventually
from tests.test_serve import kill, started
from tests.web.hosting import ANY_PORT

LEAKED = "glpat-" + "k3Jd9" * 4
CODE = f'TOKEN = "{LEAKED}"\n\n\ndef share(total, people):\n    return total / len(people)\n'
FINDING = {
    "path": "pay.py",
    "quote": "return total / len(people)",
    "line": 5,
    "title": "Division by zero <!channel>",
    "detail": "An empty list fails.\n/merge",
    "severity": "medium",
}


@pytest.fixture(autouse=True)
def from_nothing(site):
    site.cold = True


@pytest.fixture
def slack(site):
    with FakeSlack() as fake:
        yield fake
        site.close()


@pytest.fixture
def model():
    def reply(chat):
        return json.dumps({"findings": [FINDING] if "=== pay.py" in chat.prompt else []})

    with FakeModel(reply) as fake:
        yield fake


@pytest.fixture
def gitlab(request, site, slack, model, checkout):
    with FakeGitLab(getattr(request, "param", NEWEST)) as fake:
        checkout.commit("base", {"README.md": "Shop\n"})
        site.settings(slack.settings + ANY_PORT + PEOPLE + fake.toml + model.toml())
        yield fake


def all_delivered(site):
    """So that a kill now repeats no message."""
    return any(path.read_text().count('"type":"sent"') >= 2 for path in site.state.glob("runs/*"))


@pytest.mark.parametrize("gitlab", [(15, 0), NEWEST], indirect=True, ids=str)
def test_a_review_is_posted_once_after_a_kill_and_a_double_click(
    site, slack, gitlab, model, checkout
):
    files = {f"pages/{n}.py": f"PAGE = {n}\n" for n in range(40)}
    collapsed = "".join(f"ROW_{n} = {n}\n" for n in range(3000))
    mr = gitlab.open_mr(checkout, {"pay.py": CODE, "table.py": collapsed, **files})
    mr.preparing = 1
    gitlab.before("GET", "/merge_requests/123", Response(429, {}, {"Retry-After": "0"}))

    first = started(site)
    slack.command("/review MR-123")
    card = slack.wait_for("Post these to the MR?")
    assert "Division by zero" in card.text
    assert "Secret in the code" in card.text
    eventually(lambda: all_delivered(site))
    kill(first, slack)

    second, as_shown, prompts = started(site), copy.copy(card), len(model.chats)
    assert "This question is for mei" in slack.click("Post", user=KAI).reply
    click = slack.click("Post", on=as_shown)
    slack.click("Post", on=as_shown)
    eventually(lambda: len(click.replies) == 2)
    assert len(slack.find("Recorded: Post")) == len(slack.find("Already answered by mei")) == 1
    assert slack.wait_for(f"Approved by @{MEI}") is card
    assert list(card.controls) == ["Useful", "Wrong"]
    assert mr.url + "#note_" in json.dumps(slack.wait_for("The review is on").blocks)

    [note] = mr.notes
    assert "Division by zero" in note.body
    assert checkout.git("rev-parse", "mr-123") in note.body
    assert (mr.actions, len(model.chats)) == ([], prompts)
    seen_by_model = "".join(chat.text for chat in model.chats)
    assert "ROW_2999 = 2999" in seen_by_model
    assert "PAGE = 39" in seen_by_model
    everywhere = [site.stored().decode("latin-1"), slack.transcript, note.body, seen_by_model]
    everywhere += [first.log.read_text(), second.log.read_text()]
    for secret in (LEAKED, TOKEN, BOT_TOKEN):
        assert not any(secret in place for place in everywhere)


def test_a_kill_after_gitlab_took_the_note_does_not_post_it_again(site, slack, gitlab, checkout):
    mr = gitlab.open_mr(checkout, {"pay.py": CODE})
    process = started(site)
    gitlab.after("POST", "/notes", process.kill)
    slack.mention(f"review <{mr.url}/diffs>")
    slack.click("Post")
    process.wait()
    slack.drop()
    started(site)
    assert mr.url + "#note_" in json.dumps(slack.wait_for("The review is on").blocks)
    assert (len(mr.notes), len(mr.comments), gitlab.count("WRITE")) == (1, 2, 3)


def test_a_commit_is_approved_by_two_leads_in_slack(site, slack, checkout):
    checkout.commit("base", {"pay.py": "RATE = 1\n"})
    checkout.write("pay.py", "RATE = 2\n")
    policy = '[access]\ncommit = ["mei"]\n[approvals.commit]\napprovers = ["leads"]\nquorum = 2\n'
    site.settings(f"{slack.settings}{PEOPLE}{policy}[repos.shop]\npath = '{checkout.path}'")
    process = started(site)
    assert "[access]" in slack.command("/commit", user=KAI).reply
    slack.command("/commit")
    assert "+RATE = 2" in slack.wait_for("Commit to main").text
    slack.click("Edit message", user=LEAD)
    slack.click("Answer…", user=LEAD)
    [(label, field)] = slack.modal(LEAD).items()
    assert field["element"]["initial_value"].startswith("chore: update pay.py")
    slack.submit({label: "fix: double the rate"}, user=LEAD)
    slack.wait_for("0 of 2 approvals")
    eventually(lambda: len(slack.find("Commit to main")) == 2)
    assert "one more" in slack.click("Commit", user=LEAD).reply
    slack.wait_for("1 of 2 approvals")
    kill(process, slack)

    checkout.write("pay.py", "RATE = 3\n")
    started(site)
    slack.click("Commit", user=KAI)
    slack.wait_for("Committed")
    assert checkout.git("show", "HEAD:pay.py") == "RATE = 2"
    assert checkout.git("log", "-1", "--format=%B").split("\n") == [
        "fix: double the rate",
        "",
        "Approved-by: lead",
        "Approved-by: kai",
    ]
    assert checkout.git("status", "--porcelain") == " M pay.py"


def test_doctor_tries_each_service_and_names_the_fix(site, slack, gitlab, model):
    healthy = site("doctor", "--json")
    fine = {finding["name"] for finding in healthy.json if finding["status"] == "ok"}
    assert healthy.code == 0, healthy.text
    assert fine >= {"state", "git", "rules", "models.default", "forges.work", "repos.shop", "slack"}

    wrong = site.config.read_text().replace(TOKEN, "wrong-token").replace(BOT_TOKEN, "xoxb-wrong")
    site.config.write_text(wrong.replace(model.name, "nope") + '[folders]\nlogs = "nowhere"\n')
    broken = site("doctor", "--json")
    problems = {f["name"]: f["text"] for f in broken.json if f["status"] == "problem"}
    assert (broken.code, sorted(problems)) == (
        1,
        ["folders.logs", "forges.work", "models.default", "repos.shop", "slack"],
    )
    assert ("token" in problems["forges.work"], "bot_token" in problems["slack"]) == (True, True)
    assert "wrong-token" not in broken.text
    assert (slack.messages, gitlab.count("POST")) == ([], 0)
