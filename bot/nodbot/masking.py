"""Keeps secrets out of journals, cards, prompts and logs.

A configured secret is known by its value. Any other is known by its shape, from the table below,
which prefers a miss to a false alarm.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

MASK = "[masked]"
SHORTEST = 6  # masking a shorter value everywhere would garble ordinary text

# Where a pattern has a group, only the group is secret.
_SHAPES = {
    "GitLab token": r"\bgl(?:pat|dt|rt|ptt|cbt|oas|agent|imt|ft)-[\w-]{20,}(?:\.[\w-]{2,}){0,2}",
    "GitHub token": r"\b(?:gh[pousr]_[A-Za-z0-9]{36,}|github_pat_\w{50,})",
    "Slack token": r"\b(?:xox[abeprs]|xapp)-\d[A-Za-z0-9-]{15,}",
    "Slack webhook": r"hooks\.slack\.com/(?:services|commands|actions)/([\w/]{20,})",
    "WeCom webhook": r"qyapi\.weixin\.qq\.com/cgi-bin/webhook/\w+\?key=([\w-]{20,})",
    "AWS access key": r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    "Aliyun access key": r"\bLTAI[A-Za-z0-9]{12,22}\b",
    "Tencent Cloud key": r"\bAKID[A-Za-z0-9]{32}\b",
    "Google API key": r"\bAIza[\w-]{35}",
    "Stripe key": r"\b[sr]k_live_[A-Za-z0-9]{20,}",
    "model API key": r"\bsk-(?:(?:proj|ant|or|svcacct)-[\w-]{30,}|[A-Za-z0-9]{30,})",
    "npm token": r"\bnpm_[A-Za-z0-9]{36}\b",
    "PyPI token": r"\bpypi-AgE[\w-]{50,}",
    "JSON web token": r"(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
    "bearer token": r"\bBearer (?=[\w.~+/-]{0,30}[a-z]\d)([\w.~+/-]{24,}=*)",
    "password in a URL": (
        r"://[^\s:/@]{0,100}:(?![$<{%*\[]|(?i:pass(?:word|wd)?|pwd|secret|token|x+)@)"
        r"([^\s/@'\"]{3,200})@\w"
    ),
}
_ARMOUR = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")
# A first "+" may be a diff's, and a first "n" that of an escaped line end.
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/=]{15,}")
_KEY_TAIL = re.compile(r"(?<!\\)([A-Za-z0-9/][A-Za-z0-9+/=]*)(?:\\[rn]|[\s\"',+-])*\Z")
_LONGEST_KEY = 16000

_ASSIGNED = re.compile(
    r"""(?=[pstak])(?:(?P<password>pass(?:word|wd|phrase)|(?<=[_.])(?:pass|pwd))
        |secret|token|(?:api|access|secret|private|app)[_-]?key)
    (?:["']\]?)?(?::[ ]?(?:str|string))?[ \t]{0,40}(?::=|=>|=|:)[ \t]{0,40}
    (?:b?(?P<quote>["'`])(?P<quoted>[!-~]{6,200}?)(?P=quote)
        |(?P<bare>[\w!@#$%^&*+/=~?-]{6,200}+)(?=[ \t]{0,40}(?:\r?$|[ ]\#)))""",
    re.ASCII | re.I | re.M | re.X,
)
_STAND_IN = re.compile(
    r"^(?:[$%<{\[(*&~/\\]|\.\.?/|!!|enc[(\[])|[$#]\{|\{\{|\{\w*\}|%[s(]|://|\.\.\.|\*\*\*|xxx|\[masked"
    r"|example|placeholder|redacted|change.?(?:me|it)"
    r"|(?<![a-z])(?:sample|dummy|fake|test|mock|your|replace)",
    re.I,
)


class Found(NamedTuple):
    start: int
    end: int
    kind: str


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern, re.ASCII)) for kind, pattern in _SHAPES.items()]


def find_secrets(text: str) -> Iterator[Found]:
    """Every stretch of `text` that has the shape of a secret. None crosses a line end."""
    for kind, pattern in _patterns():
        if first := pattern.search(text):  # on short texts, a fifth of what finditer costs
            for match in pattern.finditer(text, first.start()):
                yield Found(*match.span(pattern.groups), kind)
    for match in _ASSIGNED.finditer(text):
        if _is_credential(match):
            kind = "password" if match["password"] else "key or token"
            yield Found(*match.span("quoted" if match["quote"] else "bare"), kind)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)


def _is_credential(match: re.Match[str]) -> bool:
    """Whether a value that is given to a telling name is more than a name or a stand-in."""
    value = match["quoted"] or match["bare"]
    if _STAND_IN.search(value) or len(set(value)) < 4:
        return False
    is_setting = match["quote"] or re.match(r"[A-Z_]+=\S|[\w-]+: ", match[0])
    if not is_setting and re.fullmatch(r"[A-Za-z_]+\d?|[a-z\d]+(?:_[a-z\d]+)+", value):
        return False  # a variable
    if not match["password"]:
        return len(value) >= 16 and len(re.findall(r"[A-Za-z]\d|\d[A-Za-z]", value)) >= 3
    if re.search(r"[\d!@#$%^&*]", value):
        return True
    return bool(match["quote"]) and len(value) >= 12 and not re.search("(?i)pass|pwd|secret", value)


def _private_keys(text: str) -> Iterator[Found]:
    """A diff or a log may show only one end of a key, so either of its markers is enough."""
    marks = [None, *_ARMOUR.finditer(text), None]
    for before, after in pairwise(marks):
        opens = bool(before and before[1] == "BEGIN" and "PRIVATE KEY" in before[2])
        closes = bool(after and after[1] == "END" and "PRIVATE KEY" in after[2])
        start, end = before.end() if before else 0, after.start() if after else len(text)
        if opens:
            closes &= end - start <= _LONGEST_KEY
            end = min(end, start + _LONGEST_KEY)
        elif closes:
            start = max(start, end - _LONGEST_KEY)
        else:
            continue
        lines = list(_KEY_LINE.finditer(text, start, end))
        sure = [line for line in lines if looks_encoded(line[0])]
        if not sure or (sure[0].start() - start if opens else end - sure[-1].end()) > 300:
            continue  # code that only mentions the marker
        for line in lines:
            if sure[0].start() - 50 < line.start() < sure[-1].end() + 20:
                yield Found(*line.span(), "private key")
        if closes and (tail := _KEY_TAIL.search(text, max(sure[-1].end(), end - 100), end)):
            yield Found(*tail.span(1), "private key")


def looks_encoded(word: str) -> bool:
    """Whether it could be a line of a key, and is no name or hexadecimal hash."""
    return len(word) >= 40 and all(re.search(kind, word) for kind in ("[A-Z]", "[a-z]", r"[\d+/]"))


def hide(text: str, secrets: Iterable[Found]) -> str:
    """The text without those stretches, and with as many lines as before."""
    pieces, position = [], 0
    for found in sorted(secrets):
        if found.start >= position:
            pieces += [text[position : found.start], MASK]
        pieces += [f"\n{MASK}"] * text.count("\n", max(position, found.start), found.end)
        position = max(position, found.end)
    return "".join([*pieces, text[position:]])


def mask_shapes(text: str) -> str:
    return hide(text, find_secrets(text))


def map_texts(value: Any, change: Callable[[str], str], *, keys: bool = False) -> Any:
    """A copy of JSON data with every string changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {
            change(key) if keys else key: map_texts(item, change, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [map_texts(item, change, keys=keys) for item in value]
    return value


class Masker:
    def __init__(self, secrets: Mapping[str, str]) -> None:
        pairs = [(value, f"[secret {name}]") for name, value in secrets.items()]
        self._known = sorted((p for p in pairs if len(p[0]) >= SHORTEST), key=lambda p: -len(p[0]))

    def known(self, data: Any) -> Any:
        """JSON data with each configured secret replaced by its name, and all else whole."""
        return map_texts(data, self._replace, keys=True) if self._known else data

    def text(self, text: str) -> str:
        """Text that is fit to show, log or send."""
        return mask_shapes(self._replace(text))

    def shown(self, data: Any) -> Any:
        """JSON data that is fit to show, log or send. Its keys are taken to be our own."""
        return map_texts(data, self.text)

    def find(self, text: str) -> Iterator[Found]:
        """Where the secrets are, both those known by value and those known by shape."""
        yield from find_secrets(text)
        for value, _ in self._known:
            for match in re.finditer(re.escape(value), text):
                yield Found(*match.span(), "secret from nodbot's settings")

    def _replace(self, text: str) -> str:
        for value, name in self._known:
            text = text.replace(value, name)
        return text


class Secret(str):
    """A secret's value. It works as a string, and counts by its name in a fingerprint."""

    name: str

    def __new__(cls, name: str, value: str) -> Self:
        secret = super().__new__(cls, value)
        secret.name = name
        return secret

    def __repr__(self) -> str:
        return f"[secret {self.name}]"

    def __deepcopy__(self, memo: object) -> Self:
        return self
