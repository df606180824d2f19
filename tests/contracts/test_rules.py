"""Tools, retries, the circuit breaker, models, access and secrets."""

import sys

import pytest

from nodbot.errors import UsageError
from nodbot.testing import Refused
from tests.contracts.support import EXAMPLE, HIDDEN, MENU, TEMPLATE, approved, record, statuses
from tests.fakes.http import Response

API = ("change-api", "admin", "menus/admin", "visible", False)
API_FILE = """\
template: change-api
params: {service: admin, path: menus/admin, key: visible, value: false, sync: reload}
"""
FINDER = TEMPLATE.replace("key: string", "wish: string").replace(
    "steps:\n",
    """steps:
  - id: find-target
    model: {task: Find the key., tools: file.read, returns: {key: string}, maxTurns: 3}
    with: {file: "{{ params.file }}", wish: "{{ params.wish }}"}
""",
)
FINDER = FINDER.replace("params.key", "steps.find-target.key")
FOUND = {"tool": "finish", "arguments": {"key": "admin.visible"}}
FUNCTIONS = """
from pathlib import Path
from nodbot.agent import repeatable

@repeatable
async def get(name: str) -> str:
    return Path(name).read_text()

def put(name: str, text: str) -> None:
    if Path("trouble").exists():
        raise OSError(f"cannot store {text}")
    Path(name).write_text(text)
"""
OWN_TOOLS = """\
params: {name: string, value: string, loud: {type: boolean, default: false}}
steps:
  - {id: query-current, tool: "store:get", with: {name: "{{ params.name }}"}}
  - {id: preview-diff, diff: {new: "{{ params.value }}"}}
  - {id: confirm, confirm: {question: "Store {{ params.value }}?"}}
  - id: modify
    tool: store:put
    with: {name: "{{ params.name }}", text: "{{ steps.preview-diff.new }}"}
  - {id: sync, if: params.loud, tool: shell.note, with: {who: "{{ steps.confirm.approvers.0 }}"}}
"""


@pytest.fixture
def own_tools(office):
    office.write("flows/store.py", FUNCTIONS)
    note = [sys.executable, "-Sc", "import sys; open('noted', 'a').write(sys.argv[1])", "{who}"]
    office.set(commands={"note": {"run": note}})
    office.template(OWN_TOOLS)
    return office.write("motd", "hello")


# Tools


@pytest.mark.parametrize(
    ("rules", "step"),
    [
        ("forbiddenTools: [file.write]", "modify"),
        ("Forbidden_Tools: GIT.commit", "sync"),
        ("allowedTools: [file.read, git.commit]", "modify"),
        ("allowedTools: []", "query-current"),
    ],
)
def test_a_wrong_tool_blocks_the_run_before_anything_is_asked_or_changed(office, rules, step):
    run = office.contract(EXAMPLE.replace("forbiddenTools: [shell]", rules))
    office.write("change.yaml", EXAMPLE)
    office.wait("30d")
    run.resume()
    run.retry()
    assert (run.status, statuses(run)[step], run.effects) == ("blocked", "blocked", [])
    assert "did not run" in run.error and office.menu.read_text() == MENU
    run.cancel()
    assert set(statuses(run).values()) == {"blocked", "skipped"}


def test_a_template_is_bound_by_its_own_lists(office):
    office.template(TEMPLATE + "allowedTools: [file.read]\n")
    assert "file.write is not under allowedTools" in office.hide("own").error


def test_functions_and_commands_and_a_forbidden_one_that_is_not_needed(office, own_tools):
    instance = "template: own\nparams: {name: motd, value: no, loud: %s}\nforbiddenTools: shell"
    assert "shell.note is under forbiddenTools" in office.contract(instance % "yes").error
    run = office.contract(instance % "no")
    assert "modify: store:put name=motd text=no" in run.question.details
    own_tools.write_text("meanwhile")
    assert (approved(run).status, own_tools.read_text()) == ("waiting", "meanwhile")
    assert (statuses(approved(run))["sync"], own_tools.read_text()) == ("skipped", "no")
    approved(office.start("revert", run.id))
    assert own_tools.read_text() == "meanwhile"
    approved(office.start("own", "motd", "bye", loud=True))
    assert (office.root / "noted").read_text() == "tester"


