"""The built-in prompts: Jinja templates in `data/prompts/`, each of which a team can override."""

import hashlib
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Self

from nodbot.bundled import DATA
from nodbot.errors import SettingsError
from nodbot.i18n import phrase, t
from nodbot.textfiles import decode

BUILT_IN = DATA / "prompts"
LARGEST = 2**18
_STAMP = re.compile(r"\{# Copied from version (\w+) of the built-in\. #\}\n?")


@dataclass(frozen=True)
class Template:
    name: str
    path: Path
    source: str

    @property
    def version(self) -> str:
        """A copy has the built-in's, until it is edited."""
        return hashlib.sha256(_STAMP.sub("", self.source).encode(errors="replace")).hexdigest()[:8]

    @property
    def stamped(self) -> str:
        return f"{self.source}{{# Copied from version {self.version} of the built-in. #}}\n"

    @property
    def copied_from(self) -> str | None:
        return found[1] if (found := _STAMP.search(self.source)) else None

    def render(self, values: Mapping[str, object]) -> str:
        from nodbot.prompts import sandbox

        try:
            return sandbox.render(self.source, values).strip()
        except Exception as error:  # a template can raise whatever an expression can
            raise SettingsError(self.explain(error)) from None

    def explain(self, error: Exception) -> str:
        frames = traceback.walk_tb(error.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == "<template>"]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        problem = phrase(getattr(error, "message", None) or error).rstrip(".")
        problem = t("limits.deep_template") if isinstance(error, RecursionError) else problem
        place = f"{self.path}:{line}" if line else self.path
        return t("model.bad_template", place=place, problem=problem)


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


def names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.md"))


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
