"""Where the settings file is, and its language: what is needed before pydantic is imported."""

import os
import re
from pathlib import Path

import platformdirs

from nodbot.i18n import LANGUAGES
from nodbot.textfiles import decode

LARGEST = 2**20
# Not parsed as TOML: the complaint about a file that is not TOML needs a language too.
_LANGUAGE = re.compile(r"""^[ \t]*["']?language["']?[ \t]*[=＝]["'“‘ \t]*([\w${}]+)""", re.I | re.M)
_SECTION = re.compile(r"^[ \t]*\[", re.M)


def default_path() -> Path:
    return platformdirs.user_config_path("nodbot", appauthor=False) / "nodbot.toml"


def locate(given: Path | None = None) -> Path:
    """`--config`, else `$NODBOT_CONFIG`, else the user's config folder."""
    return Path(given or os.environ.get("NODBOT_CONFIG") or default_path()).expanduser().absolute()


def peek_language(path: Path) -> str:
    """The language that the file seems to ask for, however broken it is."""
    try:
        if not path.is_file():  # a pipe can be read only once
            return "en"
        with path.open("rb") as file:
            text = decode(file.read(LARGEST)).replace("\r", "\n")
    except OSError:
        return "en"
    match = _LANGUAGE.search(_SECTION.split(text, maxsplit=1)[0])
    language = os.path.expandvars(match[1]).lower() if match else ""
    return language if language in LANGUAGES else "en"