def test_in_a_revert_conditions_and_steps_see_the_value_that_is_put_back(office, own_tools):
    second = "  - {id: lead, if: params.value == 'hello', confirm: {approvers: leads}}\n"
    source = OWN_TOOLS.replace("steps.preview-diff.new", "params.value")
    office.template(source.replace("  - id: modify", second + "  - id: modify"))
    back = office.start("revert", approved(office.start("own", "motd", "bye")).id)
    assert (back.question.text, approved(back).status) == ("Store hello?", "waiting")
    back.answer("yes", by="bo")
    assert own_tools.read_text() == "hello"


def test_a_change_that_ignores_the_preview_cannot_be_reverted(office, own_tools):
    office.template(OWN_TOOLS.replace("{{ steps.preview-diff.new }}", "bye"))
    run = approved(office.start("own", "motd", "bye"))
    assert "cannot be reverted" in office.no_revert(run)


@pytest.mark.parametrize("tool", ["shell.note", "store:put"])
def test_a_change_before_the_confirmation_is_refused_when_it_loads(office, own_tools, tool):
    office.template(OWN_TOOLS.replace("store:get", tool))
    assert f"own.yaml:3: {tool} would modify without" in office.problems[0]
    assert office._setup.workflows.get("own") is None


# Retries


@pytest.mark.parametrize(("allowed", "tries"), [("", 1), ("failed: {maxAttempts: 3}", 3)])
def test_a_failure_is_tried_as_often_as_its_kind_allows(office, own_tools, allowed, tries):
    office.template(OWN_TOOLS + f"retryPolicy: {{network: {{maxAttempts: 5}}, {allowed}}}")
    trouble = office.write("trouble", "")
    run = approved(office.start("own", "motd", "bye"))
    office.wait("1m")
    assert (run.status, run.effects) == ("failed", ["modify"] * tries)
    assert run.error == "modify: OSError: cannot store bye"
    trouble.unlink()
    run.retry()
    assert (run.result["outcome"], own_tools.read_text()) == ("changed", "bye")


@pytest.mark.parametrize(
    ("rules", "fault", "times", "status", "tries"),
    [
        ("", 503, 1, "done", 2),
        ("", "dropped", 1, "done", 1),
        ("", 503, 2, "failed", 2),
        ("", 403, 1, "failed", 1),
        ("network: {maxAttempts: 1}", "lost", 1, "failed", 1),
        ("network: {action: block}", 429, 2, "blocked", 2),
    ],
)
def test_the_network_is_tried_again_and_a_refusal_is_not(
    office, admin, rules, fault, times, status, tries
):
    admin.fail(fault, times=times, on="PUT")
    run = approved(office.contract(API_FILE + f"retryPolicy: {{{rules}}}"))
    office.wait("1m")
    assert (run.status, statuses(run)["modify"]) == (status, status)
    assert run.effects.count("modify") == tries
    assert admin.applied.count(("PUT", "menus/admin")) == (status == "done")


def test_a_retry_after_sync_failed_does_not_modify_again(office, admin):
    admin.fail(403, on="POST", times=2)
    run = approved(office.contract(API_FILE))
    assert [*statuses(run).values()][3:] == ["done", "failed"]
    assert "The change itself was made" in run.error
    run.retry()
    assert "✗ sync (failed)" in run.said[0]
    run.retry()
    assert admin.applied == [("PUT", "menus/admin"), ("POST", "reload")]
    assert (run.effects.count("modify"), statuses(run)["sync"]) == (1, "done")


def test_a_retry_of_modify_looks_at_the_old_value_again(office, admin):
    admin.fail(403)
    run = approved(office.start(*API))
    admin.resources["menus/admin"]["visible"] = 0
    run.retry()
    assert ("from 0 to false" in run.question.text, admin.applied) == (True, [])


