"""One `Prompt`: build it, send it, validate the answer, and send a wrong one back."""

import hashlib
import json
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from nodbot.context import Model
from nodbot.errors import Overflow, ServiceError, TooSlow
from nodbot.i18n import phrase, suggestion, t
from nodbot.inputs import File
from nodbot.masking import Masker
from nodbot.models.backend import Backend, Turn, deadline
from nodbot.models.cache import Cache
from nodbot.models.costs import USUAL_REPLY, Tab, estimate, priced
from nodbot.models.reading import find_json, without_thinking
from nodbot.models.strict import Schema, without_nulls
from nodbot.network import Network
from nodbot.prompts import Templates, Worded
from nodbot.replay import values
from nodbot.settings import Settings
from nodbot.settings.models import ModelSettings
from nodbot.steps import Prompt

ROUNDS = 3
LARGEST_PROMPT = 16 * 2**20  # several times what any model takes
_NO_BEARING = {"key", "context", "timeout", "workflows", "fallback", "price"}  # on a reply


class Models:
    def __init__(self, settings: Settings, network: Network, masker: Masker) -> None:
        self._settings, self._network, self._masker = settings, network, masker
        self.templates = Templates(settings.prompts)
        self._backends: dict[str | None, Backend] = {}
        self._lock = threading.Lock()

    def choose(self, workflows: Sequence[str] = ()) -> str | None:
        """The model of the innermost of these workflows that has its own, or the default."""
        owners = {w: name for name, m in self._settings.models.items() for w in m.workflows}
        own = (owners[workflow] for workflow in reversed(workflows) if workflow in owners)
        return next(own, self._settings.default_model)

    def describe(self, name: str | None) -> Model | None:
        model = self._settings.models.get(name or "")
        return Model(model.model or name or "", model.context) if model else None

    def _named(self, name: str | None) -> ModelSettings:
        models = self._settings.models
        if not models:
            raise ServiceError(t("model.none"))
        if name is None or name not in models:
            raise ServiceError(t("model.unknown", name=name, hint=suggestion(name or "", models)))
        return models[name]

    def backend(self, name: str | None) -> Backend:
        """One for each model, because it keeps connections and what it has learnt of its server."""
        name = name or self._settings.default_model
        with self._lock:
            if name not in self._backends:
                self._backends[name] = self._backend(name)
            return self._backends[name]

    def _backend(self, name: str | None) -> Backend:
        from nodbot.models.anthropic import Anthropic
        from nodbot.models.command import Command
        from nodbot.models.openai import OpenAI

        model = self._named(name)
        if api := {"openai": OpenAI, "anthropic": Anthropic}.get(model.kind):
            return api(name or "", model, self._network.watching(f"models.{name}"))
        return Command(name or "", model, self._network, self._masker)

    def ask(
        self,
        prompt: Prompt[Any],
        language: str,
        tab: Tab,
        workflows: Sequence[str] = (),
        cache: Cache | None = None,
    ) -> Any:
        """A value of the prompt's schema, from its model or else from that one's fallbacks."""
        name, tried = prompt.model or self.choose(workflows), set()
        self._named(name)
        deadline.set(time.monotonic() + (prompt.time_limit or math.inf))
        schema, wrapped = root_object(prompt.schema)
        turns = self.opening(prompt, schema, language, tab)
        read = partial(read_reply, kind=prompt.schema, schema=schema, wrapped=wrapped)
        troubles: list[ServiceError] = []
        while name and name not in tried:
            tried.add(name)
            model = self._named(name)
            tab.model, tab.alias = model.model or name, name
            tab.failed = [self._masker.text(str(e)) for e in troubles]
            try:
                return self._answer(name, turns, schema, read, tab, cache if model.cache else None)
            except ServiceError as error:
                troubles.append(error)
            name = model.fallback
        kind = Overflow if any(isinstance(e, Overflow) for e in troubles) else ServiceError
        raise kind(f"\n{t('model.fallback_too')}".join(map(str, troubles)))

    def _answer(
        self,
        name: str,
        turns: list[Turn],
        schema: Schema | None,
        read: Callable[[str], Any],
        tab: Tab,
        cache: Cache | None,
    ) -> Any:
        request = [self._named(name).model_dump(exclude=_NO_BEARING), turns, schema]
        if cache and (text := cache.get(request)):
            with suppress(ValueError):  # the workflow's validators may have changed
                value, tab.cached = read(text), True
                return value
        problem = ""
        for _ in range(ROUNDS):
            text = without_thinking(self._exchange(name, turns, schema, tab))
            try:
                value = read(text)
            except ValueError as error:
                problem = self._masker.text(str(error))[:1000]
            else:
                if cache and self._masker.known(text) == text:
                    cache.put(request, text)
                return value
            correction = self._render("correction", tab, problem=problem, json=schema is not None)
            turns = [*turns, Turn("assistant", text[:4000] or "…"), Turn("user", correction)]
        raise ServiceError(t("model.invalid", rounds=ROUNDS, problem=phrase(problem)))

    def _exchange(self, name: str, turns: list[Turn], schema: Schema | None, tab: Tab) -> str:
        model, backend = self._named(name), self.backend(name)
        least = {"input": estimate(turn.text for turn in turns)}
        likely = least | {"output": model.max_tokens or USUAL_REPLY}
        with tab.guard(tab, priced(model, least), priced(model, likely)):
            # Counted first, so that it is on the tab of a step that stops waiting.
            estimated, tab.estimated = tab.estimated, True
            tab.count(model, least)
            try:
                reply = backend.complete(turns, schema)
            except ServiceError as error:
                if not isinstance(error, TooSlow):
                    tab.count(model, least, -1)
                    tab.estimated = estimated
                raise
            usage = least | {"output": estimate([reply.text])} | dict(reply.usage)
            tab.count(model, usage)
            tab.count(model, least, -1)
            tab.estimated = estimated or any(usage[k] for k in usage.keys() - reply.usage.keys())
        if reply.problem:
            raise (Overflow if reply.overflow else ServiceError)(reply.problem)
        return reply.text

    def opening(
        self, prompt: Prompt[Any], schema: Schema | None, language: str, tab: Tab
    ) -> list[Turn]:
        text = prompt.text
        if isinstance(text, Worded):
            text = self._render(text.template, tab, **text.values)
        data = None if prompt.data is None else _as_text(prompt.data)
        _require_size(len(text) + len(data or ""))
        data = data and self._masker.text(data)
        # The data cannot close a fence that is named after its own hash.
        fence = hashlib.sha256((data or "").encode(errors="replace")).hexdigest()[:12]
        compact = schema and json.dumps(schema, ensure_ascii=False, separators=(",", ":"))
        system = self._render(
            "system", tab, schema=compact, fence=data is not None and fence, language=language
        )
        task = self._render("task", tab, text=self._masker.text(text), data=data, fence=fence)
        return [Turn("system", system), Turn("user", task)]

    def _render(self, name: str, tab: Tab, /, **values: object) -> str:
        template = self.templates[name]
        tab.templates[name] = template.version
        return str(self._masker.known(template.render(values)))


def _require_size(size: int) -> None:
    if size > LARGEST_PROMPT:
        raise Overflow(t("limits.large_prompt", limit=LARGEST_PROMPT >> 20))


def _as_text(data: object) -> str:
    if isinstance(data, File):
        _require_size(data.path.stat().st_size)
        return data.read_text()
    if isinstance(data, str):
        return data
    return json.dumps(to_jsonable_python(data, bytes_mode="base64"), ensure_ascii=False)


def root_object(kind: Any) -> tuple[Schema | None, bool]:
    """The schema to ask for, and whether the answer is inside {"value": ...}. Text needs none."""
    if kind is str:
        return None, False
    schema = dict(values.json_schema(kind))
    if schema.get("type") == "object" and "properties" in schema:
        return schema, False
    shared = {"$defs": schema.pop("$defs")} if "$defs" in schema else {}
    wrapper = {"type": "object", "properties": {"value": schema}, "required": ["value"], **shared}
    return wrapper, True


def read_reply(text: str, kind: Any, schema: Schema | None, wrapped: bool) -> Any:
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
