"""The settings of forges, repositories and their reviews."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from nodbot.i18n import t
from nodbot.settings.fields import LocalPath, Names, Paths, Seconds, Table, Token, Url, Word

Posting = Literal["ask", "auto", "never"]


class ForgeSettings(Table):
    kind: Annotated[Literal["gitlab", "github"], Word]
    url: Url
    token: Token
    webhook_secret: Token | None = None


class RepoSettings(Table):
    forge: str | None = None
    project: str | None = None
    path: LocalPath | None = None
    post: Annotated[Posting, Word] | None = None

    @field_validator("project")
    @classmethod
    def _bare(cls, project: str) -> str:
        return project.strip("/").removesuffix(".git")

    @model_validator(mode="after")
    def _somewhere(self) -> Self:
        if bool(self.forge) != bool(self.project) or not (self.forge or self.path):
            raise ValueError(t("settings.repo_needs"))
        return self


class CheckSettings(Table):
    """It runs among the files under review, so its own files are given their whole paths."""

    command: list[str] = []
    function: str | None = None
    paths: Names = []
    severity: Annotated[Literal["high", "medium", "low"], Word] = "medium"
    timeout: Seconds = 60

    @field_validator("command")
    @classmethod
    def _own_files(cls, words: list[str], info: ValidationInfo) -> list[str]:
        return [
            _beside(word, info)
            if re.match(r"(?:\.\.?|~)[/\\]" if at else r".*[/\\]", word)
            else word
            for at, word in enumerate(words)
        ]

    @field_validator("function")
    @classmethod
    def _own_file(cls, function: str, info: ValidationInfo) -> str:
        file, _, name = function.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise ValueError(t("rules.check_needs"))
        return f"{_beside(file, info)}:{name}"

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.command) == bool(self.function):
            raise ValueError(t("rules.check_needs"))
        return self


def _beside(path: str, info: ValidationInfo) -> str:
    folder: Path = (info.context or {}).get("folder", Path())
    return str((folder / Path(path).expanduser()).absolute())


class ReviewSettings(Table):
    rules: Paths = []
    checks: dict[str, CheckSettings] = {}
    ignore: Names = []
    models: Names = Field(default=[], max_length=10)
    refute: bool | str = False
    threshold: float = Field(default=0.5, ge=0, le=1)

    @property
    def scoring(self) -> dict[str, object]:
        """What a run keeps. A check's command may hold a secret, which no journal may."""
        return {"models": self.models, "refute": self.refute, "threshold": self.threshold}
