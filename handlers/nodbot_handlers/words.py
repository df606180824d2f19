"""Splits what a person typed into words, forgiving what keyboards and chat clients do to it."""

import re
import unicodedata
from collections.abc import Callable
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

ID = re.compile(r"[a-z][2-9][a-z2-9]{4}")
# They work whatever the bot's language is.
ALIASES = {
    "帮助": "help", "运行": "run", "列表": "runs", "查看": "show", "继续": "resume",
    "重试": "retry", "取消": "cancel", "我是谁": "whoami", "回答": "answer",
    "同意": "approve", "确认": "approve", "批准": "approve", "拒绝": "reject",
    "登录": "login", "定时": "schedules", "简报": "digest", "评审": "review",
    "审查": "review", "提交": "commit", "标记": "mark", "日志": "logs", "回滚": "revert",
    "运行中": "running", "等待中": "waiting", "已完成": "done", "失败": "failed",
    "已阻塞": "blocked", "已取消": "cancelled",
}  # fmt: skip
# Chinese has no spaces between words: "同意k7m2xa", "评审：MR-123".
_GLUED = re.compile(
    rf"[/／]?(?:{'|'.join(ALIASES)})[:：,，]?(?=[!-~！-～]*[0-9A-Za-z０-９Ａ-Ｚａ-ｚ])"
)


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


def command_words(text: str, is_workflow: Callable[[str], bool]) -> list[Word]:
    """The words from the command's name on."""
    found = split(text)
    while found and keyword(found[0].text) in ("nodbot", ""):
        found.pop(0)
    if found and not is_workflow(keyword(found[0].text)):
        first, start = found[0]
        if glued := _GLUED.match(first):
            found[:1] = [
                Word(glued[0], start),
                Word(_flag(first[glued.end() :]), start + glued.end()),
            ]
    return found


def unglued(word: str) -> list[str]:
    return (
        [part.text for part in command_words(word, lambda name: False)]
        if _GLUED.match(word)
        else [word]
    )


def unquoted(text: str) -> str:
    found = split(text := text.strip())
    return found[0].text if len(found) == 1 and not text.startswith(("—", "–", "－")) else text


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
