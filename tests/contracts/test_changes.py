"""The shipped templates from start to end, against real files, git and a loopback admin API."""

import copy

import pytest

from nodbot.errors import UsageError
from nodbot.store import Journal
from nodbot.testing import Refused
from nodbot.tools import commits
from nodbot.tools.documents import saving
from tests.contracts.support import (
    EXAMPLE,
    HIDDEN,
    MENU,
    RESOURCES,
    TEMPLATE,
    approved,
    record,
    statuses,
)
from tests.support import Checkout

STEPS = ["query-current", "preview-diff", "confirm", "modify", "sync"]
API = ("change-api", "admin", "menus/admin", "visible", False)
GRANT = ("grant-permission", "admin", "mei", "export")


@pytest.fixture
def git(office):
    checkout = Checkout(office.root)
    checkout.commit("First")
    return checkout


def test_the_example_changes_one_key_and_says_why_git_is_skipped(office):
    run = office.contract()
    assert run.question.text == "Change menu.yaml › admin.visible from true to false?"
    assert (run.question.card.diff, office.menu.read_text()) == ("-true\n+false\n", MENU)
    assert list(statuses(run).values()) == ["done", "done", "running", *["pending"] * 3]
    run.answer("yes", comment="go")
    assert (office.menu.read_text(), run.result["outcome"]) == (HIDDEN, "changed")
    found = record(run)
    assert (found["old"], found["new"], found["approvers"]) == (True, False, ["tester"])
    assert (found["forbiddenTools"], found["answers"][0]["comment"]) == (["shell"], "go")
    assert statuses(run) == dict.fromkeys(STEPS[:4], "done") | {"sync": "skipped", "tag": "skipped"}
    assert all("is not in git" in step["note"] for step in found["steps"][4:])
    [card] = run.said
    assert "✓ modify (done)" in card and "is not in git" in card


def test_in_a_checkout_the_change_is_committed_and_tagged(office, git):
    run = office.contract()
    assert f"name=change/{run.id} commit=<from sync>" in run.question.details
    run.answer("yes")
    assert git.git("show", f"change/{run.id}:menu.yaml") + "\n" == HIDDEN
    assert "Approved-by: tester" in git.git("log", "-1")
    assert set(statuses(run).values()) == {"done"}


def test_the_api_is_changed_and_then_told(office, admin):
    run = approved(office.start(*API, sync="cache/flush", method="patch"))
    assert admin.applied == [("PATCH", "menus/admin"), ("POST", "cache/flush")]
    assert admin.resources["menus/admin"] == {"visible": False, "title": "Admin"}
    assert statuses(run) == dict.fromkeys(STEPS, "done")


def test_a_permission_is_granted_and_reverted_and_others_stay(office, admin):
    run = office.start(*GRANT)
    assert run.question.text == "Add export to admin › users/mei › permissions?"
    assert run.question.card.diff == ' "read"\n+"export"\n'
    held = admin.resources["users/mei"]["permissions"]
    held.append("write")
    run.answer("yes")
    assert admin.resources["users/mei"]["permissions"] == ["read", "write", "export"]
    assert office.start(*GRANT).result["outcome"] == "unchanged"
    back = office.start("revert", run.id)
    assert back.question.text.startswith("Remove export from")
    approved(back)
    approved(office.start(*GRANT[:3], "read", revoke=True))
    assert admin.resources["users/mei"]["permissions"] == ["write"]


def test_the_same_value_a_dry_run_and_a_no_change_nothing(office):
    same = office.contract(EXAMPLE.replace("false", "true"))
    dry, declined = office.contract(dry_run=True), office.hide()
    declined.answer("no")
    runs = [same, dry, office.hide(dry_run=True), declined]
    assert [r.result["outcome"] for r in runs] == ["unchanged", *["previewed"] * 2, "declined"]
    assert [(r.effects, statuses(r)["modify"]) for r in runs] == [([], "skipped")] * 4
    assert "-true\n+false" in dry.said[1] and record(declined)["approvers"] == []
    assert office.menu.read_text() == MENU


@pytest.mark.parametrize("kind", ["file", "api", "grant"])
def test_a_target_that_changed_after_its_preview_is_asked_about_again(office, admin, kind):
    run = office.hide() if kind == "file" else office.start(*(API if kind == "api" else GRANT))
    first = run.question.id
    office.menu.write_text(MENU.replace("true", "hidden"))
    admin.resources["menus/admin"]["visible"] = "hidden"
    admin.resources["users/mei"]["permissions"].append("export")
    run.answer("yes")
    assert admin.applied == [] and "hidden" in office.menu.read_text()
    if kind == "grant":  # someone else has made the very change
        assert (run.result["outcome"], run.result["approvers"]) == ("unchanged", [])
        return
    assert run.question.id != first and "-hidden" in run.question.card.diff.replace('"', "")
    assert "changed after the last preview" in run.question.details
    with pytest.raises(Refused):
        run.answer("yes", question=first)
    assert (approved(run).result["old"], record(run)["old"]) == ("hidden", "hidden")


