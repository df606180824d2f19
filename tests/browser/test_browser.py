"""What only a browser can show: liveness, focus, layout, and that text stays text."""

import json
import re

from playwright.sync_api import expect

from tests.fakes.gitlab import FakeGitLab
from tests.fakes.model import FakeModel
from tests.logs.test_workflow import shop
from tests.support import eventually
from tests.test_story import CODE, FINDING, LEAKED
from tests.web.hosting import LEAD

PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}
HOSTILE = "<img src=x onerror=alert(1)></td><script>alert(2)</script>{{7*7}}"
FLOWS = """
import time
from pathlib import Path
from pydantic import BaseModel, Field

class Server(BaseModel):
    host: str = Field(min_length=3)
    port: int = 22

def until_released():
    while not Path("released").exists():
        time.sleep(0.05)

@workflow(open=True)
def order():
    server = yield from AskUser("Which server?", Server, approvers=["mei", "lead"])
    return f"Ordered {server.host}:{server.port}"

@workflow(open=True)
def ship(name: str):
    for stage in ("staging", "production"):
        yield from AskUser(f"Ship {name} to {stage}?", approvers=["mei", "operator"])
    yield from Call(until_released)
    return f"Shipped {name}"

@workflow(open=True)
def picture(file: File):
    yield from Say(Card(files=[file]))

@workflow(open=True)
def echo(file: File):
    return f"{file.name} says {(yield from Call(file.read_text))}"
"""
OPERATOR = '[people.operator]\nlogin = "tester"\n'


def send(page, text):
    page.get_by_role("textbox", name="Message").fill(text)
    page.keyboard.press("Enter")
    expect(page.get_by_role("textbox", name="Message")).to_have_value("")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    for _ in range(40):
        page.keyboard.press("Tab")
        if target.evaluate("node => node === document.activeElement"):
            assert target.evaluate("node => getComputedStyle(node).outlineStyle") != "none"
            return
    raise AssertionError("the keyboard never reached it")


