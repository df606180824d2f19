"""Keeps secrets out of journals, cards, prompts and logs.

A configured secret is known by its value. Any other is known by its shape, from the table below,
which prefers a miss to a false alarm.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple, Self

MASK = "[masked]"
# What local model servers tell people to give as a key. They are ordinary words in a diff.
_NO_KEY = ("ollama", "lm-studio", "no-key", "not-needed", "sk-no-key-required")
PLACEHOLDER = "[secret "  # then its name, and a closing bracket
SHORTEST = 6  # masking a shorter value everywhere would garble ordinary text

# Where a pattern has groups, only the last is secret. A first \b means "not _IN_WORD".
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
    "Hugging Face token": r"\bhf_(?=[a-z\d]{0,33}[A-Z])[A-Za-z0-9]{34}\b",
    "npm token": r"\bnpm_[A-Za-z0-9]{36}\b",
    "PyPI token": r"\bpypi-AgE[\w-]{50,}",
    "JSON web token": r"(?<![\w-])eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}",
    "bearer token": r"\bBearer (?=[\w.~+/-]{0,30}[a-z]\d)([\w.~+/-]{24,}=*)",
    "basic authentication": r"Authorization[\"':=, ]{1,6}Basic ([A-Za-z0-9+/]{14,}=*)",
    "password in a URL": (
        r"://([^\s:/@]{0,100}):(?![$<{%*\[]|(?i:pass(?:word|wd)?|pwd|secret|token|x+)@"
        r"|\d{1,5}[?#]|\1@(?:localhost|127\.0\.0\.1)[:/])"
        r"([^\s/@'\"]{3,200})@\w"
    ),
}
# Unlike \b, this lets a token follow an underscore, an escaped line end or a URL's escape.
_IN_WORD = re.compile(r"(?<=[A-Za-z0-9])(?<!\\[nrt])(?<!%[0-9A-F]{2})")
_ARMOUR = re.compile(r"-----(BEGIN|END) ([A-Z0-9 ]{1,40})-----")
# A first "+" may be a diff's, and a first "n" that of an escaped line end.
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9/][A-Za-z0-9+/=]{15,}")
_KEY_TAIL = re.compile(r"(?<!\\)([A-Za-z0-9/][A-Za-z0-9+/=]*)(?:\\[rn]|[\s\"',+-])*\Z")
_LONGEST_KEY = 16000

# The value is the last group that matches.
_ASSIGNED = re.compile(
    r"""(?=[pstak])(?:(?P<password>pass(?:word|wd|phrase)|(?<=[_.])(?:pass|pwd))
        |secret|token|(?:api|access|account|secret|private|app)[_-]?key)
    (?:>(?P<tagged>[!-;=-~]{6,200}+)</
      |(?:["']\]?)?(?::[ ]?(?:str|string))?[ \t]{0,40}(?::=|=>|=|:)[ \t]{0,40}
        (?:b?(?P<quote>["'`])(?P<quoted>[!-~]{6,200}?)(?P=quote)
          |(?P<bare>[\w!@#$%^&*+/=~?-]{6,200}+)(?=[ \t]{0,40}(?:\r?$|[ ]\#))
          |(?<=\w=)(?P<inline>[\w!@#+/=.-]{8,200}+)(?=[;&"'\s]|$)))""",
    re.ASCII | re.I | re.M | re.X,
)
_STAND_IN = re.compile(
    r"^(?:[$%<{\[(*&~/\\]|\.\.?/|!!|enc[(\[])|[$#]\{|\{\{|\{\w*\}|%[s(]|://|\.\.\.|\*\*\*|xxx|\[masked"
    r"|example|placeholder|redacted|change.?(?:me|it)"
    r"|(?<![a-z])(?:sample|dummy|fake|test|mock|your|replace)",
    re.I,
)
_CODE = re.compile(
    r"""[\^>=]*\d+\.\d+\.\d+(?:-[a-z]+[.\d]*)?    # a version
    |\^.*\$                                     # a regular expression
    |(?:required|nullable|sometimes)\|.*        # rules of validation
    |[#.][a-z_-]+|input\[.*                     # a CSS selector
    |[a-z]+(?:[./][a-z]+\d?){2,}                # a route, or a translation's key
    |(?:base64|b64|md5|sha\d+|pbkdf2|argon2)[A-Za-z_]*
    |0x[\dA-Fa-f]{40}                           # a blockchain address
    """,
    re.X,
)
_VARIABLE = re.compile(r"[A-Za-z_]+\d?(?:\.[A-Za-z_]+\d?)*|[a-z\d]+(?:_[a-z\d]+)+")


class Found(NamedTuple):
    start: int
    end: int
    kind: str


@cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(p.removeprefix(r"\b"), re.ASCII)) for kind, p in _SHAPES.items()]


def find_secrets(text: str) -> Iterator[Found]:
    """Every stretch of `text` that has the shape of a secret. None crosses a line end."""
    for kind, pattern in _patterns():
        if first := pattern.search(text):  # on short texts, a fifth of what finditer costs
            for match in pattern.finditer(text, first.start()):
                if not (_SHAPES[kind].startswith(r"\b") and _IN_WORD.match(text, match.start())):
                    yield Found(*match.span(pattern.groups), kind)
    for match in _ASSIGNED.finditer(text):
        if _is_credential(match):
            kind = "password" if match["password"] else "key or token"
            yield Found(*match.span(match.lastindex or 0), kind)
    if "PRIVATE KEY" in text:
        yield from _private_keys(text)


def _is_credential(match: re.Match[str]) -> bool:
    """Whether a value that is given to a telling name is more than a name or a stand-in."""
    value = match[match.lastindex or 0]
    if _STAND_IN.search(value) or _CODE.fullmatch(value) or len(set(value)) < 4:
        return False
    if match["bare"] and re.search(r" [A-Za-z]+!$", match[0]):
        return False  # a type or a value that is not null, in GraphQL, Swift or TypeScript
    is_setting = match["quote"] or match["tagged"] or re.match(r"[A-Z_]+=\S|[\w-]+: ", match[0])
    if not is_setting and _VARIABLE.fullmatch(value):
        return False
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
    found = list(find_secrets(text))
    return hide(text, found) if found else text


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
        pairs = [
            (value, f"{PLACEHOLDER}{name}]")
            for name, value in secrets.items()
            if value not in _NO_KEY
        ]
        self._secrets = secrets
        self._known = sorted((p for p in pairs if len(p[0]) >= SHORTEST), key=lambda p: -len(p[0]))

    def earlier(self) -> Iterator["Masker"]:
        """What it may have been before secrets were added: with none, or without any one."""
        yield Masker({})
        for newest in self._secrets:
            yield Masker({name: value for name, value in self._secrets.items() if name != newest})

    def known(self, data: Any) -> Any:
        """JSON data with each configured secret replaced by its name, and all else whole."""
        return map_texts(data, self._replace, keys=True) if self._known else data

    def first_known(self, data: Any) -> str | None:
        """The name of a configured secret that this JSON data holds, if it holds any."""
        text = json.dumps(data)
        found = (name for value, name in self._known if json.dumps(value)[1:-1] in text)
        return next((name.removeprefix(PLACEHOLDER)[:-1] for name in found), None)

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
