"""Stack traces: which lines belong to one, and what they say."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

from nodbot.tools.logs.summary import Language

FRAMES = 8  # that are kept
NAMING = 5  # the frames that tell two traces apart
Role = Literal[
    "", "blank", "indented", "frame", "file", "link", "traceback", "thrown", "panic", "goroutine",
    "call", "source", "end",
]  # fmt: skip

_TYPE = r"(?<![\w.$])(?=[\w.$]{0,200}?(?:Exception|Error|Throwable)\b)[\w.$]++"
_FRAMES: dict[Language, str] = {
    "python": r'File "(?P<place>[^"]++", line \d++)(?:, in (?P<name>.+))?',
    "java": r"at (?P<name>[^\s(]++)\((?P<place>[\w$-]++\.\w++(?::\d+)?|Native Method"
    r"|Unknown Source(?::\d+)?|<generated>|SourceFile:\d+|:\d+)\)",
    "node": r"at (?:async )?(?:(?P<name>[^()]{1,200}) \()?"
    r"(?P<place>(?:\S|(?<!\)) ){1,400}?:\d+:\d+(?!\d)|<anonymous>|native(?=\))|index \d+(?=\)))",
    "dotnet": r"(?:at|在) (?P<name>[^\s(.]++\.[^\s(]++|lambda_method\d*)\([^()]*+\)"
    r"(?: (?:in|位置) (?P<place>.+))?",
    "go": r"(?P<place>\S{1,400}?\.(?:go|s):\d++)(?: \+0x| fp=|$)",
}
_FRAME = {language: re.compile(pattern) for language, pattern in _FRAMES.items()}
_ROLES = re.compile(
    rf"""(?P<traceback>(?:Exception[ ]Group[ ])?Traceback[ ]\(most[ ]recent[ ]call[ ]last\):)
    |(?P<link>Caused[ ]by:|Suppressed:
        |During[ ]handling[ ]of[ ]the[ ]above|The[ ]above[ ]exception[ ]was|--->|---[ ](?:End|内部)
        |\[cause\]:)
    |(?P<end>\[signal[ ]|exit[ ]status[ ]\d|Node\.js[ ]v\d|\}}$
        |\.\.\.[ ]?\d*[ ]?(?:more|common|additional|lines|frames))
    |(?P<goroutine>goroutine[ ]\d+[ ][^[]{{0,80}}\[|runtime[ ]stack:)
    |(?P<panic>panic:[ ]|fatal[ ]error:[ ])
    |(?P<thrown>Exception[ ]in[ ]thread[ ]"|Unhandled[ ][eE]xception[.:]
        |(?:Uncaught[ ])?{_TYPE}(?:[ ]\[\w+\]|[ ]\(\w+\))?(?::|$))
    |(?P<source>(?:node:[\w/]+|\S{{1,300}}\.[cm]?[jt]s):\d+$)
    |(?P<call>created[ ]by[ ]\S+\.|panic\(|[a-z][\w/-]*+\.[\w./*()\[\]-]++(?:$|[{{, ].*\)$))""",
    re.X,
)
_NAMED = re.compile(r"([A-Za-z_][\w.$<>]*+)(?: \[\w+\]| \(\w+\))?(?:: ?(.*)|$)")
_THROWN = re.compile(rf"({_TYPE})(?: \[\w+\]| \(\w+\))?(?:: ?(.*)|$)")
_PANIC = re.compile(r"(panic|fatal error)(?: serving \S+)?: (.*)")
_LEAD = re.compile(r'Exception in thread "[^"]*+" |Unhandled [eE]xception[.:] |Uncaught ')


class Stack(NamedTuple):
    """`name` is the same wherever the same code throws the same kind of exception."""

    name: str
    language: Language
    exception: str
    message: str
    cause: str
    frames: tuple[str, ...]


def _bare(line: str) -> str:
    """Without indentation, and without the bars of an exception group or syslog's tab."""
    return line[:1000].removeprefix("#011").lstrip(" \t|+").rstrip()


def role_of(message: str) -> Role:
    bare = _bare(message)
    if not message.strip():
        return "blank"
    if _FRAME["python"].match(bare):
        return "frame" if "|" in message[:20] else "file"
    if any(frame.match(bare) for frame in _FRAME.values()):
        return "frame"
    match = _ROLES.match(bare)
    return match.lastgroup if match else ""  # type: ignore[return-value]


def is_named(message: str) -> bool:
    """Whether it could end a Python traceback, where an exception may have any name."""
    return bool(_NAMED.match(message.lstrip()))


@lru_cache(maxsize=16)
def read(text: str) -> Stack | None:
    """What a trace says, or None if it has no frame."""
    lines = [_bare(line) for line in text.split("\n")]
    found = ((kind for kind, frame in _FRAME.items() if frame.match(line)) for line in lines)
    if not (language := next(filter(None, (next(kinds, None) for kinds in found)), None)):
        return None
    sections = _python(text.split("\n")) if language == "python" else _others(lines, language)
    (exception, message, frames), (root, reason, root_frames) = sections[0], sections[-1]
    frames = frames or root_frames
    if not exception and role_of(lines[0]) in ("", "thrown"):
        message = lines[0]
    if language == "go":  # the runtime's own frames are the same for every panic
        frames = [f for f in frames if not f[0].startswith(("runtime", "panic"))] or frames
    names = [name or place for name, place in frames[:NAMING] + root_frames[:1]]
    if language == "python":  # where a name such as "run" says little without its file
        names += [re.split(r"[/\\]", place)[-1] for _, place in frames[:NAMING]]
    name = re.sub(r"0x[\da-f]+|\d+", "", " ".join([language, exception, root, *names]))
    shown = (f"{name} ({place})" if name and place else name or place for name, place in frames)
    cause = ": ".join(filter(None, (root, reason))) if len(sections) > 1 else ""
    return Stack(name, language, exception, message, cause, tuple(shown)[:FRAMES])


class _Section(NamedTuple):
    exception: str
    message: str
    frames: list[tuple[str, str]]


def _python(lines: list[str]) -> list[_Section]:
    """An exception follows its frames, less indented than they are. The last is outermost."""
    sections, frames, indent = [], list[tuple[str, str]](), -1
    for line in lines:
        bare = _bare(line)
        depth = line.find(bare)
        if frame := _FRAME["python"].match(bare):
            frames.insert(0, (frame["name"] or "", frame["place"].replace('", line ', ":")))
            indent = depth
        elif bare.startswith("-"):  # a member of a group, which need have no frames
            indent = 1000
        elif depth < indent and (named := _NAMED.match(bare)):
            sections.append(_Section(named[1], named[2] or "", frames))
            frames, indent = [], -1
    if frames:
        sections.append(_Section("", "", frames))
    groups = [i for i, section in enumerate(sections) if "sub-exception" in section.message]
    if groups and groups[-1] + 1 < len(sections):
        return [sections[groups[0]], sections[groups[-1] + 1]]
    return sections[::-1]


def _others(lines: list[str], language: Language) -> list[_Section]:
    """An exception comes before its frames, and the first is outermost."""
    sections, suppressed = [_Section("", "", [])], False
    for before, line in zip(["", *lines], lines, strict=False):
        if frame := _FRAME[language].match(line):
            name = re.sub(r"\([^()]*\)$", "", before) if language == "go" else frame["name"]
            if not suppressed:
                sections[-1].frames.append((name or "", frame["place"] or ""))
        elif line.startswith("goroutine ") and sections[0].frames:
            break
        elif line.startswith(("Caused by:", "[cause]:", "Suppressed:")):
            if not (suppressed := line[0] == "S"):
                sections.append(_thrown(line.partition(":")[2].strip()) or _Section("", "", []))
        elif not sections[-1].frames:
            outer, *inner = (_thrown(part.strip()) for part in line.split("--->"))
            if outer and (len(sections) == 1) and (not sections[0].exception or role_of(line)):
                sections[0] = outer
            sections += filter(None, inner)
    return sections


def _thrown(line: str) -> _Section | None:
    lead = _LEAD.match(line)
    line = line[lead.end() :] if lead else line
    found = _PANIC.search(line) or _THROWN.search(line)
    if not found and (found := _NAMED.match(line)) and not (lead or "." in found[1]):
        return None
    return _Section(found[1], found[2] or "", []) if found else None
