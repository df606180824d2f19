"""Tells a dump by its first bytes, whatever it is called."""

import codecs
import re
from typing import Literal

Kind = Literal["minidump", "kernel", "elf", "macho", "text"]
ELF, MACHO = b"\x7fELF", (b"\xcf\xfa\xed\xfe", b"\xce\xfa\xed\xfe")

_DEBUGGER = re.compile(
    r"""^[ \t>`]{0,20}(?:
      (?:STACK_TEXT|FAILURE_BUCKET_ID|BUGCHECK_CODE|EXCEPTION_RECORD|FAULTING_IP):
    | ExceptionCode:\ [0-9a-f]{8}\b
    | \*\ +(?:Exception|Bugcheck)\ Analysis\ +\*
    | (?:\#\ +)?(?:Child-SP\ +RetAddr|ChildEBP\ +RetAddr|RetAddr\ +:\ Args)
    | (?:Program|Thread\ .{1,80})\ (?:terminated\ with|received)\ signal\ SIG
    | \#0\ \ \S.{0,2000}\n\#1\ \ \S
    | \*\ thread\ \#\d.{0,300}stop\ reason\ =
    )""",
    re.M | re.X,
)
_STAMPED = re.compile(r"^.{0,30}\d\d:\d\d:\d\d", re.M)


def kind(head: bytes) -> Kind | None:
    """What a file is that starts so. "text" is a debugger's."""
    if head.startswith(b"MDMP\x93\xa7"):
        return "minidump"
    if head.startswith((b"PAGEDUMP", b"PAGEDU64")):
        return "kernel"
    if head.startswith(ELF):
        return "elf" if head[16:18] == (b"\0\4" if head[5:6] == b"\2" else b"\4\0") else None
    if head.startswith(MACHO):
        return "macho" if head[12:16] == b"\4\0\0\0" else None
    # The markers are ASCII, so without its zeros UTF-16 reads as well as any other encoding.
    for mark in (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        head = head.removeprefix(mark)
    text = head.replace(b"\0", b"").decode("latin-1").replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\x1b\[[0-9;]{0,20}m", "", text)
    is_log = len(_STAMPED.findall(text)) > text.count("\n") / 2  # that quotes a debugger
    return "text" if _DEBUGGER.search(text) and not is_log else None
