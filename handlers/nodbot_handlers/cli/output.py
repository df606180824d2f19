"""What every command shares: the two global options, the exit codes, and standard output."""

import json
import os
import re
import shlex
import shutil
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from nodbot.errors import NodbotError, UsageError

DONE, FAILED, BAD_USAGE, WAITING, INTERRUPTED = 0, 1, 2, 3, 130
terminated = threading.Event()  # by SIGTERM: what goes on after Ctrl-C must end

# Control characters would move the cursor or retitle the window; the others reorder a line.
_UNSAFE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def exit_code(error: NodbotError) -> int:
    return BAD_USAGE if isinstance(error, UsageError) else FAILED


def printable(text: str) -> str:
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


@dataclass
class Options:
    json: bool = False
    config: Path | None = None
    stdout: int = 1  # the descriptor of the real standard output
    in_chat: bool = False

    @property
    def interactive(self) -> bool:
        return (
            not self.json and sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()
        )

    @property
    def prefix(self) -> str:
        """How the next command begins, for the person who typed this one."""
        if self.in_chat:
            return ""
        program = sys.argv[0]
        if Path(program).stem != "nodbot" or Path(shutil.which("nodbot") or "") == Path(program):
            program = "nodbot"
        return shlex.join([program, *(["--config", str(self.config)] if self.config else [])]) + " "

    def reserve_stdout(self) -> None:
        """With `--json`, what a workflow or its programs print goes to standard error."""
        if self.json:
            self.stdout = os.dup(1)
            os.dup2(2, 1)

    def emit(self, data: object) -> None:
        with os.fdopen(self.stdout, "w", closefd=False) as stdout:
            stdout.write(json.dumps(data) + "\n")

    def complain(self, text: str) -> None:
        from nodbot_handlers.spelling import spelt

        print(printable(spelt(text, self.prefix)), file=sys.stderr)
