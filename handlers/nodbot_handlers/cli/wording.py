"""Typer's own words, in the reader's language."""

import re
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from nodbot.errors import UsageError
from nodbot.i18n import phrase, t

# Newer Typers have their own copy of Click, and do not export this class.
WrongUsage: Any = typer.BadParameter.__base__
_IN_HELP = re.compile(
    r"^Usage:|^(?:Options|Commands):$|Show this message and exit\."
    r"|\b(?:OPTIONS|ARGS|COMMAND|RUN|QUESTION|STATUS|WORKFLOW|VALUE|COMMENT|NAME|TIME|DIR|FILE)\b",
    re.M,
)


def _translated(text: str) -> str:
    # Typer wraps each argument's name in marks of its own: {RUN}, [[COMMENT]]...
    text = re.sub(
        r"\{([A-Z][A-Z \[\]]*)\}(?:\.\.\.)?|\[(\[[A-Za-z| \[\]]*\])\](?:\.\.\.)?",
        lambda m: m[1] or m[2],
        text,
    )
    return _IN_HELP.sub(lambda match: phrase(match[0]), text)


class Group(TyperGroup):
    def get_help(self, ctx: Any) -> str:
        return _translated(super().get_help(ctx))


class Command(TyperCommand):
    def get_help(self, ctx: Any) -> str:
        return _translated(super().get_help(ctx))


def usage_error(error: Any) -> UsageError:
    """One of ours, from a `WrongUsage`."""
    text = phrase(error.format_message())
    if ctx := error.ctx:
        usage = " ".join([ctx.command_path, *ctx.command.collect_usage_pieces(ctx)])
        text = t("usage.with_usage", error=text, usage=_translated(usage))
    return UsageError(text)
