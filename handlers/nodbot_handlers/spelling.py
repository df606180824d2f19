"""Texts name commands as they are typed in chat. Each other surface has its own way to say them."""

import re
from collections.abc import Mapping
from dataclasses import replace

from nodbot.cards import Card

# Narrow, since an error may quote a program that has a `retry` or a `run` of its own.
_COMMAND = re.compile(
    r"`(help|runs|login|schedules(?: [^`\n]+)?|run [^`\n]+"
    r"|(?:show|resume|retry|cancel|revert|approve) (?:[a-z][2-9][a-z2-9]{4}|ID))`"
)
_SENTENCE = re.compile(r"(?<=[。？\n])|(?<=[.?])(?= )")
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

    def possible(sentence: str) -> bool:
        return all(own.get(command.split()[0], True) for command in _COMMAND.findall(sentence))

    return _COMMAND.sub(spell, "".join(filter(possible, _SENTENCE.split(text))))


def spelt_card(card: Card, prefix: str) -> Card:
    """For the bot's own cards. What a workflow says is left as it is."""
    sections = [
        replace(one, text=spelt(one.text, prefix)) if one.tone == "bad" else one
        for one in card.sections
    ]
    text, footer = spelt(card.text, prefix), spelt(card.footer, prefix)
    return replace(card, text=text, sections=sections, footer=footer)
