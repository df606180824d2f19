"""The pages over plain HTTP, as a browser without script uses them."""

import asyncio
import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest

from nodbot.people import Conversation
from nodbot_handlers import platforms
from nodbot_handlers.router import Request, Router
from nodbot_handlers.web.pages import inbox, live, runs, timeline, transcript
from nodbot_handlers.web.visits import Visit
from tests.support import eventually
from tests.web.hosting import LEAD, MEI, OPERATOR, PEOPLE, Web
from tests.web.reading import Tab

LEAKED = "glpat-" + "k3Jd9" * 4
_SLACK = {"kind": "slack", "id": "C1", "thread": ""}
FLOWS = f"""
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, Field

class Server(BaseModel):
    host: str = Field(min_length=3)
    port: int = 22
    size: Literal["small", "large"] = "large"
    extras: list[Literal["disk", "gpu", "ip"]] = ["ip"]
    names: list[str] = ["a", "b"]
    labels: dict[str, int] = {{}}

@workflow(open=True)
def order():
    server = yield from AskUser("Which server?", Server)
    note = yield from AskUser("Any note?", str, default="\\nfirst\\nsecond")
    return [server, note, (yield from AskUser("Which rack?", Literal[1, 2, 3, 4, 5, 6, 7]))]

@workflow(open=True)
def ship(name: str = "it", lines: int = 1):
    diff = f"@@ -0,0 +1,{{lines}} @@\\n" + "+line\\n" * (lines - 1) + "+last\\n"
    card = Card("Changes", diff=diff)
    return (yield from AskUser(f"Ship {{name}}?", details=card, approvers=["leads"]))

def copied(ctx, file) -> File:
    return ctx.save("<b>é.html", file.read_text())

@workflow
def private(ctx: Context, file: File):
    copy = yield from Call(copied, ctx, file)
    yield from Say(Card("For the lead", files=[copy]), to="lead")
    yield from Say(Card("For the starter", files=[copy]))

def big():
    return {{"token": "{LEAKED}", "rest": "x" * 300_000 + " {LEAKED} END"}}

def flaky(path):
    return Path(path).read_text()

@workflow(open=True)
def steps(path: str):
    yield from Call(big)
    yield from Start(ship, "the child")
    yield from Call(flaky, path).retry(2, delay=0)
    yield from Call(len, "before")
    yield from AskUser("Go on?")
"""


@pytest.fixture
def web(site, monkeypatch):
    with Web(site, monkeypatch) as served:
        yield served


def tabs(web, *tokens):
    return [Tab(web.browser(token)) for token in tokens]


def run(web, tab, text, **more):
    assert tab.types(text, **more).status_code == 303
    web.delivered()
    return next(found for found in web.runs if not found.start["parent"])


def test_a_command_that_only_delivers_loads_no_web_library():
    module = f"nodbot_handlers.{platforms.KINDS['web']}"
    code = f"import sys, {module}; print({{'starlette', 'jinja2'}} & {{*sys.modules}})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_the_first_screen_offers_what_works_and_the_demo_ends_in_a_commit(web):
    operator, mei = tabs(web(), OPERATOR, MEI)
    assert "digit-sum" not in mei.open("/").text
    assert "There is no" in mei.click("/chat", "Send", text="demo").text

    [offers] = [form for form in operator.open("/").forms if len(form.buttons) > 1]
    labels = {own["text"]: label for label, own in offers.buttons.items()}
    assert list(labels) == ["demo", "digit-sum", "help"]
    for _ in range(2):
        operator.submit(offers, labels["demo"])
    web.delivered()
    assert "Recorded: Commit" in operator.click("/", "Commit").notice  # home is now the inbox
    web.delivered()
    assert [found.status for found in web.runs] == ["done"]


def test_backticks_show_as_code_except_in_what_is_typed_or_asked_about(web):
    source = """
    @workflow(open=True)
    def go(text: str):
        yield from Say("Type `runs`.")
        yield from Say(Card("Found", sections=[Section(text="In `f`", code="`raw`")]))
        yield from AskUser("Run it?", details="rm `pwd`")
    """
    [mei] = tabs(web(source), MEI)
    mei.types("nosuch")
    run(web, mei, "go `typed`")
    html = mei.open("/chat").html
    assert {"help", "runs", "f"} <= set(re.findall(r"<code>(\w+)</code>", html))
    assert set(re.findall(r"`(\w+)`", html)) == {"typed", "raw", "pwd"}


