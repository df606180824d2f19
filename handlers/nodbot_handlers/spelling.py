"""Texts name commands as they are typed in chat. Each other surface has its own way to say them."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import replace
from functools import cache

from nodbot.bundled import DATA
from nodbot.cards import Card

_COMMAND = re.compile(
    r"`(help|runs|login|schedules"
    r"|(?:schedules|run|show|resume|retry|cancel|revert|approve) [^`\n]+)`"
)
_WORDS = r"[^{}`.?。？\n]*"
_SENTENCE = re.compile(rf"{_WORDS}(?:`[^`]+`{_WORDS})+[.?。？]?")
# By a command's first word. With None, the surface has no such thing.
FOR_API: Mapping[str, str | None] = {
    "help": None,
    "resume": None,
    "run": "POST /api/runs",
    "runs": "GET /api/runs",
    "show": "GET /api/runs/{}",
    "retry": "POST /api/runs/{}/retry",
    "cancel": "POST /api/runs/{}/cancel",
}
FOR_MCP: Mapping[str, str | None] = {
    "help": "tools/list",
    "runs": None,
    "show": "run_status",
    "cancel": "cancel_run",
}


def spelt(text: str, prefix: str = "nodbot ", own: Mapping[str, str | None] = {}) -> str:
    """With the surface's `own` words, and `prefix` before any other command."""

    def spell(command: re.Match[str]) -> str:
        word, _, rest = command[1].partition(" ")
        return f"`{found.format(rest) if (found := own.get(word)) else prefix + command[1]}`"

    def advise(sentence: re.Match[str]) -> str:
        possible = all(own.get(one.split()[0], True) for one in _COMMAND.findall(sentence[0]))
        return _COMMAND.sub(spell, sentence[0]) if possible else ""

    return _advice().sub(advise, text) if _COMMAND.search(text) else text


@cache
def _advice() -> re.Pattern[str]:
    """The bot's own sentences that name a command. An error may quote a table called `runs`."""
    files = (path.read_text("utf-8") for path in DATA.glob("text/*/*.toml"))
    texts = (one for file in filter(_COMMAND.search, files) for one in tomllib.loads(file).values())
    found = {one for text in texts for one in _SENTENCE.findall(text) if _COMMAND.search(one)}
    either = "|".join(map(re.escape, sorted(found, key=len, reverse=True)))
    return re.compile("[^`\n]+".join(re.split(r"\\{\w+\\}", either)))


def spelt_card(card: Card, prefix: str) -> Card:
    """For the bot's own cards. What a workflow says is left as it is."""
    sections = [
        replace(one, text=spelt(one.text, prefix)) if one.tone == "bad" else one
        for one in card.sections
    ]
    text, footer = spelt(card.text, prefix), spelt(card.footer, prefix)
    return replace(card, text=text, sections=sections, footer=footer)
