"""Finds the command in a group message.

WeCom leaves "@Robot Name" in the text, and says neither what the name is nor where it ends. Some
clients put U+2005 after it. Otherwise the command's first word shows where, and the name is learnt
from that, for later messages that are only an answer.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from nodbot.replay import questions

_MARKED = re.compile("@([^@\u2005\n]{1,64})\u2005")
_NEGATION = re.compile(r"\b(?:no|not|never|cannot|dont)\b|n['’]t\b|[不别勿]", re.I)
_NO_NAME = re.compile(r"(?<!\S)[a-z]|[请吗?？]")
_LONGEST_START = 200


class Addressed(NamedTuple):
    """`text` is None if there is no telling where it begins. `name` is the robot's, if certain."""

    text: str | None
    name: str = ""


def addressed(text: str, name: str, is_command: Callable[[str], bool]) -> Addressed:
    """`name` is what was learnt earlier, if anything."""
    text = text.lstrip()
    known = name and re.search(rf"@{re.escape(name)}(?![A-Za-z0-9])[:：,，]?\s*", text)
    if known and not text.startswith("@"):
        return Addressed(f"{text[: known.start()]} {text[known.end() :]}".strip())
    if known:
        rest = text[known.end() :].strip() or text[: known.start()].strip()
        return Addressed((rest.startswith("@") and _after_mentions(rest, is_command).text) or rest)
    if text.startswith("@"):
        return _after_mentions(text, is_command)
    if marked := list(_MARKED.finditer(text)):
        return Addressed(f"{text[: marked[-1].start()]} {text[marked[-1].end() :]}".strip())
    return Addressed(re.sub(r"\s*@[^@\n]*\s*\Z", "", text))


def _after_mentions(text: str, is_command: Callable[[str], bool]) -> Addressed:
    names = []
    while marked := _MARKED.match(text):
        names.append(marked[1])
        text = text[marked.end() :].lstrip()
    if not text.startswith("@"):
        return Addressed(text.strip(), names[0] if len(names) == 1 else "")
    found = [
        word
        for word in re.finditer(r"(?<![!-~])[/／]\S+|(?<=\s)[^\s@/／]+", text[:_LONGEST_START])
        if is_command(word[0]) or _is_yes_or_no(text[word.start() :])
    ]
    # In "@Code Review Bot review", the name's own word is the one with a capital.
    likely = [w for w in found if w[0][0] in "/／"] or [w for w in found if w[0] == w[0].lower()]
    if not found:
        return Addressed(None if len(text.split()) > 1 else "")
    start = (likely[0] if likely else found[-1]).start()
    skipped = " ".join(word for word in text[:start].split() if word[0] != "@")
    if text[start] not in "/／" and _is_talk(skipped, text[start:]):
        return Addressed(None)
    certain = len(likely) == 1 and not names and text[:start].count("@") == 1
    return Addressed(
        text[start:].strip(), text[1:start].rstrip().rstrip(":：,，") if certain else ""
    )


def _is_yes_or_no(text: str) -> bool:
    return questions.fold(text[:40]) in questions.YES | questions.NO


def _is_talk(skipped: str, command: str) -> bool:
    """Whether words that were taken for a name may be a sentence's, as in "should I approve"."""
    approves = questions.fold(command[:40]).startswith((*questions.YES, "批准"))
    return bool(_NEGATION.search(skipped) or (approves and _NO_NAME.search(skipped)))
