"""Takes a line apart into its time, its level and its message. The rest of a header is dropped."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from nodbot.tools.logs import times
from nodbot.tools.logs.summary import Level

_NAMES: dict[Level, str] = {
    "debug": "debug dbg dbug debu trace trc trce trac verbose vrb fine finer finest d v t 调试",
    "info": "info inf information informational notice note log config success i n 信息",
    "warning": "warning warn wrn w 警告",
    "error": "error err erro eror severe fail e 错误",
    "fatal": "fatal ftl fata critical crit panic dpanic alert emerg emergency f 严重 致命",
}
LEVEL_OF = {name: level for level, names in _NAMES.items() for name in names.split()}
_NONE: Level = ""
_SEVERITIES: tuple[Level, ...] = ("fatal",) * 3 + ("error", "warning", "info", "info", "debug")
_TENS: tuple[Level, ...] = ("debug", "debug", "debug", "info", "warning", "error", "fatal")

# The names of fields, in order of preference.
_MESSAGE = (
    "message", "msg", "@message", "@mt", "@m", "messagetemplate", "renderedmessage",
    "short_message", "textpayload", "body", "log", "event", "text", "error", "err",
)  # fmt: skip
_LEVEL = (
    "level", "levelname", "severity", "severitytext", "severity_text", "loglevel", "lvl",
    "log.level", "log_level", "level_name", "error_severity", "@l", "@level", "priority",
)  # fmt: skip
_TIME = (
    "@timestamp", "timestamp", "time", "ts", "@t", "asctime", "datetime", "t", "$date",
    "__realtime_timestamp", "time_local", "time_iso8601", "timemillis", "created", "date",
)  # fmt: skip

_BRACKETS = rb"\[(?>[^][]|\[[^][]{0,100}+\]){0,200}+\]"
_FIELD = re.compile(
    r"(?>[]\s|:,;#-]|】){0,40}+(%s|【.{1,60}?】|(?>(?!：|【)[^][\s|:,;]){1,100}+)".encode()
    % _BRACKETS
)
_NAMED = re.compile(r"(?:[\w -]{1,40}[:/.])??([^\W\d]{1,13})\d?(?:(?<=[A-Z]{4})/[\w-]+)?")
_AFTER_LEVEL = (b":", b"\t", b"|", b"  ", b" |", "：".encode())
_PROSE = re.compile(rb"(?<!\S)[A-Za-z][a-z]*+,?(?!\S)(?! {0,40}\|)|[\x80-\xff]{6,}+")
_SYSLOG = re.compile(
    rb" (?:[\w./@-]{1,100} )?(?:[^\s:[]{1,100}\[\d+\]|kernel): ?| std(?:out|err) [FP](?: |$)"
)
_OLD_SYSLOG = re.compile(
    rb" (?:[^\s:[]{1,100} ){1,3}?[^\s:[]{1,100}\[\d+\](?: \([^()]{1,200}\))?:(?: |$)"
    rb"| (?:[^\s:[]{1,100} )?[^\s:]{1,100}:(?: |$)"
)
_RFC_5424 = re.compile(rb"(?: \S{1,255}){4} (?:-|(?>\[[^]]{0,2000}+\])++)(?: |$)")
_ANDROID = re.compile(rb"(?:(?: +\d+){2,3} +([VDIWEF]) | ?([VDIWEF])/)[^:]{0,80}:(?: |$)")
_GLOG = re.compile(rb" +\d+ [^]\s]{1,100}\] ?")
_ACCESS = re.compile(rb'\] "([A-Z]{3,10}(?= )|)[^"]{0,8000}+" ([1-5]\d\d) ')
_PRIORITY = re.compile(rb"<(\d{1,3})>(?:1 )?")
_CONTEXT = re.compile(
    rb"""(?:[]:,]?[ \t]*+(?:[|:-]++[ \t]++|\|)?
      (?:%s|\d++(?=[ ]-)|\d++\#\d++:(?:[ ]\*\d++)?
        |(?<=\|)[^|\s]{1,100}+[ ]*+(?=\|))){0,6}"""
    % _BRACKETS,
    re.X,
)
_LOGGER = re.compile(
    rb""":[\w.]{1,100}+(?=:\S)|[ ]++[\w.:-]{1,100}+(?=][ ])
    |[]:]?[ \t]*+(?:[|:-]++[ \t]++)?
      (?:[\w$/-]++(?>(?:\.|::?)[\w$<>-]++)++(?<!Exception)(?<!Error)(?=:[ ]|:$|[ ]\[|\t|[ ]++:[ ])
        |(?![A-Z][a-z]*+[ ])[\w$.:<>-]{1,100}+(?=[ ]++-[ ]))""",
    re.X,
)
_RULE = re.compile(r"(?:[]:,;]|】|：)?(?:[ \t]*+(?:[|:-]++(?=\s|$)|\|)){0,2}[ ]?".encode())
_PAIR = re.compile(r'(?<!\S)([\w.@-]{1,60}+)=(?:"((?>[^"\\]|\\.)*+)"?|(\S*+))')
_LOGFMT = re.compile(rb'[\w.@-]{1,60}+=(?:"[^"]{0,2000}+"|\S*+) [\w.@-]{1,60}+=')


class Line(NamedTuple):
    """`stamp` is a match in the line's own bytes. `pin` is a number on which the level depends."""

    message: str
    level: Level = ""
    stamp: re.Match[bytes] | None = None
    headed: bool = False
    pin: bytes = b""
    stack: str = ""  # the fields that have several lines, and so may hold a trace
    access: bool = False  # the message is a web server's method and status


def parse(raw: bytes, depth: int = 0) -> Line:
    """One header may wrap another, as when journald or Docker keeps what a program printed."""
    if fields := _fields(raw):
        return _structured(raw, fields, depth)
    start, level, pin = 0, _NONE, b""
    if priority := _PRIORITY.match(raw):
        start, level, pin = priority.end(), _SEVERITIES[int(priority[1]) % 8], priority[1]
    stamp, heads = _stamp(raw, start)
    if stamp and heads:
        before = raw[: stamp.start()]
        unclosed = before.startswith(b"[", start) and b"]" not in before  # as in "[WARN 10:00:00]"
        level = _level(before, start + unclosed)[0] or level
        start = stamp.end()
        if access := _ACCESS.match(raw, start):
            level = {b"5": _TENS[5], b"4": _TENS[4]}.get(access[2][:1], "info")
            message = f"{access[1].decode() or '-'} {access[2].decode()}"
            return Line(message, level, stamp, True, access[2], access=True)
        if known := _ANDROID.match(raw, start):
            return _line(raw[known.end() :], known[1] or known[2], stamp)
        if stamp.re is times.CLOCK and stamp["glog"]:
            known = _GLOG.match(raw, start)
            return _line(raw[known.end() if known else start :], stamp["glog"], stamp)
        if depth < 2 and (end := _wrapper(raw, stamp)):
            inner = parse(raw[end:], depth + 1)
            return _wrapped(inner, Line("", level, stamp, True, pin))
    elif known := _ANDROID.match(raw) if raw[1:2] == b"/" else None:
        return _line(raw[known.end() :], known[2], stamp)
    elif raw[:1].isspace() or raw.startswith((b"Error:", b"panic:", b"fatal error:")):
        return Line(raw.decode(errors="replace"))
    if not level or pin:
        found, start = _level(raw, start)
        level = found or level
    start = _message_start(raw, start, bool(level)) if start else 0
    if not raw[start:].strip() and stamp and not level and raw[: stamp.start()].strip(b"[ "):
        start = 0
    return Line(raw[start:].decode(errors="replace"), level, stamp, start > 0, pin)


def _wrapped(inner: Line, outer: Line) -> Line:
    level, stack = inner.level or outer.level, outer.stack or inner.stack
    return Line(
        inner.message, level, outer.stamp, True, inner.pin or outer.pin, stack, inner.access
    )


def _line(message: bytes, letter: bytes, stamp: re.Match[bytes] | None) -> Line:
    return Line(message.decode(errors="replace"), LEVEL_OF[letter.decode().lower()], stamp, True)


def _stamp(raw: bytes, start: int) -> tuple[re.Match[bytes] | None, bool]:
    """The line's time, and whether what comes before it is a header and not a sentence."""
    clock = times.CLOCK.search(raw, start, times.REACH)
    if clock and _is_header(raw[start : clock.start()]):
        return clock, True
    if compact := times.COMPACT.match(raw, start + (raw[start : start + 1] == b"[")):
        return compact, True
    epoch = times.EPOCH.search(raw, start, times.REACH)
    if epoch and not raw[:1].isalpha() and _is_header(raw[start : epoch.start()]):
        return epoch, True
    return (clock if clock and clock["date"] else None), False


def _is_header(before: bytes) -> bool:
    if len(before) < 2:
        return True
    if before[:1].isspace() or before.endswith((b" at ", b" on ", b" to ", b'"', b"'")):
        return not before.strip()
    words = _PROSE.findall(re.sub(_BRACKETS, b"", before))
    words = [word for word in words if word.decode(errors="replace").lower() not in LEVEL_OF]
    return len(words) <= (0 if before[:1].isalpha() or before[0] > 127 else 3) + (before[-1] == 91)


def _wrapper(raw: bytes, stamp: re.Match[bytes]) -> int:
    """Where a line that was written by another program begins, or 0."""
    start = stamp.end()
    old = stamp.re is times.CLOCK and stamp["named"] and not stamp["weekday"]
    tag = (_OLD_SYSLOG if old else _SYSLOG).match(raw, start)
    if raw.endswith(b">1 ", 0, stamp.start()):
        tag = _RFC_5424.match(raw, start)
    if tag and tag[0].split()[0].strip(b":").decode(errors="replace").lower() not in LEVEL_OF:
        return tag.end()
    rest = raw[start + 1 :]
    return start + 1 if rest[:2] == b'{"' or times.CLOCK.match(rest) or _fields(rest) else 0


def _level(raw: bytes, start: int) -> tuple[Level, int]:
    """A level among the next few fields, and where it ends. Prose ends the search."""
    at, words = start, 0
    for place in range(8):
        if not (field := _FIELD.match(raw, at)):
            break
        at, text = field.end(), field[1].decode(errors="replace")
        bare = text.strip("[]<>()【】 ")
        named = _NAMED.fullmatch(bare)
        if named and (level := LEVEL_OF.get(named[1].lower())):
            name, marked = named[1], raw.startswith(_AFTER_LEVEL, at)
            if (
                (bare != text and (len(name) > 1 or (name == bare.upper() and not words)))
                or (name == text and name in "DIWEF" and start and not place and _lone(raw, at))
                or (name.isupper() and len(name) > 2 and (start or marked or not words))
                or (name == bare and len(name) > 1 and not words and marked)
                or (name == bare == bare.lower() and len(name) > 1 and start and not place)
            ):
                return level, at
        words += bool(_PROSE.fullmatch(field[1])) and not raw.startswith((b" - ", b"|"), at)
        if words > 1:
            break
    return "", start


def _lone(raw: bytes, at: int) -> bool:
    """Whether the letter before `at` begins no sentence."""
    return not raw[at:].lstrip(b" ")[:2].islower() and raw[at : at + 1] == b" "


def _message_start(raw: bytes, start: int, levelled: bool) -> int:
    """Past threads, ids and one logger's name, unless there is nothing else."""
    for part in (_CONTEXT, _LOGGER, _CONTEXT) if levelled else (_CONTEXT,):
        if (match := part.match(raw, start)) and raw[match.end() :].strip(b" :-|\t"):
            start = match.end()
    rule = _RULE.match(raw, start)
    return rule.end() if rule else start


def _fields(raw: bytes) -> dict[str, Any] | None:
    """The fields of a line of JSON or logfmt, by the names that they have in it."""
    if raw[:1] == b"{":
        text = raw.decode(errors="replace")
        try:
            return dict(_flat(json.loads(text, strict=False)))
        except (ValueError, RecursionError):  # it may have been cut for its length
            pairs = re.findall(r'"([\w.@-]{1,60})": ?"((?>[^"\\]|\\.)*+)', text)
            return {name: _unescaped(value) for name, value in reversed(pairs)}
    if _LOGFMT.match(raw):
        pairs = _PAIR.findall(raw.decode(errors="replace"))
        fields = {name: bare or _unescaped(quoted) for name, quoted, bare in pairs}
        told = any(name.lower() in _LEVEL + _TIME for name in fields)
        return fields if told or b'msg="' in raw or b'message="' in raw else None
    return None


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda m: {"n": "\n", "t": "\t", "r": ""}.get(m[1], m[1]), text)


