"""The demo's scratch repository and workflow."""

import pytest

from nodbot.errors import UsageError
from nodbot.testing import Harness
from nodbot.tools import scratch
from nodbot.tools.git import git


def test_the_demo_reviews_and_commits_whatever_the_persons_git_is_set_to(tmp_path, own_home):
    (own_home / "hooks").mkdir()
    (own_home / "hooks/pre-commit").write_text("#!/bin/sh\nexit 1\n")
    (own_home / "hooks/pre-commit").chmod(0o755)
    (own_home / "ignore").write_text("*\n")
    (own_home / ".gitconfig").write_text(
        "[core]\nhooksPath = ~/hooks\nexcludesFile = ~/ignore\nautocrlf = true\nsafecrlf = true\n"
        "[commit]\ngpgSign = true\n[init]\ndefaultBranch = trunk\n[user]\nuseConfigOnly = true\n"
    )
    folder = scratch.make(tmp_path / "new" / "shop")
    with Harness() as bot:
        run = bot.start("demo-run", str(folder))
        (review,), card = run.said, run.question.details
        for finding in ("Secret in the code", "Debugger left in", "Certificate checks"):
            assert finding in review
            assert finding in card
        assert "glpat" not in review + card
        assert max(review.count("\n"), card.count("\n")) < 28
        bot.restart()
        run.answer("yes")
        assert run.result["commit"] == git(folder, "rev-parse", "main").decode().strip()
        assert not any(step["kind"] == "prompt" for step in run.steps)


def test_a_folder_that_holds_anything_is_left_alone(tmp_path):
    (tmp_path / "mine.txt").write_text("mine")
    with pytest.raises(UsageError, match="not empty"):
        scratch.make(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.txt"]
