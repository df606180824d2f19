"""Snapshots, the branch and the index, on real repositories."""

import copy
import os
import subprocess
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest

from nodbot import NotDone
from nodbot.tools import commits
from nodbot.tools.commits import committing, index
from tests.commit_support import MEI, count, hook, land, leftovers, status, view


@pytest.fixture
def here(checkout):
    checkout.commit("start", {"a.txt": "one\n", "b.txt": "one\n"})
    return view(checkout)


def files(checkout, tree="HEAD"):
    return checkout.git("ls-tree", "-r", "-z", "--name-only", tree).split("\0")[:-1]


def test_with_nothing_staged_all_changes_are_taken_and_ignored_files_are_not(checkout, here):
    checkout.write("new/c.txt", "new\n")
    checkout.write(".gitignore", "*.log\n")
    checkout.write("x.log", "noise\n")
    (checkout.path / "b.txt").unlink()
    before = (checkout.path / ".git/index").read_bytes()
    snapshot = commits.take_snapshot(here)
    assert (checkout.path / ".git/index").read_bytes() == before
    land(here, snapshot)
    assert files(checkout) == [".gitignore", "a.txt", "new/c.txt"]
    assert status(checkout) == []
    assert checkout.git("diff-files") == ""


def test_two_runs_never_take_one_commit_for_their_own(checkout, here, monkeypatch):
    def at(second):
        for role in ("AUTHOR", "COMMITTER"):
            monkeypatch.setenv(f"GIT_{role}_DATE", f"2026-01-01T00:00:0{second}Z")

    at(0)
    monkeypatch.setattr(committing, "time", SimpleNamespace(sleep=lambda seconds: at(1)))
    checkout.write("a.txt", "two\n")
    other, snapshot = replace(here, run="other"), commits.take_snapshot(here)
    ours, theirs = (commits.prepare_commit(run, snapshot, "Two", [MEI]) for run in (here, other))
    assert commits.move_branch(here, snapshot, ours.commit)
    with pytest.raises(NotDone):
        commits.find_commit(other, snapshot, theirs.commit)


def test_only_the_staged_half_of_a_file_is_committed(checkout, here):
    checkout.write("a.txt", "staged\n")
    checkout.git("add", "a.txt")
    checkout.write("a.txt", "staged\nunstaged\n")
    checkout.write("c.txt", "untracked\n")
    land(here)
    assert checkout.git("show", "HEAD:a.txt") == "staged"
    assert status(checkout) == [" M a.txt", "?? c.txt"]


@pytest.mark.parametrize("staged", [False, True])
def test_later_edits_stay_as_they_were_left(checkout, here, staged):
    checkout.write("a.txt", "shown\n")
    checkout.write("b.txt", "shown\n")
    if staged:
        checkout.git("add", "-A")
    snapshot = commits.take_snapshot(here)
    checkout.write("a.txt", "staged later\n")
    checkout.write("c.txt", "staged later\n")
    checkout.git("add", "a.txt", "c.txt")
    checkout.write("a.txt", "edited last\n")
    checkout.write("b.txt", "edited last\n")
    land(here, snapshot)
    assert checkout.git("show", "HEAD:a.txt", "HEAD:b.txt") == "shown\nshown"
    assert checkout.git("show", ":a.txt", ":b.txt") == "staged later\nshown"
    assert (checkout.path / "a.txt").read_text() == "edited last\n"
    assert status(checkout) == ["MM a.txt", " M b.txt", "A  c.txt"]


def test_a_file_unstaged_meanwhile_is_not_left_staged_in_reverse(checkout, here):
    checkout.write("a.txt", "shown\n")
    checkout.git("add", "-A")
    snapshot = commits.take_snapshot(here)
    checkout.git("reset", "-q")
    land(here, snapshot)
    assert status(checkout) == []


def test_a_folder_staged_later_where_a_file_was_shown_is_kept(checkout, here):
    checkout.write("c", "a file\n")
    snapshot = commits.take_snapshot(here)
    (checkout.path / "c").unlink()
    checkout.write("c/d", "in a folder\n")
    checkout.git("add", "-A")
    land(here, snapshot)
    assert status(checkout) == ["D  c", "A  c/d"]


def test_files_and_folders_can_swap_places(checkout, here):
    checkout.commit("folder", {"d/e": "x\n"})
    checkout.git("rm", "-qr", "a.txt", "d")
    checkout.git("reset", "-q")
    checkout.write("a.txt/inner", "y\n")
    checkout.write("d", "z\n")
    land(here)
    assert (files(checkout), status(checkout)) == (["a.txt/inner", "b.txt", "d"], [])


def test_odd_names_modes_and_links_are_committed(checkout, here):
    names = [
        "-rf",
        "*",
        ":(top)x",
        "a b",
        "中文.txt",
        "line\nbreak",
        'q"\t',
        os.fsdecode(b"\xd6\xd0"),
    ]
    for name in names:
        checkout.write(name, "x\n")
    (checkout.path / "link").symlink_to("nowhere")
    (checkout.path / "a.txt").chmod(0o755)
    land(here)
    assert set(files(checkout)) == {*names, "link", "a.txt", "b.txt"}
    assert status(checkout) == []


