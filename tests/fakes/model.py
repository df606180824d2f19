"""An OpenAI-compatible server, which refuses what the named provider is known to refuse.

    with FakeModel(lambda chat: {"value": "7" in chat.prompt}) as model:
        site.settings(model.toml())     # or Harness(settings=model.settings())

The function gives text, JSON data, a `Completion`, or a `Response` to send as it is.
"""

import json
import math
from dataclasses import dataclass, field

from tests.fakes.http import Response, Server

PROVIDERS = ("openai", "deepseek", "kimi", "qwen", "ollama", "plain")
NOT_IN_STRICT = {"allOf", "oneOf", "not", "if", "default", "prefixItems", "uniqueItems"}
STRICT_FORMATS = {
    "date-time",
    "time",
    "date",
    "duration",
    "email",
    "hostname",
    "ipv4",
    "ipv6",
    "uuid",
}


@dataclass
class Chat:
    """One request. `prompt` is the first user message, and `text` is every message."""

    body: dict

    @property
    def messages(self):
        return self.body["messages"]

    @property
    def prompt(self):
        return next(m["content"] for m in self.messages if m["role"] == "user")

    @property
    def text(self):
        return "\n".join(m["content"] for m in self.messages)

    @property
    def format(self):
        return self.body.get("response_format", {}).get("type")

    @property
    def schema(self):
        return self.body["response_format"]["json_schema"]["schema"]


@dataclass
class Completion:
    """`message` holds other fields, such as `refusal`. `usage` replaces the counted one."""

    content: object
    finish: str | None = "stop"
    message: dict = field(default_factory=dict)
    usage: dict | None = None


def error(status, message, *, type="invalid_request_error", code=None, headers=None):
    body = {"error": {"message": message, "type": type, "code": code}}
    return Response(status, body, headers or {})


def in_turn(*replies):
    """Gives these replies in order, and the last one from then on."""
    left = list(replies)
    return lambda chat: left.pop(0) if len(left) > 1 else left[0]


def tokens(text):
    return math.ceil(len(text) / 4)


class FakeModel(Server):
    """`chats` are the requests that reached `reply`, and `requests` are all of them."""

    def __init__(
        self, reply=lambda chat: "ok", *, provider="openai", key=None, context=None, tls=None
    ):
        super().__init__(tls)
        assert provider in PROVIDERS
        self.reply, self.provider, self.key, self.context = reply, provider, key, context
        self.name = "test-model"
        self.chats = []

    def settings(self, **more):
        key = {"key": self.key} if self.key else {}
        return {"models": {"default": {"url": f"{self.url}/v1", "model": self.name, **key, **more}}}

    def toml(self, **more):
        table = self.settings(**more)["models"]["default"]
        return "[models.default]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in table.items())

    def respond(self, request):
        if (request.method, request.path) != ("POST", "/v1/chat/completions"):
            return Response(404, b"404 page not found")
        given = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if self.key and given != self.key:
            return error(401, f"Incorrect API key provided: {given}", code="invalid_api_key")
        if request.headers.get("Content-Type") != "application/json":
            return error(415, "The body must be application/json.")
        chat = Chat(request.json())
        if chat.body["model"] != self.name:
            return error(404, f"model '{chat.body['model']}' not found", type="not_found_error")
        if complaint := self._complaint(chat):
            return error(400, complaint)
        read = tokens(chat.text)
        if self.context and read > self.context:
            if self.provider != "ollama":
                return error(400, f"This model's maximum context length is {self.context} tokens.")
            read = self.context  # Ollama drops the rest and says nothing
        self.chats.append(chat)
        reply = self.reply(chat)
        return reply if isinstance(reply, Response) else self._completed(reply, read)

    def _complaint(self, chat):
        body, provider = chat.body, self.provider
        if not all(message["content"] for message in chat.messages):
            return "A message must not be empty."
        if chat.format == "json_object" and "json" not in chat.text.lower():
            return "'messages' must contain the word 'json' to use 'response_format'."
        if provider in ("openai", "kimi") and body.get("temperature", 1) != 1:
            return "invalid temperature: only 1 is allowed for this model"
        if provider == "openai" and "max_tokens" in body:
            return "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
        if provider == "qwen" and body.get("enable_thinking", True):
            return "parameter.enable_thinking must be set to false for non-streaming calls"
        if provider == "plain" and chat.format:
            return "Unknown field: response_format"
        if chat.format != "json_schema":
            return None
        if provider in ("deepseek", "qwen"):
            return "This response_format type is unavailable now"
        if provider == "kimi" and "$ref" in json.dumps(chat.schema):
            return "response_format.json_schema is not a valid moonshot flavored json schema"
        if chat.schema.get("type") != "object":
            return "Invalid schema for response_format 'answer': the root must be an object."
        if provider == "openai" and body["response_format"]["json_schema"].get("strict"):
            for flaw in strict_flaws(chat.schema):
                return f"Invalid schema for response_format 'answer': {flaw}."
        return None

    def _completed(self, reply, read):
        if not isinstance(reply, Completion):
            reply = Completion(reply if isinstance(reply, str) else json.dumps(reply))
        written = tokens(str(reply.content or ""))
        counted = {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
        }
        message = {"role": "assistant", "content": reply.content, **reply.message}
        return Response(
            body={
                "object": "chat.completion",
                "model": self.name,
                "choices": [{"index": 0, "message": message, "finish_reason": reply.finish}],
                "usage": counted if reply.usage is None else reply.usage,
            }
        )


def strict_flaws(schema):
    """Each way in which a schema breaks the rules of OpenAI's strict mode."""
    for keyword in NOT_IN_STRICT & set(schema):
        yield f"'{keyword}' is not permitted"
    if "$ref" in schema and len(schema) > 1:
        yield "$ref cannot have keywords"
    if not {"type", "$ref", "anyOf"} & set(schema):
        yield "schema must have a 'type' key"
    if schema.get("format", "date") not in STRICT_FORMATS:
        yield f"'{schema['format']}' is not a valid format"
    if schema.get("type") == "array" and "items" not in schema:
        yield "array schema missing items"
    if schema.get("type") == "object":
        if schema.get("additionalProperties") is not False:
            yield "'additionalProperties' is required to be supplied and to be false"
        if set(schema.get("required", ())) != set(schema.get("properties", ())):
            yield "'required' must include every key in properties"
    for inner in (
        *schema.get("properties", {}).values(),
        *schema.get("$defs", {}).values(),
        *schema.get("anyOf", ()),
        *([schema["items"]] if "items" in schema else ()),
    ):
        yield from strict_flaws(inner)
