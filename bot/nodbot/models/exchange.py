"""The HTTP exchange with a model's API: limits, retries, and asking again for less.

The best request is sent first. What a server refuses is remembered, and left out from then on.
"""

import itertools
import json
import time
import weakref
from abc import ABC, abstractmethod
from typing import Any

import httpx

from nodbot.durations import spell
from nodbot.errors import Overflow, ServiceError, TooSlow
from nodbot.i18n import t
from nodbot.models.backend import GREETING, Reply, Turn, time_left
from nodbot.models.refusals import Refusal
from nodbot.models.strict import Schema
from nodbot.network import Network, retrying, shown, transient
from nodbot.settings.models import ModelSettings

Body = dict[str, Any]

LARGEST = 8 * 2**20


class Api(ABC):
    """Threads share one. What it learns only ever moves one way, so they need no lock."""

    def __init__(
        self,
        name: str,
        settings: ModelSettings,
        network: Network,
        endpoint: str,
        headers: dict[str, str],
    ) -> None:
        self._table, self._settings, self._network = f"[models.{name}]", settings, network
        self._endpoint = endpoint
        self._client = network.client(
            settings.url, headers={"Content-Type": "application/json", **headers}
        )
        weakref.finalize(self, self._client.close)

    @abstractmethod
    def _body(self, turns: list[Turn], schema: Schema | None) -> Body: ...

    @abstractmethod
    def _learn(self, refusal: Refusal, sent: Body, schema: Schema | None) -> None:
        """Change what `_body` gives, if the refusal names something that can be left out."""

    @abstractmethod
    def _reply(self, data: object) -> Reply | None:
        """None if this JSON is no reply of a model's."""

    def complete(self, turns: list[Turn], schema: Schema | None) -> Reply:
        return self._exchange(turns, schema, self._settings.timeout, attempts=4)

    def check(self) -> str:
        self._exchange(GREETING, None, min(self._settings.timeout, 60), attempts=1)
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
            raise (Overflow if refusal.overflow else ServiceError)(problem) from None
        except httpx.ReadTimeout:
            raise TooSlow(
                t("model.slow", model=self._settings.model, limit=spell(limit), table=self._table)
            ) from None
        except httpx.HTTPError as error:
            problem = self._network.explain(error, self._settings.url, f"{self._table} url")
        raise ServiceError(problem)

    def _negotiate(self, turns: list[Turn], schema: Schema | None, limit: float) -> Reply:
        body = self._body(turns, schema)
        while True:
            try:
                return self._post(body, time_left(limit))
            except Refusal as refusal:
                if refusal.status in (400, 422, 500, 501) and not refusal.overflow:
                    self._learn(refusal, body, schema)
                sent, body = body, self._body(turns, schema)
                if body == sent:
                    raise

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
        if response.status_code == 200 and (reply := self._reply(_parsed(text))):
            return reply
        raise Refusal(response.status_code, response.headers, text, self._settings.secret)


def _parsed(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
