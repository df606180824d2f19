"""A function's name, without what one compiler, one build or one debugger adds to it."""

import re

_CLONE = re.compile(
    r" \[clone [^]]*\]| \(\.[\w.]+\)|\[abi:\w+\]|::h[0-9a-f]{16}$"
    r"|\.(?:cold|isra|part|constprop|llvm|lto_priv)\b[.\d]*"
)
_OPERATOR = re.compile(r"\boperator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?)")
_QUALIFIERS = re.compile(r"(?<=\))(?: const| volatile| &&?)+$")
_ESCAPE = re.compile(r"\$(?:u([0-7][0-9a-f])|(LT|GT|RF|BP|LP|RP|C))\$")
_ESCAPED = {"LT": "<", "GT": ">", "RF": "&", "BP": "*", "LP": "(", "RP": ")", "C": ","}
_NUMBERING = re.compile(r"(?<=<lambda)_[0-9a-f]+|\$##[0-9A-F]+$")


def plain(name: str) -> str:
    """From gdb or lldb, which may give a return type and parameters, or leave Rust's escapes."""
    name = _QUALIFIERS.sub("", _CLONE.sub("", name))
    if _ESCAPE.search(name):
        name = re.sub(r"(^|::)_\$", r"\1$", name).replace("..", "::")
        return _ESCAPE.sub(lambda m: chr(int(m[1], 16)) if m[1] else _ESCAPED[m[2]], name)
    outline = _outline(name)
    if parameters := re.search(r"(?<=[^:.])\(#*\)$", outline):
        name, outline = name[: parameters.start()], outline[: parameters.start()]
    if outline.endswith(">") and "operator" not in outline:  # only a template has a return type
        return name[outline.rfind(" ") + 1 :]
    return name


def stable(name: str) -> str:
    """Without template arguments too, which each debugger spells in its own way."""
    name = _NUMBERING.sub("", name)
    kept, outline, at = [], _outline(name), 0
    for arguments in re.finditer(r"(?<=\w)<#*>", outline):
        kept.append(name[at : arguments.start()])
        at = arguments.end()
    return "".join([*kept, name[at:]])


def _outline(name: str) -> str:
    """The name with a # for each character inside brackets, and an _ for an operator's own."""
    depth, outline = 0, []
    for character in _OPERATOR.sub(lambda m: "operator".ljust(len(m[0]), "_"), name):
        depth -= depth > 0 and character in ">)}"
        outline.append("#" if depth else character)
        depth += character in "<({"
    return "".join(outline)
