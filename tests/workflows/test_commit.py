"""`commit`, through the kit that users get, on real repositories."""

import itertools
import json
import shutil

import pytest

from nodbot import Repo
from nodbot.errors import ServiceError
from nodbot.testing import By, Harness, Refused, rehearse
from nodbot.tools import commits
from nodbot.tools.commits import index
from tests.commit_support import (
    TOKEN,
    add_remote,
    count,
    hook,
    last_message,
    leftovers,
    remote_refs,
    status,
)
from tests.fakes.model import FakeModel

DRAFT = {"type": "fix", "subject": "count to two", "body": "It stopped at one."}
TEAM = {
    "people": {
        name: {"slack": f"U{name.upper()}", "groups": ["team"]} for name in ("ann", "bo", "cy")
    },
    "access": {"commit": ["team"]},
    "approvals": {"commit": {"approvers": ["team"], "quorum": 2}},
}


@pytest.fixture
def shop(checkout, monkeypatch):
    """A checkout with one commit and one changed file."""
    monkeypatch.setattr(index, "PATIENCE", 0)
    checkout.commit("start", {"a.txt": "one\n"})
    checkout.write("a.txt", "two\n")
    return checkout


@pytest.fixture
def start(shop):
    """Start `commit` on the shop, in a bot of its own."""
    bots = []

    def start(*, replies=None, settings=None, replace=None, **options):
        settings = {"repos": {"shop": {"path": str(shop.path)}}, **(settings or {})}
        bots.append(bot := Harness(replies=replies, settings=settings, replace=replace))
        run = bot.start("commit", "shop", **options)
        run.bot = bot
        return run

    yield start
    for bot in bots:
        bot.__exit__()


def test_the_whole_story_is_the_same_with_a_restart_after_every_step(shop, tmp_path, monkeypatch):
    for who in ("AUTHOR", "COMMITTER"):  # so that both passes make the same commit
        monkeypatch.setenv(f"GIT_{who}_DATE", "2026-01-01T00:00:00Z")
    add_remote(shop)
    saved = shutil.copytree(tmp_path, tmp_path.with_name(f"{tmp_path.name}-saved"))

    def reset():
        shutil.rmtree(tmp_path)
        shutil.copytree(saved, tmp_path)

    run = rehearse(
        "commit",
        str(shop.path),
        review=True,
        push=True,
        replies=[{"findings": []}, DRAFT, DRAFT | {"subject": "go on to two"}],
        answers=["Draft again", "Edit message", "fix: mine", By("ann", "yes"), By("bo", "Commit")],
        settings=TEAM
        | {"approvals": {"commit": {"approvers": ["team", "login:tester"], "quorum": 2}}},
        reset=reset,
    )
    made = shop.git("rev-parse", "HEAD")
    assert run.result == {
        "commit": made,
        "branch": "main",
        "subject": "fix: mine",
        "pushed": "origin/main",
    }
    assert run.effects == ["move_branch", "push_commit"]
    assert run.said == [
        f"Committed {made[:10]} to main: fix: mine",
        f"Pushed {made[:10]} to origin/main.",
    ]
    assert last_message(shop) == "fix: mine\n\nApproved-by: ann\nApproved-by: bo"
    assert (remote_refs(shop), status(shop), leftovers(shop)) == ({"refs/heads/main": made}, [], [])


def test_the_card_shows_what_is_committed_and_later_edits_are_not(shop, start):
    run = start(replies=[DRAFT])
    asked, parent = run.question, shop.git("rev-parse", "HEAD")
    assert asked.text == "Commit to main in shop?"
    assert asked.options == ["Commit", "Edit message", "Draft again", "Cancel"]
    shop.write("a.txt", "three\n")
    shop.git("gc", "-q", "--prune=now")
    run.answer("yes")
    tree, message = shop.git("rev-parse", "HEAD^{tree}"), "fix: count to two\n\nIt stopped at one."
    for part in (
        "Branch: main",
        "Push: No",
        "M a.txt (+1 -1)",
        "-one\n+two",
        message,
        tree,
        parent,
    ):
        assert part in asked.details
    assert last_message(shop) == f"{message}\n\nApproved-by: tester"
    assert (shop.git("show", "HEAD:a.txt"), status(shop)) == ("two", [" M a.txt"])


