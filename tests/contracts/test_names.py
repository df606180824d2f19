"""People see a file by the name that they can use, and approve the file that it really is."""

import sys

import pytest

from nodbot.replay.report import report
from tests.contracts.support import HIDDEN, MENU, RESOURCES, TEMPLATE, approved, record
from tests.contracts.test_rules import FINDER, FOUND
from tests.fakes.admin import Admin
from tests.support import Checkout

FIXED = TEMPLATE.replace("{{ params.file }}", "shop/live.yaml").replace("file: file, ", "")


@pytest.fixture
def menu(office):
    path = office.write("srv/menu.yaml", MENU)
    (office.root / "link").symlink_to("srv")
    names = ("change-setting", "own")
    office.set(repos={"shop": {"path": "link"}}, access=dict.fromkeys(names, "ed"))
    return path


def seen(run):
    return str([run.said, report(run._history), record(run)])


def test_no_card_record_message_or_model_has_the_path_but_a_command_gets_it(office, menu):
    git = Checkout(menu.parent)
    git.commit("First")
    copy = [sys.executable, "-Sc", "import shutil, sys; shutil.copy(sys.argv[1], 'copy')", "{file}"]
    office.set(commands={"copy": {"run": copy}})
    office.template(
        FINDER.replace("confirm: {}", 'confirm: {question: "Edit {{ params.file }}?"}')
        + '  - {id: sync, tool: git.commit, with: {message: "Edit {{ params.file }}"}}\n'
        + '  - {id: copy, tool: shell.copy, with: {file: "{{ params.file }}"}}\n'
    )
    office.script += [{"tool": "file.read", "arguments": {"key": "a.b"}}, FOUND]
    run = office.start("own", "menu.yaml", "hide it", False, by="ed")
    assert run.question.text == "Edit shop/menu.yaml?"
    menu.write_text(MENU + "more: 1\n")
    everything = seen(run) + seen(approved(run)) + "".join(office.prompts) + git.git("log")
    assert run.result["target"] == "shop/menu.yaml › admin.visible"
    assert record(run)["params"]["file"] == "shop/menu.yaml"
    assert str(office.root) not in everything
    assert (office.root / "copy").read_text() == HIDDEN + "more: 1\n"


def test_nor_has_an_error(office, menu):
    def start(key="admin.visible"):
        return office.start("change-setting", "shop/menu.yaml", key, False, by="ed")

    runs = [start("nothing.here"), waiting := start()]
    menu.with_name("twin.yaml").hardlink_to(menu)
    runs += [*(approved(start()) for _ in range(3)), start()]
    assert "circuit breaker for shop/menu.yaml" in runs[-1].error
    assert all("shop/menu.yaml" in run.error for run in runs if run is not waiting)
    menu.parent.rename(office.root / "gone")
    runs[0].retry()
    assert "no folder shop on" in runs[0].error
    office.set(repos={"shop": {"path": "flows"}})
    assert "menu.yaml is not in a configured" in approved(waiting).error
    assert str(office.root) not in "".join(map(seen, runs))


def test_a_missing_program_is_named_as_in_the_settings(office, menu):
    office.set(commands={"reload": {"run": ["./reload.sh"]}})
    office.template(TEMPLATE + "  - {id: sync, tool: shell.reload}")
    office._setup.settings._file = office.root / "nodbot.toml"  # the test kit's have no file
    run = approved(office.start("own", "menu.yaml", "admin.visible", False, by="ed"))
    assert "./reload.sh" in run.error and str(office.root) not in seen(run)


def test_the_operator_s_other_files_have_their_path(office, menu):
    assert office.hide(dry_run=True).result["target"] == f"{office.menu} › admin.visible"


def test_a_link_that_moves_to_a_twin_is_asked_about_again(office, menu):
    other, live = office.write("srv/other.yaml", MENU), menu.with_name("live.yaml")
    live.symlink_to(menu)
    office.template(FIXED)
    run = office.start("own", "admin.visible", False, by="ed")
    assert "shop/menu.yaml" in run.question.details
    live.unlink()
    live.symlink_to(other)
    assert "shop/other.yaml" in approved(run).question.details and other.read_text() == MENU
    approved(run)
    assert (menu.read_text(), other.read_text()) == (MENU, HIDDEN)


def test_so_is_a_service_that_the_settings_have_moved(office, admin):
    run = office.start("grant-permission", "admin", "mei", "export")
    with Admin(RESOURCES) as other:
        office.set(services={"admin": other.settings})
        assert "target changed" in approved(run).question.details
        assert admin.applied == other.applied == []