def test_a_form_keeps_what_was_typed_and_each_control_gives_its_value(web):
    [mei] = tabs(web(FLOWS), MEI)
    run(web, mei, "order")
    page = mei.click("/chat", "Answer", f0='"<', f1="many", f3=["0", "1"], comment="mine")
    assert re.search(r'name="f1"[^>]*aria-invalid.*Give a number', page.html, re.S)
    page = mei.submit(page.form("Answer"), "Answer", f1="２２２２", f5='{"a": 1}')
    assert re.findall(r'name="(f\d)"[^>]*aria-invalid', page.html) == ["f0"]
    assert page.form("Answer").fields["f0"] == '"<'
    assert "Recorded" in mei.submit(page.form("Answer"), "Answer", f0="db1").notice
    other = run(web, mei, "order")
    shown = f"{next(iter(web.runs[1].questions))}.{other.question.id}"
    asked = re.findall(r"(server|note)\?", mei.open(f"/inbox?shown={shown}").text)
    assert asked == ["server", "note", "server"]  # what follows from my answer stands under it
    run(web, mei, f"cancel {other.id}")
    form = mei.open("/chat").form("Answer")
    mei.submit(form, "Answer", f0=form.fields["f0"].replace("\n", "\r\n"))
    web.delivered()
    assert "Choose one of" in mei.click("/chat", "Answer", f0="7").text
    mei.click("/chat", "Answer", f0="6")
    web.delivered()
    done = web.runs[-1]
    server = {"host": "db1", "port": 2222, "size": "large", "extras": ["disk", "gpu"]}
    server |= {"names": ["a", "b"], "labels": {"a": 1}}
    assert done.end["result"] == [server, "\nfirst\nsecond", 7]
    assert done.steps()[0].question.answers[0]["comment"] == "mine"


def test_a_chat_is_kept_without_secrets_links_diffs_or_repeats(web, monkeypatch):
    mei, lead = tabs(web(FLOWS), MEI, LEAD)
    form = mei.open("/chat").form("Send")
    for text in ("ship one 400", "ship one 400", "ship two"):  # the last, from a page gone back to
        mei.submit(form, "Send", text=text)
    link = re.search(r"http\S+code=(\w+)", mei.submit(form, "Send", text="login").notice)
    mei.types(f"what about {link[0]} {LEAKED} {MEI}")
    web.delivered()
    assert [found.start["command"] for found in web.runs] == ["ship two", "ship one 400"]
    assert not any(text.encode() in web.site.stored() for text in (link[1], LEAKED, MEI))
    assert web.site.stored().count(b"+line\\n+last") == 1
    assert "Ship one?" not in lead.open("/chat").text

    web.restart()
    [mei] = tabs(web, MEI)
    assert mei.open("/chat").text.count("Ship one?") == 1
    monkeypatch.setattr(transcript, "LARGEST", 10_000)
    for number in range(3):
        mei.types(f"word{number} " + "x" * 9000)
    text = mei.open("/chat").text
    assert ("Ship one?" in text, "word2" in text) == (False, True)


def test_the_inbox_has_my_questions_and_every_click_gets_a_reply(web, monkeypatch):
    monkeypatch.setattr(inbox, "PAGE", 2)
    operator, mei, lead = tabs(web(FLOWS), OPERATOR, MEI, LEAD)
    for name in "abc":
        newest = run(web, mei, f"ship {name}")
    page = lead.open("/")
    assert page.text.startswith("(3) Inbox")
    assert re.findall(r"Ship (\w)\?", page.text) == ["c", "b"]
    assert re.findall(r"Ship (\w)\?", lead.open(page.links["Older"]).text) == ["a"]
    assert "Nothing waits for you" in mei.open("/inbox?for=others").text
    others = operator.open(operator.open("/inbox").links["For others 3"])
    assert ("Ship c?" in others.text, others.form("Yes")) == (True, None)

    form = page.form("Yes")
    assert "is for leads" in mei.submit(form, "Yes", csrf=mei.client.csrf).notice
    assert lead.submit(form, "Yes", csrf="").status == 403
    after = lead.submit(form, "Yes")
    assert (after.notice, after.text[:3]) == ("Recorded: Yes", "(2)")
    assert re.findall(r"Ship (\w)\?", after.text) == ["c", "b", "a"]  # nothing has moved
    assert "Already answered by lead" in lead.submit(form, "No").notice
    assert "no question" in lead.submit(form, "Yes", question="z9zzzz").notice
    mei.click(f"/runs/{newest.id}", "Cancel this run")
    assert "cancelled" in lead.submit(form, "Yes", question=newest.question.id).notice


