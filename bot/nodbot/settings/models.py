"""The settings of models, and of what may be spent on them."""

import os
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nodbot.i18n import series, t
from nodbot.settings.fields import Names, Seconds, Table, Token, Url, Word

_API, _AGENT = ("url", "key", "max_tokens", "extra"), ("command", "key")
# For each kind: the keys that it needs, and which it uses of those that only some do.
_KINDS: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "openai": (("url", "model"), _API),
    "anthropic": (("model",), _API),
    "command": (("command",), ("command",)),
    "cursor": ((), _AGENT),
    "claude": ((), _AGENT),
    "codex": ((), _AGENT),
}
Kind = Literal["openai", "anthropic", "command", "cursor", "claude", "codex"]
Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Table):
    """For a million tokens. `cached` is for input that the provider had in its cache."""

    input: Money
    output: Money
    cached: Money | None = None


class ModelSettings(Table):
    kind: Annotated[Kind, Word] = "openai"
    url: Url = ""
    model: str = ""
    command: list[str] = []
    key: Token | None = None
    context: int = Field(32768, ge=2048)
    max_tokens: int | None = Field(None, gt=0)
    timeout: Seconds = 300
    extra: dict[str, Any] = {}
    workflows: Names = []
    fallback: str | None = None
    price: Price | None = None
    cache: bool = True

    @field_validator("workflows")
    @classmethod
    def _by_command_name(cls, names: list[str]) -> list[str]:
        return [name.replace("_", "-").casefold() for name in names]

    @field_validator("command", mode="before")
    @classmethod
    def _words(cls, command: Any) -> Any:
        if not isinstance(command, str):
            return command
        words = shlex.shlex(command, posix=True)
        words.whitespace_split, words.commenters = True, ""
        words.escape = "" if os.name == "nt" else words.escape
        try:
            return list(words)
        except ValueError:
            raise ValueError(t("model.open_quote")) from None

    @field_validator("command")
    @classmethod
    def _beside_file(cls, words: list[str], info: ValidationInfo) -> list[str]:
        """It runs in an empty folder, so the paths of a program and its script are made whole."""
        if words[:1] == [""] or any("\0" in word for word in words):
            raise ValueError(t("model.bad_command"))
        folder: Path = (info.context or {}).get("folder", Path())
        made = list(words)
        for place, word in enumerate(words):
            with suppress(OSError, RuntimeError):  # too long for a path, or ~nobody
                path, has_folder = folder / Path(word).expanduser(), Path(word).name != word
                if (has_folder and not place) or ((has_folder or "." in word) and path.is_file()):
                    made[place] = str(path.absolute())
        return made

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        needed, used = _KINDS[self.kind]
        if self.kind == "anthropic" and not self.url:
            needed += ("key",)
        if ignored := [k for k in ("command", *_API) if getattr(self, k) and k not in used]:
            raise ValueError(t("model.ignored_keys", kind=self.kind, keys=series(ignored)))
        if missing := [key for key in needed if not getattr(self, key)]:
            raise ValueError(t("model.needed_keys", kind=self.kind, keys=series(missing)))
        return self

    @property
    def secret(self) -> str:
        return self.key.get_secret_value() if self.key else ""


class BudgetSettings(Table):
    run_tokens: int | None = Field(default=None, gt=0)
    day_tokens: int | None = Field(default=None, gt=0)
    run_cost: Annotated[Money, Field(gt=0)] | None = None
    day_cost: Annotated[Money, Field(gt=0)] | None = None
    currency: str = "$"
    approvers: Names = []
    to: Names = []

    @property
    def limits(self) -> dict[str, float]:
        """Those that are set, by their names."""
        names = ("run_tokens", "run_cost", "day_tokens", "day_cost")
        return {name: limit for name in names if (limit := getattr(self, name))}


def check_models(models: dict[str, ModelSettings], budget: BudgetSettings) -> None:
    if len(models) > 1 and "default" not in models:
        raise ValueError(t("settings.no_default_model"))
    if (budget.run_cost or budget.day_cost) and not any(m.price for m in models.values()):
        raise ValueError(t("budget.needs_price"))
    owners: dict[str, str] = {}
    for name, model in models.items():
        for workflow in model.workflows:
            if owners.setdefault(workflow, name) != name:
                one = owners[workflow]
                raise ValueError(t("model.two_models", workflow=workflow, one=one, other=name))
