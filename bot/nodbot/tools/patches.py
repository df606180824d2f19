"""Reads unified diffs: git's own, mailed patches, and those of plain `diff -u`.

A hunk is read by the counts in its header, so no line in it is ever taken for a header. Text
between files, such as a mail's, is passed over. A hunk that does not add up is an error.
"""

import codecs
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from nodbot.errors import Refused
from nodbot.i18n import t
from nodbot.textfiles import decode
from nodbot.tools.diffs import HUNK, FileDiff, require_count, require_size

# Text is held as Latin-1, one character for each byte, until a file's own encoding is known.
_BYTES = "latin-1"
_NOWHERE = "/dev/null"
_HEADER = re.compile(
    r"((?:old|new|deleted file|new file) mode|(?:rename|copy) (?:from|to)"
    r"|(?:dis)?similarity index|index|Binary files|GIT binary) (.*)"
)
_QUOTED = r'"(?>[^"\\]|\\.)*+"'
_EPOCH = re.compile(r"\t(?:1970-01-01|1969-12-31) ")


def parse(raw: bytes) -> list[FileDiff]:
    """Each file once, in order. Only an empty diff has none: anything else is an error."""
    require_size(len(raw))
    require_count(lines=raw.count(b"\n"))
    files = combine(_Reader(_as_git_wrote_it(raw)).files())
    if raw and not files:
        raise Refused(t("diff.not_a_diff"))
    return files


def with_hunks(file: FileDiff, hunks: bytes) -> FileDiff:
    """The file with the lines that a forge gave for it, with or without headers above them."""
    require_count(lines=hunks.count(b"\n"))
    reader = _Reader(hunks.decode(_BYTES))
    while reader.more and not reader.peek().startswith("@@ "):
        row = reader.take()
        if row.startswith("Binary files "):
            return replace(file, binary=True)
        if row and not (_HEADER.match(row) or row.startswith(("diff ", "--- ", "+++ "))):
            raise reader.damaged()
    file = reader.hunks(file)
    if reader.more:
        raise reader.damaged()
    return file


def combine(files: Iterable[FileDiff]) -> list[FileDiff]:
    """A file comes twice when its type changes, and once for each commit of a series."""
    found: dict[str, FileDiff] = {}
    for file in files:
        earlier = found.get(file.path)
        if not earlier and file.status == "R":
            earlier = found.pop(file.old_path or "", None)
        found[file.path] = _followed_by(earlier, file) if earlier else file
        require_count(files=len(found))
    return list(found.values())


def _followed_by(first: FileDiff, then: FileDiff) -> FileDiff:
    if (first.status, then.status) == ("D", "A"):
        status = "M" if first.old_mode[:2] == then.new_mode[:2] else "T"
    else:
        status = then.status if then.status == "D" or first.status == "M" else first.status
    return replace(
        then,
        status=status,
        old_path=(first.old_path or then.old_path) if status in "RC" else None,
        added=first.added + then.added,
        removed=first.removed + then.removed,
        binary=first.binary or then.binary,
        patch=first.patch + then.patch,
        old_mode=first.old_mode,
        skip=first.skip or then.skip,
    )


def _as_git_wrote_it(raw: bytes) -> str:
    """Undoes what an editor, a shell or a terminal did to the whole file."""
    if raw.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):
        raw = decode(raw).encode()
    text = raw.removeprefix(codecs.BOM_UTF8).decode(_BYTES)
    if "\n" not in text:
        text = text.replace("\r", "\n")
    if re.search(r"^\x1b\[[\d;]*m(?:diff --git|@@) ", text, re.M):
        text = re.sub(r"\x1b\[[\d;]*m", "", text)
    if re.search(r"^(?:diff --git|@@) .*\r$", text, re.M):
        text = text.replace("\r\n", "\n")
    if re.search(r"^(?:index \w+\.\.\w+(?: \d+)?|[a-z ]{3,12} mode \d+)[ \t]+$", text, re.M):
        text = "\n".join(row.rstrip(" \t") for row in text.split("\n"))  # padded by a terminal
    return text


