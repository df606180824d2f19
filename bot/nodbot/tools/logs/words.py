"""Turns a message into words, with `VALUE` for what is plainly a value: a number, an id, a path.

Punctuation is kept for showing a template, and plays no part in telling two apart.
"""

import re
from collections.abc import Iterator, Sequence

from nodbot.tools.logs.times import DAYS, MONTHS, ZONES

Words = tuple[str, ...]
VALUE, ANY = "<*>", "<?>"  # ANY is a word that was seen to vary. Both are shown as VALUE.
LONGEST, MOST = 1000, 100  # the characters and the words of a message that are looked at

_FAILURES_ZH = "失败|错误|异常|超时|拒绝|崩溃|无法"
FAILURES = (
    "error|fail|fatal|panic|crash|denied|refused|timeout|timed|cannot|unable|abort|segfault"
    f"|corrupt|unreachable|killed|{_FAILURES_ZH}"
)
_FAILURE = re.compile(
    rf"(?i:(?:{FAILURES})(?:s|e[ds]|ures?|ing)?)|[\w.$]*[a-zA-Z.](?:Error|Exception)"
)
_STEMS = (*FAILURES.split("|"), "exception")
VERBS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "not", "no")

_HAN = "\u3040-\u30ff\u3400-\u9fff"
_LETTERS = rf"(?>[^\W{_HAN}]++|\$)++"
_WORD = re.compile(
    rf"""(?=[\w$/~.<'"“[{{]|(?<==))
    (?:[A-Za-z]{{5,}}+(?=[ ])  # a short cut for the commonest case
    |(?P<value>
        (?:[a-z]{{2,10}}+://|[A-Za-z]:\\|(?<![\w/*<])[~.]{{0,2}}/(?=[\w.~]))  # an address or a path
            [^\s,;()\[\]{{}}<>"'{_HAN}，。；]*+
        |(?>[\da-fA-F]{{1,4}}+::?){{2,8}}+[\da-fA-F]{{1,4}}\b  # IPv6 or MAC
        |<\*>|(?<=\w=)(?![^\s,;]))  # or nothing, after "="
    |{_LETTERS}(?>(?:[-.@/\\']|[+~]{{1,2}}){_LETTERS})*+
    |{_FAILURES_ZH}|成功|[{_HAN}]
    |(?P<quoted>
        (?<!\w)(?:'[^\s']{{0,200}}+'|"[^\s"]{{0,200}}+"|\[]|{{}})(?!\w)|“[^”]{{1,60}}+”
        |(?<==)(?:'[^']{{0,200}}+'|"[^"]{{0,200}}+")))""",
    re.X,
)
_VARIES = re.compile(
    r"[^\d@\\]*+."  # it has a digit, an "@" or a backslash
    r"|[^/]*+/[^/]*+/"  # a path
    r"|[a-fA-F]{8,}$|(?:[A-Za-z]?[a-z]{1,2}[A-Z]{1,3}){5}"  # a hash or a token with no digit
)
_CODE = re.compile(r"\.(?:[a-z]++[A-Z]|[A-Z]++_)\w*+$")  # as in "cart.addItem" or "Job.NOT_RUN"
_CATEGORY = re.compile(r"(\w++\.[\w.]++)\[\d+\]")  # all that .NET puts on a record's first line
_CONSTANTS = {"null", "nil", "None", "none", "undefined", "NULL"}
_UNITS = "b kb mb gb tb kib mib gib byte bytes ns us µs ms s sec secs second seconds millis"
_UNITS += " milliseconds min mins minute minutes h hour hours day days am pm"
_AFTER_A_NUMBER = {*_UNITS.split(), *map(str.lower, ZONES)}
_STATES = {"on", "off", "up", "down", "yes", "true", "false", "ok", "success", "done", "open"}
_STATES |= {"close", "start", "stop", "begin", "end", "enable", "disable"}
_DATE_WORDS = {*MONTHS, *DAYS}


def is_failure(word: str) -> bool:
    return bool(_FAILURE.fullmatch(word))


