"""Chat completions, as OpenAI, DeepSeek, Kimi, Qwen, Ollama, vLLM and llama.cpp serve them.

No server is recognised by name. The best request is sent first, and what a server refuses is
remembered and left out from then on.
"""

import itertools
import json
import re
import time
import weakref
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import httpx

from nodbot.durations import spell
from nodbot.errors import Overflow, ServiceError
from nodbot.i18n import t
from nodbot.models.backend import Reply, Turn
from nodbot.models.refusals import Refusal
from nodbot.models.strict import Schema, strict
from nodbot.network import Network, retrying, shown, transient
from nodbot.settings.models import ModelSettings

Body = dict[str, Any]

LARGEST = 8 * 2**20
_ABOUT_FORMAT = r"response.?format|json.?(schema|object|mode)|schema|grammar|structured output"
_ABOUT_THIS_SCHEMA = r"invalid (json )?schema|not a valid|conversion|grammar"
_CUT_OFF = ("length", "max_tokens", "model_length", "model_context_window_exceeded")
_FILTERED = ("content_filter", "sensitive", "refusal")
_INTERRUPTED = ("insufficient_system_resource", "error", "abort", "network_error")
_OLLAMA_CUTS = (2048, 4096)
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z]{1,12}|[0-9]{1,3}|[^\x00-\x7f]{1,3}")


class OpenAI:
    """Threads share one. What it learns only ever moves one way, so they need no lock."""

    def __init__(self, name: str, settings: ModelSettings, network: Network) -> None:
        self._table, self._settings, self._network = f"[models.{name}]", settings, network
        self._key = settings.key.get_secret_value() if settings.key else ""
        address = urlsplit(settings.url)
        path = address.path.rstrip("/").removesuffix("/chat/completions")
        self._endpoint = address._replace(path=f"{path}/chat/completions").geturl()
        login = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        self._client = network.client(
            settings.url, headers={"Content-Type": "application/json", **login}
        )
        weakref.finalize(self, self._client.close)
        # Ollama ignores the newer name without a word, so the older one goes first.
        self._cap = "max_tokens"
        self._learnt: Body = {}
        self._refused: set[str] = set()  # formats, and single schemas as JSON

    def complete(self, turns: list[Turn], schema: Schema | None) -> Reply:
        reply = self._exchange(turns, schema, self._settings.timeout, attempts=4)
        read = reply.usage.get("input", 0)
        if _was_cut(turns, read):
            return replace(
                reply,
                problem=t(
                    "model.prompt_cut", read=read, context=self._settings.context, table=self._table
                ),
                overflow=True,
            )
        return reply

    def check(self) -> str:
        turns = [Turn("user", "Reply with one word: ok")]
        self._exchange(turns, None, min(self._settings.timeout, 60), attempts=1)
        return t("model.answers", model=self._settings.model, url=shown(self._settings.url))

    def _exchange(
        self, turns: list[Turn], schema: Schema | None, limit: float, attempts: int
    ) -> Reply:
        failures = itertools.count(1)

        def wait(error: BaseException) -> bool | float:
            return error.wait(next(failures)) if isinstance(error, Refusal) else transient(error)

        try:
            for attempt in retrying(wait, attempts):
                with attempt:
                    reply = self._negotiate(turns, schema, limit)
            return reply
        except Refusal as refusal:
            problem = refusal.explain(self._table, self._settings)
            if refusal.overflow:
                raise Overflow(problem) from None
        except httpx.ReadTimeout:
            problem = t(
                "model.slow", model=self._settings.model, limit=spell(limit), table=self._table
            )
        except httpx.HTTPError as error:
            problem = self._network.explain(error, self._settings.url, f"{self._table} url")
        raise ServiceError(problem)

    def _negotiate(self, turns: list[Turn], schema: Schema | None, limit: float) -> Reply:
        body = self._body(turns, schema)
        while True:
            try:
                return self._post(body, limit)
            except Refusal as refusal:
                if refusal.status in (400, 422, 500, 501) and not refusal.overflow:
                    self._learn(refusal, body, schema)
                sent, body = body, self._body(turns, schema)
                if body == sent:
                    raise

    def _body(self, turns: list[Turn], schema: Schema | None) -> Body:
        settings = self._settings
        return {
            **({"response_format": form} if schema and (form := self._format(schema)) else {}),
            **({self._cap: settings.max_tokens} if settings.max_tokens else {}),
            **self._learnt,
            **settings.extra,
            "model": settings.model,
            "messages": [{"role": turn.role, "content": turn.text} for turn in turns],
            "stream": False,
        }

    def _format(self, schema: Schema) -> Body | None:
        if self._refused.isdisjoint(["json_schema", json.dumps(schema)]):
            closed = strict(schema)
            wanted = {"name": "answer", "strict": closed is not None, "schema": closed or schema}
            return {"type": "json_schema", "json_schema": wanted}
        return None if "json_object" in self._refused else {"type": "json_object"}

    def _learn(self, refusal: Refusal, sent: Body, schema: Schema | None) -> None:
        if schema and "response_format" in sent and refusal.says(_ABOUT_FORMAT):
            if "json_schema" not in sent["response_format"]:
                self._refused.add("json_object")
            elif refusal.says(_ABOUT_THIS_SCHEMA):
                self._refused.add(json.dumps(schema))
            else:
                self._refused.add("json_schema")
        elif refusal.says("enable_thinking.*false"):  # Qwen's open models only think when streaming
            self._learnt = {"enable_thinking": False}
        elif refusal.says("max_tokens") and refusal.says(
            "max_completion_tokens|unsupported|not supported"
        ):
            self._cap = "max_completion_tokens"

    def _post(self, body: Body, limit: float) -> Reply:
        content = json.dumps(body, ensure_ascii=False, default=str).encode(errors="replace")
        timeout = httpx.Timeout(limit, connect=min(limit, 10))
        deadline, received = time.monotonic() + limit, bytearray()
        with self._client.stream(
            "POST", self._endpoint, content=content, timeout=timeout
        ) as response:
            for chunk in response.iter_bytes():
                received += chunk
                if len(received) > LARGEST:
                    raise ServiceError(t("model.too_large", size=LARGEST >> 20, table=self._table))
                if time.monotonic() > deadline:  # a busy DeepSeek sends blank lines for minutes
                    raise httpx.ReadTimeout("")
        text = received.decode("utf-8-sig", errors="replace")
        if response.status_code == 200 and (reply := self._reply(text)):
            return reply
        raise Refusal(response.status_code, response.headers, text, self._key)

    def _reply(self, text: str) -> Reply | None:
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            return None
        match data:
            case {"choices": [dict(choice), *_]}:
                message = choice.get("message")  # a filter may leave it out
                message = message if isinstance(message, dict) else {}
                usage = _usage(data.get("usage"))
                finish = str(choice.get("finish_reason") or "").lower()
                if not finish and usage.get("output") == (self._settings.max_tokens or -1):
                    finish = "length"
                return Reply(_text(message.get("content")), usage, self._problem(finish, message))
        return None

    def _problem(self, finish: str, message: Body) -> str | None:
        if finish in _CUT_OFF:
            return t("model.cut_off", table=self._table)
        if refusal := message.get("refusal"):
            return t("model.declined", words=_text(str(refusal))[:300])
        if finish in _FILTERED:
            return t("model.filtered")
        if finish in _INTERRUPTED:
            return t("model.interrupted", reason=finish)
        return None