class _Reader:
    def __init__(self, text: str) -> None:
        self._rows, self._at = text.removesuffix("\n").split("\n"), 0

    @property
    def more(self) -> bool:
        return self._at < len(self._rows)

    def peek(self, ahead: int = 0) -> str:
        return self._rows[self._at + ahead] if self._at + ahead < len(self._rows) else ""

    def take(self) -> str:
        self._at += 1
        return self._rows[self._at - 1]

    def damaged(self) -> Refused:
        return Refused(t("diff.damaged", line=min(self._at + 1, len(self._rows))))

    def files(self) -> Iterator[FileDiff]:
        seen = False
        while self.more:
            row = self.peek()
            if row.startswith("diff --git ") and (_HEADER.match(self.peek(1)) or self._names(1)):
                yield self._git_file()
            elif self._names() and self.peek(2).startswith("@@ "):
                yield self._plain_file()
            elif row.startswith(("diff --cc ", "diff --combined ")):
                raise Refused(t("diff.combined"))
            elif (seen and HUNK.match(row)) or row.startswith("diff --git "):
                raise self.damaged()
            else:
                yield from _mentioned(self.take())
                continue
            seen = True

    def _names(self, ahead: int = 0) -> bool:
        return self.peek(ahead).startswith("--- ") and self.peek(ahead + 1).startswith("+++ ")

    def _git_file(self) -> FileDiff:
        old, new = _halves(self.take().removeprefix("diff --git "))
        said: dict[str, str] = {}
        while header := _HEADER.match(self.peek()):
            said[header[1]] = header[2].rstrip("\r")
            self.take()
        if self._names():
            names = _name(self.take()[4:]), _name(self.take()[4:])
            old, new = (old, new) if _NOWHERE in names else names
            if not self.peek().startswith("@@ "):
                raise self.damaged()
        mode = said.get("index", "").partition(" ")[2]
        file = FileDiff(
            _without_prefix(old, new),
            "A" if "new file mode" in said else "D" if "deleted file mode" in said else "M",
            binary="Binary files" in said or "GIT binary" in said,
            old_mode=said.get("old mode") or said.get("deleted file mode", mode),
            new_mode=said.get("new mode") or said.get("new file mode", mode),
        )
        for verb, status in (("rename", "R"), ("copy", "C")):
            if (source := said.get(f"{verb} from")) and (goal := said.get(f"{verb} to")):
                file = replace(file, status=status, old_path=_name(source), path=_name(goal))
        file = self.hunks(file)
        if file.status == "M" and not (file.patch or file.binary or file.mode_changed):
            raise self.damaged()
        return file

    def _plain_file(self) -> FileDiff:
        rows = self.take()[4:], self.take()[4:]
        old, new = map(_name, rows)
        # `diff -N` dates a file that is not there to 1970.
        born = old == _NOWHERE or (_EPOCH.search(rows[0]) and " -0,0 " in self.peek())
        gone = new == _NOWHERE or (_EPOCH.search(rows[1]) and " +0,0 " in self.peek())
        return self.hunks(
            FileDiff(_without_prefix(old, new), "A" if born else "D" if gone else "M")
        )

    def hunks(self, file: FileDiff) -> FileDiff:
        rows: list[str] = []
        while self.peek().startswith("@@ "):
            rows += self._hunk()
        while rows and self.more and self.peek()[:1] in ("", " "):
            self.take()
        beyond = self.peek()
        if rows and beyond.startswith(("+", "-")) and not re.match(r"--+(?: |$)", beyond):
            raise self.damaged()
        marks = "".join(row[0] for row in rows)
        return replace(file, patch=_decoded(rows), added=marks.count("+"), removed=marks.count("-"))

    def _hunk(self) -> Iterator[str]:
        header = HUNK.match(self.peek())
        if not header:
            raise self.damaged()
        old, new = int(header[2] or 1), int(header[4] or 1)
        yield self.take()
        while old or new or self.peek().startswith("\\"):
            row = self.peek()
            if row in ("", "\r"):  # editors strip the space from an empty line of context
                row = f" {row}"
            old, new = old - (row[0] in " -"), new - (row[0] in " +")
            if not self.more or row[0] not in " +-\\" or old < 0 or new < 0:
                raise self.damaged()
            self._at += 1
            yield row


