"""Every setting, with its type and default."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    Field,
    SecretStr,
    field_validator,
    model_validator,
)

from nodbot.i18n import suggestion, t
from nodbot.settings.agent import AgentSettings
from nodbot.settings.cluster import ClusterSettings
from nodbot.settings.contracts import CommandSettings, ServiceSettings
from nodbot.settings.dump import DumpSettings
from nodbot.settings.fields import (
    LocalPath,
    Names,
    OneOrMore,
    Paths,
    Seconds,
    Section,
    Table,
    Token,
    Url,
    Word,
    real_zone,
)
from nodbot.settings.models import BudgetSettings, ModelSettings, check_models
from nodbot.settings.platforms import ChannelSettings, ChatChannel, SlackSettings, WeComSettings
from nodbot.settings.repos import ForgeSettings, RepoSettings, ReviewSettings
from nodbot.settings.schedules import ScheduleSettings
from nodbot.settings.watch import WatchSettings
from nodbot.settings.web import ServerSettings, WebSettings

EVERYONE = "everyone"
# A person by their id on a platform, or a Slack user group by its id or handle.
OUTSIDE_NAME = re.compile(r"(?:slack|wecom|login):\S+|@[\w.-]+|S[A-Z0-9]{2,}")


class PersonSettings(Table):
    slack: Annotated[str, AfterValidator(str.upper)] | None = None
    wecom: Names = []  # a robot may know someone by another id than the app does
    login: str | None = None
    gitlab: str | None = None
    github: str | None = None
    token: Token | None = None
    groups: Names = []

    def ids(self, name: str) -> list[str]:
        """The ways in which this person, configured as `name`, can reach the bot."""
        ways = [("slack", self.slack), *(("wecom", id) for id in self.wecom), ("login", self.login)]
        ways.append(("web", name if self.token else None))
        return [f"{way}:{id}" for way, id in ways if id]


class NetworkSettings(Table):
    proxy: Url | None = None
    no_proxy: Names = []
    ca_file: LocalPath | None = None


class ApprovalSettings(Table):
    """The same words as `AskUser` takes. Only the keys that are given override the workflow's."""

    approvers: Names = []
    quorum: int = Field(1, ge=1)
    allow_starter: bool = True
    expires: Seconds | None = None
    remind: Seconds | None = None
    escalate_after: Seconds | None = None
    escalate_to: Names = []
    to: Names = []

    @model_validator(mode="after")
    def _both(self) -> Self:
        if bool(self.escalate_after) != bool(self.escalate_to):
            raise ValueError(t("settings.escalate_needs"))
        return self


class CommitSettings(Table):
    types: Annotated[
        list[Annotated[str, Word, Field(pattern=r"^[a-z]+$")]], OneOrMore, Field(min_length=1)
    ] = ["fix", "feat", "chore"]


