"""The tools of contracts, on the real engine, against real files, git, programs and a fake API."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import pytest

from nodbot import AskUser, Call, Context, Effect, Flow, NotDone, StepFailed, workflow
from nodbot.errors import SettingsError, WorkflowError
from nodbot.people import Person
from nodbot.testing import Harness
from nodbot.tools.contracts import actions
from nodbot.tools.contracts.actions.failures import (
    Conflict,
    Denied,
    Exited,
    Invalid,
    Unanswered,
    Unreachable,
    kind,
)
from nodbot.tools.contracts.format import TOOLS
from nodbot.tools.documents import saving
from tests.fakes.admin import TOKEN, Admin
from tests.fakes.http import Response
from tests.tools.support import toolbox

MENU = "# menu\nadmin:\n  visible: true  # for now\ntitle: Shop\n"
HIDDEN = MENU.replace("true", "false")
HIDE = {"key": "admin.visible", "value": False}
MEI = {"service": "admin", "path": ["users", "mei"]}
GRANT = {**MEI, "key": "permissions", "item": "deploy", "value": True, "old": False}


class Tools:
    """Calls them as a step would."""

    def __init__(self, *, operator=True, run="r1", **settings):
        self.ctx = SimpleNamespace(
            tools=toolbox(**settings),
            starter=Person("login:a" if operator else "slack:U1", "a"),
            run=SimpleNamespace(id=run),
            answers=[],
        )

    def __call__(self, name, /, **arguments):
        return actions.run(self.ctx, name, arguments, "step")

    def check(self, name, /, **arguments):
        return actions.check(self.ctx, name, arguments, "step")


@workflow
def use(ctx: Context, name: str, arguments: dict[str, Any], ask: bool = False) -> Flow[Any]:
    if ask:
        yield from AskUser("Go?")
    try:
        if actions.find(ctx.tools.settings, name).changes:
            return (yield from Effect(actions.run, ctx, name, arguments, "s").check(actions.check))
        return (yield from Call(actions.run, ctx, name, arguments))
    except StepFailed as failed:
        return [kind(failed.type), failed.type != "Stopped"]


@pytest.fixture
def menu(tmp_path):
    (tmp_path / "conf").mkdir()
    (path := tmp_path / "conf" / "menu.yaml").write_text(MENU)
    return path


@pytest.fixture
def admin():
    with Admin({"users/mei": {"name": "Mei", "permissions": ["read"]}}) as made:
        yield made


@pytest.fixture
def api(admin):
    return Tools(services={"admin": admin.settings})


def test_names_are_known_before_anything_runs():
    settings = toolbox(commands={"look": {"run": ["ls", "{at}"], "changes": False}}).settings
    reading = [name for name in (*TOOLS, "shell.look") if not actions.find(settings, name).changes]
    assert reading == ["file.read", "http.read", "shell.look"]
    assert list(actions.find(settings, "shell.look").arguments.model_fields) == ["at"]
    with pytest.raises(WorkflowError, match=r"Did you mean file\.write"):
        actions.find(settings, "file.wirte")


# Files


def test_a_write_keeps_the_mode_and_the_link_and_can_be_reverted(menu):
    tools, link = Tools(), menu.with_name("link.yaml")
    link.symlink_to(menu.name)
    menu.chmod(0o640)
    owner = (1234, 1234) if os.getuid() == 0 else (os.getuid(), os.getgid())
    os.chown(menu, *owner)
    done = tools("file.write", file=str(link), **HIDE, old=True)
    assert done == tools("file.read", file=str(menu), key="admin.visible")
    status = menu.stat()
    assert (menu.read_text(), status.st_mode & 0o777, link.is_symlink()) == (HIDDEN, 0o640, True)
    assert (status.st_uid, status.st_gid) == owner
    tools("file.write", file=str(menu), key="admin.visible", value=True, old=False)
    assert (menu.read_text(), len(list(menu.parent.iterdir()))) == (MENU, 2)


@pytest.mark.parametrize("old", [{"old": 1}, {"old": "true"}, {"old": None, "existed": False}])
def test_a_value_that_moved_is_not_overwritten(menu, old):
    with pytest.raises(Conflict):
        Tools()("file.write", file=str(menu), **HIDE, **old)
    assert menu.read_text() == MENU


def test_runs_that_write_one_file_at_once_lose_nothing(menu):
    tools, new = Tools(), {"file": str(menu), "old": None, "existed": False}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: tools("file.write", key=f"k{n}", value=n, **new), range(16)))
    assert sorted(menu.read_text().removeprefix(MENU).splitlines()) == sorted(
        f"k{n}: {n}" for n in range(16)
    )


def test_a_kill_during_a_write_leaves_the_old_file_and_no_lock(menu):
    killed = (
        "import os, pathlib, sys; from nodbot.tools.documents import saving\n"
        "os.fsync = lambda fd: os.kill(os.getpid(), 9)\n"
        "with saving.locked(p := pathlib.Path(sys.argv[1])): saving.save(p, p.read_bytes(), b'x')"
    )
    assert subprocess.run([sys.executable, "-c", killed, menu]).returncode == -9
    assert (menu.read_text(), len(list(menu.parent.iterdir()))) == (MENU, 2)
    Tools()("file.write", file=str(menu), **HIDE, old=True)
    assert (menu.read_text(), list(menu.parent.iterdir())) == (HIDDEN, [menu])


def test_an_editor_that_saves_during_a_write_keeps_its_edit(menu, monkeypatch):
    edits = [MENU + "more: 1\n"]
    monkeypatch.setattr(os, "fsync", lambda fd: edits and menu.write_text(edits.pop()))
    Tools()("file.write", file=str(menu), **HIDE, old=True)
    assert menu.read_text() == HIDDEN + "more: 1\n"


def test_a_full_disk_leaves_the_file_as_it_was(menu, monkeypatch):
    def full(fd):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(Denied, match="No space"):
        Tools()("file.write", file=str(menu), **HIDE, old=True)
    assert (menu.read_text(), list(menu.parent.iterdir())) == (MENU, [menu])


def test_odd_files_are_refused(menu, monkeypatch):
    tools = Tools()
    os.mkfifo(pipe := menu.with_name("pipe.yaml"))
    for path, said in ((pipe, "special file"), (menu.with_name("no.yaml"), "no.yaml")):
        with pytest.raises(Invalid, match=said):
            tools("file.write", file=str(path), **HIDE, old=True)
    monkeypatch.setattr(saving, "PATIENCE", 0.05)
    with saving.locked(menu), pytest.raises(Unreachable, match="locked"):
        tools("file.write", file=str(menu), **HIDE, old=True)
    os.link(menu, menu.with_name("twin.yaml"))
    with pytest.raises(Denied, match="hard links"):
        tools("file.write", file=str(menu), **HIDE, old=True)


def test_others_name_only_what_lies_in_configured_places(menu, tmp_path):
    (outside := tmp_path / "conf-private.yaml").write_text(MENU)
    (menu.parent / "out.yaml").symlink_to(outside)
    (menu.parent / ".git").mkdir()
    (menu.parent / ".git" / "a.yaml").write_text(MENU)
    (menu.parent / "in.yaml").symlink_to(".git/a.yaml")
    tools = Tools(operator=False, repos={"shop": {"path": str(menu.parent)}})
    for name in ("shop/menu.yaml", "shop\\menu.yaml", "menu.yaml", str(menu)):
        assert tools("file.read", file=name, key="title")["value"] == "Shop"
        assert actions.target(tools.ctx, "file.read", {"file": name}) == str(menu)
    for name in (str(outside), "shop/../conf-private.yaml", "out.yaml", "in.yaml", ".GIT/a.yaml"):
        with pytest.raises(Denied):
            tools("file.write", file=name, **HIDE, old=True)
    assert Tools()("file.read", file=str(outside), key="title")["value"] == "Shop"
    with pytest.raises(Denied, match=r"\.git"):
        Tools()("file.read", file=str(menu.parent / "in.yaml"))


# Services


@pytest.mark.parametrize("method", ["PUT", "patch"])
def test_a_permission_is_granted_and_revoked_beside_other_changes(api, admin, method):
    mei = lambda: admin.resources["users/mei"]  # noqa: E731
    seen = api("http.read", **MEI, key="permissions", item="deploy")
    assert seen == {"exists": True, "value": False, "items": ["read"]}
    admin.fail(lambda: mei()["permissions"].append("audit"))  # between our GET and our write
    api("http.write", **GRANT, method=method)
    assert mei() == {"name": "Mei", "permissions": ["read", "audit", "deploy"]}
    api("http.write", **GRANT | {"value": False, "old": True}, method=method)
    api("http.write", **MEI, key="name", remove=True, old="Mei", method=method)
    assert mei() == {"permissions": ["read", "audit"]}


def test_a_value_that_moves_just_before_the_write_is_a_conflict(api, admin):
    admin.fail(lambda: admin.resources["users/mei"].update(name="May"))
    with pytest.raises(Conflict):
        api("http.write", **MEI, key="name", value="Li", old="Mei")
    assert admin.applied == []


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (403, Denied),
        (409, Conflict),
        (422, Invalid),
        (429, Unreachable),
        (500, Unanswered),
        ("lost", Unanswered),
    ],
)
def test_each_failure_has_its_kind(api, admin, fault, error):
    admin.fail(fault)
    with pytest.raises(error):
        api("http.write", **GRANT)


def test_without_idempotency_a_person_is_asked_and_kinds_survive_the_journal(admin):
    with Harness(settings={"services": {"admin": admin.settings | {"idempotent": False}}}) as bot:
        admin.fail("dropped")
        run = bot.start(use, "http.send", MEI)
        bot.wait("1m")
        assert "idempotent = true" in run.question.details
        run.answer("stop")
        assert (run.result, len(admin.applied)) == (["invalid", False], 1)
        assert bot.start(use, "http.write", GRANT | {"old": True}).result == ["conflict", True]
        admin.fail(503, on="GET")
        assert bot.start(use, "http.read", MEI).result == ["network", True]


def test_a_check_that_cannot_look_does_not_say_not_done(api, admin):
    admin.fail(429)
    with pytest.raises(Unanswered):
        api.check("http.send", **MEI)


def test_a_value_cannot_leave_the_address(api, admin):
    for path in (["users", ".."], ["users", ""], ["a/../b"], "../x", "//x", "a/%2e%2e/b", "a\nb"):
        with pytest.raises(Denied):
            api("http.read", service="admin", path=path)
    assert admin.requests == []
    api("http.send", service="admin", path=["users", "a/b?c#d 李"], query={"q": "&x=1"})
    (request,) = admin.requests
    assert request.path == "/api/users/a%2Fb%3Fc%23d%20%E6%9D%8E"
    assert request.query == {"q": "&x=1"}


def test_a_token_follows_no_redirect_and_is_never_quoted(api, admin):
    with Admin() as other:
        admin.fail(Response(307, {"you sent": TOKEN}, {"Location": other.url}), on="GET")
        with pytest.raises(Denied, match="Redirects") as caught:
            api("http.read", **MEI)
    assert other.requests == []
    assert TOKEN not in str(caught.value)


def test_headers_are_sent_and_only_credentials_are_secret(admin):
    headers = {"Authorization": f"Bearer {TOKEN}", "X-Tenant": "production"}
    tools = Tools(services={"admin": {"url": admin.settings["url"], "headers": headers}})
    assert tools("http.read", **MEI, key="name")["value"] == "Mei"
    assert admin.requests[0].headers["X-Tenant"] == "production"
    assert list(tools.ctx.tools.settings.secret_values().values()) == [TOKEN]


@pytest.mark.parametrize(
    ("body", "said"), [(b"<html>", "not valid JSON"), (b" " * 2**21, "larger")]
)
def test_a_reply_must_be_json_of_bounded_size(api, admin, body, said):
    admin.fail(Response(200, body), on="GET")
    with pytest.raises(Invalid, match=said):
        api("http.read", **MEI)


def test_a_put_sends_the_rest_back_digit_for_digit(api, admin):
    body = b'{"price": 0.10000000000000000001, "on": true}'
    admin.fail(Response(200, body, {"ETag": admin.etag("users/mei")}), on="GET")
    api("http.write", **MEI, key="on", value=False, old=True)
    assert admin.requests[-1].body == body.replace(b"true", b"false")


# Git


@pytest.fixture
def hidden(checkout):
    """The arguments that commit a change which has been written."""
    checkout.commit("base", {"菜单 [1].yaml": MENU, "other.txt": "a\n"})
    checkout.write("菜单 [1].yaml", HIDDEN)
    return {"file": str(checkout.path / "菜单 [1].yaml"), **HIDE, "message": "Hide the menu"}


def test_a_commit_holds_our_change_and_leaves_everyone_elses(checkout, hidden):
    name, tools = "菜单 [1].yaml", Tools()
    checkout.write("other.txt", "staged\n")
    checkout.write(name, MENU + "staged: 1\n")
    checkout.git("add", "-A")
    checkout.write(name, HIDDEN + "staged: 1\nunstaged: 1\n")
    with pytest.raises(NotDone):
        tools.check("git.commit", **hidden)
    done = tools("git.commit", **hidden)
    assert "Other edits" in done["note"]
    assert done["commit"] == tools.check("git.commit", **hidden)["commit"]
    shown = [checkout.git("show", at) + "\n" for at in (f"HEAD:{name}", f":{name}")]
    assert shown == [HIDDEN, HIDDEN + "staged: 1\n"]
    assert [checkout.git("show", f"{at}:other.txt") for at in ("HEAD", "")] == ["a", "staged"]
    assert (checkout.path / name).read_text().endswith("unstaged: 1\n")
    assert tools("git.commit", **hidden)["commit"] is None


def test_a_commit_names_its_approver_and_leaves_the_checkout_clean(checkout, hidden):
    with Harness() as bot:
        run = bot.start(use, "git.commit", hidden, True)
        run.answer("yes")
        assert run.result == {"commit": checkout.git("rev-parse", "HEAD"), "note": ""}
    trailers = checkout.git("log", "-1", "--format=%(trailers)")
    assert trailers.startswith(f"Nodbot-Run: {run.id} ")
    assert trailers.endswith("Approved-by: tester")
    assert checkout.git("status", "--short") + checkout.git("for-each-ref", "refs/nodbot") == ""


@pytest.mark.parametrize(
    ("script", "said"), [("echo no way; exit 1", "no way"), ("echo b >b; git add b", "approved")]
)
def test_a_hook_can_refuse_but_not_add(checkout, hidden, script, said):
    checkout.write(".git/hooks/pre-commit", f"#!/bin/sh\n{script}\n")
    (checkout.path / ".git/hooks/pre-commit").chmod(0o755)
    with pytest.raises(Denied, match=said):
        Tools()("git.commit", **hidden)
    assert checkout.git("log", "--format=%s") == "base"


def test_runs_that_commit_at_once_get_a_commit_each(checkout):
    checkout.commit("base", dict.fromkeys(("x.yaml", "y.yaml"), "a: 1\nb: 1\n"))
    checkout.git("config", "core.filesRefLockTimeout", "30000")  # for a loaded machine
    checkout.write("x.yaml", "a: 2\nb: 2\n")
    checkout.write("y.yaml", "a: 2\nb: 1\n")

    def commit(run):
        file = str(checkout.path / f"{run[0]}.yaml")
        Tools(run=run)("git.commit", file=file, key=run[1], value=2, message=run)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(commit, ["xa", "xb", "ya"]))
    assert sorted(checkout.git("log", "--format=%s").split()) == ["base", "xa", "xb", "ya"]
    assert checkout.git("status", "--short") == ""


def test_a_filtered_file_is_committed_through_its_filter(checkout):
    for way in ("clean", "smudge"):
        checkout.git("config", f"filter.hide.{way}", "tr a-z: n-za-m:")
    checkout.commit("base", {".gitattributes": "*.yaml filter=hide\n", "a.yaml": "key: one\n"})
    checkout.write("a.yaml", "key: two\n")
    Tools()("git.commit", file=str(checkout.path / "a.yaml"), key="key", value="two", message="m")
    assert (checkout.git("show", "HEAD:a.yaml"), checkout.git("status", "-s")) == ("xrl: gjb", "")


def test_an_index_that_means_another_item_in_head_is_not_committed(checkout):
    checkout.commit("base", {"a.yaml": "a: [x, z]\n"})
    checkout.write("a.yaml", "a: [z, new]\n")
    with pytest.raises(Conflict, match="other uncommitted"):
        Tools()(
            "git.commit", file=str(checkout.path / "a.yaml"), key="a.1", value="new", message="m"
        )


def test_a_file_that_git_does_not_have_is_no_failure(menu, checkout):
    checkout.commit("base")
    checkout.write("new.yaml", HIDDEN)
    for file in map(str, (menu, checkout.path / "new.yaml")):
        note = f"{Path(file).name} is not in git."
        assert Tools()("git.commit", file=file, **HIDE, message="m") == {
            "commit": None,
            "note": note,
        }
        assert Tools()("git.tag", file=file, name="v1") == {"tag": None, "note": note}


def test_a_tag_is_made_once_and_never_moved(checkout, hidden):
    tools, tag = Tools(), {"file": hidden["file"], "name": "config/1"}
    with pytest.raises(NotDone):
        tools.check("git.tag", **tag)
    assert tools("git.tag", **tag) == {"tag": "config/1", "note": ""}
    checkout.commit("later")
    assert tools.check("git.tag", **tag)["tag"] == "config/1"
    with pytest.raises(Conflict, match="another commit"):
        tools("git.tag", **tag)
    for name in ("-d", "a b"):
        with pytest.raises(Invalid):
            tools("git.tag", **tag | {"name": name})
    assert checkout.git("log", "-1", "--format=%s", "config/1") == "base"


# Commands and functions


def test_values_stay_single_arguments_and_are_never_options():
    echo = [sys.executable, "-SIc", "import sys; print(sys.argv[1:])", "{a}", "--b={b}", "{{c}}"]
    tools = Tools(commands={"echo": {"run": echo}})
    assert tools("shell.echo", a="x y; $HOME {b}", b=-1) == {
        "output": str(["x y; $HOME {b}", "--b=-1", "{{c}}"])
    }
    for value in ("--help", "@file"):
        with pytest.raises(Denied, match="option"):
            tools("shell.echo", a=value, b=True)
    for given in ({"a": "x"}, {"a": "\0", "b": ""}, {"a": ["x"], "b": ""}):
        with pytest.raises(Invalid):
            tools("shell.echo", **given)


def test_a_command_that_failed_may_have_acted_and_its_check_says(tmp_path):
    (script := tmp_path / "make.sh").write_text('#!/bin/sh\ntouch "$1"; echo oops >&2; exit 3\n')
    script.chmod(0o755)
    make = {"run": ["./make.sh", "{n}"], "check": ["test", "-e", "{n}"], "folder": str(tmp_path)}
    tools = Tools(commands={"make": make, "none": {"run": ["no-such-program"]}})
    with pytest.raises(NotDone):
        tools.check("shell.make", n="a")
    with pytest.raises(Exited, match=r"status 3\. oops"):
        tools("shell.make", n="a")
    assert tools.check("shell.make", n="a") == {"output": ""}
    with pytest.raises(Invalid, match="no-such-program"):
        tools("shell.none")


@pytest.mark.parametrize(
    ("run", "said"), [("nginx -s reload", "list of words"), (["{a}"], "first")]
)
def test_a_command_is_a_list_with_a_fixed_program(run, said):
    with pytest.raises(SettingsError, match=said):
        toolbox(commands={"a": {"run": run}})


OWN = """
from datetime import date
from pathlib import Path
from nodbot import Context, NotDone
from nodbot.agent import repeatable

@repeatable
async def day(ctx: Context, number: int) -> date:
    return date(2025, 1, number)

def mark(name: str) -> str:
    Path(__file__).with_name(name).mkdir()
    raise ConnectionError

def check_mark(name: str) -> str:
    if Path(__file__).with_name(name).exists():
        return "marked"
    raise NotDone
"""


def test_a_users_functions_are_tools(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    with Harness(settings={"workflows": [str(tmp_path)]}) as bot:
        read = bot.start(use, "own:day", {"number": "2"})
        assert (read.result, read.effects) == ("2025-01-02", [])
        assert bot.start(use, "own:day", {"number": "x"}).result == ["invalid", True]
        run = bot.start(use, "own:mark", {"name": "m"})
        bot.wait("1m")
        assert (run.result, len(run.effects)) == ("marked", 1)
        assert "not found" in bot.start(use, "../own:day", {}).error