def test_a_review_and_a_commit_of_hostile_text_on_a_phone_through_a_kill(bot, checkout):
    def reply(chat):
        if "findings" in chat.text:
            return json.dumps({"findings": [FINDING | {"detail": f"{HOSTILE} from the model"}]})
        return json.dumps({"type": "fix", "subject": "share nothing", "body": HOSTILE})

    with FakeGitLab() as gitlab, FakeModel(reply) as model:
        checkout.commit("base", {"README.md": "Shop\n"})
        mr = gitlab.open_mr(checkout, {"pay.py": CODE}, title=f"{HOSTILE} in a title")
        repo = f"{gitlab.toml}path = '{checkout.path}'\n[access]\ncommit = ['mei']\n"
        bot.start("", repo + model.toml())
        page = bot.tab(**PHONE)
        send(page, "review MR-123")
        for text in ("from the model", "in a title"):
            expect(page.get_by_text(f"{HOSTILE} {text}")).to_be_visible()
        page.reload()
        button(page, "Post").click()
        expect(page.get_by_text("Approved by mei")).to_be_visible()
        expect(page.locator(".badge.done")).to_be_visible()
        assert ("Division by zero" in mr.notes[0].body, LEAKED in page.content()) == (True, False)

        name = "<img src=x onerror=alert(3)>.txt"
        checkout.write(name, f"{HOSTILE}\nif admin\u202e {'w' * 300}\n")
        send(page, "commit")
        expect(button(page, "Commit")).to_be_visible()
        page.get_by_role("link", name="Inbox 1").click()
        expect(page.locator(".diff .name")).to_have_text(name)
        expect(page.locator(".diff .add").first).to_have_text(f"1+{HOSTILE}")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert "\u202e" not in page.content()

        bot.kill()
        expect(page.get_by_text("The connection is lost")).to_be_visible()
        button(page, "Commit").click()
        expect(page.get_by_text("The server did not answer")).to_be_visible()
        bot.restart()
        expect(page.get_by_text("The connection is lost")).to_be_hidden()
        button(page, "Commit").click()
        expect(page.get_by_text("Recorded: Commit")).to_be_visible()
        page.get_by_role("link", name="commit", exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("done")
    expect(page.get_by_role("list", name="Timeline")).to_contain_text("mei answered “Commit” · Web")
    assert checkout.git("log", "-1", "--format=%s") == "fix: share nothing"

    for path in (page.url, "/chat", "/inbox", "/runs", "/overview"):
        page.goto(path)
        page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert page.locator("main script, main img:not([src^='/static/'])").count() == 0


def test_by_keyboard_alone_while_the_page_changes_under_it(bot):
    bot.start(FLOWS)
    page, lead = bot.tab(), bot.tab(LEAD)
    page.keyboard.type("order\n")
    host = page.get_by_label("Host")
    expect(host).to_be_visible()
    tab_to(page, page.get_by_role("link", name="Inbox 1"))
    page.keyboard.press("Enter")
    page.wait_for_url("/inbox")
    tab_to(page, host)
    page.keyboard.type("d\n")
    expect(host).to_have_attribute("aria-invalid", "true")
    page.keyboard.type("b")

    send(lead, "order")
    expect(page).to_have_title(re.compile(r"\(2\)"))
    expect(host).to_have_count(2)
    page.keyboard.type("1")
    expect(host.first).to_have_value("db1")
    lead.get_by_label("Host").fill("half typed")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Answered by mei")).to_be_visible()

    tab_to(page, host)  # it goes on from the card that was answered
    page.keyboard.type("db2\n")
    expect(lead.get_by_text("Ordered db2:22")).to_be_visible()
    expect(lead.get_by_label("Host")).to_have_value("half typed")
    expect(lead.get_by_label("Host")).to_be_focused()
    lead.keyboard.press("Enter")
    expect(lead.get_by_text("Already answered by mei")).to_be_visible()


def test_eight_tabs_stay_live_and_a_double_click_counts_once(bot, site):
    bot.start(FLOWS, OPERATOR)
    page = bot.tab()
    others = [page.context.new_page() for _ in range(7)]
    for other in others:
        other.goto("/runs")
    page.get_by_role("textbox", name="Message").fill("ship v2")
    button(page, "Send").dblclick()
    for other in others:
        expect(other.get_by_role("link", name="ship v2")).to_have_count(1)
    others[0].get_by_role("link", name="ship v2").click()
    expect(button(others[0], "Yes")).to_be_visible()
    others[0].close(run_before_unload=True)  # it holds the stream, which must pass to another

    page.get_by_role("textbox", name="Message").fill("half typed")
    button(page, "Yes").dblclick(delay=400)
    expect(page.get_by_text("Ship v2 to production?")).to_be_visible()
    question = re.search(r"Question (\w+),", page.get_by_role("log").inner_text())[1]
    answering = site.spawn("answer", question, "yes")
    expect(page.get_by_text("ship is working…")).to_be_visible()
    (site.root / "released").touch()
    expect(page.get_by_text("Shipped v2")).to_be_in_viewport()
    expect(page.get_by_text("ship is working…")).to_be_hidden()
    expect(page.get_by_role("textbox", name="Message")).to_have_value("half typed")
    expect(others[1].locator(".badge")).to_have_text("done")
    assert answering.wait() == 0


def test_an_upload_with_script_and_an_answer_without(bot):
    bot.start(FLOWS)
    page = bot.tab()
    file = {"name": "<i>.txt", "mimeType": "text/plain", "buffer": "你好".encode("gbk")}
    page.get_by_label("Attach files").set_input_files(file)
    send(page, "echo")
    expect(page.get_by_text("<i>.txt says 你好")).to_be_visible()
    file = {"name": "chart.png", "mimeType": "image/png", "buffer": page.screenshot()}
    page.get_by_label("Attach files").set_input_files(file)
    send(page, "picture")
    expect(page.get_by_alt_text("chart.png")).to_have_js_property("naturalWidth", 1280)
    send(page, "order")  # with no file left over from before
    expect(page.get_by_label("Host")).to_be_visible()

    plain = bot.tab(java_script_enabled=False)
    plain.get_by_label("Host").fill("db1")
    button(plain, "Answer").click()
    expect(plain.get_by_text("Recorded: Host: db1")).to_be_in_viewport()
    expect(page.get_by_text("Ordered db1:22")).to_be_visible()

    other = page.context.new_page()
    other.goto("/runs")
    button(other, "Sign out").click()
    expect(page.get_by_text("You are signed out")).to_be_visible()
    bot.troubles = [text for text in bot.troubles if "401" not in text]


def test_a_file_chosen_while_a_message_is_on_its_way_is_kept(bot):
    bot.start(FLOWS)
    page, held = bot.tab(), []
    page.route("**/chat*", lambda r: held.append(r) if r.request.method == "POST" else r.fallback())
    page.locator("#text").fill("whoami")
    page.keyboard.press("Enter")
    eventually(lambda: page.wait_for_timeout(10) or held)
    file = {"name": "next.txt", "mimeType": "text/plain", "buffer": b"hi"}
    page.get_by_label("Attach files").set_input_files(file)
    held.pop().fallback()
    expect(page.locator("#text")).to_have_value("")
    expect(page.locator("#chosen")).to_have_text("next.txt")


def test_a_file_sent_alone_is_read_or_asked_about(bot):
    bot.start(FLOWS)
    page = bot.tab()
    for name, text, reply in [("a", shop(), "a: 100 errors"), ("b c", "hi", "What should I do")]:
        file = {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        page.get_by_label("Attach files").set_input_files(file)
        send(page, "")
        expect(page.get_by_text(reply)).to_be_visible()
        expect(page.locator("#chosen")).to_have_text("")
    expect(page.get_by_alt_text("timeline.png")).to_have_js_property("naturalWidth", 1080)
    button(page, "echo").click()
    expect(page.get_by_text("b c says hi")).to_be_visible()