@pytest.mark.parametrize("staged", [False, True])
def test_a_first_commit_has_no_parent(checkout, staged):
    here = view(checkout)
    assert commits.take_snapshot(here).empty
    checkout.write("a.txt", "one\n")
    if staged:
        checkout.git("add", "-A")
    made = land(here)
    assert checkout.git("rev-list", "--parents", "main") == made
    assert status(checkout) == []


def test_a_repository_with_long_object_ids_works(checkout):
    checkout.git("init", "-q", "--object-format=sha256", "long")
    checkout.path /= "long"
    checkout.git("config", "user.name", "Test")
    checkout.git("config", "user.email", "test@example.com")
    checkout.write("a.txt", "one\n")
    assert len(land(view(checkout))) == 64


def test_intent_to_add_is_not_staging(checkout, here):
    checkout.write("c.txt", "new\n")
    checkout.git("add", "-N", "c.txt")
    checkout.write("a.txt", "two\n")
    checkout.git("add", "a.txt")
    land(here)
    assert (files(checkout), status(checkout)) == (["a.txt", "b.txt"], [" A c.txt"])
    land(here)
    assert (checkout.git("show", "HEAD:c.txt"), status(checkout)) == ("new", [])


def test_a_linked_worktree_commits_to_its_own_branch_with_the_shared_hooks(checkout, here):
    linked = copy.copy(checkout)
    linked.path = checkout.path.with_name("linked")
    checkout.git("worktree", "add", "-q", "-b", "side", str(linked.path))
    hook(checkout, "pre-commit", "git diff --cached --name-only > ../seen")
    linked.write("a.txt", "two\n")
    there = view(linked)
    assert land(there) == checkout.git("rev-parse", "side")
    commits.release(there)
    assert (count(checkout), status(checkout), status(linked)) == (1, [], [])
    assert checkout.path.with_name("seen").read_text() == "a.txt\n"
    assert not list((checkout.path / ".git").rglob("nodbot-*"))


@pytest.mark.parametrize("kind", ["--sparse-index", "--no-sparse-index"])
def test_files_outside_a_sparse_checkout_are_not_deleted(checkout, here, kind):
    checkout.commit("more", {"in/x": "1\n", "out/y": "1\n"})
    checkout.git("sparse-checkout", "set", kind, "in")
    hook(checkout, "pre-commit", "git add -u")
    checkout.write("in/x", "2\n")
    checkout.write("other/z", "new\n")
    land(here)
    assert files(checkout) == ["a.txt", "b.txt", "in/x", "other/z", "out/y"]
    assert status(checkout) == []


def test_a_moved_submodule_is_committed(checkout, here):
    inner = type(checkout)(checkout.path / "inner")
    inner.commit("one")
    checkout.commit("add it")
    moved = inner.commit("two")
    land(here)
    assert (checkout.git("rev-parse", "HEAD:inner"), status(checkout)) == (moved, [])


def start(checkout, *command):
    """Leave an operation stopped at a conflict, which is then resolved and staged."""
    checkout.git("switch", "-qc", "side")
    checkout.commit("side", {"a.txt": "side\n"})
    checkout.commit("side again", {"b.txt": "side\n"})
    checkout.git("switch", "-q", "main")
    checkout.commit("main", {"a.txt": "main\n"})
    assert subprocess.run(["git", *command], cwd=checkout.path, capture_output=True).returncode
    checkout.write("a.txt", "resolved\n")


@pytest.mark.parametrize(
    "command",
    ["merge side", "rebase side", "rebase --apply side", "cherry-pick side~", "revert side~"],
)
def test_an_operation_in_progress_is_refused_by_name(checkout, here, command):
    start(checkout, *command.split())
    checkout.git("add", "-A")
    with pytest.raises(NotDone, match=f"git {command.split()[0]} --continue"):
        commits.take_snapshot(here)


def test_a_series_of_picks_is_in_progress_between_its_commits(checkout, here):
    start(checkout, "cherry-pick", "side~", "side")
    checkout.commit("first pick")
    with pytest.raises(NotDone, match="cherry-pick --continue"):
        commits.take_snapshot(here)


def test_conflicts_are_refused_with_no_merge_in_progress(checkout, here):
    start(checkout, "merge", "--squash", "side")
    with pytest.raises(NotDone, match="unresolved conflicts"):
        commits.take_snapshot(here)


def test_a_detached_head_is_refused(checkout, here):
    checkout.git("switch", "-q", "--detach")
    with pytest.raises(NotDone, match="git switch -c"):
        commits.take_snapshot(here)


def test_a_branch_whose_name_is_not_utf8_is_refused(checkout, here):
    checkout.git("switch", "-qc", os.fsdecode("修复".encode("gbk")))
    with pytest.raises(NotDone, match="git branch -m"):
        commits.take_snapshot(here)