def test_the_count_follows_a_quorum_and_a_group_and_opens_few_journals(web, monkeypatch):
    flows = FLOWS.replace('approvers=["leads"]', 'approvers=["leads", "mei"], quorum=2')
    mei, lead = tabs(web(flows), MEI, LEAD)
    for number in range(12):
        mei.types(f"ship {number}")
    web.delivered()
    assert "one more" in lead.click("/inbox", "Yes").notice
    web.delivered()
    opened, store = [], web.app.store
    monkeypatch.setattr(store, "open", lambda id, old=store.open: opened.append(id) or old(id))
    assert lead.open("/chat").text[:4] == "(11)"
    assert len(opened) <= 2
    assert mei.open("/overview").text[:4] == "(12)"
    web.edit(PEOPLE.replace('"leads"', "") + '[people.kai]\nslack = "U0KAI"\ngroups = ["leads"]')
    assert lead.open("/chat").text[:4] == "Chat"


def test_a_diff_that_is_cut_says_so_and_leads_to_all_of_it(web):
    [lead] = tabs(web(FLOWS), LEAD)
    run(web, lead, "ship it 1200")
    page = lead.open("/inbox")
    assert "Only 1,000 of the diff's 1,201 lines are shown" in page.text
    whole = lead.open(page.links["See all of it"])
    assert ("+last" in page.text, "1200 +last" in whole.text) == (False, True)
    assert "Only" not in whole.text
    assert lead.client.get(page.links["changes.diff"]).text.count("\n") == 1201
    assert lead.submit(whole.form("Yes"), "Yes").notice == "Recorded: Yes"


def test_files_go_up_and_come_down_only_to_those_who_may_have_them(web):
    operator, mei, lead = tabs(web(FLOWS), OPERATOR, MEI, LEAD)
    upload = {"files": ("log.txt", f"<script>alert(1)</script> {LEAKED}".encode())}
    operator.types(" ", upload)
    assert "I have log.txt. What should I do with it?" in operator.open("/chat").text
    id = run(web, operator, "private", files=upload).id
    own, sent = (tab.open("/chat").links["<b>é.html"] for tab in (operator, lead))
    saved = lead.client.get(sent)
    assert saved.text == "<script>alert(1)</script> [masked]"
    assert saved.headers["content-type"] == "application/octet-stream"
    assert saved.headers["content-disposition"] == "attachment; filename*=UTF-8''%3Cb%3E%C3%A9.html"

    step = [entry["type"] for entry in web.runs[0].entries].index("outcome")
    hidden = [own, own.replace("/1?", "?"), f"/runs/{id}", f"/runs/{id}/values/{step}"]
    assert {operator.client.get(address).status_code for address in hidden} == {200}
    assert {lead.client.get(address).status_code for address in hidden} == {404}
    assert mei.client.get(sent).status_code == 404
    assert f"/runs/{id}" not in lead.open("/chat").links.values()
    assert [id in mei.open(path).html for path in ("/runs", "/overview")] == [False, False]
    missing = [own.replace("/1?", "/9?"), f"/runs/{id}/values/0", f"/runs/{id}/message?key=x"]
    assert {operator.client.get(address).status_code for address in missing} == {404}
    web.app.store.files.delete(web.runs[0].start["files"])
    assert "no longer there" in operator.open(own).text


