"""A laptop's questions, asked and judged by the team's server."""

import copy
import socket
import time
from contextlib import closing
from functools import partial

from nodbot.people import Person
from nodbot_handlers import handover, platforms
from nodbot_handlers import laptop as client
from nodbot_handlers.cli import doctor
from nodbot_handlers.web import relay
from tests.fakes.http import Response, call
from tests.fakes.http import Server as Fake
from tests.fakes.model import Completion, FakeModel
from tests.fakes.slack import KAI, LEAD, MEI, OPS_CHANNEL, direct
from tests.laptop.conftest import KAI_TOKEN, MEI_TOKEN, OPERATOR_TOKEN, Laptop
from tests.support import eventually

SHIP = 'return (yield from AskUser("Ship it?"))'
WHO = "[[a.person.id, a.person.operator, a.where, a.comment] for a in ctx.answers]"


def answer(server, value, by=f"slack:{MEI}", where="slack", comment=""):
    """Answer the one open question through the server's judge."""
    [question] = [run.question for run in server.runs if run.question]
    person = server.app.setup().access.person(by)
    return server.app.engine.answer(question.id, value, person, where, comment)


def test_only_the_question_leaves_and_it_cannot_be_answered_on_the_laptop(laptop, server, slack):
    laptop.flow(
        'yield from Say("Private note")',
        'yes = yield from AskUser("Ship it?")',
        f"return [yes, {WHO}]",
    )
    asked = laptop("run", "go", "--to", "ME,#ops")
    run, question, [there] = asked.run["id"], asked.run["question"]["id"], server.at_rest()
    assert asked.code == 3
    assert (
        f"Sent to mei, ops through {server.url}. There it is question {there.question.id}"
        in asked.text
    )
    assert f"resume {run}" in asked.text
    assert {message.channel for message in slack.messages} == {direct(MEI), OPS_CHANNEL}
    assert len(slack.messages) == 2
    assert f"@{MEI}'s machine {socket.gethostname()}, run {run}: go" in slack.messages[0].text
    assert b"Private note" not in server.site.stored()

    before = laptop.journal(run)
    for refused in (laptop("approve", question), laptop("answer", question, "no")):
        assert (refused.code, f"is answered through {server.url}" in refused.text) == (1, True)
    assert "Waiting for you" not in laptop("runs").text
    assert "To answer" not in laptop("show", run).text
    assert [laptop("resume", run).code for _ in range(2)] == [3, 3]
    assert laptop.journal(run) == before

    assert "is for mei" in slack.click("Yes", user=KAI).reply
    assert "Recorded" in slack.command(f"/nodbot approve {there.question.id} fine by me").reply
    done = laptop("resume", run)
    assert (done.code, done.run["result"]) == (
        0,
        [True, [[f"slack:{MEI}", False, "slack", "fine by me"]]],
    )
    assert "Approved by mei" in done.text
    assert MEI_TOKEN.encode() not in laptop.site.stored() + server.site.stored()


def test_an_answer_with_no_terminal_is_marked_so_on_the_laptop_too(laptop, server):
    run = laptop.ask('yield from AskUser("Ship it?")', "return ctx.answers[0].how")
    [there] = server.at_rest()
    server.app.engine.answer(there.question.id, True, there.starter, "terminal", how="no-terminal")
    assert laptop("resume", run).run["result"] == "no-terminal"
    assert "(by a script or an agent)" in laptop("show", run).text


def test_every_kind_of_control_and_a_run_that_the_run_starts(laptop, server):
    head = """
    from pydantic import BaseModel

    class Host(BaseModel):
        name: str
        port: int = 22
        roles: list[Literal["web", "db"]] = []

    KINDS = [Literal["a", "b"], list[Literal["a", "b"]], int, str, list[str], dict[str, int], Host]

    @workflow
    def _child():
        return (yield from AskUser("And the child?"))
    """
    run = laptop.ask(
        "given = []",
        "for kind in KINDS:",
        '    given.append((yield from AskUser("Which?", kind)))',
        "return [given, (yield from Start(_child))]",
        head=head,
    )
    for typed in ["b", "b, a", "1,000", "two words", "x, y", '{"n": 1}']:
        assert answer(server, typed).counted
        assert laptop("resume", run).code == 3
    assert list(answer(server, "port=80").problems) == ["name"]
    assert answer(server, "name=east roles=db").counted
    given, child = laptop("resume", run).run["result"]
    assert given[:6] == ["b", ["b", "a"], 1000, "two words", ["x", "y"], {"n": 1}]
    assert given[6] == {"name": "east", "port": 22, "roles": ["db"]}
    assert answer(server, "no").counted
    assert laptop("resume", child).run["result"] is False