@pytest.mark.parametrize("squashed_since", [False, True])
def test_the_draft_of_a_squash_goes_with_its_changes(checkout, here, squashed_since):
    checkout.git("switch", "-qc", "topic")
    checkout.commit("topic", {"topic.txt": "new\n"})
    checkout.git("switch", "-q", "-")
    checkout.write("other.txt", "new\n")
    earlier = commits.take_snapshot(here) if squashed_since else None
    checkout.git("merge", "-q", "--squash", "topic")
    commits.run_post_commit(here, land(here, earlier))
    assert (checkout.path / ".git/SQUASH_MSG").exists() == squashed_since


def test_a_folder_inside_a_checkout_is_refused(checkout, here):
    checkout.write("sub/c.txt", "new\n")
    checkout.path /= "sub"
    with pytest.raises(NotDone, match="only a folder inside"):
        commits.take_snapshot(view(checkout))


@pytest.fixture
def ready(checkout, here):
    """A snapshot and its commit, which is not on the branch yet."""
    checkout.write("a.txt", "two\n")
    snapshot = commits.take_snapshot(here)
    return snapshot, commits.prepare_commit(here, snapshot, "fix: it", [MEI]).commit


@pytest.mark.parametrize("move", ["commit --allow-empty -m other", "switch -c other"])
def test_a_branch_that_was_moved_or_left_is_not_touched(checkout, here, ready, move):
    checkout.git(*move.split())
    before = checkout.git("for-each-ref", "refs/heads")
    assert commits.prepare_commit(here, ready[0], "fix: it", [MEI]) == commits.Prepared()
    assert not commits.move_branch(here, *ready)
    assert (checkout.git("for-each-ref", "refs/heads"), status(checkout)) == (before, [" M a.txt"])


def test_a_commit_that_arrives_at_the_last_moment_is_not_undone(checkout, here, ready):
    other = checkout.git("commit-tree", "HEAD^{tree}", "-p", "HEAD", "-m", "other")
    hook(checkout, "post-index-change", f"git update-ref refs/heads/main {other}")
    assert not commits.move_branch(here, *ready)
    assert checkout.git("rev-parse", "main") == other


def test_a_locked_index_commits_nothing_and_the_lock_stays(checkout, here, ready, monkeypatch):
    monkeypatch.setattr(index, "PATIENCE", 0)
    checkout.write(".git/index.lock", "theirs")
    with pytest.raises(NotDone, match=r"index\.lock exists"):
        commits.move_branch(here, *ready)
    assert (count(checkout), (checkout.path / ".git/index.lock").read_text()) == (1, "theirs")


def test_a_lock_that_is_held_for_a_moment_is_waited_for(checkout, here, ready, monkeypatch):
    monkeypatch.setattr(index, "PATIENCE", 60)
    checkout.write(".git/index.lock", "")
    threading.Timer(0.2, (checkout.path / ".git/index.lock").unlink).start()
    assert commits.move_branch(here, *ready)


def test_a_locked_branch_commits_nothing_until_it_is_free(checkout, here, ready):
    checkout.write(".git/refs/heads/main.lock", "")
    with pytest.raises(NotDone, match=r"main\.lock"):
        commits.move_branch(here, *ready)
    (checkout.path / ".git/refs/heads/main.lock").unlink()
    assert commits.move_branch(here, *ready)
    assert (count(checkout), status(checkout)) == (2, [])


def test_the_check_finds_a_commit_that_was_amended_since(checkout, here, ready):
    with pytest.raises(NotDone):
        commits.find_commit(here, *ready)
    commits.move_branch(here, *ready)
    checkout.git("commit", "-q", "--amend", "-m", "reworded")
    assert commits.find_commit(here, *ready)


def test_the_check_needs_no_reflog(checkout, here, ready):
    checkout.git("config", "core.logAllRefUpdates", "false")
    (checkout.path / ".git/logs/refs/heads/main").unlink()
    with pytest.raises(NotDone):
        commits.find_commit(here, *ready)
    commits.move_branch(here, *ready)
    checkout.commit("on top")
    assert commits.find_commit(here, *ready)


def test_gc_spares_a_snapshot_until_its_own_run_releases_it(checkout, here, ready):
    commits.release(view(checkout, run="run"))
    checkout.git("gc", "-q", "--prune=now")
    assert checkout.git("show", f"{ready[1]}:a.txt") == "two"
    commits.release(here)
    assert leftovers(checkout) == []
    checkout.git("gc", "-q", "--prune=now")
    assert not commits.move_branch(here, *ready)


def test_a_split_index_keeps_its_shared_half(checkout, here):
    checkout.git("config", "core.splitIndex", "true")
    checkout.git("config", "splitIndex.sharedIndexExpire", "now")
    checkout.git("update-index", "--split-index")
    checkout.write("new.txt", "one\n")
    land(here)
    assert (status(checkout), count(checkout)) == ([], 2)