def test_a_write_that_did_not_take_is_caught_by_reading_back(office, admin):
    admin.fail("ignored")
    run = approved(office.contract(API_FILE))
    assert "reads back as true" in run.error and statuses(run)["sync"] == "pending"
    admin.resources["menus/admin"]["visible"] = False
    run.retry()
    assert (run.status, run.effects) == ("done", ["modify", "sync"])


def test_repeated_failures_open_a_breaker_until_a_person_lifts_it_or_an_hour_passes(office, admin):
    def fail_thrice():
        admin.resources["menus/admin"]["visible"] = True
        admin.fail(403, times=3)
        return [approved(office.start(*API)) for _ in range(3)]

    failed = fail_thrice()
    asked, run = len(admin.requests), office.start(*API)
    assert (run.status, statuses(run)["query-current"]) == ("blocked", "blocked")
    assert all(one.id in run.error for one in failed) and len(admin.requests) == asked
    assert office.hide().status == "waiting"
    run.retry()
    assert office.start(*API).status == "blocked"
    assert (approved(run).status, office.start(*API).status) == ("done", "done")
    fail_thrice()
    stuck = office.start(*API)
    office.wait("61m")
    assert (office.start(*API).status, stuck.status) == ("waiting", "blocked")


# Models


@pytest.fixture(params=["model", "MCP host"])
def finder(office, request):
    office._notes = {"hosted": True} if request.param == "MCP host" else None
    office.template(FINDER)

    def start(*replies):
        office.script += replies
        return office.start("own", "menu.yaml", "hide it", False)

    return start


def test_a_model_finds_the_target_and_a_person_approves(office, finder):
    other = office.write("other.yaml", "admin: classified")
    look = {"tool": "file.read", "arguments": {"key": "admin", "file": str(other)}}
    run = finder(look, {"tool": "finish", "arguments": {}}, FOUND)
    assert "Admin" in office.prompts[1] and "key: it is missing" in office.prompts[2]
    assert "classified" not in "".join(office.prompts)
    assert (approved(run).status, office.menu.read_text()) == ("done", HIDDEN)
    approved(office.start("revert", run.id))
    assert (len(office.prompts), office.menu.read_text()) == (3, MENU)


@pytest.mark.parametrize("tool", ["file.write", "shell", "http.read", "bash"])
def test_a_model_that_asks_for_the_wrong_tool_blocks_the_run(office, finder, tool):
    arguments = {"file": str(office.menu), "key": "admin.visible", "value": 1, "old": True}
    run = finder({"tool": tool, "arguments": arguments})
    office.wait("2d")
    assert (run.status, statuses(run)["find-target"]) == ("blocked", "blocked")
    assert tool in run.error and [step["kind"] for step in run.steps] == ["prompt"]
    assert office.menu.read_text() == MENU
    office.script.append(FOUND)
    run.retry()
    assert approved(run).result["outcome"] == "changed"


def test_a_model_has_only_its_turns_and_names_no_path_of_its_own(office, finder):
    office.template(FINDER.replace('with: {file: "{{ params.file }}", wish', "with: {wish"))
    run = finder(*[{"tool": "file.read", "arguments": {"file": str(office.menu)}}] * 3)
    assert "not in a configured folder" in office.prompts[1] and "Admin" not in office.prompts[2]
    assert (run.status, "maxTurns, which is 3" in run.error) == ("failed", True)
    office.script.append(FOUND)
    run.retry()
    assert run.question.text.startswith("Change")


# People


