"""Text that stands for a file: pasted after `dump`, or piped to a command."""

import re
import sys
from collections.abc import Iterator
from dataclasses import replace

from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot_handlers import words
from nodbot_handlers.requests import Request, Upload

LARGEST_PIPED = 2**30
_DUMP = re.compile(
    r"[\s/／`]{0,9}(?:nodbot\s{1,9})?(?:run\s)?dump[:：]?((?: {1,9}--to[= ]\S+)*)(?=\s|```)", re.I
)


def pasted(request: Request, text: str) -> tuple[Request, str]:
    """With a debugger's output as an upload: split into words, it would lose lines and quotes."""
    if request.uploads or not (command := _DUMP.match(text)):
        return request, text
    output = text[command.end() :].strip()
    if "\n" not in output:
        return request, text
    upload = Upload("pasted.txt", lambda: [words.tidy(output).encode(errors="replace")])
    return replace(request, uploads=[upload]), f"dump{command[1]}"


def _standard_input() -> Iterator[bytes]:
    left = LARGEST_PIPED
    while sys.stdin and (chunk := sys.stdin.buffer.read(2**20)):
        if (left := left - len(chunk)) < 0:
            raise UsageError(t("limits.large_pipe", limit=LARGEST_PIPED >> 30))
        yield chunk


STANDARD_INPUT = Upload("stdin", _standard_input)
