"""The settings of `agent`."""

import re
import shlex
from pathlib import PurePath
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from nodbot.i18n import t
from nodbot.settings.fields import OneOrMore, Seconds, Table, Url

_HOST = re.compile(r"(\*|(?:\*\.)?[\w-]+(?:\.[\w-]+)*|\[[\da-f:.]+\])\.?(:[1-9]\d{0,4})?")


def _command(pattern: str) -> str:
    try:
        program, *words = shlex.split(pattern)
    except ValueError:
        raise ValueError(t("agent.bad_allow")) from None
    fixed = words[:-1] if words[-1:] == ["*"] else words
    relative = PurePath(program).name != program and not PurePath(program).is_absolute()
    if relative or "*" in "".join([program, *fixed]):
        raise ValueError(t("agent.bad_allow"))
    return pattern


def _host(pattern: str) -> str:
    if not (found := _HOST.fullmatch(pattern.lower())):
        raise ValueError(t("agent.bad_host"))
    return found[1] + (found[2] or "")


def _no_login(url: str) -> str:
    if "@" in urlsplit(url).netloc:  # a run keeps the settings that it reads
        raise ValueError(t("agent.searxng_login"))
    return url


def _function(name: str) -> str:
    if not re.fullmatch(r"[\w-]+(?:\.[\w-]+)*:\w+", name):
        raise ValueError(t("agent.bad_tool_name"))
    return name


class AgentSettings(Table):
    rounds: int = Field(default=300, ge=1, le=1000)
    allow: Annotated[list[Annotated[str, AfterValidator(_command)]], OneOrMore] = []
    timeout: Seconds = 120
    hosts: Annotated[list[Annotated[str, AfterValidator(_host)]], OneOrMore] = []
    searxng: Annotated[Url, AfterValidator(_no_login)] | None = None
    tools: Annotated[list[Annotated[str, AfterValidator(_function)]], OneOrMore] = []
