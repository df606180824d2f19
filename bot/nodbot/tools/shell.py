"""Commands from an untrusted author: how to show one, which need no approval, and running them."""

import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from nodbot import programs
from nodbot.errors import Refused, ServiceError
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.tools.workspace import MB, Workspace

LONGEST = 3000
_PLAIN = re.compile(r"""(?:[\w@%+=:,./ -]|'[^']*'|"[^"$`\\!]*")+""")
# What a wildcard stands for. Options are left out: they are how `find`, `git` and `tar` are told
# to run other programs, and no list of the harmful ones is ever complete.
_OPERAND = re.compile(r"[\w.][\w ./,+-]*")
_LOOK_EVERY = 0.25  # seconds


def name() -> str:
    if sys.platform == "win32":
        return "powershell"
    else:  # noqa: RET505  (mypy reads platform checks only in this form)
        return "bash" if shutil.which("bash") else "sh"


def in_shell(command: str) -> list[str]:
    flags = ["-NoProfile", "-Command"] if name() == "powershell" else ["-c", "--"]
    return [name(), *flags, command]


def shown(command: str, masker: Masker) -> str:
    """With nothing hidden from its reader. Raises `Refused` if a card could not show it so."""
    import regex  # `re` does not know which letters are drawn as nothing

    if not command.strip() or "\0" in command or len(command) > LONGEST:
        raise Refused(t("tool.bad_command", limit=LONGEST))
    unseen = r"(?![ \n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800⟨]"
    text = regex.sub(unseen, lambda found: f"⟨U+{ord(found[0]):04X}⟩", command)
    if masker.text(text) != text:
        raise Refused(t("tool.masked_command"))
    return text


def allowed(command: str, patterns: Sequence[str], folder: Workspace) -> list[str] | None:
    """Its words, to be run with no shell, if it has no shell syntax and fits a pattern.

    A pattern is exact, but for a last `*`: any number of simple words that stay in the folder.
    """
    command = command.strip(" \n")
    if not command.isprintable() or not _PLAIN.fullmatch(command):
        return None
    words = shlex.split(command)
    for pattern in map(shlex.split, patterns):
        fixed = pattern[:-1] if pattern[-1] == "*" else pattern
        rest = words[len(fixed) :]
        if words[: len(fixed)] != fixed or (rest and fixed is pattern):
            continue
        if all(_stays_inside(word, folder) for word in rest):
            return words
    return None


def _stays_inside(word: str, folder: Workspace) -> bool:
    try:
        folder.locate(word, hidden=False)
    except Refused:
        return False
    return bool(_OPERAND.fullmatch(word))


def run(words: Sequence[str], folder: Workspace, masker: Masker, timeout: float) -> programs.Ended:
    """However it ends, that is its result: `stopped` says if a limit ended it. It is not masked."""
    most, looked = max(folder.limit, folder.size()), time.monotonic()  # it may be there to tidy up

    def watch() -> None:
        nonlocal looked
        if time.monotonic() - looked > _LOOK_EVERY:
            if folder.size() > most:
                raise ServiceError(t("tool.full", limit=folder.limit // MB))
            looked = time.monotonic()

    try:
        root = folder.locate("")
        return programs.run(words, root, masker, timeout, env=_guards(root, masker), watch=watch)
    except (ServiceError, Refused) as error:
        return programs.Ended(127, "", "", str(error))


def _guards(root: Path, masker: Masker) -> dict[str, str]:
    """So that no file in the folder is taken for a program, or for a repository's settings."""
    path = programs.inherited(["PATH"], masker).get("PATH", os.defpath)
    return {
        "PATH": os.pathsep.join(p for p in path.split(os.pathsep) if Path(p).is_absolute()),
        "NoDefaultCurrentDirectoryInExePath": "1",
        "GIT_CEILING_DIRECTORIES": str(root.parent),
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.bareRepository",
        "GIT_CONFIG_VALUE_0": "explicit",
    }