def test_runs_are_filtered_and_paged(web, monkeypatch):
    monkeypatch.setattr(runs, "PAGE", 2)
    operator, mei, lead = tabs(web(FLOWS), OPERATOR, MEI, LEAD)
    made = [run(web, tab, text).id for tab, text in [(mei, "ship"), (lead, "order")] * 2]
    made.append(run(web, operator, "digit-sum 3").id)

    def listed(tab, address):
        page = tab.open(address)
        older = listed(tab, page.links["Older"]) if "Older" in page.links else []
        return older + [made.index(id[2:]) for id in reversed(page.ids) if id.startswith("r-")]

    assert listed(operator, "/runs?before=nan_") == [0, 1, 2, 3, 4]
    assert listed(mei, "/runs") == [0, 1, 2, 3]
    assert listed(mei, "/runs?person=lead") == listed(mei, "/runs?workflow=order") == [1, 3]
    assert listed(operator, "/runs?status=done&person=login:tester") == [4]
    assert "No run matches" in mei.open("/runs?status=done").text


def test_a_timeline_tells_the_whole_story_within_bounds(web, tmp_path, monkeypatch):
    mei, lead = tabs(web(FLOWS), MEI, LEAD)
    address = f"/runs/{run(web, mei, f'steps {tmp_path}/found').id}"
    page = mei.open(address)
    assert ("FileNotFoundError" in page.text, "2 attempts" in page.text) == (True, True)
    assert (len(page.html) < 30_000, LEAKED in page.html) == (True, False)
    whole = mei.client.get(page.links["Download all of it"]).json()
    assert (whole["token"], whole["rest"][-13:]) == ("[masked]", " [masked] END")
    [child] = [link for text, link in page.links.items() if text.startswith("ship ")]
    assert address in mei.open(child).links.values()

    assert lead.open(address).form("Retry") is None
    (tmp_path / "found").write_text("here")
    assert "goes on" in mei.submit(page.form("Retry"), "Retry").notice
    assert "sent already" in mei.submit(page.form("Retry"), "Retry").notice
    web.delivered()
    web.site.workflow(FLOWS.replace('"before"', '"afterwards"'))
    mei.click(address, "Yes", comment="Looks fine")
    web.delivered()
    text = mei.open(address).text
    story = (
        "mei started.*flaky set aside failed.*Ended: failed.*mei retried.*len set aside.*"
        "went back to step 4.*afterwards.*mei answered “Yes” · Web · .* Looks fine.*Ended: done"
    )
    assert re.search(story, text), text

    monkeypatch.setattr(timeline, "PAGE", 8)
    last = mei.open(address)
    first = mei.open(next(link for text, link in last.links.items() if "Earlier" in text))
    assert ["mei started" in page.text for page in (first, last)] == [True, False]


def test_the_overview_counts_by_the_bots_days_and_shows_others_only_their_own(web, site):
    site.settings = lambda toml, write=site.settings: write('timezone = "Asia/Tokyo"\n' + toml)
    settings = PEOPLE + '[schedules.nightly]\nrun = "digit-sum"\ncron = "0 0 29 2 *"\n'
    operator, lead = tabs(web(FLOWS, settings), OPERATOR, LEAD)
    midnight = datetime(2024, 3, 2, tzinfo=ZoneInfo("Asia/Tokyo")).timestamp()
    for now, tab, text in [(-1, operator, "digit-sum 1"), (1, operator, "steps /no/such/file")]:
        web.app.engine.clock = lambda now=now: midnight + now
        run(web, tab, text)
    web.app.engine.clock = lambda: midnight + 121
    lead.click("/inbox", "Yes")
    web.delivered()
    waiting = next(found for found in web.runs if found.status == "done")
    journal = web.app.store.open(waiting.id)
    journal.append(journal.history.end | {"type": "say", "card": {"text": "x"}, "to": [_SLACK]})
    web.app.engine.listener.recorded(journal)
    eventually(web.app.engine.listener.undelivered)
    (site.state / "damaged").mkdir()
    (site.state / "damaged" / "a2bcde.json").touch()

    text = operator.open("/overview").text
    assert "03-02 2 1 2 min 0 03-01 1 0 – 0" in text
    assert ("a2bcde.json" in text, "1 message for Slack" in text) == (True, True)
    reason = web.app.engine.listener.undelivered()[waiting.id]
    page = lead.open("/overview")
    assert "03-02 0 0 – 0 03-01 0 0 – 0" in page.text
    assert (reason in text, reason in page.text, "a2bcde" in page.text) == (True, False, False)
    assert ("nightly" in page.text, page.form("Pause")) == (True, None)
    assert "Paused by tester" in operator.click("/overview", "Pause").text
    assert "Fired nightly" in operator.click("/overview", "Run now").notice