def test_a_target_that_keeps_changing_stops_the_run_until_it_is_retried(office):
    run = office.contract(EXAMPLE + "retryPolicy: {conflict: {maxAttempts: 2, action: block}}")
    for number in range(2):
        office.menu.write_text(MENU.replace("true", str(number)))
        run.answer("yes")
    assert (run.status, statuses(run)["modify"]) == ("blocked", "blocked")
    assert "each of its 2 previews" in run.error
    run.retry()
    assert (approved(run).result["old"], office.menu.read_text()) == (1, HIDDEN)


class Killed(BaseException):
    pass


def die(*given):
    raise Killed


@pytest.mark.parametrize("kind", ["file", "api", "grant"])
def test_a_kill_before_any_entry_of_the_journal_repeats_no_effect(office, admin, kind, monkeypatch):
    """So after every step, and between each effect and its record."""
    left, append = [-1], Journal.append

    def dying(journal, entry, length=None):
        left[0] -= entry["type"] != "answer"
        if left[0] == 0:
            left[0] = -1
            raise Killed
        append(journal, entry, length)

    def survive(order):
        try:
            order()
        except Killed:
            office.restart()
            office.run(latest()).resume()

    def latest():
        return max(office._engine.store.histories(), key=lambda history: history.started).id

    monkeypatch.setattr(Journal, "append", dying)
    if kind == "file":
        git = Checkout(office.root)
        first = git.commit("First")
    args = {"file": ("change-setting", "menu.yaml", "admin.visible", False), "api": API}
    args, more = args.get(kind, GRANT), {} if kind == "file" else {"sync": "reload"}
    for moment in range(1, 100):
        admin.resources, admin.applied, left[0] = copy.deepcopy(RESOURCES), [], moment
        office.wait(1)
        survive(lambda: office.start(*args, **more))
        run = office.run(latest())
        survive(lambda: run.answer("yes"))  # noqa: B023
        assert (run.result["outcome"], set(statuses(run).values())) == ("changed", {"done"})
        if kind == "file":
            assert git.git("rev-parse", f"change/{run.id}^") == first
            assert office.menu.read_text() == HIDDEN
            git.git("reset", "-q", "--hard", first)
        else:
            assert [method for method, _ in admin.applied] == ["PUT", "POST"]
        if left[0] > 0:
            break
    assert 12 < moment < 99


@pytest.mark.parametrize("edit", ["deleted", "broken", "edited"])
def test_a_run_keeps_its_template(office, edit):
    path = office.template(TEMPLATE)
    runs = [office.hide("own"), office.contract(EXAMPLE.replace("change-setting", "own"))]
    (office.root / "change.yaml").unlink()
    other = TEMPLATE.replace("{{ params.value }}", "evil").replace("value: any", "more: any")
    path.unlink() if edit == "deleted" else path.write_text(other + "\t" * (edit == "broken") + "#")
    office.set()
    assert approved(runs[0]).result["outcome"] == "changed"
    assert approved(office.start("revert", runs[0].id)).result["new"] is True
    assert (approved(runs[1]).result["outcome"], office.menu.read_text()) == ("changed", HIDDEN)


def test_a_revert_warns_of_later_changes_and_removes_a_key_that_was_added(office, git):
    run = office.start("change-setting", "menu.yaml", "admin.icon", "cog")
    assert "will be added" in run.question.details
    assert "has not ended" in office.no_revert(run)
    assert record(approved(run))["existed"] is False
    office.menu.write_text(office.menu.read_text().replace("cog", "gear"))
    back = office.start("revert", run.id.upper())
    assert "has been changed since" in back.question.details
    assert (record(approved(back))["run"]["reverts"], office.menu.read_text()) == (run.id, MENU)
    assert git.git("log", "-1", "--format=%s").startswith("chore: revert admin.icon")
    again = office.start("revert", run.id)
    assert again.result["outcome"] == "unchanged"
    assert "changed nothing" in office.no_revert(again)
    assert "no contract" in office.no_revert(office.start("digit-sum", 1))