def test_the_servers_approvals_hold_and_a_moved_branch_asks_again(laptop, server, slack, checkout):
    server.settings('[approvals.commit]\napprovers = ["leads"]\nquorum = 2\nto = ["ops"]\n')
    checkout.commit("base", {"pay.py": "RATE = 1\n"})
    checkout.write("pay.py", "RATE = 2\n")
    asked = laptop("run", "commit", checkout.path, "--to", "me")
    run = asked.run["id"]
    assert ("Sent to mei, ops" in asked.text, "for kai, lead" in asked.text) == (True, True)
    assert "+RATE = 2" in slack.wait_for("Commit to main", OPS_CHANNEL).text
    assert not answer(server, "commit").counted

    assert answer(server, "edit", by="web:kai").counted
    laptop("resume", run)
    assert not answer(server, "fix: not mine", by=f"slack:{LEAD}").counted
    assert answer(server, "fix: double the rate", by=f"slack:{KAI}").counted
    laptop("resume", run)
    assert answer(server, "commit", by=f"slack:{LEAD}").counted
    assert laptop("resume", run).code == 3
    assert answer(server, "commit", by=f"slack:{KAI}").counted
    moved = checkout.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "meanwhile")
    checkout.git("update-ref", "HEAD", moved)
    assert (laptop("resume", run).code, checkout.git("rev-parse", "HEAD")) == (3, moved)

    assert all(answer(server, "commit", by=f"slack:{id}").counted for id in (KAI, LEAD))
    assert laptop("resume", run).code == 0
    assert checkout.git("log", "-1", "--format=%P%n%B").split("\n") == [
        moved,
        "fix: double the rate",
        "",
        f"Approved-by: kai (slack:{KAI})",
        f"Approved-by: lead (slack:{LEAD})",
    ]


def test_the_servers_operator_is_not_the_laptops(laptop, server):
    """Even with the same login. The laptop's own person is the token's there."""
    run = laptop.ask(
        'yield from AskUser("One?", approvers="everyone")',
        'yield from AskUser("Two?", approvers=[ctx.answers[-1].person.id])',
        'yield from AskUser("Three?", approvers=[ctx.starter.id])',
        f"return {WHO}",
    )
    operator, mei = ("login:tester", "terminal"), ("web:mei", "web")
    for right, wrong in [(operator, None), (operator, mei), (mei, operator)]:
        assert not (wrong and answer(server, "yes", *wrong).counted)
        assert answer(server, "yes", *right).counted
        done = laptop("resume", run)
    assert [line[:3] for line in done.run["result"]] == [
        ["server:login:tester", False, "server"],
        ["server:login:tester", False, "server"],
        ["web:mei", False, "web"],
    ]


def test_a_value_that_the_laptop_cannot_take_is_asked_again_with_the_reason(laptop, server, slack):
    laptop.settings(server.url, more='[secrets]\ndb = "only-on-the-laptop"')
    head = "from pydantic import Field"
    run = laptop.ask(
        'return (yield from AskUser("Tag?", Annotated[str, Field(max_length=20)]))', head=head
    )
    first = slack.wait_for("Tag?")
    for typed, reason in [
        ("v" * 21, "at most 20 characters"),
        ("only-on-the-laptop", "the secret db"),
    ]:
        assert answer(server, typed).counted
        assert laptop("resume", run).code == 3
        assert "The last answer was not accepted" in slack.wait_for(reason).text
    eventually(lambda: "no longer counts" in first.text)
    assert "It is asked again" in first.text
    assert answer(server, "v2").counted
    assert laptop("resume", run).run["result"] == "v2"
    assert b"only-on-the-laptop" not in laptop.site.stored()


