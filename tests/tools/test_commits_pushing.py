"""Pushing, to bare repositories on disk."""

import re

import pytest

from nodbot import NotDone
from nodbot.tools import commits
from tests.commit_support import add_remote, hook, land, remote_refs, view


@pytest.fixture
def here(checkout):
    checkout.commit("start", {"a.txt": "one\n"})
    add_remote(checkout)
    checkout.git("push", "-qu", "origin", "main")
    checkout.write("a.txt", "two\n")
    return view(checkout)


def destination(here):
    return commits.find_destination(here, commits.take_snapshot(here))


def someone_pushes(checkout, remote="../origin.git"):
    """A commit that the checkout has never seen."""
    there = ("-C", remote, "-c", "user.name=Other", "-c", "user.email=other@example.com")
    theirs = checkout.git(*there, "commit-tree", "main^{tree}", "-p", "main", "-m", "theirs")
    checkout.git(*there, "update-ref", "refs/heads/main", theirs)
    return theirs


def test_exactly_the_commit_is_pushed_without_later_ones_or_tags(checkout, here):
    checkout.git("config", "push.followTags", "true")
    checkout.git("tag", "-am", "private", "v0")
    to, made = destination(here), land(here)
    checkout.commit("later")
    commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout) == {"refs/heads/main": made}
    assert checkout.git("rev-parse", "origin/main") == made


def test_a_new_branch_gets_its_upstream_and_earlier_commits_are_counted(checkout, here):
    checkout.git("switch", "-qc", "feature/x")
    checkout.commit("not pushed yet")
    checkout.write("a.txt", "three\n")
    to = destination(here)
    assert (str(to), to.unpushed) == ("origin/feature/x", 1)
    assert to.newest_unpushed[0].endswith(" not pushed yet")
    commits.push_commit(here, "feature/x", land(here), to)
    assert checkout.git("rev-parse", "--abbrev-ref", "@{upstream}") == "origin/feature/x"


def test_a_push_remote_comes_before_the_upstream_which_stays(checkout, here):
    add_remote(checkout, "fork")
    checkout.git("config", "remote.pushDefault", "fork")
    to, made = destination(here), land(here)
    commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout, "fork") == {"refs/heads/main": made}
    assert checkout.git("rev-parse", "--abbrev-ref", "@{upstream}") == "origin/main"


def test_with_several_remotes_and_no_origin_none_is_guessed(checkout):
    for name in ("one", "two"):
        add_remote(checkout, name)
    with pytest.raises(NotDone, match="nowhere to push main"):
        destination(view(checkout))


def test_a_login_in_the_address_is_not_kept(checkout, here):
    checkout.git("remote", "set-url", "origin", "https://a-token@git.invalid/shop.git")
    assert destination(here).addresses == ["https://git.invalid/shop.git"]


def test_newer_commits_are_never_overwritten_even_when_git_is_set_to_force(checkout, here):
    checkout.git("config", "remote.origin.push", "+refs/heads/*:refs/heads/*")
    to, made, theirs = destination(here), land(here), someone_pushes(checkout)
    with pytest.raises(NotDone, match="is kept, but the push to origin/main failed"):
        commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout) == {"refs/heads/main": theirs}


def test_a_pre_push_hook_can_refuse(checkout, here):
    hook(checkout, "pre-push", "echo not on Fridays; exit 1")
    to, made = destination(here), land(here)
    with pytest.raises(NotDone, match="not on Fridays"):
        commits.push_commit(here, "main", made, to)


def test_nothing_goes_to_an_address_that_was_not_shown(checkout, here):
    to, made = destination(here), land(here)
    checkout.git("config", "remote.origin.pushurl", str(add_remote(checkout, "other")))
    with pytest.raises(NotDone, match="has changed since the approval"):
        commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout, "other") == {}


def test_a_push_is_found_under_commits_that_followed_it(checkout, here):
    to, made = destination(here), land(here)
    with pytest.raises(NotDone):
        commits.find_push(here, "main", made, to)
    commits.push_commit(here, "main", made, to)
    theirs = someone_pushes(checkout)
    commits.find_push(here, "main", made, to)
    commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout) == {"refs/heads/main": theirs}
    assert checkout.git("rev-parse", "origin/main") == made


def test_the_destination_is_that_of_git_push_or_there_is_none(checkout, here):
    checkout.git("switch", "-qc", "fix", "origin/main")
    snapshot = commits.take_snapshot(here)
    for setting, value, outcome in [
        ("push.default", "simple", "upstream of fix is origin/main"),
        ("push.default", "upstream", "^origin/main$"),
        ("branch.fix.merge", "refs/pull/7/head", "upstream of fix is origin/refs/pull/7/head"),
        ("push.default", "current", "^origin/fix$"),
        ("remote.origin.push", "main:deploy", "^origin/fix$"),
        ("remote.origin.push", "refs/heads/*:refs/for/*", "sends fix to refs/for/"),
        ("branch.fix.remote", "../a-fork.git", "not among the checkout's remotes"),
    ]:
        checkout.git("config", setting, value)
        try:
            found = commits.find_destination(here, snapshot)
        except NotDone as refusal:
            found = refusal
        assert re.search(outcome, str(found))


def test_a_commit_that_was_amended_since_is_not_published(checkout, here):
    before, to, made = remote_refs(checkout), destination(here), land(here)
    checkout.git("commit", "--amend", "-qm", "without the secret")
    with pytest.raises(NotDone, match="no longer on main"):
        commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout) == before


@pytest.mark.parametrize("setting", ["submodule.recurse true", "push.recurseSubmodules only"])
def test_a_submodules_commits_are_not_pushed_along_or_instead(checkout, here, setting):
    checkout.git("clone", "-q", "--bare", "../origin.git", "../lib.git")
    checkout.git("-c", "protocol.file.allow=always", "submodule", "-q", "add", "../lib.git")
    inside = ("-C", "lib", "-c", "user.name=Mei", "-c", "user.email=mei@example.com")
    checkout.git(*inside, "commit", "-qm", "private", "--allow-empty")
    checkout.git("add", "lib")
    checkout.git("config", *setting.split())
    to, made = destination(here), land(here)
    with pytest.raises(NotDone, match="is kept"):
        commits.push_commit(here, "main", made, to)
    assert "private" not in checkout.git("-C", "../lib.git", "log")
    checkout.git(*inside, "push", "-q")
    commits.push_commit(here, "main", made, to)
    assert remote_refs(checkout) == {"refs/heads/main": made}


def test_a_commit_that_was_taken_off_the_remote_is_not_put_back_unseen(checkout, here):
    clean = checkout.git("rev-parse", "HEAD")
    checkout.commit("a leak")
    checkout.git("push", "-q")
    checkout.git("-C", "../origin.git", "update-ref", "refs/heads/main", clean)
    checkout.write("a.txt", "three\n")
    to, made = destination(here), land(here)
    with pytest.raises(NotDone, match="that the card did not list"):
        commits.push_commit(here, "main", made, to)
    assert (to.unpushed, remote_refs(checkout)) == (0, {"refs/heads/main": clean})


def test_a_branch_that_is_not_fetched_takes_what_was_merged_from_one_that_is(checkout, here):
    checkout.git("remote", "set-branches", "origin", "main")  # as after clone --single-branch
    checkout.git("push", "-q", "origin", "main:feature")
    checkout.commit("more on main")
    checkout.git("push", "-q")
    checkout.git("switch", "-qc", "feature")
    checkout.write("a.txt", "three\n")
    to, made = destination(here), land(here)
    commits.push_commit(here, "feature", made, to)
    assert remote_refs(checkout)["refs/heads/feature"] == made
