"""The same conversations on every surface, with no change to the workflow."""

import json
import time
from contextlib import closing

import pytest

from nodbot.store import LocalStore
from tests.fakes import slack, wecom_robot
from tests.fakes.gitlab import FakeGitLab
from tests.fakes.model import FakeModel
from tests.support import eventually
from tests.surfaces import PEOPLE, App, Robot, Slack, Terminal, Web
from tests.test_story import CODE, FINDING, LEAKED

FLOWS = """
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, Field

class Server(BaseModel):
    host: str = Field(min_length=3)
    port: int = 22

def note(line):
    with open("world.log", "a") as log:
        log.write(line + "\\n")

@workflow(open=True)
def order():
    size = yield from AskUser("Which size?", Literal["small", "large"])
    count = yield from AskUser("How many?", int)
    extras = yield from AskUser("Which extras?", list[Literal["disk", "gpu", "ip"]])
    server = yield from AskUser("Which server?", Server)
    return f"Ordered {count} {size} with {'+'.join(extras)} at {server.host} port {server.port}"

@workflow(open=True)
def deploy():
    try:
        if (yield from AskUser("Deploy to staging?", approvers=["mei", "leads"], quorum=2)):
            yield from Effect(note, "deployed")
            return "It is out"
        return "It stays"
    finally:
        yield from Effect(note, "unlocked")

@workflow(open=True)
def fetch():
    return "Found " + (yield from Call(Path("found.txt").read_text))

@workflow(open=True)
def vote():
    places = ["ops", "group"]
    agreed = yield from AskUser("Ship?", approvers=["mei", "lead"], quorum=2, to=places)
    return f"Agreed: {agreed}"
"""


@pytest.fixture(params=[Terminal, Slack, Robot, App, Web], ids=lambda kind: kind.__name__.lower())
def bot(request, site):
    with request.param(site) as surface:
        # A direct message goes to a person's first id, and the robot knows only its own.
        people = PEOPLE.replace('["lead", ', "[") if request.param is Robot else PEOPLE
        site.settings(surface.settings + people)
        site.workflow(FLOWS)
        yield surface


def world(site):
    return (site.root / "world.log").read_text().split()


def asks(bot, question):
    """Wait until this question is open and has arrived, and that is on disk."""
    with closing(LocalStore(bot.site.state, time.time, pytest.fail)) as store:

        def delivered():
            for run in store.histories(status="waiting"):
                if question in run.question.shown["text"] and not any(run.undelivered()):
                    return run.question.id
            return None

        id = eventually(delivered)
    eventually(lambda: bot.question == id)
    assert question in bot.transcript


def test_each_kind_of_question_is_answered(bot):
    bot.start()
    bot.types("ordre")
    bot.sees("Did you mean order?")
    bot.types("／Order")
    asks(bot, "Which size?")
    bot.button("large")()
    asks(bot, "How many?")
    bot.types("a few")
    bot.sees("Give a number")
    bot.types("３")
    asks(bot, "Which extras?")
    bot.types("disk，gpu")
    asks(bot, "Which server?")
    bot.types(f"answer {bot.question}")
    bot.sees("Host (1 of 2)")
    bot.types("db1")
    bot.sees("Port (2 of 2)")
    bot.types("跳过")
    bot.sees("Ordered 3 large with disk+gpu at db1 port 22")


def test_a_quorum_an_edit_a_failure_and_a_cancel(bot, site):
    bot.start()
    bot.types("whoami", "lead")  # WeCom's robot can write only to those who have written to it
    bot.types("deploy")
    asks(bot, "Deploy to staging?")
    site.workflow(FLOWS.replace("staging", "production"))
    bot.button("Yes")()
    asks(bot, "Deploy to production?")
    assert "withdrawn" in bot.transcript
    id = bot.question
    bot.types("同意")
    bot.sees("one more approval")
    bot.types(f"approve {id}")
    bot.sees("already counted")
    bot.types(f"approve {id} fine by me", "lead")
    bot.sees("It is out")

    bot.types("fetch")
    bot.sees("FileNotFoundError")
    (site.root / "found.txt").write_text("it now")
    bot.types(f"retry {site('runs', '--json').json[0]['id']}")
    bot.sees("Found it now")
    assert bot.transcript.count("FileNotFoundError") == 1  # losing its button is no news

    bot.types("deploy")
    asks(bot, "Deploy to production?")
    bot.types(f"cancel {bot.question}")
    bot.sees("deploy was cancelled")
    assert world(site) == ["deployed", "unlocked", "unlocked"]


def test_review_and_commit_each_survive_a_kill_before_the_click(bot, site, checkout):
    def reply(chat):
        if "findings" in chat.text:
            return json.dumps({"findings": [FINDING]})
        return json.dumps({"type": "fix", "subject": "share nothing among nobody", "body": "Why."})

    with FakeGitLab() as gitlab, FakeModel(reply) as model:
        checkout.commit("base", {"README.md": "Shop\n"})
        mr = gitlab.open_mr(checkout, {"pay.py": CODE})
        repo = f"{gitlab.toml}path = '{checkout.path}'\n[access]\ncommit = ['mei']\n"
        site.settings(bot.settings + PEOPLE + repo + model.toml())
        bot.start()
        bot.types("review MR-123")
        asks(bot, "Post these to the MR?")
        post = bot.button("Post")
        bot.kill()
        bot.start()
        post()
        bot.sees("The review is on")
        post()
        bot.sees("Already answered by mei")
        [note] = mr.notes
        assert ("Division by zero" in note.body, "Division by zero" in bot.transcript) == (
            True,
            True,
        )
        assert LEAKED not in bot.transcript + note.body

        checkout.write("README.md", "Shown\n")
        bot.types("提交")
        asks(bot, "Commit to ")
        commit = bot.button("Commit")
        bot.kill()
        checkout.write("README.md", "Edited later\n")
        bot.start()
        commit()
        bot.sees("Committed ")
    assert checkout.git("show", "HEAD:README.md") == "Shown"
    message = checkout.git("log", "-1", "--format=%B")
    assert message == "fix: share nothing among nobody\n\nWhy.\n\nApproved-by: mei"


def test_one_question_stands_in_slack_and_wecom_and_a_person_counts_once(site):
    with Slack(site) as here, Robot(site) as there:
        channels = (
            f'[channels.ops]\nkind = "slack"\nid = "{slack.OPS_CHANNEL}"\n'
            f'[channels.group]\nkind = "wecom"\nid = "{wecom_robot.TEAM}"\n'
        )
        site.settings(here.settings + there.fake.settings + PEOPLE + channels)
        site.workflow(FLOWS)
        here.start()
        here.types("vote")
        yes_in_wecom = there.button("Yes")
        here.button("Yes")()
        here.sees("one more approval")
        yes_in_wecom()
        there.sees("already counted")
        there.fake.click("Yes", wecom_robot.LEAD)
        here.sees("Agreed: True")
        eventually(lambda: len(here.fake.find(f"Approved by @{slack.LEAD}")) == 2)
        there.sees("Approved by lead")
    [step] = site("show", site("runs", "--json").json[0]["id"], "--json").json["steps"]
    assert [(a["person"], a["where"]) for a in step["answers"]] == [
        ("mei", "slack"),
        ("lead", "wecom"),
    ]
