"""The model's few lines. Code does the counting, so a line with a new number is dropped."""

import re
import unicodedata
from dataclasses import replace

from pydantic import BaseModel

from nodbot import Context, Flow, Prompt, StepFailed
from nodbot.tools import prompt_text

from .gathering import Digest
from .showing import sections

MOST, LONGEST = 3, 200
_DIGITS = re.compile(r"\d+(?:,\d{3}(?!\d))*(?:\.\d+)?")
_SMALL = "two three four five six seven eight nine ten eleven twelve"
_WORDS = {word: str(value) for value, word in enumerate(_SMALL.split(), 2)}
_WORDS |= {word: str(value) for value, word in enumerate("二三四五六七八九十", 2)} | {"两": "2"}
# "One" and "一" are left out: they are as often an article.
_SPELT = re.compile(
    rf"\b(?:{_SMALL.replace(' ', '|')}|(?:thir|four|fif|six|seven|eigh|nine)teen"
    r"|(?:twen|thir|for|fif|six|seven|eigh|nine)ty|(?:dozen|hundred|thousand|million)s?)\b"
    r"|[一二两三四五六七八九十百千万]+(?=[个条项次天周位人处笔]|小时|分钟)",
    re.A,
)
_ADDRESS = re.compile(r"://|www\.")


class Remarks(BaseModel):
    lines: list[str]


def with_remarks(ctx: Context, digest: Digest) -> Flow[Digest]:
    """The model reads what people will. With nothing to read, it is not asked."""
    if not (model := ctx.model):
        return digest
    digest = replace(digest, model=model.name)
    if not (data := "\n\n".join(f"{part.title}\n{part.text}" for part in sections(digest))):
        return digest
    prompt = Prompt(prompt_text("digest"), Remarks, data=data, name="digest")
    try:
        said = yield from prompt.timeout("3m")
    except StepFailed as error:
        return replace(digest, model_error=str(error))
    return replace(digest, remarks=grounded(said.lines, data))


def grounded(lines: list[str], data: str) -> list[str]:
    """The first few that are short, and have no address and no number that the data lacks."""
    known = _numbers(data)
    tidy = dict.fromkeys(" ".join(line.split()).lstrip("-•* ") for line in lines)
    return [
        line
        for line in tidy
        if 0 < len(line) <= LONGEST and _numbers(line) <= known and not _ADDRESS.search(line)
    ][:MOST]


def _numbers(text: str) -> set[str]:
    text = unicodedata.normalize("NFKC", text).lower()
    spelt = {_WORDS.get(word, word) for word in _SPELT.findall(text) if word != "一"}
    return {number.replace(",", "") for number in _DIGITS.findall(text)} | spelt