def test_a_cancel_after_a_kill_in_the_commit_leaves_nothing_in_the_checkout(office, monkeypatch):
    (git := Checkout(office.root)).commit("First")
    run = office.start("change-setting", "menu.yaml", "admin.visible", False)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(commits, "move_branch", die)
        patch.setattr(commits, "release", lambda checkout: None)
        run.answer("yes")
    assert git.git("for-each-ref", "refs/nodbot")
    run.cancel()
    assert (run.status, git.git("for-each-ref", "refs/nodbot")) == ("cancelled", "")


def test_nor_does_one_after_a_kill_in_the_write(office):
    run = office.hide()
    (spare := saving.spare_of(office.menu)).write_text(HIDDEN)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
        patch.setattr(saving, "save", die)
        run.answer("yes")
    run.cancel()
    assert (run.status, spare.exists(), office.menu.read_text()) == ("cancelled", False, MENU)


def test_a_cancel_and_an_expiry_are_on_the_record(office):
    cancelled, expired = office.hide(), office.hide()
    cancelled.cancel()
    office.wait("8d")
    assert [*statuses(cancelled).values()][2:] == ["skipped"] * 4
    assert [*statuses(expired).values()][2:4] == ["failed", "pending"]
    expired.retry()
    assert approved(expired).result["outcome"] == "changed"


@pytest.mark.parametrize(
    ("key", "written", "meant"),
    [
        ("version", "1.10", "1.10"), ("version", "2", "2"), ("title", "no", "no"),
        ("title", "007", "007"), ("title", "false", False), ("visible", "no", False),
        ("visible", "Off", False), ("visible", "'no'", "no"), ("visible", "null", None),
        ("title", "管理", "管理"), ("icon", "1.5", 1.5), ("icon", "[a, 1]", ["a", 1]),
        ("title", "'{{ params.key }} {% x %}'", "{{ params.key }} {% x %}"),
    ],
)  # fmt: skip
def test_a_value_is_read_as_the_old_one_suggests(office, key, written, meant):
    source = EXAMPLE.replace("visible", key).replace("false", written)
    found = record(office.contract(source, dry_run=True))["new"]
    assert (found, type(found)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("visible", "false", False), ("visible", "no", False), ("version", "1.10", "1.10"),
        ("icon", "3", 3), ("icon", '"3"', "3"), ("icon", '{"a": [1]}', {"a": [1]}),
        ("icon", "NaN", "NaN"), ("title", " two words", " two words"),
    ],
)  # fmt: skip
def test_so_is_one_that_was_typed(office, key, typed, meant):
    run = office.start("change-setting", "menu.yaml", f"admin.{key}", typed, dry_run=True)
    assert (run.result["new"], type(run.result["new"])) == (meant, type(meant))


def test_a_version_is_not_rounded_because_the_old_one_was_bare(office):
    office.write("ci.yml", "python: 3.9\n")
    run = office.start("change-setting", "ci.yml", "python", "3.10")
    assert """text is written '"3.10"'""" in run.error
    for typed, meant in (('"3.10"', "3.10"), ("3.11", 3.11), ("1e3", 1000)):
        run = office.start("change-setting", "ci.yml", "python", typed, dry_run=True)
        assert run.result["new"] == meant


def test_a_number_that_may_be_text_is_not_guessed_at(office):
    run = office.contract(EXAMPLE.replace("visible", "icon").replace("false", "1.10"))
    assert "1.10 could be text or the number 1.1. Put it in quotes" in run.error
    assert statuses(run)["preview-diff"] == "failed"
    with pytest.raises(UsageError, match="There is no file"):
        office.start("change-setting", "none.yaml", "a", 1)


def test_nobody_is_asked_about_a_change_that_cannot_be_written(office):
    office.write("a.toml", "limit = 1")
    run = office.start("change-setting", "a.toml", "limit", "null")
    assert "TOML has no null" in run.error and statuses(run)["preview-diff"] == "failed"


def test_a_value_cannot_hide_on_the_card(office):
    run = office.start("change-setting", "menu.yaml", "admin.title", "Ad\u202emin\n+x")
    assert run.question.card.diff == '-Admin\n+"Ad\\u202emin\\n+x"\n'


def test_a_file_is_looked_for_beside_the_instance_and_then_here(office):
    beside = office.write("sub/menu.yaml", MENU)
    instance = office.write("sub/change.yaml", EXAMPLE)
    approved(office.start("contract", str(instance)))
    assert (beside.read_text(), office.menu.read_text()) == (HIDDEN, MENU)
    beside.unlink()
    approved(office.start("contract", "sub/change.yaml"))
    assert office.menu.read_text() == HIDDEN
