"""An approval holds for the item that was shown, and a revert gives back what was written."""

import pytest

from nodbot.tools.contracts import actions
from nodbot.tools.documents import saving
from tests.contracts.support import approved, record, statuses
from tests.fakes.http import Response
from tests.support import Checkout

MEI, KAI = (f"- name: {name}\n  admin: false\n" for name in ("mei", "kai"))
WEB, JOBS = (
    f"---\nkind: Deployment\nmetadata: {{name: {name}}}\nspec: {{replicas: 1}}\n"
    for name in ("web", "jobs")
)
PROMOTE = ("change-setting", "users.yaml", "[0].admin", True)


def test_another_document_at_the_index_is_asked_about_again(office):
    path = office.write("all.yaml", JOBS + WEB)
    run = office.start("change-setting", "all.yaml", "[1].spec.replicas", 3)
    assert "[1].spec.replicas (kind=Deployment name=web) from 1 to 3?" in run.question.text
    path.write_text(WEB + JOBS)
    assert "name=jobs" in approved(run).question.text and "another item" in run.question.details
    assert path.read_text() == WEB + JOBS
    path.write_text(WEB.replace("1", "2") + JOBS + "status: {}\n---\nkind: Service\n")
    assert approved(run).result["outcome"] == "changed" and "name=jobs" in record(run)["target"]
    assert JOBS.replace("1", "3") in path.read_text()


def test_so_is_an_item_of_a_service_that_moves_just_before_the_write(office, admin):
    users = admin.resources["team"] = {"users": [{"id": 7, "admin": False}]}
    run = office.start("change-api", "admin", "team", "users[0].admin", True)
    admin.fail(lambda: users["users"].insert(0, {"id": 8, "admin": False}))
    assert ("(id=8)" in approved(run).question.text, admin.applied) == (True, [])


def test_a_revert_refuses_another_item_and_so_does_a_run_that_finds_nothing_to_do(office):
    path = office.write("users.yaml", MEI + KAI)
    waiting, run = office.start(*PROMOTE), approved(office.start(*PROMOTE))
    changed, back = path.read_text(), office.start("revert", run.id)
    path.write_text(swapped := (KAI + MEI).replace("false", "true"))
    assert "(name=mei) may now be another item" in approved(waiting).error
    for refused in (approved(back), office.start("revert", run.id)):
        assert "set its key to false" in refused.error
    assert path.read_text() == swapped
    path.write_text(changed + "- name: li\n")
    back.retry()
    approved(back)
    assert path.read_text() == MEI + KAI + "- name: li\n"


def test_after_a_crash_another_items_value_does_not_count_as_done(office, monkeypatch):
    def crash(path, old, new):
        path.write_text(KAI.replace("false", "true") + MEI)
        raise RuntimeError

    office.write("users.yaml", MEI + KAI)
    monkeypatch.setattr(saving, "save", crash)
    run = approved(office.start(*PROMOTE))
    office.wait("1m")
    assert "The list has changed" in run.question.details


def test_an_item_that_moves_before_its_commit_is_not_committed(office, monkeypatch):
    def swapping(ctx, name, *more):
        if name == "git.commit":
            git.commit("Sort", {"users.yaml": KAI + MEI})
            path.write_text((KAI + MEI).replace("false", "true"))
        return real(ctx, name, *more)

    path, git, real = office.write("users.yaml", MEI + KAI), Checkout(office.root), actions.run
    git.commit("First")
    monkeypatch.setattr(actions, "run", swapping)
    assert statuses(approved(office.start(*PROMOTE)))["sync"] == "failed"
    assert git.git("log", "-1", "--format=%s") == "Sort"


def test_a_revert_restores_the_spelling_in_the_file_and_in_git(office):
    text = "on:\r\n  python:  # both\r\n  - 3.10\r\n  - no\r\n"
    path, git = office.write("ci.yml", text.encode()), Checkout(office.root)
    git.git("config", "core.autocrlf", "true")
    first = git.commit("First")
    for key, spelt in (("on.python[0]", "3.10"), ("on.python[1]", "no")):
        said = office.start("change-setting", "ci.yml", key, "always").question.text
        assert said.endswith(f"from {spelt} to always?")
    run = approved(office.start("change-setting", "ci.yml", "on.python", 3))
    back = office.start("revert", run.id)
    assert back.question.card.diff == "-3\n+  - 3.10\n+  - no\n"
    assert (approved(back).result["outcome"], path.read_bytes()) == ("changed", text.encode())
    assert git.git("rev-list", "--count", "HEAD") == "3" and not git.git("diff", first, "HEAD")


def test_a_service_gets_its_own_digits_back(office, admin):
    body = b'{"visible": 0.10000000000000000001}'
    for _ in range(3):
        admin.fail(Response(200, body, {"ETag": admin.etag("menus/admin")}), on="GET")
    run = approved(office.start("change-api", "admin", "menus/admin", "visible", 2))
    approved(office.start("revert", run.id))
    assert [r.body for r in admin.requests if r.method == "PUT"][-1] == body


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('a: {password: "hun\\x74er2", b: 1}', "a"),
        ("a:\n  # password: hunter2\n  b: 1\n", "a"),
        ("a: [{password: hunter2, b: 1}]", "a[0].b"),
        ("a: [{value: hunter2, b: 1}]", "a[0].b"),
        ("a: [--password, hunter2, 1]", "a[2]"),
    ],
)
def test_no_secret_is_kept_with_a_spelling_or_an_item(office, text, key):
    office.write("app.yaml", text)
    run = approved(office.start("change-setting", "app.yaml", key, 2))
    assert run.result["outcome"] == "changed"
    assert b"hunter2" not in office.stored() and b"x74er2" not in office.stored()


def test_what_a_secret_replaced_returns_as_it_was(office):
    path = office.write("app.yaml", text := "password: ${DB}  # set me\n")
    values = "{file: app.yaml, key: password, value: correct-horse}"
    run = approved(office.contract(f"template: change-setting\nparams: {values}"))
    approved(office.start("revert", run.id))
    assert path.read_text() == text and b"correct-horse" not in office.stored()
