"""Outside a step, a secret in an old or new value is only a mark, such as [masked 1a2b3c4d].

Equal secrets have equal marks, so values can be compared and shown. The secret itself is stored
nowhere: a step that must write it reads it again from the instance's file or from the target.
"""

import hmac
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

from nodbot.context import Context
from nodbot.i18n import t
from nodbot.masking import Masker, map_texts
from nodbot.tools.contracts.actions.failures import Invalid
from nodbot.tools.contracts.expressions import as_text

# Also the masker's own marks, as in a command's output. Nothing can open those.
MARK = re.compile(r"\[masked(?: [0-9a-f]{8})?\]|\[secret [\w.-]{1,100}\]")
_PASSWORD = r"pass(?:word|wd|phrase)|(?<![a-z])(?:pass|pwd)|密码"
_SECRET = rf"{_PASSWORD}|secret|token|credential|密钥|(?:api|access|secret|private|app)[_-]?key"
_END = r"(?:\[\d+\]|[\"'\]])*$"
_IS_PASSWORD = re.compile(rf"(?:{_PASSWORD}){_END}", re.I)
_TELLS = re.compile(rf"(?:{_SECRET})s?{_END}|(?:{_SECRET})s[./\[]", re.I)
# Helm's and Compose's ways to say where a secret is.
_POINTS = re.compile(rf"(?:existing_?secret|pull_?secrets|\.(?:name|file|path)){_END}", re.I)
# The version of a package such as jsonwebtoken, or what a workflow's id-token may do.
_ORDINARY = re.compile(r"[~^<>=v ]*\d{1,4}(?:\.(?:\d{1,4}|[x*])){1,2}|read|write|none")
_COMMENT = re.compile(r"(?<![\w:/])(?:#|//|/\*)")
_REFERENCE = re.compile(r"\$\{[\w.-]+\}|\$[A-Z_]+|\{\{.*\}\}|")


def key_of(arguments: Mapping[str, Any]) -> str:
    """Which of a tool's arguments, if any, says that its value is a secret."""
    texts = [v for name, v in arguments.items() if name not in ("file", "item")]
    texts = ["/".join(map(str, v)) if isinstance(v, list) else v for v in texts]
    return next((v for v in texts if isinstance(v, str) and _TELLS.search(v[-200:])), "")


def seal(value: Any, key: str, masker: Masker, mark: Callable[[Any], str]) -> Any:
    """A secret is known by its shape, by the settings, or by the key that it stands under."""
    if isinstance(value, dict):
        return {k: seal(v, f"{key}.{k}"[-200:], masker, mark) for k, v in value.items()}
    if isinstance(value, list):
        return [seal(item, key, masker, mark) for item in value]
    if type(value) in (int, float) and _IS_PASSWORD.search(key):
        return mark(value)
    if not isinstance(value, str) or MARK.fullmatch(value):
        return value
    if _told_by(key, value):
        return mark(value)
    pieces, done = [], 0
    for start, end, _ in sorted(masker.find(value)):
        if end > done:
            pieces += [value[done:start], mark(value[max(start, done) : end])]
            done = end
    return "".join([*pieces, value[done:]])


def _told_by(key: str, value: str) -> bool:
    if not _TELLS.search(key) or _REFERENCE.fullmatch(value):
        return False
    return bool(_IS_PASSWORD.search(key)) or not (_POINTS.search(key) or _ORDINARY.fullmatch(value))


def marks(value: Any) -> set[str]:
    return set(MARK.findall(as_text(value)))


class Vault:
    """The secrets that one step has seen."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._secrets: dict[str, Any] = {}

    @cached_property
    def _salt(self) -> str:
        """So that whoever sees a mark cannot try passwords against it."""
        memory, name = self._ctx._session.store.memory, "nodbot:contracts:salt"
        return str(memory.get(name) or memory.update(name, lambda old: old or os.urandom(16).hex()))

    def seal(self, value: Any, key: str = "") -> Any:
        return seal(value, key, self._ctx.tools.masker, self.mark)

    def suspects(self, text: str) -> bool:
        """A piece of a file may have a secret in a comment, as an old password often is."""
        comment = _COMMENT.search(text)
        told = comment and re.search(_SECRET, text[comment.end() :], re.I)
        return bool(told) or self.seal(text) != text

    def digest(self, value: Any) -> str:
        return hmac.digest(self._salt.encode(), ascii(value).encode(), "sha256").hex()

    def mark(self, secret: Any) -> str:
        self._secrets[mark := f"[masked {self.digest(secret)[:8]}]"] = secret
        return mark

    def learn(self, value: Any, wanted: set[str]) -> None:
        """Keep the value, or the secrets in it, if theirs are among these marks."""
        known = set(self._secrets) | wanted
        self.mark(value)
        self.seal(value)
        self._secrets = {mark: secret for mark, secret in self._secrets.items() if mark in known}

    def open(self, value: Any, *, partly: bool = False) -> Any:
        if not partly and marks(value) - set(self._secrets):
            raise Invalid(t("contract.secret_gone"))

        def opened(text: str) -> Any:
            whole = self._secrets.get(text)
            return whole if whole is not None else MARK.sub(self._text, text)

        return map_texts(value, opened)

    def _text(self, mark: re.Match[str]) -> str:
        return as_text(self._secrets.get(mark[0], mark[0]))

    def scrub(self, value: Any) -> Any:
        """For what a tool gives back, which may repeat a secret under any name."""

        def scrubbed(text: str) -> str:
            for mark, secret in sorted(self._secrets.items(), key=lambda s: -len(as_text(s[1]))):
                text = text.replace(as_text(secret), mark)
            return text

        return map_texts(value, scrubbed) if self._secrets else value
