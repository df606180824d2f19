"""What `nodbot demo` runs on its scratch repository."""

from nodbot import Context, Flow, Repo, workflow
from nodbot.tools import t
from nodbot.tools.targets import Target

from .commit.runbook import Result, commit
from .review.runbook import review


@workflow
def _demo_run(ctx: Context, repo: Repo) -> Flow[Result]:
    """Review the uncommitted changes, then offer to commit them."""
    if repo.path:  # without one, `commit` says what is wrong
        name = t("review.uncommitted", repo=repo.name)
        yield from review(ctx, Target("uncommitted", name, path=repo.path))
    # Through `fn`, so that [approvals.commit] does not ask a whole team about a scratch repository.
    return (yield from commit.fn(ctx, repo))