def test_with_no_changes_it_says_so(shop, start):
    shop.git("restore", ".")
    run = start()
    assert (run.result["commit"], run.said) == (None, ["There is nothing to commit on main."])
    assert leftovers(shop) == []


def test_a_repository_with_no_checkout_is_explained():
    with Harness() as bot:
        run = bot.start("commit", Repo("far", None, "work", "web/far"))
        assert "Give [repos.far] a path" in run.error


def test_people_in_chat_need_to_be_listed(start):
    with pytest.raises(Refused, match="commit = "):
        start(by="U1")


def test_secrets_and_conflict_markers_come_first_and_are_masked(shop, start):
    shop.write("a.py", f'breakpoint()\nkey = "{TOKEN}"\n{"<" * 7} HEAD\n')
    shop.write("logo.png", b"\x89PNG\0")
    run = start(replies=[DRAFT])
    details = run.question.details
    order = [
        "Look at these",
        "(a.py:2)",
        "Conflict marker (a.py:3)",
        "could not read these files\nA logo.png",
        "Debugger",
        "Files",
    ]
    assert sorted(order, key=details.index) == order
    assert TOKEN not in details + "".join(run.bot.prompts)
    run.answer("yes")
    assert TOKEN in shop.git("show", "HEAD:a.py")


def test_reading_the_changes_shows_no_secret_to_the_file_monitor(shop, start, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "long-secret")
    monitor = hook(shop, "monitor", 'echo "key=$SHOP_KEY" >> ../log; exit 1')
    shop.git("config", "core.fsmonitor", str(monitor))
    start(settings={"secrets": {"key": "long-secret"}})
    assert set(shop.path.with_name("log").read_text().split()) == {"key="}


def test_a_review_is_on_the_card(start):
    claim = {"path": "a.txt", "quote": "two", "title": "Off by one", "severity": "high"}
    card = start(review=True, replies=[{"findings": [claim]}, DRAFT]).question.card
    assert [section.title for section in card.sections[:2]] == ["Verdict", "High: Off by one"]
    assert card.tone == "bad"


def test_a_lock_file_alone_is_a_change(shop, start):
    shop.write("uv.lock", "pinned\n")
    shop.git("add", "uv.lock")
    run = start(replies=[DRAFT])
    assert "A uv.lock (+1 -0)" in run.bot.prompts[0]
    assert "not shown the content of 1 lock" in run.question.details
    assert "staged changes only" in run.question.details


def test_a_large_change_is_summarised_by_file_and_the_card_says_so(shop, start):
    shop.write("big.txt", "".join(f"line {n}\n" for n in range(20_000)))
    shop.write("z.txt", "the last file\n")
    run = start(replies=[DRAFT])
    (prompt,) = run.bot.prompts
    assert len(prompt) < 32768 * 3
    assert all(part in prompt for part in ("A big.txt (+20000 -0)", "+line 0", "+the last file"))
    assert "the model saw only part" in run.question.details
    assert "+line 19999" in run.question.details


@pytest.mark.parametrize(
    ("replies", "note"),
    [(None, "No model was used"), ([ServiceError("out of credit")], "model failed: out of credit")],
)
def test_without_a_model_code_drafts_and_says_why(shop, start, replies, note):
    run = start(replies=replies, settings={"commit": {"types": ["docs"]}})
    assert note in run.question.details
    run.answer("yes")
    assert last_message(shop).startswith("docs: update a.txt\n\nM a.txt (+1 -1)\n\n")


def test_draft_again_differs_even_if_the_model_repeats_itself(start):
    run = start(replies=lambda prompt: DRAFT)
    run.answer("Draft again")
    assert "turned down:\nfix: count to two" in run.bot.prompts[1]
    assert "chore: update a.txt" in run.question.details
    run.answer("Draft again")
    assert "fix: update a.txt" in run.question.details


def test_draft_again_reaches_the_model_though_an_earlier_run_asked_the_same(start):
    with FakeModel(lambda chat: json.dumps(DRAFT | {"subject": f"try {next(tries)}"})) as server:
        tries = itertools.count(1)
        first = start(settings=server.settings())
        first.answer("Draft again")
        first.answer("Cancel")
        second = first.bot.start("commit", "shop")
        assert "fix: try 1" in second.question.details
        second.answer("Draft again")
        assert "fix: try 3" in second.question.details


