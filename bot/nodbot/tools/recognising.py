"""Which built-in workflow a file is for, by its content."""

import re
from itertools import islice
from pathlib import Path

from nodbot.tools.dumps.kinds import ELF, MACHO
from nodbot.tools.dumps.unpacking import holds_dump
from nodbot.tools.logs.decoding import Text
from nodbot.tools.logs.opening import Opener

_LOOKED_AT, _LINES = 20, 200  # files in an archive; lines of each
_COLOUR = re.compile(r"\x1b\[[\d;]{0,40}m")
_DIFF = re.compile(r"^(?:diff --git \S|--- \S.*\n\+\+\+ \S.*\n@@ -\d)", re.M)
_OPENS_DIFF = re.compile(r"\s*(?:diff |--- |Index: |(?:From|commit) [0-9a-f]{40})")
_CONTRACT = re.compile(r"""^["']?template["']? *:[ \t]+["']?[\w./-]+["']?[ \t]*(?:#.*)?$""", re.M)
_YAML = re.compile(r"""[\s#%-]|\.\.\.|["']?[^\s:][^:]{0,80}:(?:\s|$)|[\]}]""")
_LOGGED = re.compile(
    r"""\d:\d\d:\d\d | \d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d | ^\[\ *\d+\.\d{3,6}\]
    | \b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|SEVERE|CRITICAL|FATAL)\b
    | (?i:\b(?:level|lvl|severity)"?\ ?[=:] | ^\[?(?:debug|info|warn(?:ing)?|error|fail)[]:])
    | ^(?:Traceback\ \(|Caused\ by:|panic:\ |goroutine\ \d|Exception\ in|Unhandled\ exception)
    | ^[\w.$]*(?:Error|Exception)(?::|$)""",
    re.X,
)


def workflow_for(path: Path, *, beside_dump: bool = False) -> str | None:
    """A core file's executable is for `dump` too."""
    with path.open("rb") as file:
        if holds_dump(path) or (beside_dump and file.read(4) in (ELF, *MACHO)):
            return "dump"
        file.seek(0)
        for reader in islice(Opener().streams("", file, 0), _LOOKED_AT):
            if (text := Text(reader)).binary:
                continue
            head = _COLOUR.sub("", next(text.blocks(), b"").decode(errors="replace"))
            kind = _kind(head)
            if kind == "logs" or not reader.packed:
                return kind
    return None


def _kind(head: str) -> str | None:
    lines = [line[:300] for line in head.split("\n", _LINES)[:_LINES] if line.strip()]
    if _DIFF.search(head) and _OPENS_DIFF.match(head):
        return "review"
    if _CONTRACT.search(head) and all(map(_YAML.match, lines)):
        return "contract"
    starts = [line for line in lines if not line[0].isspace()] or lines  # a trace is indented
    if starts and sum(bool(_LOGGED.search(line)) for line in starts) >= len(starts) / 3:
        return "logs"
    return "review" if _DIFF.search(head) else None
