"""A change, read from git or from a diff. Call these inside a step.

Each runs the rules and masks the secrets as it reads, so what it gives is fit to store.
"""

import os
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from nodbot.i18n import t
from nodbot.textfiles import read_at_most
from nodbot.tools import linters, patches, rules, screening
from nodbot.tools.box import Toolbox
from nodbot.tools.diffs import LARGEST, FileDiff
from nodbot.tools.findings import Finding, ranked
from nodbot.tools.git import GitError, commit_id, empty_tree, git
from nodbot.tools.patterns import TooSlow

MOST_UNHIDDEN = 100  # files; each takes a run of git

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

    It is not `complete` if it has more files than its source would list. `only_staged` are the
    paths whose change is in the index, and no longer in the working tree. `problems` say which
    rules did not run, and `guidelines` are the repository's, for a model.
    """

    files: list[FileDiff]
    findings: list[Finding]
    title: str = ""
    description: str = ""
    complete: bool = True
    only_staged: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    guidelines: str = ""

    @property
    def diff(self) -> str:
        """The whole masked diff, as git shows it."""
        return "".join(file.text for file in self.files)


def between(tools: Toolbox, checkout: Path, old: str | None, new: str) -> Change:
    """From one tree or revision to another. `old` is None on an unborn branch."""
    trees = ("--end-of-options", old or empty_tree(checkout), new)
    files = _read(checkout, ("diff-tree", *_OPTIONS, *trees))
    own = _stored(checkout, old, rules.OWN_FILE) if old else None
    return from_files(tools, files, own=own, contents=partial(_stored, checkout, new))


def from_diff(tools: Toolbox, raw: bytes) -> Change:
    """From a diff as git or a person saved it."""
    return from_files(tools, patches.parse(raw))


def uncommitted(tools: Toolbox, checkout: Path) -> Change:
    """From HEAD to the working tree, with what only the index has, since a commit takes that."""
    head = commit_id(checkout, "HEAD") or empty_tree(checkout)
    own, contents = _stored(checkout, head, rules.OWN_FILE), partial(_on_disk, checkout)
    working = from_files(tools, _working_files(checkout, head), own=own, contents=contents)
    cached = ("--cached", "--ita-invisible-in-index", "--diff-filter=u")  # u: not the unmerged
    _, staged = _screened(tools, _read(checkout, ("diff-index", *_OPTIONS, *cached, head)), own)

    paths = {file.path for file in working.files}
    undone = [file for file in staged.files if file.path not in paths]
    known = {(f.path, f.rule, f.quote) for f in working.findings}
    left_behind = [
        replace(f, title=t("review.when_staged", title=f.title))
        for f in staged.findings
        if (f.path, f.rule, f.quote) not in known
    ]
    return replace(
        working,
        files=working.files + undone,
        findings=ranked(working.findings + left_behind),
        only_staged=[file.path for file in undone],
    )


def _stored(checkout: Path, tree: str, path: str) -> bytes | None:
    """Cut just past the limit."""
    try:
        return git(checkout, "cat-file", "blob", f"{tree}:{path}", enough=LARGEST + 1)
    except GitError:
        return None


def _on_disk(checkout: Path, path: str) -> bytes | None:
    file = checkout / path
    try:
        return None if file.is_symlink() or not file.is_file() else read_at_most(file, LARGEST)
    except OSError:
        return None


def _working_files(checkout: Path, head: str) -> list[FileDiff]:
    """With the untracked files that git does not ignore."""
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
                *("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false"),
                *("--literal-pathspecs", "add", "--intent-to-add"),
                *("--pathspec-from-file=-", "--pathspec-file-nul"),
                input=names,
                env=env,
            )
        options = (*_OPTIONS, "--ignore-submodules=untracked")
        files = _read(checkout, ("diff-index", *options, head), env)
    files = [replace(file, skip="missing") if _edited_inside(file) else file for file in files]
    unread = [FileDiff(name.decode(errors="replace")[:-1], "A", skip="missing") for name in nested]
    return files + unread


def _edited_inside(file: FileDiff) -> bool:
    """Whether it is a submodule with uncommitted changes of its own. Git may give it no mode."""
    return file.new_mode in ("", "160000") and file.patch.endswith("-dirty\n")


def from_files(
    tools: Toolbox,
    files: Sequence[FileDiff],
    title: str = "",
    description: str = "",
    *,
    own: bytes | None = None,
    contents: linters.Contents | None = None,
) -> Change:
    """`own` is the repository's file of rules, from before the change."""
    book, change = _screened(tools, files, own, title, description)
    findings, problems = linters.run(tools, book, change.files, contents)
    return replace(
        change, findings=ranked(change.findings + findings), problems=change.problems + problems
    )


def _screened(
    tools: Toolbox, files: Sequence[FileDiff], own: bytes | None, title: str = "", about: str = ""
) -> tuple[rules.Rulebook, Change]:
    def by(book: rules.Rulebook) -> tuple[rules.Rulebook, Change]:
        screened = [screening.screen(file, book, tools.masker) for file in files]
        mask = partial(screening.mask, book=book, masker=tools.masker)
        return book, Change(
            [file for file, _ in screened],
            ranked(finding for _, findings in screened for finding in findings),
            mask(title),
            mask(about),
            problems=[mask(problem)[:500] for problem in book.problems[:10]],
            guidelines=mask(book.guidelines)[: rules.LONGEST_GUIDELINES],
        )

    base = rules.load(tools.settings.review)
    try:
        return by(rules.with_own(base, own) if own else base)
    except TooSlow as slow:
        return by(rules.without_own(base, t("rules.own_too_slow", pattern=slow)))


def _read(
    checkout: Path, command: Sequence[str], env: Mapping[str, str] | None = None
) -> list[FileDiff]:
    """Text that `.gitattributes` calls binary stays so, but gets its lines, for the rules."""

    def diff(*args: str, enough: int) -> bytes:
        return git(checkout, "--literal-pathspecs", *_SETTINGS, *args, enough=enough, env=env)

    raw = diff(*command, "--", enough=LARGEST + 1)
    files, room = {file.path: file for file in patches.parse(raw)}, LARGEST - len(raw)
    for path in _called_binary(checkout, files.values())[:MOST_UNHIDDEN]:
        file = files[path]
        names = (path, file.old_path or path)
        text = diff(command[0], "--text", *command[1:], "--", *names, enough=room + 1)
        if len(text) <= room and b"\0" not in text:
            room -= len(text)
            files[path] = replace(file, patch="".join(f.patch for f in patches.parse(text)))
    return list(files.values())


def _called_binary(checkout: Path, files: Iterable[FileDiff]) -> list[str]:
    if not (paths := [file.path for file in files if file.binary and file.status != "D"]):
        return []
    names = "\0".join(paths).encode()
    said = git(checkout, *_SETTINGS, "check-attr", "-z", "--stdin", "diff", input=names)
    values = said.split(b"\0")[2::3]
    return [path for path, value in zip(paths, values, strict=True) if value == b"unset"]
