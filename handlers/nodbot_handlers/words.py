"""Splits what a person typed into words, forgiving what keyboards and chat clients do to it."""

import re
import unicodedata
from typing import NamedTuple

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\u00ad]")
_LINK = re.compile(r"<((?:https?|mailto):[^<>|\s]+)(?:\|([^<>]*))?>")
_DOUBLE, _SINGLE = '"“”„＂', "'‘’"
# A quote opens only at the start of a word or after "=", so an apostrophe is just a letter.
_WORD = re.compile(
    rf"""(?P<name>[\w\-—–－]+[=＝])?
    (?: [{_DOUBLE}](?P<a>[^{_DOUBLE}]*)[{_DOUBLE}] | [{_SINGLE}](?P<b>[^{_SINGLE}]*)[{_SINGLE}]
      | 「(?P<c>[^「」]*)」 | `(?P<d>[^`]*)` )(?!\S)
    | \S+""",
    re.X,
)
_FLAG = re.compile(r"(?:[—–]|[-－]{2})([\w\-－]+)(?:[=＝](.*))?", re.S)


class Word(NamedTuple):
    text: str
    start: int


def tidy(text: str) -> str:
    """Without invisible characters, links as they were typed, and no code marks around it all."""
    text = _LINK.sub(_unwrap, _INVISIBLE.sub("", text)).strip()
    whole = re.fullmatch(r"(`+)([^`]+)\1", text)
    return whole[2].strip() if whole else text


def _unwrap(link: re.Match[str]) -> str:
    # Slack also turns a bare "setup.py" into <http://setup.py|setup.py>.
    url, label = link[1], link[2]
    return label if label and url in (f"http://{label}", f"mailto:{label}") else url


def split(text: str) -> list[Word]:
    words = []
    for match in _WORD.finditer(text):
        quoted = next((match[g] for g in "abcd" if match[g] is not None), None)
        if quoted is None:
            words.append(Word(_flag(match[0]), match.start()))
        else:
            words.append(
                Word(_flag((match["name"] or "").replace("＝", "=")) + quoted, match.start())
            )
    return words


def _flag(word: str) -> str:
    """Phones turn "--" into a dash."""
    if flag := _FLAG.fullmatch(word):
        return f"--{unicodedata.normalize('NFKC', flag[1])}" + (
            "" if flag[2] is None else f"={flag[2]}"
        )
    return word


def keyword(word: str) -> str:
    """A command's name or an id, whatever its case, width and punctuation."""
    return unicodedata.normalize("NFKC", word).casefold().strip("/#*`'\".,:;!?。、()")
