"""Reads what WinDbg and cdb print. Any field may be missing, and a paste cut at either end."""

import re

from nodbot.i18n import series, t
from nodbot.tools.dumps.crash import DEEPEST, Crash, Frame
from nodbot.tools.dumps.signatures import nameless

# Markdown may have eaten the backtick in a 64-bit address.
_ADDRESS = r"(?:[0-9a-f-]{8}`?[0-9a-f-]{8}|[0-9a-f-]{8})"
_FRAME = re.compile(
    rf"(?:[0-9a-f]{{2,4}} )?(?:\(Inline(?: Function)?\)|{_ADDRESS})"
    rf"(?: (?::|{_ADDRESS})(?= )){{1,8}} (?P<site>\S.*)",
    re.I,
)
_SITE = re.compile(
    r"(?P<module>[^\s!+]+)(?:!(?P<function>.+?))?(?:\+(?:0x)?(?P<offset>[0-9a-f]+))?"
)
_SOURCE = re.compile(r" \[([^\[\]]+) @ (\d+)\]$")
_REMARK = re.compile(r" \((?:FPO|CONV|TrapFrame|Inline)\b.*")
_FIELD = re.compile(r"([A-Za-z][\w\[\]]{2,40}) ?: ?(.*)")
_EXPORTS = re.compile(
    r"Defaulted to export symbols for (?:.*\\)?([\w.-]+?)(?:\.\w{3})?(?: |$)", re.M
)
_ARGUMENTS = re.compile(r"\((?:void\)$|[^=]{1,400} = .*)")  # `kp` prints their values
_STOP = re.compile(r" - code ([0-9a-f]{8}) \(")
_FAR = 0x4000  # past a name, with no source line: the name is only the nearest export's


def read(lines: list[str]) -> Crash:
    """The lines have single spaces, and none at their ends."""
    text, fields = "\n".join(lines), _fields(lines)
    crash = Crash(
        process=fields.get("PROCESS_NAME"),
        bucket=fields.get("FAILURE_BUCKET_ID") or fields.get("BUCKET_ID"),
        blamed=re.sub(r"\+(?:0x)?[0-9a-f]+$", "", fields.get("SYMBOL_NAME", "")) or None,
        instruction=_instruction(text, fields),
        frames=_stack(lines, {name.casefold() for name in _EXPORTS.findall(text)}),
    )
    _bugcheck(crash, text, fields)
    if not crash.kernel:
        _exception(crash, text, fields)
    crash.module = fields.get("MODULE_NAME") or (crash.frames[0].module if crash.frames else None)
    file, line = fields.get("FAULTING_SOURCE_FILE"), fields.get("FAULTING_SOURCE_LINE_NUMBER")
    blamed = next((frame for frame in crash.frames if frame.symbol == crash.blamed), None)
    if blamed and file and line:
        blamed.source = blamed.source or f"{file}:{line}"
    if unsure := {
        f.module: 0 for f in crash.frames if f.module and "!" in f.symbol and nameless(f)
    }:
        crash.notes.append(t("dump.nearest_export", modules=series(list(unsure)[:5])))
    if "WRONG_SYMBOLS" in (crash.bucket or ""):
        crash.notes.append(t("dump.wrong_symbols"))
    return crash