def test_the_stream_tells_of_what_another_app_delivered_and_ends_with_the_server(web):
    mei, lead = tabs(web(FLOWS), MEI, LEAD)
    question = run(web, mei, "ship").question.id
    with lead.client.stream("GET", "/events") as leads, mei.client.stream("GET", "/events") as meis:
        leads, meis = _news(leads), _news(meis)
        before = next(meis)
        assert (before["inbox"], next(leads)["inbox"]) == (0, 1)
        other = platforms.make_app(web.site.config, pytest.fail)
        request = Request(other.setup().access.person("web:lead"), Conversation("terminal"))
        id = Router(other).handle(request, f"approve {question}").run
        other.outbox.flush(other.engine.advance(id), lambda kind: True)
        other.store.close()
        assert next(news for news in leads if not news["inbox"])["runs"] != before["runs"]
        assert any(news["chat"] > before["chat"] for news in meis)
        assert "Approved by lead" in mei.open("/chat").text
        web.stop()
        assert all(news["inbox"] == 0 for news in leads)


def test_idle_streams_do_not_read_the_chat_at_every_look(web, monkeypatch):
    app, pulse, looks = web().app, Mock(return_value={"runs": "1"}), Mock(return_value="1")
    patched = {"pulse": pulse, "_runs": looks, "LOOK_EVERY": 0, "READ_EVERY": 3600}
    for name, value in patched.items():
        monkeypatch.setattr(live, name, value)

    async def listen():
        events = live.stream(app, Visit(app.setup().access.operator())).body_iterator
        await anext(events)
        coming = asyncio.ensure_future(anext(events))
        while looks.call_count < 5:
            await asyncio.sleep(0)
        assert pulse.call_count == 1
        pulse.return_value, looks.return_value = {"runs": "2"}, "2"
        assert '"2"' in await coming
        pulse.return_value = {"runs": "2", "chat": 1}
        transcript.Transcript(app, Conversation("web", "mei")).add("a", typed="help")
        assert "chat" in await anext(events)

    with ThreadPoolExecutor() as pool:  # Playwright may have a loop running in this thread
        pool.submit(asyncio.run, asyncio.wait_for(listen(), 60)).result()


def test_nobody_is_led_to_a_run_that_they_cannot_open_or_to_settings_that_fail(web):
    web("", PEOPLE + '[schedules.morning]\nrun = "digest"\ncron = "0 0 29 2 *"')
    operator, mei = tabs(web, OPERATOR, MEI)
    assert "Fired morning. <code>schedules</code> says" in mei.click("/overview", "Run now").notice
    web.delivered()
    [fired] = web.runs
    mei.types("schedules")
    mei.types("whoami")
    for page in (mei.open("/overview"), mei.open("/chat")):
        assert ("Last run" in page.text, fired.id in page.html) == (True, False)
    assert ("You are mei" in page.text, "[channels" in page.text) == (True, False)
    assert f"/runs/{fired.id}" in operator.open("/overview").html


def _news(stream):
    return (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))


def test_every_page_is_in_chinese(web, site):
    site.settings = lambda toml, write=site.settings: write('language = "zh"\n' + toml)
    [operator] = tabs(web(), OPERATOR)
    pages = [operator.open(path) for path in ("/inbox", "/runs", "/overview", "/runs/none")]
    id = run(web, operator, "digit-sum").id
    pages += [operator.open(path) for path in ("/chat", "/inbox", "/runs", f"/runs/{id}")]
    words = {word for page in pages for word in re.findall(r"\b[A-Z][a-z]+\b", page.text)}
    assert (words, {'lang="zh-CN"' in page.html for page in pages}) == (set(), {True})
