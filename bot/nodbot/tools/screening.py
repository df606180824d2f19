"""One file, as it was read, becomes fit to store: the rules see it first, then it is masked."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, chain

from nodbot.i18n import labelled, phrase, sentences, t
from nodbot.masking import MASK, Found, Masker, hide, looks_encoded
from nodbot.tools.diffs import FileDiff, Line, Skip
from nodbot.tools.findings import Finding
from nodbot.tools.rules import Rule, Rulebook

MOST = 20  # findings of one rule in one file
WIDEST = 1000  # characters of a line that a pattern sees, so that a long line cannot stall it

_GENERATED = re.compile(
    r"^\W*(?:@generated\b|(?:code |auto-?)?generated\b.{0,200}\bdo not (?:edit|modify))", re.I
)
_KEY_FILE = re.compile(r"(?:\.key|key\.pem|(?:^|/)id_(?:rsa|dsa|ecdsa|ed25519))$")
_ENCODED_LINE = re.compile(r"^[ \t]{0,20}([A-Za-z0-9+/=]{40,})\r?$", re.M)
_LFS_POINTER = re.compile(
    r"version https://git-lfs\.github\.com/spec/v1\n(?:ext-\d-\w+ sha256:\w{64}\n)*"
    r"oid sha256:\w{64}\nsize \d+"
)


def screen(file: FileDiff, book: Rulebook, masker: Masker) -> tuple[FileDiff, list[Finding]]:
    if _in_lfs(file):  # to have read its pointer is not to have read the file
        file = replace(file, binary=True, patch="", added=0, removed=0)
    lines = [_whole_words(line) for line in file.lines()]
    text = "\n".join(line.text for line in lines)
    known, doubtful = list(masker.find(text)), list(_key_lines(file, text))
    if _KEY_FILE.search(file.path):  # elsewhere they are masked, and raise no alarm
        known += doubtful
    secrets = {
        rule.id: list(_matches(book, rule, text)) if rule.pattern else known
        for rule in book.rules.values()
        if rule.secret
    }
    hidden = hide(text, chain(known, doubtful, *secrets.values())).split("\n")
    safe = replace(
        file,
        path=masker.text(file.path),
        old_path=file.old_path and masker.text(file.old_path),
        patch="".join(f"{line.mark}{text}\n" for line, text in zip(lines, hidden, strict=False)),
        skip=_skip(file, lines, book),
    )
    findings: list[Finding] = []
    for rule in book.rules.values():
        if not _applies(book, rule, safe):
            continue
        if rule.secret or rule.pattern:
            hits = (
                _secret_hits(secrets[rule.id], lines) if rule.secret else _hits(book, rule, lines)
            )
            if rule.unless:
                unless = book.searcher(rule.unless)
                hits = {at: k for at, k in hits.items() if not unless(lines[at].text[:WIDEST])}
            places = [(lines[at].number, hidden[at], kind) for at, kind in sorted(hits.items())]
            found = [_finding(rule, safe.path, *place) for place in places[:MOST]]
            findings += capped(found, len(places))
        else:
            findings.append(_finding(rule, safe.path))
    return safe, findings


def mask(text: str, book: Rulebook, masker: Masker) -> str:
    """Text that comes with a change, such as its title, without the secrets that rules know."""
    own = (
        found for rule in book.rules.values() if rule.secret for found in _matches(book, rule, text)
    )
    return hide(text, [*masker.find(text), *own])


def _in_lfs(file: FileDiff) -> bool:
    if "git-lfs" not in file.patch:
        return False
    new = [line for line in file.lines() if line.in_new_file]
    return bool(_LFS_POINTER.fullmatch("\n".join(x.text for x in new))) and new[0].number == 1


def _whole_words(line: Line) -> Line:
    """git copies up to 80 bytes of an earlier line into a hunk's header.

    That can be part of a secret, or one line of a key, which no pattern would know.
    """
    if not line.mark.startswith("@"):
        return line
    if _ENCODED_LINE.match(line.text):
        return line._replace(text=f" {MASK}")
    if len(line.text.encode()) > 78:
        return line._replace(text=line.text.rpartition(" ")[0])
    return line


def _key_lines(file: FileDiff, text: str) -> Iterator[Found]:
    """What may be the middle of a key: a hunk there shows neither of its markers."""
    if file.status not in "AD" and "PUBLIC KEY" not in text and "CERTIFICATE" not in text:
        for match in _ENCODED_LINE.finditer(text):
            if len(match[1]) <= 76 and looks_encoded(match[1]):
                yield Found(*match.span(1), "private key")


def _matches(book: Rulebook, rule: Rule, text: str) -> Iterator[Found]:
    """Where a pattern has a group called `secret`, only that is."""
    if rule.pattern:
        for match in book.find_all(rule.pattern, text):
            start, end = match.span(match.re.groupindex.get("secret", 0))
            if start < end:
                yield Found(start, end, "")


def _skip(file: FileDiff, lines: list[Line], book: Rulebook) -> Skip | None:
    if file.skip == "missing":  # any other reason would imply that the rules had read it
        return "missing"
    if book.matches(file.path, book.ignore):
        return "ignored"
    if file.binary and not file.patch:
        return "binary"
    if book.matches(file.path, book.lock):
        return "lock"
    # An existing file cannot be kept from the model by adding the comment to it.
    top = (x for x in lines[:12] if x.number <= 5 and (x.mark == " " or file.status in "AD"))
    if book.matches(file.path, book.generated) or any(
        _GENERATED.match(x.text[:WIDEST]) for x in top
    ):
        return "generated"
    return "binary" if file.binary else file.skip


def _applies(book: Rulebook, rule: Rule, file: FileDiff) -> bool:
    if not rule.enabled or book.matches(file.path, rule.except_paths):
        return False
    passed_over = file.skip == "ignored" or (file.skip == "generated" and rule.pattern)
    if passed_over and not (rule.secret or rule.everywhere):
        return False
    # To a rule that minds a deletion, renaming a file away is one.
    names = [file.path, *([file.old_path or ""] * (file.status == "R" and "d" in rule.status))]
    return (
        file.status.lower() in (rule.status or "acmrtx")
        and (not rule.paths or any(book.matches(name, rule.paths) for name in names))
        and (rule.added_over is None or (file.added > rule.added_over and not file.skip))
    )


def _hits(book: Rulebook, rule: Rule, lines: list[Line]) -> dict[int, str]:
    search = book.searcher(rule.pattern or "")
    return {
        at: ""
        for at, line in enumerate(lines)
        if line.mark == "+" and search(line.text[:WIDEST].removesuffix("\r"))
    }


def _secret_hits(secrets: list[Found], lines: list[Line]) -> dict[int, str]:
    """The kind of secret on each added line. A key counts once, however many lines it has."""
    ends = list(accumulate(len(line.text) + 1 for line in lines)) if secrets else []
    hits: dict[int, str] = {}
    for found in secrets:
        if lines[at := bisect_right(ends, found.start)].mark == "+":
            hits.setdefault(at, found.kind)
    return {at: k for at, k in hits.items() if not k == hits.get(at - 1) == "private key"}


def capped(findings: list[Finding], count: int = 0) -> list[Finding]:
    """The first of one rule's findings in one file. The last of them counts the rest."""
    found = findings[:MOST]
    if more := max(count, len(findings)) - len(found):
        rest = t("rules.more", count=more)
        found[-1] = replace(found[-1], detail=sentences([found[-1].detail, rest]).strip())
    return found


def _finding(
    rule: Rule, path: str, line: int | None = None, quote: str = "", kind: str = ""
) -> Finding:
    title, advice = phrase(rule.title.strip()), phrase(rule.advice.strip())
    title = labelled(title, phrase(kind)) if kind else title
    return Finding(path, line, rule.severity, "rule", title, advice, quote.strip()[:200], rule.id)
