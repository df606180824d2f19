"""What a prompt has cost, and what the next request may."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from nodbot.replay.history import tokens
from nodbot.settings.models import ModelSettings

USUAL_REPLY = 2000  # tokens


class Amount(NamedTuple):
    tokens: float = 0
    cost: float = 0

    def plus(self, other: "Amount", times: float = 1) -> "Amount":
        return Amount(self.tokens + other.tokens * times, self.cost + other.cost * times)


@dataclass
class Tab:
    """One try at one prompt, filled in as it goes, also when it fails.

    `model` is the last one that was asked, and `alias` its name under `[models]`. `failed` has why
    each before it gave no answer.
    """

    usage: Counter[str] = field(default_factory=Counter)
    cost: float = 0
    estimated: bool = False  # a back end counted no tokens
    model: str = ""
    alias: str = ""
    failed: list[str] = field(default_factory=list)
    cached: bool = False
    templates: dict[str, str] = field(default_factory=dict)  # their versions
    # Stands around each request, which costs at least the first amount and likely the second.
    guard: Callable[["Tab", Amount, Amount], AbstractContextManager[None]] = lambda *_: (
        nullcontext()
    )

    def count(self, model: ModelSettings, usage: Mapping[str, int], times: int = 1) -> None:
        self.usage += Counter({kind: number * times for kind, number in usage.items()})
        self.cost += priced(model, usage).cost * times

    @property
    def amount(self) -> Amount:
        return Amount(tokens(self.usage), self.cost)

    @property
    def fields(self) -> dict[str, Any]:
        """For the journal."""
        given = {**vars(self), "usage": dict(self.usage), "cost": round(self.cost, 8)}
        return {name: value for name, value in given.items() if value and name != "guard"}


def estimate(texts: Iterable[str]) -> int:
    """Tokens, roughly: three and a half letters make one, and so does a Chinese character."""
    text = "".join(texts)
    plain = len(text.encode("ascii", errors="ignore"))
    return round(plain / 3.5) + len(text) - plain


def priced(model: ModelSettings, usage: Mapping[str, int]) -> Amount:
    read, written, cached = (usage.get(kind, 0) for kind in ("input", "output", "cached"))
    if not (price := model.price):
        return Amount(read + written)
    discount = 0 if price.cached is None else min(cached, read) * (price.input - price.cached)
    return Amount(read + written, (read * price.input - discount + written * price.output) / 1e6)
