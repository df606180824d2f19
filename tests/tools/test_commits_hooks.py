"""Hooks, signing, identity and trailers."""

import os
import signal
import subprocess

import psutil
import pytest

from nodbot import NotDone, Person
from nodbot.errors import ServiceError
from nodbot.tools import commits
from nodbot.tools.commits import hooks
from nodbot.tools.git import git
from tests.commit_support import MEI, TOKEN, hook, land, last_message, status, view
from tests.support import eventually


@pytest.fixture
def here(checkout):
    checkout.commit("start", {"a.txt": "one\n"})
    checkout.write("a.txt", "two\n")
    return view(checkout)


def prepare(here, message="fix: it"):
    return commits.prepare_commit(here, commits.take_snapshot(here), message, [MEI])


@pytest.mark.parametrize("old_git", [False, True])
@pytest.mark.parametrize("folder", [".git/hooks", "../my hooks"])
def test_hooks_run_in_order_and_once(checkout, here, folder, old_git, monkeypatch):
    if old_git:
        monkeypatch.setattr(hooks, "HOOK_RUN_SINCE", (99, 0))
    if folder != ".git/hooks":
        checkout.git("config", "core.hooksPath", folder)
    for name, says in {
        "pre-commit": "$(git diff --cached --name-only) $GIT_AUTHOR_EMAIL",
        "prepare-commit-msg": "$2",
        "commit-msg": '$(head -1 "$1")',
        "post-commit": "$(git rev-parse HEAD) $(git status --porcelain)",
    }.items():
        hook(checkout, name, f"echo {says} >> ../log", folder)
    made = land(here)
    assert [commits.run_post_commit(here, made) for _ in range(2)] == [None, None]
    log = checkout.path.with_name("log").read_text().splitlines()
    assert log == ["a.txt test@example.com", "message", "fix: it", made]


@pytest.mark.parametrize("name", ["pre-commit", "prepare-commit-msg", "commit-msg"])
def test_a_failing_hook_is_named_and_its_output_is_masked(checkout, here, name):
    hook(checkout, name, f"echo found {TOKEN}; head -c 1980 /dev/zero | tr '\\0' .; exit 3")
    with pytest.raises(NotDone, match=f"the {name} hook failed with status 3") as failure:
        prepare(here)
    assert "[masked]" in str(failure.value)
    assert TOKEN[-10:] not in str(failure.value)


def test_no_hook_sees_a_configured_secret(checkout, here, monkeypatch):
    for name, value in {"A": "long-secret", "B": "https://u:long-secret@x", "C": "pin"}.items():
        monkeypatch.setenv(f"SHOP_{name}", value)
    monkeypatch.setenv("SHOP_OTHER", "spinning")
    for name in ("pre-commit", "post-commit", "reference-transaction", "post-index-change"):
        hook(checkout, name, "env | grep ^SHOP_ >> ../log")
    here = view(checkout, {"secrets": {"a": "long-secret", "c": "pin"}})
    commits.run_post_commit(here, land(here))
    assert set(checkout.path.with_name("log").read_text().split()) == {"SHOP_OTHER=spinning"}


def test_a_hook_that_changes_the_tree_is_not_run_on_its_own_output(checkout, here):
    checkout.git("add", "-A")
    hook(checkout, "pre-commit", "echo again >> a.txt; git add a.txt")
    changed = prepare(here)
    assert changed.commit is None
    land(here, changed.snapshot)
    assert (checkout.git("show", "HEAD:a.txt"), status(checkout)) == ("two\nagain", [])


def test_a_hook_may_add_lines_to_the_message(checkout, here):
    hook(
        checkout,
        "commit-msg",
        'git interpret-trailers --in-place --where start --trailer Change-Id:I1 "$1"',
    )
    land(here)
    assert last_message(checkout) == "fix: it\n\nChange-Id: I1\nApproved-by: mei"


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ('echo "SHOP-1 $(cat "$1")" > "$1"', "SHOP-1 fix: it"),
        ('echo "Approved-by: boss" >> "$1"', "fix: it"),
        ('echo "fix: it" > "$1"', "fix: it"),
    ],
)
def test_any_other_change_to_the_message_comes_back_to_be_shown(checkout, here, script, shown):
    hook(checkout, "commit-msg", script)
    assert prepare(here) == commits.Prepared(message=shown)


def test_a_hook_that_empties_the_message_commits_nothing(checkout, here):
    hook(checkout, "commit-msg", ': > "$1"')
    with pytest.raises(NotDone, match="emptied"):
        prepare(here)


def test_a_job_that_a_hook_leaves_running_holds_nothing_up(checkout, here):
    hook(checkout, "post-commit", "sleep 200 & echo $! > ../pid; echo started; exit 1")
    assert commits.run_post_commit(here, land(here)) == "started"
    os.kill(int(checkout.path.with_name("pid").read_text()), signal.SIGKILL)


def test_a_hook_is_stopped_with_the_git_that_ran_out_of_time(checkout, here, monkeypatch):
    pid, wait = checkout.path.with_name("pid"), subprocess.Popen.wait
    hook(checkout, "pre-commit", "echo $$ > ../new; mv ../new ../pid; exec sleep 200")
    monkeypatch.setattr(
        subprocess.Popen, "wait", lambda *args: eventually(pid.exists) and wait(*args)
    )
    with pytest.raises(ServiceError, match="git commit did not finish"):
        git(checkout.path, "commit", "-am", "x", timeout=0.01)

    def ended():
        try:
            return psutil.Process(int(pid.read_text())).status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert eventually(ended)
    assert not (checkout.path / ".git/index.lock").exists()


def test_a_commit_is_signed_once_the_key_is_there(checkout, here, tmp_path):
    key, signers = tmp_path / "key", tmp_path / "signers"
    for setting in ("commit.gpgsign=yes", "gpg.format=ssh", f"user.signingkey={key}"):
        checkout.git("config", *setting.split("="))
    with pytest.raises(NotDone, match="could not be signed"):
        prepare(here)
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    signers.write_text("test@example.com " + key.with_suffix(".pub").read_text())
    land(here)
    trust = f"gpg.ssh.allowedSignersFile={signers}"
    assert checkout.git("-c", trust, "log", "-1", "--format=%G?") == "G"


def test_a_missing_identity_names_the_fix(checkout, here, monkeypatch):
    monkeypatch.delenv("EMAIL", raising=False)
    checkout.git("config", "--unset", "user.email")
    checkout.git("config", "user.useConfigOnly", "true")
    with pytest.raises(NotDone, match=r"git config user\.email"):
        prepare(here)


def test_a_message_survives_a_repository_with_another_encoding(checkout, here):
    checkout.git("config", "i18n.commitEncoding", "GBK")
    land(here, message="fix: 修复")
    assert checkout.git("log", "-1", "--encoding=UTF-8", "--format=%s") == "fix: 修复"


def test_trailers_join_a_persons_own_and_a_nickname_never_stands_alone(checkout, here):
    here = view(checkout, {"people": {"lead": {"slack": "U1"}}})
    people = [
        Person("slack:U1", "lead"),
        Person("slack:U2", "lead"),
        Person("slack:U3", "eve\nSigned-off-by: boss\u202e"),
    ]
    land(here, message="fix: it\n\nRefs: 12\n APPROVED-BY : boss", approvers=people)
    assert checkout.git("log", "-1", "--format=%(trailers)").splitlines() == [
        "Refs: 12",
        "Approved-by: lead",
        "Approved-by: lead (slack:U2)",
        "Approved-by: eve Signed-off-by: boss (slack:U3)",
    ]