def test_expiry_is_judged_by_the_server_at_the_click(laptop, server, slack, monkeypatch):
    run = laptop.ask('return (yield from AskUser("Ship it?", expires="1h", remind="10m"))')
    card, engine = copy.copy(slack.wait_for("Ship it?")), server.app.engine
    [there] = server.at_rest()
    engine.clock = lambda: time.time() + 700
    engine.advance(there.id)
    slack.wait_for("Still waiting for")
    engine.clock = lambda: time.time() + 3601
    assert f"`nodbot retry {run}` on {socket.gethostname()}" in slack.click("Yes", on=card).reply
    server.at_rest()
    late = laptop("resume", run)
    assert (late.code, late.run["error"]) == (1, "Ship it?: Nobody answered within 1h.")

    assert laptop("retry", run).code == 3
    assert answer(server, "yes").counted
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 7 * 86400)
    assert laptop("resume", run).run["result"] is True


def test_an_outage_delays_a_question_and_its_withdrawal(laptop, server, slack):
    server.stop()
    laptop.flow(SHIP)
    asked = laptop("run", "go", "--to", "me")
    run = asked.run["id"]
    assert (asked.code, f"Nothing is listening at {server.url}" in asked.text) == (3, True)
    server.start()
    assert laptop("resume", run).code == 3
    card = slack.wait_for("Ship it?")
    server.at_rest()

    server.stop()
    assert (laptop("resume", run).code, laptop("cancel", run).run["status"]) == (3, "cancelled")
    server.start()
    assert card.controls
    laptop("resume", run)
    eventually(lambda: "withdrawn, because its run was cancelled" in card.text)
    assert ([run.status for run in server.at_rest()], slack.messages) == (["cancelled"], [card])


def test_a_kill_before_the_receipt_makes_no_second_card(laptop, server, slack):
    run = laptop.ask(SHIP)
    path = laptop.site.state / "runs" / f"{run}.json"
    *earlier, receipt, end = path.read_text().splitlines(keepends=True)
    assert '"kind":"server"' in receipt
    path.write_text("".join([*earlier, end]))
    assert laptop("resume", run).code == 3
    assert (len(server.at_rest()), len(slack.messages)) == (1, 1)


def test_a_yes_holds_only_for_what_was_shown(laptop, server, slack):
    run = laptop.ask(SHIP)
    card = slack.wait_for("Ship it?")
    slack.click("Yes")
    laptop.flow('return (yield from AskUser("Ship everything?"))')
    assert laptop("resume", run).run["question"]["text"] == "Ship everything?"
    eventually(lambda: "the workflow has changed" in card.text)
    assert f"The answer from @{MEI} no longer counts" in card.text

    second = slack.wait_for("Ship everything?")
    laptop.flow('yield from Say("No need to ask")')
    assert laptop("resume", run).code == 0
    eventually(lambda: not second.controls)


def test_a_question_that_the_server_cancels_or_loses_can_be_asked_again(laptop, server):
    run = laptop.ask(SHIP)
    server.app.engine.cancel(server.runs[0].id, Person("login:root", "root"))
    server.at_rest()
    assert f"root cancelled the question on {server.url}" in laptop("resume", run).run["error"]

    laptop("retry", run)
    answer(server, "yes")
    server.at_rest()
    server.app.store.prune(-1)
    assert "no longer has the question" in laptop("resume", run).run["error"]

    laptop("retry", run)
    answer(server, "yes")
    assert laptop("resume", run).run["result"] is True


def test_whether_an_effect_happened_is_asked_through_the_server(laptop, server):
    head = f"""
    def push():
        with open({str(laptop.site.root / "tally")!r}, "a") as file:
            file.write("x")
        raise TimeoutError
    """
    run = laptop.ask("yield from Effect(push)", head=head)
    server.app.engine.cancel(server.runs[0].id, Person("login:root", "root"))
    server.at_rest()
    assert (laptop("resume", run).code, laptop("retry", run).code) == (1, 3)
    assert answer(server, "happened").counted
    assert (laptop("resume", run).code, (laptop.site.root / "tally").read_text()) == (0, "x")


