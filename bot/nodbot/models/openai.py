"""Chat completions, as OpenAI, DeepSeek, Kimi, Qwen, Ollama, vLLM and llama.cpp serve them.

No server is recognised by name.
"""

import json
import re
from dataclasses import replace
from urllib.parse import urlsplit

from nodbot.i18n import t
from nodbot.models.backend import Reply, Turn, count, counted, text_of
from nodbot.models.exchange import Api, Body
from nodbot.models.refusals import Refusal
from nodbot.models.strict import Schema, strict
from nodbot.network import Network
from nodbot.settings.models import ModelSettings

_ABOUT_FORMAT = r"response.?format|json.?(schema|object|mode)|schema|grammar|structured output"
_ABOUT_THIS_SCHEMA = r"invalid (json )?schema|not a valid|conversion|grammar"
_WINDOW_FULL = ("model_length", "model_context_window_exceeded")
_CUT_OFF = ("length", "max_tokens", *_WINDOW_FULL)
_FILTERED = ("content_filter", "sensitive", "refusal")
_INTERRUPTED = ("insufficient_system_resource", "error", "abort", "network_error")
_OLLAMA_CUTS = (2048, 4096)
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-z]{1,12}|[0-9]{1,3}|[^\x00-\x7f]{1,3}")


class OpenAI(Api):
    def __init__(self, name: str, settings: ModelSettings, network: Network) -> None:
        address = urlsplit(settings.url)
        path = address.path.rstrip("/").removesuffix("/chat/completions")
        endpoint = address._replace(path=f"{path}/chat/completions").geturl()
        login = {"Authorization": f"Bearer {settings.secret}"} if settings.secret else {}
        super().__init__(name, settings, network, endpoint, login)
        # Ollama ignores the newer name without a word, so the older one goes first.
        self._cap = "max_tokens"
        self._learnt: Body = {}
        self._refused: set[str] = set()  # formats, and single schemas as JSON

    def complete(self, turns: list[Turn], schema: Schema | None) -> Reply:
        reply = super().complete(turns, schema)
        read = reply.usage.get("input", 0)
        if _was_cut(turns, read):
            context = self._settings.context
            problem = t("model.prompt_cut", read=read, context=context, table=self._table)
            return replace(reply, problem=problem, overflow=True)
        return reply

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

    def _reply(self, data: object) -> Reply | None:
        match data:
            case {"choices": [dict(choice), *_], **rest}:
                message = choice.get("message")  # a filter may leave it out
                message = message if isinstance(message, dict) else {}
                usage = _usage(rest.get("usage"))
                finish = str(choice.get("finish_reason") or "").lower()
                if not finish and usage.get("output") == (self._settings.max_tokens or -1):
                    finish = "length"
                problem = self._problem(finish, message)
                full = finish in _WINDOW_FULL
                return Reply(text_of(message.get("content")), usage, problem, overflow=full)
        return None

    def _problem(self, finish: str, message: Body) -> str | None:
        if finish in _CUT_OFF:
            return t("model.cut_off", table=self._table)
        if refusal := message.get("refusal"):
            return t("model.declined", words=text_of(str(refusal))[:300])
        if finish in _FILTERED:
            return t("model.filtered")
        if finish in _INTERRUPTED:
            return t("model.interrupted", reason=finish)
        return None


def _usage(given: object) -> dict[str, int]:
    return counted(
        input=count(given, "prompt_tokens"),
        output=count(given, "completion_tokens"),
        cached=count(given, "prompt_tokens_details", "cached_tokens")
        or count(given, "prompt_cache_hit_tokens")  # DeepSeek
        or count(given, "cached_tokens"),  # Kimi
        reasoning=count(given, "completion_tokens_details", "reasoning_tokens"),
    )


def _was_cut(turns: list[Turn], read: int) -> bool:
    """Ollama drops what does not fit and answers anyway: github.com/ollama/ollama/issues/17889.

    A low count alone proves nothing, since some gateways report a constant.
    """
    if not any(abs(read - cut) <= 8 for cut in _OLLAMA_CUTS):
        return False
    return sum(len(_AT_LEAST_A_TOKEN.findall(turn.text)) for turn in turns) > read * 1.25