class Settings(Table):
    language: Annotated[Literal["en", "zh"], Word] = "en"
    timezone: str | None = None
    state: LocalPath | None = None
    retention: Seconds = 90 * 86400
    workflows: Paths = []
    prompts: LocalPath | None = None
    models: Section[dict[str, ModelSettings]] = {}
    budget: Section[BudgetSettings] = Field(default_factory=BudgetSettings)
    forges: Section[dict[str, ForgeSettings]] = {}
    repos: Section[dict[str, RepoSettings]] = {}
    folders: dict[str, LocalPath] = {}
    slack: Section[SlackSettings | None] = None
    wecom: Section[WeComSettings | None] = None
    web: Section[WebSettings] = Field(default_factory=WebSettings)
    server: Section[ServerSettings | None] = None
    channels: Section[dict[str, ChannelSettings]] = {}
    people: Section[dict[str, PersonSettings]] = {}
    access: dict[str, Names] = {}
    approvals: Section[dict[str, ApprovalSettings]] = {}
    schedules: Section[dict[str, ScheduleSettings]] = {}
    watch: Section[WatchSettings] = Field(default_factory=WatchSettings)
    review: Section[ReviewSettings] = Field(default_factory=ReviewSettings)
    commit: Section[CommitSettings] = Field(default_factory=CommitSettings)
    agent: Section[AgentSettings] = Field(default_factory=AgentSettings)
    services: Section[dict[str, ServiceSettings]] = {}
    commands: Section[dict[str, CommandSettings]] = {}
    dump: Section[DumpSettings] = Field(default_factory=DumpSettings)
    vars: dict[str, Any] = {}
    secrets: dict[str, SecretStr] = {}
    network: Section[NetworkSettings] = Field(default_factory=NetworkSettings)
    cluster: Section[ClusterSettings | None] = None
    _file: Path | None = None  # where they were read from

    @field_validator("timezone")
    @classmethod
    def _real_zone(cls, name: str) -> str:
        return real_zone(name)

    @field_validator("access", "approvals")
    @classmethod
    def _by_command_name(cls, table: dict[str, Any]) -> dict[str, Any]:
        return {name.strip().replace("_", "-").casefold(): value for name, value in table.items()}

    @model_validator(mode="after")
    def _names_exist(self) -> Self:
        for where, name, known in self._references():
            if name not in known:
                raise ValueError(
                    t("settings.dangling", where=where, name=name, hint=suggestion(name, known))
                )
        check_models(self.models, self.budget)
        groups = {EVERYONE, *(group for person in self.people.values() for group in person.groups)}
        for name in groups & set(self.people):
            raise ValueError(t("settings.person_and_group", name=name))
        owners: dict[str, str] = {}
        for name, person in self.people.items():
            for id in person.ids(name):
                if owners.setdefault(id, name) != name:
                    raise ValueError(t("settings.shared_id", one=owners[id], other=name, id=id))
        holders = {"web.token": self.web.token}
        holders |= {f"people.{name}.token": person.token for name, person in self.people.items()}
        for where, token in holders.items():
            if token and (first := owners.setdefault(token.get_secret_value(), where)) != where:
                raise ValueError(t("settings.shared_token", one=first, other=where))
        for name, channel in self.channels.items():
            if isinstance(channel, ChatChannel) and not getattr(self, channel.kind):
                raise ValueError(t("settings.channel_needs_platform", name=name, kind=channel.kind))
        return self

    def _references(self) -> Iterator[tuple[str, str, set[str]]]:
        for name, model in self.models.items():
            if model.fallback:
                yield f"models.{name}.fallback", model.fallback, set(self.models) - {name}
        for name in self.review.models:
            yield "review.models", name, set(self.models)
        if isinstance(self.review.refute, str):
            yield "review.refute", self.review.refute, set(self.models)
        for name, repo in self.repos.items():
            if repo.forge:
                yield f"repos.{name}.forge", repo.forge, set(self.forges)
        for name, channel in self.channels.items():
            if isinstance(channel, ChatChannel) and channel.repo:
                yield f"channels.{name}.repo", channel.repo, set(self.repos)
        for name, schedule in self.schedules.items():
            for place in schedule.to:
                yield f"schedules.{name}.to", place, {*self.channels, *self.names}
        lists = {f"access.{name}": names for name, names in self.access.items()}
        if not self.server:  # a laptop's questions may be for names that only its server knows
            policies = {f"approvals.{name}": policy for name, policy in self.approvals.items()}
            lists |= {where: p.approvers + p.escalate_to for where, p in policies.items()}
            lists["budget.approvers"] = self.budget.approvers
            for where, to in [
                ("budget", self.budget.to),
                *((w, p.to) for w, p in policies.items()),
            ]:
                for place in to:
                    yield f"{where}.to", place, {*self.channels, *self.names}
        for where, names in lists.items():
            for name in names:
                if not OUTSIDE_NAME.fullmatch(name):
                    yield where, name, self.names

    @property
    def names(self) -> set[str]:
        """The people and groups."""
        return {EVERYONE, *self.people, *(g for p in self.people.values() for g in p.groups)}

    @property
    def default_model(self) -> str | None:
        if len(self.models) == 1:
            return next(iter(self.models))
        return "default" if "default" in self.models else None

    def secret_values(self) -> dict[str, str]:
        """Every secret in these settings, by name."""
        return dict(self.secrets_inside())