def may_fail(message: str) -> bool:
    """Quick, and true of every message with a word of failure."""
    return any(map(message.lower().__contains__, _STEMS))


def is_telling(word: str) -> bool:
    """Such a word is never taken for a value, or a failure could hide among successes."""
    return word in VERBS or is_failure(word)


def is_state(word: str) -> bool:
    """What happened, or how things stand. Messages that differ in it are seldom the same."""
    return word.endswith(("ed", "ing", "ED", "ING")) or word.lower() in _STATES


def is_han(word: str) -> bool:
    return len(word) == 1 and "\u3040" <= word <= "\u9fff"


def split(message: str) -> tuple[Words, Words]:
    """The words, and the gaps around them, of which there is one more. Values in a row are one."""
    if len(message) > LONGEST:
        message = (message[:LONGEST].rpartition(" ")[0] or message[:LONGEST]) + " …"
    if category := _CATEGORY.fullmatch(message):
        return (category[1], VALUE), ("", "[", "]")
    words: list[str] = []
    gaps: list[str] = []
    at, carried, follows = 0, "", False
    for match in _WORD.finditer(message):
        word, gap, at = match[0], message[at : match.start()], match.end()
        if match.lastgroup == "quoted":
            word, gap, at = VALUE, gap + word[0], at - 1
        elif match.lastgroup or _is_value(word, gap, message[at : at + 5], follows):
            word, at = VALUE, at - (word[-1:] in (":", "."))
        elif gap == ":" and words and not is_telling(word) and not is_han(word):
            word, gap = (VALUE, gap) if follows else (gap + word, "")  # as in "name:tag"
        if follows and word == VALUE:
            carried += gap + VALUE if gap.strip(" .:,-/") else ""
        elif len(words) == MOST:
            return tuple(words), (*gaps, " …")
        else:
            words.append(word)
            gaps.append(carried + gap)
            carried, follows = "", word == VALUE
            if len(words) >= 6 and VALUE in words[-2:]:
                _shorten_list(words, gaps)
    return tuple(words), (*gaps, carried + message[at:])


def _shorten_list(words: list[str], gaps: list[str]) -> None:
    """Two items stand for any longer list."""
    for size in (2, 4):
        if words[-3 * size :] == words[-size:] * 3:
            del words[-size:], gaps[-size:]


def _is_value(word: str, gap: str, after: str, follows: bool) -> bool:
    """`follows` says that the word before it is one."""
    assigned = gap.endswith(("=", " = ", "=(", "=[", "=<")) or (follows and gap == "|")
    if assigned and after[:1] != "=" and not is_han(word):
        return not is_telling(word)
    if follows and gap in " " and word.lower() in _AFTER_A_NUMBER:
        return True
    if word in _DATE_WORDS:
        return follows or bool(re.match(rf",? +(?:\d|{'|'.join(MONTHS)})", after))
    if word[0].isdecimal() or (word in _CONSTANTS and gap != " ") or _VARIES.match(word):
        return word[0].isdecimal() or not is_failure(word)
    return "." in word and not (after[:1] == "(" or _CODE.search(word) or is_failure(word))


def plain(words: Words) -> Words:
    """What a template is known by: it makes no difference how or how often a place varies."""
    form: list[str] = []
    for word in words:
        if word != VALUE and word != ANY:
            form.append(word)
        elif not form or form[-1] != VALUE:
            form.append(VALUE)
    return tuple(form)


def threes(words: Words) -> Iterator[tuple[str, str, str]]:
    """Each word between its neighbours."""
    return zip(("", *words), words, (*words[1:], ""), strict=False)


def text(words: Words, gaps: Sequence[str]) -> str:
    gaps = gaps or [" "] * (len(words) + 1)
    pieces = (gap + (VALUE if w == ANY else w) for gap, w in zip(gaps, (*words, ""), strict=True))
    return re.sub(r"(?:(?<=[ :=(])-)?<\*>(?:[ :]?<\*>)*", VALUE, " ".join("".join(pieces).split()))