def test_an_edit_is_the_editors_own_and_needs_every_approval_again(shop, start):
    run = start(settings=TEAM, by="ann")
    run.answer("yes", by="cy")
    run.answer("Edit message", by="bo")
    assert run.question.default.startswith("chore: update a.txt")
    with pytest.raises(Refused):
        run.answer("fix: not mine to write", by="ann")
    for empty in (" \n", "Approved-by: cy"):
        with pytest.raises(Refused, match="needs a message"):
            run.answer(empty, by="bo")
    run.answer("Any way I like.\r\n\r\n# 12 stays\n\napproved-by: cy", by="bo")
    assert "bo wrote this message. Its Approved-by line was left out" in run.question.details
    run.answer("yes", by="ann")
    assert count(shop) == 1
    run.answer("yes", by="bo")
    assert (
        last_message(shop) == "Any way I like.\n\n# 12 stays\n\nApproved-by: ann\nApproved-by: bo"
    )


@pytest.mark.parametrize(
    ("end", "state"),
    [
        (lambda run: run.answer("no"), "done"),
        (lambda run: run.cancel(), "cancelled"),
        (lambda run: run.bot.wait("8d"), "failed"),
    ],
)
def test_every_other_ending_leaves_the_repository_as_it_was(shop, start, end, state):
    run = start()
    assert leftovers(shop)
    end(run)
    assert (run.status, count(shop), status(shop), leftovers(shop)) == (state, 1, [" M a.txt"], [])


@pytest.mark.parametrize("step", [commits.move_branch, commits.run_post_commit])
def test_a_cancel_just_after_the_commit_still_finishes_it(shop, start, step):
    def then_cancel(*args):
        run.cancel()
        return step(*args)

    hook(shop, "post-commit", "echo ran >> ../log")
    run = start(replace={step: then_cancel})
    run.answer("yes")
    assert (run.status, count(shop), status(shop), leftovers(shop)) == ("done", 2, [], [])
    assert "came too late" in run.said[-1]
    assert run.said[0].startswith("Committed")
    assert shop.path.with_name("log").read_text() == "ran\n"


def test_a_branch_that_moved_asks_again_and_keeps_the_other_commit(shop, start):
    run = start(replies=[DRAFT])
    first = run.question
    shop.write("b.txt", "theirs\n")
    shop.git("add", "b.txt")
    shop.git("commit", "-qm", "theirs")
    run.answer("yes")
    assert run.question.id != first.id
    assert "has moved on" in run.question.details
    with pytest.raises(Refused):
        run.answer("yes", question=first.id)
    run.answer("yes")
    assert shop.git("log", "--format=%s") == "fix: count to two\ntheirs\nstart"
    assert (shop.git("show", "HEAD:b.txt"), status(shop), leftovers(shop)) == ("theirs", [], [])


def test_another_branch_with_other_changes_gets_a_new_draft(shop, start):
    run = start()
    shop.git("switch", "-qc", "side")
    shop.write("b.txt", "new\n")
    run.answer("yes")
    assert run.question.text == "Commit to side in shop?"
    assert "chore: update a.txt, b.txt" in run.question.details


def test_two_runs_on_one_branch_make_one_commit(shop, start):
    one = start()
    other = one.bot.start("commit", "shop")
    other.answer("yes")
    one.answer("yes")
    assert (one.result["commit"], other.result["commit"]) == (None, shop.git("rev-parse", "HEAD"))
    assert (count(shop), leftovers(shop)) == (2, [])


