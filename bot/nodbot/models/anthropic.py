"""Anthropic's Messages API, and the servers that imitate it."""

import json
import re
from urllib.parse import urlsplit

from nodbot.i18n import t
from nodbot.models.backend import Reply, Turn, anthropic_usage, text_of
from nodbot.models.exchange import Api, Body
from nodbot.models.refusals import Refusal
from nodbot.models.strict import Schema, strict
from nodbot.network import Network
from nodbot.settings.models import ModelSettings

URL = "https://api.anthropic.com"
USUAL_CAP = 16000  # the API demands one, and thinking counts against it
# Bounds are refused. They are still in the prompt, and are still validated.
_KEPT = frozenset({"type", "description", "enum"})
_ABOUT_FORMAT = r"output.?(config|format)|structured output|schema|grammar"
_NO_FORMAT = r"not support (structured )?output|extra inputs|unknown (field|parameter)"
_HIGHEST_CAP = re.compile(r"max_tokens: \d+ > ([1-9]\d{0,8})")


class Anthropic(Api):
    def __init__(self, name: str, settings: ModelSettings, network: Network) -> None:
        settings = settings.model_copy(update={"url": settings.url or URL})
        address = urlsplit(settings.url)
        path = address.path.rstrip("/").removesuffix("/messages").removesuffix("/v1")
        endpoint = address._replace(path=f"{path}/v1/messages").geturl()
        login = {"x-api-key": settings.secret} if settings.secret else {}
        headers = {"anthropic-version": "2023-06-01", **login}
        super().__init__(name, settings, network, endpoint, headers)
        self._cap = USUAL_CAP
        self._refused: set[str] = set()  # "any", and single schemas as JSON

    def _body(self, turns: list[Turn], schema: Schema | None) -> Body:
        settings = self._settings
        system = "\n\n".join(turn.text for turn in turns if turn.role == "system")
        body = {
            "max_tokens": settings.max_tokens or self._cap,
            **({"system": system} if system else {}),
            **settings.extra,
            "model": settings.model,
            "messages": [
                {"role": role, "content": text} for role, text in turns if role != "system"
            ],
            "stream": False,
        }
        wanted = schema and self._refused.isdisjoint(["any", json.dumps(schema)])
        own = body.get("output_config", {})  # `extra` may set an effort there
        if schema and wanted and isinstance(own, dict) and (closed := strict(schema, _KEPT)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": closed}, **own}
        return body

    def _learn(self, refusal: Refusal, sent: Body, schema: Schema | None) -> None:
        if highest := _HIGHEST_CAP.search(refusal.words):
            self._cap = min(self._cap, int(highest[1]))
        elif schema and refusal.says(_ABOUT_FORMAT):
            this_one = refusal.says("schema|grammar") and not refusal.says(_NO_FORMAT)
            self._refused.add(json.dumps(schema) if this_one else "any")

    def _reply(self, data: object) -> Reply | None:
        if not (isinstance(data, dict) and isinstance(data.get("content"), list)):
            return None
        text, usage = text_of(data["content"]), anthropic_usage(data.get("usage"))
        match data.get("stop_reason"):
            case "end_turn" | "stop_sequence" | None:  # some gateways give none
                return Reply(text, usage)
            case "max_tokens":
                return Reply(text, usage, t("model.cut_off", table=self._table))
            case "model_context_window_exceeded":
                problem = t("model.window_full", context=self._settings.context, table=self._table)
                return Reply(text, usage, problem, overflow=True)
            case "refusal":
                return Reply(text, usage, t("model.filtered"))
            case other:  # tool_use, pause_turn, and whatever comes next
                return Reply(text, usage, t("model.interrupted", reason=str(other)[:40]))
