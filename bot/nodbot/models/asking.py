"""One `Prompt`: build it, send it, validate the answer, and send a wrong one back."""

import hashlib
import json
import threading
from collections import Counter
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from nodbot.context import Model
from nodbot.errors import ServiceError
from nodbot.i18n import phrase, suggestion, t
from nodbot.inputs import File
from nodbot.masking import Masker
from nodbot.models.backend import Backend, Turn
from nodbot.models.reading import find_json, without_thinking
from nodbot.models.strict import Schema, without_nulls
from nodbot.network import Network
from nodbot.prompts import render
from nodbot.replay import values
from nodbot.settings import Settings
from nodbot.steps import Prompt

ROUNDS = 3


class Models:
    def __init__(self, settings: Settings, network: Network, masker: Masker) -> None:
        self._settings, self._network, self._masker = settings, network, masker
        self._backends: dict[str | None, Backend] = {}
        self._lock = threading.Lock()

    def default(self) -> Model | None:
        name = self._settings.default_model
        model = self._settings.models.get(name or "")
        return Model(model.model, model.context) if model else None

    def backend(self, name: str | None) -> Backend:
        """One for each model, because it keeps connections and what it has learnt of its server."""
        name = name or self._settings.default_model
        with self._lock:
            if name not in self._backends:
                self._backends[name] = self._backend(name)
            return self._backends[name]

    def _backend(self, name: str | None) -> Backend:
        models = self._settings.models
        if not models:
            raise ServiceError(t("model.none"))
        if name is None or name not in models:
            raise ServiceError(t("model.unknown", name=name, hint=suggestion(name or "", models)))
        from nodbot.models.openai import OpenAI

        network = self._network.watching(f"models.{name}")
        return {"openai": OpenAI}[models[name].kind](name, models[name], network)

    def ask(self, prompt: Prompt[Any], language: str, usage: Counter[str]) -> Any:
        """A value of the prompt's schema. Tokens are added to `usage`, also when it fails."""
        backend = self.backend(prompt.model)
        schema, wrapped = _root_object(prompt.schema)
        turns = self._opening(prompt, schema, language)
        problem = ""
        for _ in range(ROUNDS):
            reply = backend.complete(turns, schema)
            usage.update(reply.usage)
            if reply.problem:
                raise ServiceError(reply.problem)
            text = without_thinking(reply.text)
            try:
                return _read(text, prompt.schema, schema, wrapped)
            except ValueError as error:
                problem = self._masker.text(str(error))[:1000]
            turns = [
                *turns,
                Turn("assistant", text[:4000] or "…"),
                Turn("user", render("correction", problem=problem, json=schema is not None)),
            ]
        raise ServiceError(t("model.invalid", rounds=ROUNDS, problem=phrase(problem)))

    def _opening(self, prompt: Prompt[Any], schema: Schema | None, language: str) -> list[Turn]:
        data = None if prompt.data is None else self._masker.text(_as_text(prompt.data))
        # The data cannot close a fence that is named after its own hash.
        fence = hashlib.sha256((data or "").encode(errors="replace")).hexdigest()[:12]
        compact = schema and json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        return [
            Turn(
                "system",
                render(
                    "system", schema=compact, fence=data is not None and fence, language=language
                ),
            ),
            Turn(
                "user", render("task", text=self._masker.text(prompt.text), data=data, fence=fence)
            ),
        ]


def _as_text(data: object) -> str:
    if isinstance(data, File):
        return data.read_text()
    if isinstance(data, str):
        return data
    return json.dumps(to_jsonable_python(data, bytes_mode="base64"), ensure_ascii=False)


def _root_object(kind: Any) -> tuple[Schema | None, bool]:
    """The schema to ask for, and whether the answer is inside {"value": ...}. Text needs none."""
    if kind is str:
        return None, False
    schema = dict(values.json_schema(kind))
    if schema.get("type") == "object" and "properties" in schema:
        return schema, False
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    return {
        "type": "object",
        "properties": {"value": schema},
        "required": ["value"],
        **shared,
    }, True


def _read(text: str, kind: Any, schema: Schema | None, wrapped: bool) -> Any:
    if not text:
        raise ValueError("the reply was empty")
    if schema is None:
        return text
    found = find_json(text)
    inner = schema["properties"]["value"] if wrapped else schema
    # Models leave the wrapper out, or add a "reason" to it. A dict may have a "value" of its own.
    has_value = wrapped and isinstance(found, dict) and "value" in found
    if has_value and (len(found) == 1 or inner.get("type", "object") != "object"):
        found = found["value"]
    try:
        return values.adapter(kind).validate_json(json.dumps(without_nulls(found, schema, inner)))
    except ValidationError as error:
        raise ValueError(values.explain(error)) from None
    except RecursionError:
        raise ValueError("the reply is nested too deeply") from None