def test_a_cards_files_go_with_it_masked_and_its_buttons_do_not(laptop, server, slack):
    laptop.settings(server.url, more='[secrets]\ndb = "only-on-the-laptop"')
    server.settings('[secrets]\nkey = "only-on-the-server"')
    log = laptop.site.root / "build.log"
    log.write_text("only-on-the-laptop only-on-the-server")
    parts = f'files=[File("build.log", {str(log)!r})], buttons=[Button("Look", "cancel x")]'
    card = f'Card(text="only-on-the-server", {parts})'
    laptop.ask(f'yield from AskUser("Ship it?", details={card})')
    name, content = slack.wait_for("(file build.log)").file
    assert (name, content.count(b"[secret ")) == ("build.log", 2)
    assert list(slack.wait_for("Ship it?").controls) == ["Yes", "No", "Comment…"]
    assert b"only-on-the" not in server.site.stored()

    with log.open("wb") as file:
        file.truncate(17 * 2**20)
    assert "16 MB in all" in laptop("run", "go", "--to", "me").run["error"]
    log.unlink()
    assert (
        "build.log on the question's card cannot be read" in laptop("run", "go", "--to", "me").text
    )


def test_a_refusal_is_explained_as_early_as_it_can_be(laptop, server, slack):
    laptop.flow(SHIP)
    for to, reason in [("opz", "Did you mean ops?"), ("slack:U0OUT", "There is no channel")]:
        refused = laptop("run", "go", "--to", to)
        assert (refused.code, refused.run, reason in refused.text) == (2, None, True)
    for policy, reason in [
        ('approvers="leads", quorum=3', "it needs 3, and 2 may answer"),
        ('approvers="leeds"', "Did you mean leads?"),
        ("allow_starter=False", "Nobody could settle"),
        ('to="slack:U0OUT"', "There is no channel"),
    ]:
        laptop.flow(f'yield from AskUser("Ship it?", {policy})')
        failed = laptop("run", "go", "--to", "me")
        assert (failed.code, reason in failed.run["error"]) == (1, True), failed.text
    assert (server.runs, slack.messages) == ([], [])


def test_a_wrong_token_starts_nothing_and_loses_nothing(laptop, server):
    def checked():
        app = platforms.make_app(laptop.site.config, print)
        with closing(app.store):
            return doctor._try("server", dict(doctor._checks(app))["server"])

    run = laptop.ask(SHIP)
    answer(server, "yes")
    laptop.settings(server.url, "wrong-0123456789abcdef")
    for done, code in [(laptop("run", "go", "--to", "me"), 2), (laptop("resume", run), 3)]:
        assert (done.code, "does not accept [server] token" in done.text) == (code, True)
    assert checked().status == "problem"
    laptop.settings(server.url)
    assert checked().text.endswith("token as mei")
    assert laptop("resume", run).run["result"] is True


def test_another_persons_token_does_not_get_the_verdict(laptop, server):
    run = laptop.ask(SHIP)
    answer(server, "yes")
    laptop.settings(server.url, KAI_TOKEN)
    assert "no longer has the question" in laptop("resume", run).run["error"]
    assert [q.state for run in server.at_rest() for q in run.questions.values()] == ["settled"]


class Stranger(Fake):
    def respond(self, request):
        return self.reply(request)


