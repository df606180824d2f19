"""What would be committed, as git objects that later edits cannot change."""

from dataclasses import dataclass

from nodbot.errors import NotDone
from nodbot.i18n import t
from nodbot.tools.commits.checkout import Checkout
from nodbot.tools.git import GitError


@dataclass(frozen=True)
class Snapshot:
    branch: str
    parent: str | None  # None before the first commit
    base: str  # the parent's tree
    index: str  # the tree of what was staged
    tree: str
    hooked: bool = False  # `tree` is what the pre-commit hook made

    @property
    def ref(self) -> str:
        return f"refs/heads/{self.branch}"

    @property
    def staged(self) -> bool:
        return self.index != self.base

    @property
    def empty(self) -> bool:
        return self.tree == self.base


def take_snapshot(checkout: Checkout) -> Snapshot:
    """The staged changes, or all changes when none are staged. The index is left as it is."""
    top = checkout.git("rev-parse", "--show-toplevel")
    if not checkout.path.samefile(top):
        raise NotDone(t("commit.not_top", path=checkout.path, top=top))
    branch, parent = checkout.head()
    base = checkout.git("rev-parse", f"{parent}^{{tree}}") if parent else checkout.git("mktree")
    with checkout.spare_index() as spare:
        env = {"GIT_INDEX_FILE": str(spare)}
        index = tree = checkout.git("write-tree", env=env)
        if index == base:
            sparse = ["--sparse"] if checkout.enabled("core.sparseCheckout") else []
            checkout.git("add", "--all", *sparse, env=env)
            tree = checkout.git("write-tree", env=env)
    checkout.keep(index, tree)
    return Snapshot(branch, parent, base, index, tree)


def still_holds(checkout: Checkout, snapshot: Snapshot) -> bool:
    """False once the branch has moved or been left, or `git gc` has taken a released tree."""
    if checkout.head() != (snapshot.branch, snapshot.parent):
        return False
    try:
        trees = (snapshot.tree, snapshot.index, f"^{snapshot.base}")
        checkout.raw("rev-list", "--quiet", "--objects", *trees, "--")
    except GitError:
        return False
    return True