def _mentioned(row: str) -> Iterator[FileDiff]:
    """A file that the diff names without giving its lines."""
    if row.startswith("Binary files ") and row.endswith(" differ"):
        old, _, new = row.removeprefix("Binary files ").removesuffix(" differ").partition(" and ")
        yield FileDiff(_without_prefix(_name(old), _name(new)), binary=True)
    elif only := re.fullmatch(r"Only in (\S+): (.+)", row):
        yield FileDiff(_name(f"{only[1].rstrip('/')}/{only[2]}"), "X", skip="missing")
    elif module := re.match(r"Submodule (\S+) [0-9a-f]{7,}\.\.", row):
        yield FileDiff(_name(module[1]), skip="missing")


def _halves(names: str) -> tuple[str, str]:
    """The two names of a "diff --git" line. They are equally long, unless other lines give them."""
    names = names.rstrip("\r")
    if quoted := re.fullmatch(f"({_QUOTED}) ({_QUOTED})", names):
        return _name(quoted[1]), _name(quoted[2])
    middle = len(names) // 2
    if names[middle : middle + 1] != " ":
        middle = names.find(" ")
    return _name(names[:middle]), _name(names[middle + 1 :])


def _name(text: str) -> str:
    if quoted := re.match(_QUOTED, text):
        text = re.sub(r"\\([0-3][0-7]{2}|.)", _unescaped, quoted[0][1:-1])
    else:
        text = text.partition("\t")[0].rstrip("\r")
    return decode(text.encode(_BYTES))


def _unescaped(escape: re.Match[str]) -> str:
    letters = dict(zip("abtnvfr", "\a\b\t\n\v\f\r", strict=True))
    return chr(int(escape[1], 8)) if len(escape[1]) == 3 else letters.get(escape[1], escape[1])


def _without_prefix(old: str, new: str) -> str:
    """The path, without the "b/" or "new/" that only tells the two sides apart."""
    if _NOWHERE in (old, new):
        return old.removeprefix("a/") if new == _NOWHERE else new.removeprefix("b/")
    rest = new.partition("/")[2]
    same_below = rest and rest == old.partition("/")[2]
    return rest if old != new and (same_below or (old[:2], new[:2]) == ("a/", "b/")) else new


def _decoded(rows: list[str]) -> str:
    """One patch can mix UTF-8 with another encoding, as when a file is converted."""
    raw = "".join(f"{row}\n" for row in rows).encode(_BYTES)
    try:
        return raw.decode()
    except UnicodeDecodeError:
        lines = raw.decode(errors="surrogateescape").split("\n")
    foreign = [at for at, line in enumerate(lines) if re.search("[\udc80-\udcff]", line)]
    # Two bytes of GBK can pass for UTF-8, so a side with one foreign line is foreign throughout.
    sides = {rows[at][0] for at in foreign}
    sides = {"+", "-", " ", "@"} if " " in sides else sides
    foreign = [at for at, row in enumerate(rows) if row[0] in sides and not _is_wide(lines[at])]
    together = decode("\n".join(rows[at] for at in foreign).encode(_BYTES))
    for at, line in zip(foreign, together.split("\n"), strict=True):
        lines[at] = line
    return "\n".join(lines)


def _is_wide(line: str) -> bool:
    """Whether the line is UTF-8 beyond doubt: valid, and with a character of three bytes."""
    return not re.search("[\udc80-\udcff]", line) and max(line) >= "\u0800"