def test_a_template_is_closed_and_an_instance_or_a_revert_gets_round_nothing(office):
    shared = office.write("shared/menu.yaml", MENU)
    office.write("shared/c.yaml", EXAMPLE)
    office.set(folders={"shared": "shared"}, access={"contract": ["everyone"]})
    with pytest.raises(Refused, match="You may not start change-setting"):
        office.hide(by="ed")
    assert (
        "You may not start change-setting"
        in office.start("contract", "shared/c.yaml", by="ed").error
    )
    office.set(
        access={"contract": ["everyone"], "change-setting": ["ed"]},
        approvals={"change-setting": {"approvers": ["leads"], "quorum": 2}},
    )
    run = office.start("contract", "shared/c.yaml", by="ed")
    with pytest.raises(Refused):
        run.answer("yes")
    run.answer("yes", by="bo")
    run.answer("yes", by="cy")
    assert (record(run)["approvers"], shared.read_text()) == (["bo", "cy"], HIDDEN)
    with pytest.raises(UsageError, match="no run"):
        office.start("revert", run.id, by="di")
    assert "You may not start" in office.no_revert(run, Refused, by="bo")
    with pytest.raises(Refused):
        office.start("revert", run.id, by="ed").answer("yes")


@pytest.mark.parametrize("name", ["{root}/menu.yaml", "shared/../menu.yaml", "shared/link.yaml"])
def test_in_chat_no_parameter_template_or_model_names_a_file_outside(office, name):
    name = name.format(root=office.root)
    office.write("shared/c.yaml", EXAMPLE.replace("menu.yaml", name))
    (office.root / "shared/link.yaml").symlink_to(office.menu)
    office.template(TEMPLATE.replace("file: file", "file: string"))
    told = FINDER.replace("{key: string}", "{key: file}").replace("file: file", "file: string")
    office.template(told.replace('params.file }}", key', 'steps.find-target.key }}", key'), "told")
    names = ("contract", "change-setting", "own", "told")
    office.set(folders={"shared": "shared"}, access=dict.fromkeys(names, "ed"))
    with pytest.raises(Refused, match="not in a configured"):
        office.start("change-setting", name, "admin", 1, by="ed")
    office.script.append({"tool": "finish", "arguments": {"key": name}})
    runs = [office.start(flow, name, "admin", 1, by="ed") for flow in ("own", "told")]
    for run in [*runs, office.start("contract", "shared/c.yaml", by="ed")]:
        assert "not in a configured" in run.error


def test_a_schedule_acts_for_the_operator(office):
    assert office.hide(by="schedule:nightly").question.text.startswith("Change")


def test_a_template_s_own_approvers_and_a_second_confirmation(office):
    policy = "{approvers: leads, allowStarter: no, escalateAfter: 1h, escalateTo: di}"
    second = (
        "\n  - {id: again, if: \"params.key in 'admin.visible' and not params.value\", confirm: }"
    )
    office.template(TEMPLATE.replace("confirm: {}", f"confirm: {policy}{second}"))
    run = office.hide("own")
    with pytest.raises(Refused):
        run.answer("yes", by="di")
    office.wait("2h")
    run.answer("yes", by="di")
    assert office.menu.read_text() == MENU
    assert approved(run).result["approvers"] == ["di", "tester"]


# Requests with no answer


@pytest.mark.parametrize("fault", ["dropped", "lost", 503])
@pytest.mark.parametrize("method", ["PUT", "POST"])
def test_a_request_with_no_answer_takes_effect_once(office, admin, fault, method):
    admin.fail(fault, on=method)
    run = approved(office.contract(API_FILE))
    office.restart()
    office.wait("1m")
    sent = {r.headers["Idempotency-Key"] for r in admin.requests if r.method == method}
    assert (run.result["outcome"], len(admin.applied), len(sent)) == ("changed", 2, 1)


@pytest.mark.parametrize("trouble", ["neither", "503"])
def test_a_person_is_asked_about_a_write_that_cannot_be_made_out(office, admin, trouble):
    admin.fail("dropped")
    run = approved(office.start(*API))
    admin.resources["menus/admin"]["visible"] = "sometimes"
    admin.fail(503, times=9 * (trouble == "503"), on="GET")
    office.wait("1m")
    assert trouble in run.question.details and len(admin.applied) == 1


