"""The settings of forges, repositories and their reviews."""

from typing import Annotated, Literal, Self

from pydantic import field_validator, model_validator

from nodbot.i18n import t
from nodbot.settings.fields import LocalPath, Names, Paths, Table, Token, Url, Word


class ForgeSettings(Table):
    kind: Annotated[Literal["gitlab", "github"], Word]
    url: Url
    token: Token
    webhook_secret: Token | None = None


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


class ReviewSettings(Table):
    rules: Paths = []
    ignore: Names = []
