"""`[review.checks]`: the operator's own commands and Python functions, as rules.

Each gets a scratch folder with the changed files, and only what it says of added lines counts.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path, PureWindowsPath

from nodbot import programs
from nodbot.errors import ServiceError
from nodbot.i18n import phrase, t
from nodbot.masking import MASK
from nodbot.settings.repos import CheckSettings
from nodbot.temporary import private_folder
from nodbot.tools import screening
from nodbot.tools.box import Toolbox
from nodbot.tools.diffs import LARGEST, FileDiff
from nodbot.tools.findings import Finding
from nodbot.tools.rules import Rulebook, matches

# A file's content after the change, or None if it is not to be had.
Contents = Callable[[str], bytes | None]

MOST_FILES = 300  # each may take a request
_PLACE = re.compile(r":(\d{1,9})(?::\d{1,9})?(?::\s*|\s+)(?=\S)")
_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")
# A function runs as a command does, so that the same limits hold for it.
_CALL = """\
import pathlib, runpy, sys
_, file, name, *paths = sys.argv
out, sys.stdout = sys.stdout, sys.stderr
sys.path.insert(0, str(pathlib.Path(file).parent))
for path, line, message in runpy.run_path(file)[name]([pathlib.Path(p) for p in paths]) or ():
    print(f"{path}:{int(line)}:", *str(message).split(), file=out)
"""


def run(
    tools: Toolbox, book: Rulebook, files: Sequence[FileDiff], contents: Contents | None
) -> tuple[list[Finding], list[str]]:
    """The findings, and a line for each check that did not do all of its work."""
    findings: list[Finding] = []
    problems = []
    read = contents and cache(contents)
    for name, check in tools.settings.review.checks.items():
        wanted = [file for file in files if _concerns(check, file)]
        if not wanted:
            continue
        if not read:
            problems.append(t("rules.needs_files", rule=name))
            continue
        with private_folder() as folder:
            given = {f.path: f for f in wanted[:MOST_FILES] if _copy(f.path, read, folder)}
            if left := [file.path for file in wanted if file.path not in given]:
                problems.append(t("rules.left_out", rule=name, count=len(left), path=left[0]))
            try:
                said = _ask(tools, check, folder, given) if given else []
            except ServiceError as error:
                cause = screening.mask(str(error), book, tools.masker)[:300]
                problems.append(t("rules.failed", rule=name, cause=cause))
                continue
        for path, file in given.items():
            here = [(line, message) for where, line, message in said if where == path]
            findings += screening.capped(list(_on_added(tools, book, name, file, here)))
    return findings, problems


def _concerns(check: CheckSettings, file: FileDiff) -> bool:
    plain = file.new_mode in ("", "100644", "100755")  # no link, and no submodule
    chosen = not check.paths or matches(file.path, check.paths)
    return plain and chosen and file.added > 0 and not file.skip


def _copy(path: str, read: Contents, folder: Path) -> bool:
    parts = path.split("/")
    odd = any(part.rstrip(". ").lower() in ("", ".git") for part in parts)
    if odd or not path.isprintable() or "\\" in path or PureWindowsPath(path).drive:
        return False
    place = folder.joinpath(*parts)
    if not place.resolve().is_relative_to(folder) or (content := read(path)) is None:
        return False
    if len(content) > LARGEST:
        return False
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.open("xb") as file:
            file.write(content)
    except OSError:  # such as two names that differ only in case
        return False
    return True


def _ask(
    tools: Toolbox, check: CheckSettings, folder: Path, files: Mapping[str, FileDiff]
) -> list[tuple[str, int, str]]:
    command = check.command
    if check.function:
        python = [sys.executable, "-I", "-B", "-X", "utf8", "-c", _CALL]
        command = [*python, *check.function.rsplit(":", 1)]
    names = [f"./{path}" for path in files]  # so that none is taken for an option
    ended = programs.run([*command, *names], folder, tools.masker, check.timeout)
    output = ended.out if check.function else f"{ended.out}\n{ended.err}"
    said = list(_parse(output, folder, files))
    # A linter that finds something exits as one that fails does.
    if ended.status < 0 or (ended.status and (check.function or not said)):
        last = (ended.err.strip() or ended.out.strip()).rpartition("\n")[2]
        raise ServiceError(t("rules.exited", status=ended.status, said=phrase(last)).strip())
    return said


def _parse(
    output: str, folder: Path, files: Mapping[str, FileDiff]
) -> Iterator[tuple[str, int, str]]:
    """`path:line[:column]: message`, where the path may be absolute or have a colon in it."""
    for row in _COLOUR.sub("", output).split("\n"):
        for place in _PLACE.finditer(row, 0, 2000):
            path = row[: place.start()].strip().replace("\\", "/")
            path = path.removeprefix(f"{folder.as_posix()}/").removeprefix("./")
            if path in files:
                yield path, int(place[1]), " ".join(row[place.end() :].split())
                break


def _on_added(
    tools: Toolbox, book: Rulebook, name: str, file: FileDiff, said: list[tuple[int, str]]
) -> Iterator[Finding]:
    added = {line.number: line.text for line in file.lines() if line.mark == "+"} if said else {}
    severity = tools.settings.review.checks[name].severity
    for number, message in sorted(set(said)):
        if (text := added.get(number)) is not None:
            # Out of its line, a secret may no longer look like one.
            safe = screening.mask(message[:2000], book, tools.masker)
            title = t("rules.withheld") if MASK in text else safe[:200]
            yield Finding(file.path, number, severity, "rule", title, "", text.strip()[:200], name)
