"""What an error from a model server means. Servers share no codes, so this goes by their words."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from nodbot.i18n import one_line, shortened, t
from nodbot.masking import MASK, mask_shapes
from nodbot.network import retry_after, shown
from nodbot.settings.models import ModelSettings

LONGEST_WAIT = 120
OVERFLOW = (
    "context_length_exceeded|maximum context length|exceeds? the (available )?context"
    "|exceed_context_size|prompt is too long|range of input length|exceeded model token limit"
    "|maximum model length|input token count|exceed context limit|out of room in the model"
    "|model_context_window_exceeded"
)
NO_CREDIT = (
    "insufficient_quota|exceeded_current_quota|insufficient balance|credit.balance|arrearage"
)
_SPEND_CAP = r"spend_limit_(reached|exceeded)|reached your specified (workspace )?API usage limit"
_THROTTLE = "#token-limit"  # DashScope calls its limit for each minute insufficient_quota
_NO_MODEL = (
    r"model_not_found|model names|(unknown|invalid|no such|not found the) model"
    r"|\bmodel\b.{0,100}(not found|not exist)|^model: .*not_found_error"
)


class Refusal(Exception):
    """A reply that holds no completion. `words` are the server's own, less any secret."""

    def __init__(self, status: int, headers: Mapping[str, str], body: str, key: str) -> None:
        self.status, self.headers = status, headers
        self.page = body.lstrip().startswith("<")
        error = _error_in(body)
        if status == 200 and str(error.get("code")).isdecimal() and len(str(error["code"])) == 3:
            self.status = int(error["code"])  # a gateway passes on its provider's error
        words = "" if self.page else str(error.get("message") or body)
        words = mask_shapes((words.replace(key, MASK) if key else words)[:4000])
        self.words = one_line(words)
        labels = (str(error.get(name))[:500] for name in ("type", "code", "param", "details"))
        self._all = " ".join([self.words, *labels])

    def says(self, pattern: str) -> bool:
        return re.search(pattern, self._all, re.I) is not None

    @property
    def overflow(self) -> bool:
        return self.status == 413 or self.says(OVERFLOW)

    @property
    def no_credit(self) -> bool:
        return self.status == 402 or (self.says(NO_CREDIT) and not self.says(_THROTTLE))

    def wait(self, failures: int) -> bool | float:
        """Whether the same request may work later, or after how many seconds."""
        passing = self.status in (408, 409, 429) or (self.status >= 500 and self.status != 501)
        if not passing or self.no_credit or self.says(_SPEND_CAP) or self.overflow:
            return False
        if (asked := retry_after(self.headers)) is not None:
            return asked if asked <= LONGEST_WAIT else False
        if self.says(_THROTTLE):
            return 20.0
        return 3.0**failures if self.status == 429 else True

    def explain(self, table: str, settings: ModelSettings) -> str:
        names = {"table": table, "url": shown(settings.url), "model": settings.model}
        if self.status == 401:  # its words are left out, because they quote part of the key
            if settings.key:
                return t("model.bad_key", **names)
            return t("model.no_key", **names)
        reply = f"HTTP {self.status}: {shortened(self.words, 300)}".rstrip(": .")
        return self._advice({**names, "reply": reply}, settings)

    def _advice(self, names: dict[str, str], settings: ModelSettings) -> str:
        status = self.status
        if self.says(_SPEND_CAP):
            return t("model.spend_cap", **names)
        if self.no_credit:
            return t("model.no_credit", **names)
        if self.overflow:
            return t("model.overflow", context=settings.context, **names)
        if status == 407:
            return t("model.proxy_login", **names)
        if status == 429:
            return t("model.busy", **names)
        if status >= 500 or status in (408, 409):
            return t("model.failing", **names)
        if self.says(_NO_MODEL):
            return t("model.no_such_model", **names)
        if status == 403:
            return t("model.forbidden", **names)
        if 300 <= status < 400:
            return t("model.moved", place=_place(self.headers), **names)
        if self.page:
            return t("model.web_page", **names)
        if status < 300 or status in (404, 405):
            if settings.kind == "anthropic":
                return t("model.no_messages", **names)
            return t("model.no_api", **names)
        return t("model.rejected", **names)


def _place(headers: Mapping[str, str]) -> str:
    place = headers.get("location", "").partition("?")[0][:200].removesuffix("/chat/completions")
    return shown(place) if "://" in place else place


def _error_in(body: str) -> dict[str, Any]:
    """Most servers send {"error": {...}}. Some send it flat, in a list, or as one string."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": dict(error)} | [{"error": dict(error)}]:
                return error
            case {"error": str(message)} | {"detail": str(message)}:
                return {"message": message}
            case {"message": _} as error:
                return dict(error)
    return {}