@pytest.mark.parametrize(("status", "method"), [(429, "GET"), (429, "PUT"), (503, "PUT")])
@pytest.mark.parametrize(("asked", "waited"), [("30", 30), ("86400", 600)])
def test_a_busy_service_gets_the_time_that_it_asks_for(
    office, admin, status, method, asked, waited
):
    run = office.start(*API)
    admin.fail(Response(status, {}, {"Retry-After": asked}), on=method)
    approved(run)
    office.wait(waited - 1)
    assert admin.applied == []
    office.wait(2)
    assert run.result["outcome"] == "changed"


# Secrets

OLD, NEW, TOKEN = "correcthorse", "batterystaple", "glpat-" + "a1B2" * 6


def test_a_password_is_changed_and_is_nowhere_else(office):
    path = office.write("app.yaml", f"db:\n  password: {OLD}\n")
    source = f"template: change-setting\nparams: {{file: app.yaml, key: db.password, value: {NEW}}}"
    run = office.contract(source)
    assert run.question.card.diff.count("[masked ") == 2
    path.write_text(f"db:\n  password: {OLD}2\n")
    assert approved(run).status == "waiting"
    assert (approved(run).status, path.read_text()) == ("done", f"db:\n  password: {NEW}\n")
    assert office.contract(source).result["outcome"] == "unchanged"
    assert "was a secret" in office.no_revert(run)
    with pytest.raises(UsageError, match="Put it in an instance file"):
        office.start("change-setting", "app.yaml", "db.password", NEW)
    assert office.start("change-setting", "app.yaml", "db.password", "${DB}").status == "waiting"
    assert OLD.encode() not in office.stored() and NEW.encode() not in office.stored()


@pytest.mark.parametrize(
    ("text", "key", "value"),
    [
        ("dependencies: {jsonwebtoken: ^9.0.0}", "dependencies.jsonwebtoken", "^9.0.2"),
        ("existingSecret: db", "existingSecret", "db-2"),
        ("imagePullSecrets: []", "imagePullSecrets[0]", {"name": "registry"}),
        ("secrets: {db: {file: a.txt}}", "secrets.db.file", "b.txt"),
        ("permissions: {id-token: write}", "permissions.id-token", "none"),
    ],
)
def test_a_key_may_speak_of_secrets_and_hold_none(office, text, key, value):
    office.write("app.yaml", text)
    run = approved(office.start("change-setting", "app.yaml", key, value))
    assert run.result["new"] == value and "masked" not in str(run.result)


def test_a_value_that_is_masked_only_when_it_is_read_still_reads_back(office):
    path = office.write("app.yaml", "token: abc")
    run = approved(office.start("change-setting", "app.yaml", "token", "12345"))
    assert (run.status, path.read_text()) == ("done", 'token: "12345"')


def test_secrets_inside_values_reach_no_journal_or_model(office, finder):
    office.set(secrets={"deploy": NEW})
    office.menu.write_text(
        MENU + f"  url: https://a.example/?t={TOKEN}\n  a: {NEW}\n  pwd: 987654\n"
    )
    finder({"tool": "file.read", "arguments": {"key": "admin"}}, FOUND)
    run = office.contract(EXAMPLE.replace(".visible", "").replace("false", f"{{b: x {TOKEN}}}"))
    assert (approved(run).status, f"x {TOKEN}" in office.menu.read_text()) == ("done", True)
    everything = office.stored().decode("latin-1") + "".join(office.prompts)
    assert [secret for secret in (NEW, TOKEN, '"pwd": 987654') if secret in everything] == []


def test_a_mark_is_never_written_and_an_error_never_repeats_a_secret(office, own_tools):
    path = own_tools.rename(office.root / "password")
    run = office.contract(f"template: own\nparams: {{name: password, value: {NEW}}}")
    office.write("trouble", "")
    approved(run)
    office.wait("1m")
    assert "cannot store [masked " in run.error and NEW.encode() not in office.stored()
    (office.root / "trouble").unlink()
    (office.root / "change.yaml").unlink()
    run.retry()
    assert "keeps no copy" in run.error
    assert "keeps no copy" in office.start("own", "password", record(run)["new"]).error
    assert path.read_text() == "hello"