def test_what_hooks_change_is_shown_before_it_is_committed(shop, start):
    hook(shop, "pre-commit", "echo tidied >> a.txt; git add a.txt")
    hook(shop, "commit-msg", 'echo "SHOP-1 $(cat "$1")" > "$1"')
    hook(shop, "post-commit", "echo no mail server; exit 1")
    run = start(replies=[DRAFT])
    run.answer("yes")
    assert "pre-commit hook changed" in run.question.details
    assert "+tidied" in run.question.details
    run.answer("yes")
    assert "SHOP-1 fix: count to two" in run.question.details
    assert count(shop) == 1
    run.answer("yes")
    assert (
        last_message(shop)
        == "SHOP-1 fix: count to two\n\nIt stopped at one.\n\nApproved-by: tester"
    )
    assert (shop.git("show", "HEAD:a.txt"), status(shop)) == ("two\ntidied", [])
    assert run.said[-1] == "The commit stands, but the post-commit hook failed.\nno mail server"


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        ("hooks/pre-commit", "lint failed"),
        ("index.lock", "index.lock exists"),
        ("MERGE_HEAD", "merge is in progress"),
    ],
)
def test_retry_commits_once_the_obstacle_is_gone_with_no_new_question(shop, start, obstacle, cause):
    run = start()
    file = hook(shop, obstacle, "echo lint failed; exit 1", ".git")
    run.answer("yes")
    assert (run.status, count(shop)) == ("failed", 1)
    assert cause in run.error
    file.unlink()
    assert leftovers(shop) == []
    run.retry()
    assert run.result["commit"] == shop.git("rev-parse", "HEAD")
    assert (count(shop), status(shop), leftovers(shop)) == (2, [], [])


@pytest.mark.parametrize("obstacle", ["hooks/pre-commit", "index.lock"])
def test_a_retry_after_gc_took_the_tree_asks_again(shop, start, obstacle):
    run = start()
    file = hook(shop, obstacle, "exit 1", ".git")
    run.answer("yes")
    file.unlink()
    shop.git("gc", "-q", "--prune=now")
    run.retry()
    run.answer("yes")
    assert (count(shop), status(shop)) == (2, [])


def test_the_card_says_what_else_a_push_publishes_and_where(shop, start):
    remote = add_remote(shop)
    shop.git("push", "-q", "origin", "main")
    shop.git("switch", "-qc", "side", "origin/main")
    shop.git("config", "push.default", "upstream")
    shop.git("commit", "-qm", "private notes", "--allow-empty")
    asked = start(push=True).question
    assert asked.text == "Commit to side in shop, and push?"
    for part in (
        f"To origin/main ({remote})",
        "another name",
        "1 earlier commit\n",
        "private notes",
    ):
        assert part in asked.details


def test_a_rejected_push_keeps_the_commit_and_can_be_retried(shop, start):
    add_remote(shop)
    guard = hook(shop, "pre-receive", "echo frozen; exit 1", "../origin.git/hooks")
    run = start(push=True)
    run.answer("yes")
    made = shop.git("rev-parse", "HEAD")
    assert f"Commit {made[:10]} is kept" in run.error
    assert "frozen" in run.error
    guard.unlink()
    run.retry()
    assert (run.result["commit"], remote_refs(shop)) == (made, {"refs/heads/main": made})
    assert (count(shop), len(run.said)) == (2, 2)


def test_a_fix_for_the_hook_is_shown_on_retry_and_the_fault_is_not_committed(shop, start):
    hook(shop, "pre-commit", "! grep two a.txt")
    run = start()
    run.answer("yes")
    assert run.status == "failed"
    shop.write("a.txt", "mended\n")
    run.retry()
    assert count(shop) == 1 and "+mended" in run.question.details
    shop.write("b.txt", "later\n")
    run.answer("yes")
    assert (shop.git("show", "HEAD:a.txt"), status(shop)) == ("mended", ["?? b.txt"])


def test_the_card_says_which_files_only_point_to_their_content(shop, start):
    shop.git("clone", "-q", ".", "lib")
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 9\n"
    shop.write("users.csv", pointer)
    shop.write("not-lfs.sh", f"{pointer}rm -rf build\n")
    card = start().question.details
    assert "none of their files are committed\nlib\n" in card
    assert "could not read these files\nA users.csv (binary)\nThese" in card
    assert "+rm -rf build" in card


def test_a_secret_in_a_typed_message_is_refused(shop, start):
    run = start()
    run.answer("Edit message")
    with pytest.raises(Refused, match="looks like a token"):
        run.answer(f"fix: revoke {TOKEN}")
    run.answer("fix: revoke the token")
    run.answer("yes")
    assert last_message(shop).split("\n")[0] == "fix: revoke the token"
