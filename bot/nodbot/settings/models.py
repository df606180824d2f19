"""The settings of models, and of what may be spent on them."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from nodbot.i18n import t
from nodbot.settings.fields import Names, Seconds, Table, Token, Url, Word

Money = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Price(Table):
    """For a million tokens. `cached` is for input that the provider had in its cache."""

    input: Money
    output: Money
    cached: Money | None = None


class ModelSettings(Table):
    kind: Annotated[Literal["openai"], Word] = "openai"
    url: Url
    model: str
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
