"""Keeps secrets out of journals, cards, prompts and logs.

A configured secret is known by its value. Any other is known by its shape, from the table below,
which prefers a miss to a false alarm.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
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
    "password in a URL": r"://[^\s:/@]{0,100}:(?![$<{%*\[]|pass(?:word)?@)([^\s/@'\"]{3,200})@\w",
}
_KEY_BLOCK = re.compile(
    r"-----BEGIN [A-Z ]{0,20}PRIVATE KEY[A-Z ]{0,10}-----(.{0,16000}?)(?:-----END|\Z)", re.S
)
_KEY_BODY = re.compile(r"(?<![\w/])[A-Za-z0-9/][A-Za-z0-9+/=]{15,}")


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
        for match in pattern.finditer(text):
            yield Found(*match.span(pattern.groups), kind)
    for block in _KEY_BLOCK.finditer(text):
        for match in _KEY_BODY.finditer(text, *block.span(1)):
            yield Found(*match.span(), "private key")


def mask_shapes(text: str) -> str:
    pieces, position = [], 0
    for found in sorted(find_secrets(text)):
        if found.start >= position:
            pieces += [text[position : found.start], MASK]
        position = max(position, found.end)
    return "".join([*pieces, text[position:]])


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