def _flat(fields: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Inner fields come first, so that an outer one of the same name wins."""
    for value in fields.values():
        if isinstance(value, dict):
            yield from _flat(value)
    yield from (field for field in fields.items() if not isinstance(field[1], dict | None))


def _structured(raw: bytes, fields: dict[str, Any], depth: int) -> Line:
    names = {name.lower(): name for name in fields}
    said, rank, time = (
        [names[name] for name in wanted if name in names] for wanted in (_MESSAGE, _LEVEL, _TIME)
    )
    stamps = (form.search(raw) for name in time for form in _timed(name))
    stamp = next(filter(None, stamps), None)
    value = str(fields[rank[0]]).strip().lower() if rank else ""
    level, pin = LEVEL_OF.get(value, _NONE), b""
    if re.fullmatch("[0-7]|[1-6]0", value):  # syslog's numbers, or those of pino and bunyan
        level, pin = (_TENS if value[1:] else _SEVERITIES)[int(value[0])], value.encode()
    texts = [value for value in fields.values() if isinstance(value, str)]
    stack = "\n".join(text for text in texts if "\n" in text.strip())
    message = next((fields[name] for name in said if isinstance(fields[name], str)), None)
    if message is None:
        rest = (name for name in fields if name not in rank + time)
        return Line(" ".join(f"{name}=0" for name in rest), level, stamp, True, pin, stack)
    message = message.lstrip("\r\n").partition("\n")[0].rstrip()
    stack = stack and f"{message}\n{stack}"
    if depth < 2 and (not rank or "MESSAGE" in fields):
        inner = parse(message.encode(errors="replace"), depth + 1)
        return _wrapped(inner, Line("", level, stamp, True, pin, stack))
    return Line(message, level, stamp, True, pin, stack)


@lru_cache(maxsize=64)
def _timed(name: str) -> list[re.Pattern[bytes]]:
    key = rf'{re.escape(name)}(?<![\w.]{re.escape(name)})(?:"[ ]?:[ ]?|=)"?'
    return [re.compile((key + form).encode(), re.X) for form in times.FORMS]
