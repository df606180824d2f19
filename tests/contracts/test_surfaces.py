"""The terminal, with real processes; chat; the HTTP API; and an MCP host."""

import signal

from ruamel.yaml import YAML

from nodbot.cards import card_text
from nodbot_handlers.requests import Upload
from tests.contracts.support import EXAMPLE, HIDDEN, MENU, RESOURCES, TEMPLATE
from tests.contracts.test_rules import FINDER
from tests.fakes.admin import TOKEN, Admin
from tests.fakes.slack import LEAD, FakeSlack
from tests.fakes.wecom_robot import FakeRobot
from tests.mcp.hosts import InMemory
from tests.slack import hosting as slack
from tests.support import eventually
from tests.test_router import Chat
from tests.web import hosting as web
from tests.wecom import hosting as wecom


def test_the_example_with_no_settings_and_an_answer_from_another_folder(site, tmp_path):
    site.config.unlink()
    del site.env["NODBOT_CONFIG"]
    (menu := tmp_path / "menu.yaml").write_text(MENU)
    (tmp_path / "c.yaml").write_text(EXAMPLE)
    asked = site("run", "contract", "c.yaml", "--json", cwd=tmp_path)
    assert (asked.code, asked.json["status"], menu.read_text()) == (3, "waiting", MENU)
    done = site("answer", asked.json["question"]["id"], "yes")
    assert (done.code, menu.read_text(), done.out.count("modify")) == (0, HIDDEN, 1)
    record = YAML(typ="safe").load(site("show", asked.json["id"], "--yaml").out)
    assert (record["old"], record["new"], record["approvers"]) == (True, False, ["tester"])


def test_check_names_the_file_the_line_and_the_fix(site):
    (site.flows / "good.yaml").write_text(TEMPLATE)
    (site.flows / "broken.yaml").write_text(TEMPLATE.replace("confirm: {}", "confirm: {qourum: 2}"))
    (site.flows / "lost.yaml").write_text(TEMPLATE + "  - {id: sync, tool: shell.reload}")
    (site.flows / "stuck.yaml").write_text(TEMPLATE + "forbiddenTools: file.write")
    done = site("check")
    assert done.code == 1 and "✓ good.yaml" in done.text
    assert "broken.yaml:9: There is no key qourum. Did you mean quorum?" in done.text
    assert "lost.yaml:12: There is no tool shell.reload" in done.text
    assert "stuck.yaml:11: file.write is under forbiddenTools" in done.text
    (site.root / "menu.yaml").write_text(MENU)
    (site.root / "a.yaml").write_text(EXAMPLE)
    (site.root / "b.yaml").write_text(EXAMPLE.replace("shell", "file.write"))
    found = site("check", "a.yaml", "b.yaml", "c.yaml", "--json").json
    assert [one["status"] for one in found[:3]] == ["ok", "problem", "problem"]
    assert found[1]["text"].startswith("b.yaml:3: file.write is under forbiddenTools")


def test_sigkill_in_the_middle_of_modify_and_of_sync(site):
    with Admin(RESOURCES) as admin:
        url = admin.settings["url"]
        site.settings(f'[services.admin]\nurl = "{url}"\ntoken = "{TOKEN}"\nidempotent = true')
        asked = site(
            "grant-permission", "admin", "mei", "export", "--sync", "reload", "--json"
        ).json
        running = []
        for method in ("PUT", "POST"):
            admin.fail(lambda: eventually(lambda: running).pop().kill(), on=method)
        for words in (("approve", asked["question"]["id"]), ("resume", asked["id"])):
            running.append(process := site.spawn(*words))
            assert process.wait() == -signal.SIGKILL
        assert site("resume", asked["id"], "--json").json["result"]["outcome"] == "changed"
        assert admin.applied == [("PUT", "users/mei"), ("POST", "reload")]
        assert admin.resources["users/mei"]["permissions"] == ["read", "export"]


