"""Every setting, with its type and default."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nodbot.durations import seconds
from nodbot.i18n import suggestion, t

EVERYONE = "everyone"
# A person by their id on a platform, or a Slack user group by its id or handle.
OUTSIDE_NAME = re.compile(r"(?:slack|login):\S+|@[\w.-]+|S[A-Z0-9]{2,}")


def _beside_file(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path())
    return (folder / path.expanduser()).absolute()


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError(t("settings.bad_url"))
    return url.rstrip("/")


def _token(value: Any) -> Any:
    if isinstance(value, str):
        value = value.strip()
        if not (value.isascii() and value.isprintable()):
            raise ValueError(t("settings.bad_token"))
    return value


def _duration(value: Any) -> float:
    return seconds(value if isinstance(value, int | float) else str(value))


Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Names = Annotated[list[str], OneOrMore]
LocalPath = Annotated[Path, AfterValidator(_beside_file)]
Paths = Annotated[list[LocalPath], OneOrMore]
Url = Annotated[str, AfterValidator(_address)]
Token = Annotated[SecretStr, BeforeValidator(_token)]
Seconds = Annotated[float, BeforeValidator(_duration), Field(gt=0)]


class Table(BaseModel):
    model_config = ConfigDict(
        frozen=True, str_strip_whitespace=True, coerce_numbers_to_str=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        tidy: dict[str, Any] = {}
        for key, value in data.items():
            name = key.strip().lower().replace("-", "_")
            if name not in cls.model_fields:
                hint = suggestion(name, cls.model_fields) or " " + t(
                    "settings.known_keys", keys=", ".join(cls.model_fields)
                )
                raise ValueError(t("settings.unknown_key", name=key, hint=hint))
            if name in tidy:
                raise ValueError(t("settings.twice", name=name))
            tidy[name] = value
        return tidy


class ModelSettings(Table):
    kind: Annotated[Literal["openai"], Word] = "openai"
    url: Url
    model: str
    key: Token | None = None
    context: int = Field(32768, ge=2048)
    max_tokens: int | None = Field(None, gt=0)
    timeout: Seconds = 300
    extra: dict[str, Any] = {}


class ForgeSettings(Table):
    kind: Annotated[Literal["gitlab"], Word]
    url: Url
    token: Token


class RepoSettings(Table):
    forge: str | None = None
    project: str | None = None
    path: LocalPath | None = None

    @field_validator("project")
    @classmethod
    def _bare(cls, project: str) -> str:
        return project.strip("/").removesuffix(".git")

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if bool(self.forge) != bool(self.project) or not (self.forge or self.path):
            raise ValueError(t("settings.repo_needs"))
        return self


class SlackSettings(Table):
    bot_token: Token
    app_token: Token
    api_url: Url = "https://slack.com/api"


class ChannelSettings(Table):
    kind: Annotated[Literal["slack"], Word]
    id: str
    repo: str | None = None


class PersonSettings(Table):
    slack: str | None = None
    login: str | None = None
    gitlab: str | None = None
    groups: Names = []

    @property
    def ids(self) -> list[str]:
        """The ways in which this person can reach the bot."""
        return [f"{way}:{id}" for way in ("slack", "login") if (id := getattr(self, way))]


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


class ReviewSettings(Table):
    rules: Paths = []
    ignore: Names = []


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
    models: dict[str, ModelSettings] = {}
    forges: dict[str, ForgeSettings] = {}
    repos: dict[str, RepoSettings] = {}
    folders: dict[str, LocalPath] = {}
    slack: SlackSettings | None = None
    channels: dict[str, ChannelSettings] = {}
    people: dict[str, PersonSettings] = {}
    access: dict[str, Names] = {}
    approvals: dict[str, ApprovalSettings] = {}
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    commit: CommitSettings = Field(default_factory=CommitSettings)
    vars: dict[str, Any] = {}
    secrets: dict[str, SecretStr] = {}
    network: NetworkSettings = Field(default_factory=NetworkSettings)

    @field_validator("timezone")
    @classmethod
    def _real_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (KeyError, ValueError, OSError):
            from zoneinfo import available_timezones

            zones = {zone.casefold(): zone for zone in available_timezones()}
            if name.casefold() in zones:
                return zones[name.casefold()]
            raise ValueError(
                t("settings.bad_zone", name=name, hint=suggestion(name, zones.values()))
            ) from None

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
        groups = {EVERYONE, *(group for person in self.people.values() for group in person.groups)}
        for name in groups & set(self.people):
            raise ValueError(t("settings.person_and_group", name=name))
        owners: dict[str, str] = {}
        for name, person in self.people.items():
            for id in person.ids:
                if owners.setdefault(id, name) != name:
                    raise ValueError(t("settings.shared_id", one=owners[id], other=name, id=id))
        if self.channels and not self.slack:
            raise ValueError(t("settings.channel_needs_slack"))
        return self

    def _references(self) -> Iterator[tuple[str, str, set[str]]]:
        for name, repo in self.repos.items():
            if repo.forge:
                yield f"repos.{name}.forge", repo.forge, set(self.forges)
        for name, channel in self.channels.items():
            if channel.repo:
                yield f"channels.{name}.repo", channel.repo, set(self.repos)
        lists = {f"access.{name}": names for name, names in self.access.items()}
        for name, policy in self.approvals.items():
            lists[f"approvals.{name}"] = policy.approvers + policy.escalate_to
            for place in policy.to:
                yield f"approvals.{name}.to", place, {*self.channels, *self.names}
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

    @field_validator("models")
    @classmethod
    def _has_default(cls, models: dict[str, ModelSettings]) -> dict[str, ModelSettings]:
        if len(models) > 1 and "default" not in models:
            raise ValueError(t("settings.no_default_model"))
        return models

    def secret_values(self) -> dict[str, str]:
        """Every secret in these settings, by name."""
        found = {name: value.get_secret_value() for name, value in self.secrets.items()}
        tables: dict[str, Table | None] = {
            "slack": self.slack,
            "network": self.network,
            **{f"models.{name}": model for name, model in self.models.items()},
            **{f"forges.{name}": forge for name, forge in self.forges.items()},
        }
        for prefix, table in tables.items():
            for key, value in table or ():
                if isinstance(value, SecretStr):
                    found[f"{prefix}.{key}"] = value.get_secret_value()
                elif key in ("url", "proxy") and value and (password := urlsplit(value).password):
                    found[f"{prefix}.{key}"] = unquote(password)
        return found