def test_only_a_verdict_on_this_very_question_from_this_very_address_is_used(laptop):
    by = {"id": "slack:U0LEAD", "name": "lead"}
    yes = {"value": True, "by": by, "at": 1, "where": "slack", "comment": ""}
    with Stranger() as stranger, Stranger() as elsewhere:
        laptop.settings(stranger.url)
        stranger.reply = lambda _: Response(307, b"", {"Location": elsewhere.url})
        run = laptop.ask(SHIP)
        assert "no redirect is followed" in laptop("resume", run).text
        stranger.reply = lambda _: Response(200, b"<html>Sign in to the wifi</html>")
        assert laptop("resume", run).code == 3
        stranger.reply = lambda _: Response(200, {"state": "settled", "answers": [yes]})
        assert "about another question" in laptop("resume", run).run["error"]
        stranger.reply = lambda request: Response(413 if request.body else 502, b"<html>")
        assert "client_max_body_size" in laptop("run", "go", "--to", "me").run["error"]
        assert elsewhere.requests == []


def test_serve_on_the_laptop_collects_by_itself(laptop, server, slack, monkeypatch):
    monkeypatch.setattr(client, "PAUSE", 0.02)
    laptop.settings(server.url, more=f'[web]\nport = 0\ntoken = "{OPERATOR_TOKEN}"')
    one = laptop.ask('return (yield from AskUser(f"Ship {ctx.run.id}?"))')
    with laptop.serving() as app:
        question, as_operator = app.store.open(one).history.question, f"Bearer {OPERATOR_TOKEN}"
        own = partial(call, headers={"Authorization": as_operator})
        refused = own("POST", f"{app.address}/api/questions/{question.id}", '{"value": true}')
        assert b"is answered through" in refused.body
        inbox = own("GET", f"{app.address}/inbox")
        assert (inbox.status, f"Ship {one}?".encode() in inbox.body) == (200, False)

        two = laptop("run", "go", "--to", "me").run["id"]
        slack.click("No", on=slack.wait_for(f"Ship {two}?"))
        eventually(lambda: app.store.open(two).history.end.get("result") is False)
        server.at_rest()
        server.stop()
        server.start()
        slack.click("Yes", on=slack.wait_for(f"Ship {one}?"))
        eventually(lambda: app.store.open(one).history.end.get("result"))


def test_commands_wake_both_servers_so_neither_polls(laptop, server, capsys, monkeypatch):
    """The operator's token will do for a laptop: `me` is then their chat on the web."""
    waiting, wait = [], relay._until_news
    monkeypatch.setattr(relay, "_until_news", lambda *args: waiting.append(1) or wait(*args))
    monkeypatch.setattr(handover, "LONGEST_WAIT", 600)
    monkeypatch.setattr(client, "PAUSE", 600)
    laptop.settings(server.url, OPERATOR_TOKEN, "[web]\nport = 0")
    with laptop.serving() as app:
        run = laptop.ask(SHIP)
        eventually(lambda: waiting)
        [asking] = server.at_rest()
        assert Laptop(server.site, capsys)("approve", asking.question.id).code == 0
        eventually(lambda: app.store.open(run).history.end.get("result"))


def test_a_budgets_question_goes_to_the_server_and_its_approvers(laptop, server):
    server.settings('[approvals.go]\napprovers = ["lead"]')  # which is not about spending
    used = {"prompt_tokens": 900, "completion_tokens": 100}
    with FakeModel(lambda chat: Completion("ok", usage=used)) as model:
        budget = f'[budget]\nrun_tokens = 1000\napprovers = ["slack:{KAI}", "leads"]\n'
        laptop.settings(server.url, more=model.toml() + budget)
        run = laptop.ask("for n in range(3):", "    yield from Prompt(f'{n}?', data='x' * 2000)")
        [there] = server.at_rest()
        assert there.question.title == "Spend up to 1,000 tokens more on this run?"
        assert not answer(server, "yes").counted
        assert answer(server, "yes", by=f"slack:{KAI}").counted
        assert (laptop("resume", run).code, len(model.requests)) == (3, 2)
        server.at_rest()
        assert answer(server, "no", by=f"slack:{KAI}").counted
        refused = laptop("resume", run)
        assert (refused.code, len(model.requests)) == (1, 2) and "[budget]" in refused.text

        assert laptop("retry", run).code == 3
        laptop.settings(server.url, more=model.toml())  # the limit is lifted while it asks
        assert (laptop("resume", run).code, len(model.requests)) == (0, 3)
        assert not any(run.question for run in server.at_rest())