def _text(content: object) -> str:
    """Reasoning has fields or parts of its own, and is never taken for the answer."""
    if isinstance(content, list):
        return "".join(
            _text(part.get("text"))
            for part in content
            if isinstance(part, dict) and part.get("type") == "text"
        )
    return content.encode(errors="replace").decode() if isinstance(content, str) else ""


def _usage(given: object) -> dict[str, int]:
    def count(*path: str) -> int:
        found = given
        for key in path:
            found = found.get(key) if isinstance(found, dict) else None
        return found if isinstance(found, int) else 0

    counts = {
        "input": count("prompt_tokens"),
        "output": count("completion_tokens"),
        "cached": count("prompt_tokens_details", "cached_tokens")
        or count("prompt_cache_hit_tokens")  # DeepSeek
        or count("cached_tokens"),  # Kimi
        "reasoning": count("completion_tokens_details", "reasoning_tokens"),
    }
    return {name: number for name, number in counts.items() if number > 0}


def _was_cut(turns: list[Turn], read: int) -> bool:
    """Ollama drops what does not fit and answers anyway: github.com/ollama/ollama/issues/17889.

    A low count alone proves nothing, since some gateways report a constant.
    """
    if not any(abs(read - cut) <= 8 for cut in _OLLAMA_CUTS):
        return False
    return sum(len(_AT_LEAST_A_TOKEN.findall(turn.text)) for turn in turns) > read * 1.25