def _fields(lines: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for line in lines:
        if (field := _FIELD.fullmatch(line)) and field[2]:
            found.setdefault(field[1].upper(), field[2])
    return found


def _find(pattern: str, text: str) -> str | None:
    found = re.search(pattern, text, re.M)
    return found[1] if found else None


def _code(text: str | None, digits: int = 8) -> str | None:
    found = _find(r"(?i)^(?:\(\w+\) )?(?:0x)?([0-9a-f]{1,16})\b", text or "")
    return f"{int(found, 16) & 0xFFFFFFFF:0{digits}x}" if found else None


def _instruction(text: str, fields: dict[str, str]) -> str | None:
    """The debugger also prints one wherever it stops, which need not be at the fault."""
    at = fields.get("EXCEPTIONADDRESS", "").partition(" ")[0].replace("`", "")
    since = re.split(r"(?:Exception|Bugcheck) Analysis \*|" + _STOP.pattern, text)[-1]
    pattern = rf"^({_ADDRESS}) [0-9a-f]{{2,30}} ([a-z]{{2,12}}\b[^!\n]*?)(?: \ws:.*)?$"
    shown = re.findall(pattern, text if at else since, re.M)
    return next((code for address, code in shown if at in ("", address.replace("`", ""))), None)


def _bugcheck(crash: Crash, text: str, fields: dict[str, str]) -> None:
    named = re.search(r"^([A-Z][A-Z0-9_]{5,80}) \(([0-9a-f]{1,8})\)$", text, re.M)
    brief = _find(r"^BugCheck ([0-9A-Fa-f]+), \{", text)
    if code := _code(fields.get("BUGCHECK_CODE") or (named[2] if named else brief), 1):
        crash.kernel, crash.exception, crash.message = True, code, named[1] if named else None
        given = (fields.get(f"ARG{n}") or fields.get(f"BUGCHECK_P{n}") for n in range(1, 5))
        crash.parameters = list(filter(None, given))


def _exception(crash: Crash, text: str, fields: dict[str, str]) -> None:
    # For .NET, all but the record hold an HRESULT.
    codes = (
        _code(fields.get(n)) for n in ("EXCEPTIONCODE", "EXCEPTION_CODE_STR", "EXCEPTION_CODE")
    )
    # A live session stops at the loader's breakpoint first, and at exceptions that are caught.
    crash.exception = next(filter(None, [*codes, *reversed(_STOP.findall(text))]), None)
    if (crash.exception or "").startswith("e0"):
        crash.instruction = None  # it is the one after the throw
    crash.overflow = crash.exception == "c00000fd"
    values = []
    for n in range(2):
        given = fields.get(f"PARAMETER[{n}]") or fields.get(f"EXCEPTION_PARAMETER{n + 1}", "")
        if not re.fullmatch(r"[0-9a-fA-F]{1,16}", given):
            break
        values.append(int(given, 16))
    crash.take_parameters(values)
    if managed := _find(r"CLR_EXCEPTION_(?:[A-Z]+_){0,5}([A-Za-z][A-Za-z\d]*\.[A-Za-z\d.]+)", text):
        crash.reason = managed
    crash.message = _find(r"^Key ?: CLR\.\S{1,200}\._message\n+Value ?: (.+)", text)


def _stack(lines: list[str], exported: set[str]) -> list[Frame]:
    """The one under STACK_TEXT, or the next if that is made up, or else the first."""
    start = next((n for n, line in enumerate(lines) if line.startswith("STACK_TEXT")), 0)
    frames: list[Frame] = []
    for number, line in enumerate(lines[start:], start):
        found = _FRAME.fullmatch(line.removeprefix("STACK_TEXT: "))
        if found and (frame := _frame(found["site"], exported)):
            if not (frames and number == len(lines) - 1 and "0x" not in found["site"]):  # cut
                frames.append(frame)
        elif frames and line and not line.startswith(("WARNING", "***", "Unable to load")):
            break
    return frames[:DEEPEST] or (_stack(lines[:start], exported) if start else [])


def _frame(site: str, exported: set[str]) -> Frame | None:
    source = _SOURCE.search(site)
    site = _REMARK.sub("", site[: source.start()] if source else site)
    if re.fullmatch(r"0x[0-9a-f`]+", site):
        return Frame(site.replace("`", ""))
    if site.startswith(("heap_corruption!", "unknown!")):  # alike for all of a program's crashes
        return None
    if not (parts := _SITE.fullmatch(site)) or not (parts["function"] or parts["offset"]):
        return None
    module, function, offset = parts["module"], parts["function"], int(parts["offset"] or "0", 16)
    if not function:
        return Frame(f"{module}+{offset:#x}", module)
    function = _ARGUMENTS.sub("", function).strip()
    if not source and (module.casefold() in exported or offset >= _FAR):
        return Frame(f"{module}!{function}+{offset:#x}", module)
    return Frame(f"{module}!{function}", module, f"{source[1]}:{source[2]}" if source else None)
