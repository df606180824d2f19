"""The built-in prompts: Jinja templates in `data/prompts/`, each of which a team can override."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, Self

from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.i18n import phrase, t
from nodbot.textfiles import decode

BUILT_IN = DATA / "prompts"
LARGEST = 2**18


@dataclass(frozen=True)
class Template:
    name: str
    path: Path
    source: str

    @property
    def version(self) -> str:
        return hashlib.sha256(self.source.encode(errors="replace")).hexdigest()[:8]

    def render(self, values: Mapping[str, object]) -> str:
        try:
            return str(_compiled(self.source).render(values)).strip()
        except Exception as error:  # a template can raise whatever an expression can
            line = f":{error.lineno}" if hasattr(error, "lineno") else ""
            place, problem = f"{self.path}{line}", phrase(error)
            raise SettingsError(t("model.bad_template", place=place, problem=problem)) from None


class Templates:
    """`folder` has the team's own. They are read at each use, so an edit takes effect at once."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder

    def __getitem__(self, name: str) -> Template:
        if self.folder and (path := self.folder / f"{name}.md").is_file():
            return _read(name, path)
        return built_in(name)


class Worded(str):
    """A prompt in its built-in words. The model is sent the team's, if it has its own.

    So a template that is edited, or broken, changes nothing for a run that is only replayed.
    """

    template: str
    values: Mapping[str, object]

    def __new__(cls, template: str, /, **values: object) -> Self:
        text = super().__new__(cls, built_in(template).render(values))
        text.template, text.values = template, values
        return text


@cache
def built_in(name: str) -> Template:
    return _read(name, BUILT_IN / f"{name}.md")


def _read(name: str, path: Path) -> Template:
    try:
        with path.open("rb") as file:
            raw = file.read(LARGEST + 1)
    except OSError as error:
        problem = phrase(error.strerror)
        raise SettingsError(t("model.bad_template", place=path, problem=problem)) from None
    if len(raw) > LARGEST:
        raise SettingsError(t("model.large_template", path=path, limit=LARGEST >> 10))
    return Template(name, path, decode(raw).replace("\r\n", "\n"))


@cache
def environment() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    return ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )


@lru_cache(64)
def _compiled(source: str) -> Any:
    return environment().from_string(source)
