"""Anthropic's Messages API, which refuses what the real one is documented to refuse.

The function gives text, JSON data, a `Message`, or a `Response` to send as it is.
"""

import json
from dataclasses import dataclass

from tests.fakes.http import Response, Server
from tests.fakes.model import Chat, tokens

FIELDS = {"model", "max_tokens", "messages", "system", "stream", "output_config", "thinking"}
KEYWORDS = {
    *("type", "description", "enum", "const", "format", "anyOf", "items"),
    *("properties", "required", "additionalProperties", "$ref", "$defs"),
}


@dataclass
class Message:
    text: str
    stop: str | None = "end_turn"
    usage: dict | None = None


def error(status, type, message, headers=None, **more):
    body = {"type": "error", "error": {"type": type, "message": message, **more}}
    return Response(status, body, headers or {})


class FakeAnthropic(Server):
    def __init__(self, reply, *, structured=True, longest=64000, context=200_000):
        super().__init__()
        self.reply, self.structured, self.longest = reply, structured, longest
        self.context, self.key, self.name = context, "anthropic-test-key", "claude-test"

    def settings(self, **more):
        table = {"kind": "anthropic", "url": self.url, "model": self.name, "key": self.key}
        return {"models": {"default": table | more}}

    def respond(self, request):
        if (request.method, request.path) != ("POST", "/v1/messages"):
            return error(404, "not_found_error", "Not found")
        if request.headers.get("x-api-key") != self.key:
            return error(401, "authentication_error", "invalid x-api-key")
        if request.headers.get("anthropic-version") != "2023-06-01":
            return error(400, "invalid_request_error", "anthropic-version: header is required")
        chat = Chat(request.json())
        if chat.body["model"] != self.name:
            return error(404, "not_found_error", f"model: {chat.body['model']}")
        for complaint in self._complaints(chat):
            return error(400, "invalid_request_error", complaint)
        reply = self.reply(chat)
        if isinstance(reply, Response):
            return reply
        if not isinstance(reply, Message):
            reply = Message(reply if isinstance(reply, str) else json.dumps(reply))
        half = len(reply.text) // 2
        blocks = [{"type": "thinking", "thinking": '{"value": "not this"}', "signature": "x"}]
        blocks += [
            {"type": "text", "text": part} for part in (reply.text[:half], reply.text[half:])
        ]
        counted = {"input_tokens": tokens(chat.text), "output_tokens": tokens(reply.text)}
        message = {"type": "message", "role": "assistant", "content": blocks}
        return Response(body=message | {"stop_reason": reply.stop, "usage": reply.usage or counted})

    def _complaints(self, chat):
        body = chat.body
        for name in set(body) - FIELDS:
            yield f"{name}: Extra inputs are not permitted"
        if "max_tokens" not in body:
            yield "max_tokens: Field required"
        if body["max_tokens"] > self.longest:
            yield f"max_tokens: {body['max_tokens']} > {self.longest}, which is the maximum allowed"
        if any(m["role"] not in ("user", "assistant") for m in chat.messages):
            yield "messages: Unexpected role"
        if chat.messages[-1]["role"] != "user" or not all(m["content"] for m in chat.messages):
            yield "messages: each must have content, and the last must be the user's"
        if (read := tokens(chat.text)) > self.context:
            yield f"prompt is too long: {read} tokens > {self.context} maximum"
        if form := body.get("output_config", {}).get("format"):
            if not self.structured:
                yield f"'{self.name}' does not support output format."
            for flaw in flaws(form["schema"], form["schema"]):
                yield f"output_config.format.schema: {flaw}"


def flaws(schema, root, inside=()):
    for keyword in set(schema) - KEYWORDS:
        yield f"property '{keyword}' is not supported"
    if schema.get("type") == "object" and schema.get("additionalProperties") is not False:
        yield "'additionalProperties' must be explicitly set to false"
    if (name := schema.get("$ref", "").rpartition("/")[2]) in inside:
        yield "Circular reference detected"
    elif name:
        yield from flaws(root["$defs"][name], root, (*inside, name))
    items = [schema["items"]] if "items" in schema else []
    for inner in (*schema.get("properties", {}).values(), *schema.get("anyOf", ()), *items):
        yield from flaws(inner, root, inside)
