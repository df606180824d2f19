"""A change, read from git or from a diff. Call these inside a step.

Each runs the rules and masks the secrets as it reads, so what it gives is fit to store.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from nodbot.tools import patches, rules, screening
from nodbot.tools.box import Toolbox
from nodbot.tools.diffs import LARGEST, FileDiff
from nodbot.tools.git import commit_id, empty_tree, git
from nodbot.tools.rules import Finding

# git's plumbing ignores most of a user's diff settings. These override the rest.
_SETTINGS = (
    *("-c", f"core.attributesFile={os.devnull}", "-c", "core.bigFileThreshold=512m"),
    *("-c", "core.fsmonitor=false"),  # a hook, which would see the bot's environment
)
_OPTIONS = (
    *("--patch", "--find-renames", "-l1000", "--indent-heuristic"),
    *("--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"),
)


@dataclass(frozen=True)
class Change:
    """`findings` are the rules', most severe first. The title and description are its author's.

    It is not `complete` if it has more files than its source would list.
    """

    files: list[FileDiff]
    findings: list[Finding]
    title: str = ""
    description: str = ""
    complete: bool = True

    @property
    def diff(self) -> str:
        """The whole masked diff, as git shows it."""
        return "".join(file.text for file in self.files)


def between(tools: Toolbox, checkout: Path, old: str | None, new: str) -> Change:
    """From one tree or revision to another. `old` is None on an unborn branch."""
    trees = ("--end-of-options", old or empty_tree(checkout), new)
    return from_diff(tools, _diff(checkout, "diff-tree", trees))


def from_diff(tools: Toolbox, raw: bytes) -> Change:
    """From a diff as git or a person saved it."""
    return from_files(tools, patches.parse(raw))


def uncommitted(tools: Toolbox, checkout: Path) -> Change:
    """From HEAD to the working tree, with the untracked files that git does not ignore."""
    head = commit_id(checkout, "HEAD") or empty_tree(checkout)
    index = checkout / os.fsdecode(git(checkout, "rev-parse", "--git-path", "index").rstrip(b"\n"))
    untracked = git(checkout, "ls-files", "-z", "--others", "--exclude-standard").split(b"\0")[:-1]
    nested = [name for name in untracked if name.endswith(b"/")]  # repositories of their own
    with tempfile.TemporaryDirectory(prefix="nodbot-") as folder:
        env = {"GIT_INDEX_FILE": str(Path(folder, "index"))}
        if index.exists():
            shutil.copy2(index, env["GIT_INDEX_FILE"])  # with its time, by which git spots edits
        if names := b"\0".join(name for name in untracked if not name.endswith(b"/")):
            # Only the intent is added, so that no file's content is written to the repository.
            git(
                checkout,
                *("-c", "core.splitIndex=false", "--literal-pathspecs", "add", "--intent-to-add"),
                *("--pathspec-from-file=-", "--pathspec-file-nul"),
                input=names,
                env=env,
            )
        files = patches.parse(_diff(checkout, "diff-index", [head], env))
    unread = [FileDiff(name.decode(errors="replace")[:-1], "A", skip="missing") for name in nested]
    return from_files(tools, files + unread)


def from_files(
    tools: Toolbox, files: Iterable[FileDiff], title: str = "", description: str = ""
) -> Change:
    book = rules.load(tools.settings.review)
    screened = [screening.screen(file, book, tools.masker) for file in files]
    return Change(
        [file for file, _ in screened],
        ranked(finding for _, findings in screened for finding in findings),
        screening.mask(title, book, tools.masker),
        screening.mask(description, book, tools.masker),
    )


def ranked(findings: Iterable[Finding]) -> list[Finding]:
    """By severity; then what code is sure of before what a model thinks; then by place."""
    return sorted(
        findings,
        key=lambda f: (rules.SEVERITIES.index(f.severity), f.source != "rule", f.path, f.line or 0),
    )


def _diff(
    checkout: Path, command: str, trees: Iterable[str], env: Mapping[str, str] | None = None
) -> bytes:
    return git(checkout, *_SETTINGS, command, *_OPTIONS, *trees, "--", enough=LARGEST + 1, env=env)