def test_an_upload_in_chat_has_one_live_card_a_record_and_a_way_back(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.settings("""
        [repos.shop]
        path = "shop"
        [access]
        contract = "everyone"
        change-setting = "everyone"
    """)
    (site.root / "shop").mkdir()
    (menu := site.root / "shop/menu.yaml").write_text(MENU)
    chat = Chat(site)
    run = chat.type("", uploads=[Upload("c.yaml", lambda: [EXAMPLE.encode()])])
    history = chat.history(chat.type("yes"))
    [card] = [m.entry["card"] for m in history.messages.values() if m.entry["type"] == "say"]
    assert (history.id, menu.read_text()) == (run.run, HIDDEN)
    shown = chat.type(f"show {run.run} —yaml")
    assert shown.private and YAML(typ="safe").load(card_text(shown.card))["new"] is False
    chat.type(card["buttons"][0]["command"])
    chat.type("yes")
    assert menu.read_text() == MENU
    assert chat.result("change-setting menu.yaml admin.version 1.10 --dry-run")["new"] == "1.10"


def test_an_mcp_host_gets_a_typed_tool_and_can_neither_approve_nor_pick_a_tool(site, monkeypatch):
    (site.flows / "own.yaml").write_text(FINDER)
    (menu := site.root / "menu.yaml").write_text(MENU)
    server = InMemory(site, monkeypatch)
    try:
        host = server()
        schema = host.tools()["own"].input_schema
        assert schema["required"] == ["file", "wish", "value"]
        assert schema["properties"]["dry_run"]["type"] == "boolean"
        task = host("own", file="menu.yaml", wish="hide it", value=False)
        blocked = host.go(task, {"tool": "file.write", "arguments": {"key": "admin", "old": 1}})
        assert server.history(blocked).status == "blocked" and "wrong tool" in blocked.text
        asked = host("change-setting", file="menu.yaml", key="admin.visible", value=False)
        host("continue_run", run_id=asked.run_id, step=1, input=True)
        assert (server.history(asked).status, menu.read_text()) == ("waiting", MENU)
    finally:
        server.stop()


PLACES = '[folders]\nsite = "."\n[access]\nchange-setting = "mei"'


def test_where_messages_cannot_be_edited_the_card_comes_only_when_the_run_rests(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    monkeypatch.setattr("nodbot_handlers.wecom.sending.BETWEEN_UPDATES", 0)
    (menu := site.root / "menu.yaml").write_text(MENU)
    with FakeRobot() as fake:
        robot = wecom.Bot(site, fake)
        try:
            robot(settings=wecom.PEOPLE + PLACES)
            for text in ("change-setting site/menu.yaml admin.visible false", "yes"):
                fake.dm(text)
                robot.delivered()
        finally:
            robot.stop()
    cards = [message.text for message in fake.messages if "preview-diff" in (message.text or "")]
    assert (["▶ confirm" in card for card in cards], menu.read_text()) == ([True, False], HIDDEN)


def test_on_slack_a_lead_is_asked_again_about_a_value_that_moved(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    (menu := site.root / "menu.yaml").write_text(MENU)
    policy = '\n[approvals.change-setting]\napprovers = "leads"'
    with FakeSlack() as fake:
        bot = slack.Bot(site, fake)
        try:
            bot("", settings=slack.PEOPLE + PLACES + policy)
            fake.mention("change-setting site/menu.yaml admin.title “R&amp;D”")
            fake.wait_for('from Admin to "R&D"?')
            assert "is for leads" in fake.click("Yes").reply
            menu.write_text(MENU.replace("Admin", "Staff"))
            fake.click("Yes", LEAD)
            fake.wait_for('from Staff to "R&D"?')
            fake.click("Yes", LEAD)
            assert fake.wait_for("tag (skipped)").buttons == ["Revert"]
        finally:
            bot.stop()
    assert (len(fake.find("preview-diff")), menu.read_text()) == (1, MENU.replace("Admin", '"R&D"'))


def test_only_the_operator_names_the_bot_s_own_files(site, monkeypatch):
    monkeypatch.setenv("NODBOT_STATE", str(site.state))
    site.settings('[folders]\nsite = "."\n[access]\nchange-setting = "everyone"')
    (site.flows / "own.yaml").write_text(TEMPLATE)
    (site.flows / "menu.yaml").write_text(MENU)
    chat = Chat(site)
    assert chat.result("change-setting site/flows/menu.yaml a 1 --dry-run")["new"] == 1
    journal = next(site.state.rglob("*.json")).relative_to(site.root)
    for name in ("nodbot.toml", "flows/own.yaml", journal):
        reply = chat.type(f"change-setting site/{name} a 1")
        assert "only the operator" in card_text(reply.card)
    assert site("run", "change-setting", str(site.config), "language", "zh", "--dry-run").code == 0


def test_a_template_is_a_route_of_the_api(site, monkeypatch):
    (site.root / "menu.yaml").write_text(MENU)
    args = {"file": "site/menu.yaml", "key": "admin.visible", "value": False, "dry-run": True}
    body = {"workflow": "change-setting", "args": args}
    with web.Web(site, monkeypatch) as server:
        server("", web.PEOPLE + PLACES)
        assert server.client(web.LEAD).post("/api/runs", json=body).status_code == 403
        mei = server.client(web.MEI)
        where = mei.post("/api/runs", json=body).headers["location"]
        assert eventually(lambda: mei.get(where).json()["result"])["outcome"] == "previewed"
