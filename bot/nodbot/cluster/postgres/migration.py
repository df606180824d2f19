"""Copies the state folder of one machine into the cluster. It only reads that folder.

The table `migrated` has a digest of each thing as it was copied. So a later pass can tell which
side has moved since: it brings over what only the folder has changed, and overwrites nothing else.
"""

import hashlib
import json
import shutil
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from nodbot.cluster.postgres.journal import dump
from nodbot.cluster.postgres.store import PostgresStore
from nodbot.errors import Refused, UsageError
from nodbot.i18n import phrase, t
from nodbot.replay.history import History
from nodbot.settings.web import MADE_TOKEN, SHARED_TOKEN
from nodbot.store import Unreadable, disk
from nodbot.store.local import journal, memory
from nodbot.store.local.store import journal_files
from nodbot.store.memory import Record, name_of
from nodbot.store.tiny import Damaged

BATCH = 100
COPIED, KEPT, CLASH = "copied", "kept", "clash"
Outcome = tuple[str, str, str]  # the kind of thing, what became of it, and what to say about it


def _digest(texts: Iterable[str]) -> str:
    """Empty for nothing."""
    return (text := "\n".join(texts)) and hashlib.sha256(text.encode()).hexdigest()


def _batches(items: Sequence[Any]) -> Iterable[Sequence[Any]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


class Migration:
    def __init__(self, source: Path, store: PostgresStore, now: float) -> None:
        self.source, self.target = source, store.describe()
        self.counts: Counter[tuple[str, str]] = Counter()  # by kind, and what became of it
        self.problems: list[str] = []
        self._store, self._db, self._now = store, store.db, now
        self._inherited: dict[str, list[Any]] = {}

    def run(self) -> None:
        """Workers take up a run as soon as it is there, so what it may need goes first."""
        if not any((self.source / name).is_dir() for name in ("runs", "archive", "memory")):
            raise UsageError(t("postgres.no_source", path=self.source))
        self._require_idle()
        with disk.reporting(self.source), self._store.lock("bot", "migrate"):
            ids, figures = self._index()
            for figure in figures:
                self._inherited.setdefault(figure[0], []).append(figure)
            self._copy_memory()
            for path in sorted(self.source.glob("files/*/[!.]*-*")):
                self._together(self._copy_file, [path])
            self._copy_runs()
            for batch in _batches(
                ids
            ):  # of deleted runs too: an old card must find no new question
                self._db.transact(partial(self._store.index.put_ids, batch))
        self._db.query("ANALYZE runs, ids, figures, journals, entries, memory, chunks")
        self._store.tell()

    def _require_idle(self) -> None:
        for path in [*self.source.glob("locks/serve-bot"), *self.source.glob("locks/drive-*")]:
            if disk.taken(path):
                raise Refused(t("postgres.source_busy", path=self.source))

    def _index(self) -> tuple[list[Any], list[Any]]:
        """What journals lack. SQLite writes even in order to read, so it is given a copy."""
        with tempfile.TemporaryDirectory() as folder:
            for path in self.source.glob("index.sqlite*"):
                shutil.copyfile(path, Path(folder, path.name))
            with closing(sqlite3.connect(Path(folder, "index.sqlite"))) as db:
                with suppress(sqlite3.DatabaseError):  # as when it is rebuilt
                    ids = db.execute("SELECT id, run FROM ids").fetchall()
                    return ids, db.execute("SELECT * FROM figures WHERE number < 0").fetchall()
                return [], []

    def _together(self, copy: Callable[[Any], Outcome], items: Sequence[Any]) -> None:
        for kind, result, text in self._db.transact(lambda: [*map(copy, items)], listed=True):
            self.counts[kind, result] += 1
            self.problems += [text] if text else []

    def _compare(self, kind: str, name: str, ours: str, theirs: Callable[[], str]) -> str:
        """Whether to copy, given the digests of the folder's and of the cluster's."""
        found = self._db.query(
            "SELECT digest FROM migrated WHERE kind = ? AND name = ?", kind, name
        )
        if ours == (before := found[0][0] if found else ""):
            return KEPT
        if (present := theirs()) not in (before, ours):
            return CLASH
        self._db.query(
            "INSERT INTO migrated VALUES (?, ?, ?)"
            " ON CONFLICT (kind, name) DO UPDATE SET digest = excluded.digest", kind, name, ours,
        )  # fmt: skip
        return KEPT if present == ours else COPIED

    # Memory

    def _copy_memory(self) -> None:
        earlier = self._db.query("SELECT name FROM migrated WHERE kind = 'value' AND digest != ''")
        places = {name: None for (name,) in earlier}  # it may have been deleted since
        found = {**places, **{path.stem: path for path in self.source.glob("memory/*/*.json")}}
        if (token := self.source / MADE_TOKEN).exists():  # sessions are signed with it
            found[name_of(SHARED_TOKEN)] = token
        for batch in _batches(sorted(found.items())):
            self._together(self._copy_value, batch)

    def _copy_value(self, item: tuple[str, Path | None]) -> Outcome:
        name, path = item
        try:
            record = self._record(path) if path else None
        except (Unreadable, OSError, *memory.DAMAGE) as error:
            return "value", "damaged", _unreadable(path, error)

        def digest(found: Record | None) -> str:
            return _digest([json.dumps(found)] if found else [])

        def theirs() -> str:
            return digest(self._store.memory.take(name))

        if (result := self._compare("value", name, digest(record), theirs)) == COPIED:
            self._store.memory.replace(name, record)
        if record is None or (record["expires"] or float("inf")) <= self._now:
            return "", result, ""
        if result == CLASH and record["key"] == SHARED_TOKEN:
            return "value", KEPT, ""  # people only have to sign in again
        text = t("postgres.value_clash", name=ascii(record["key"][:100])) if result == CLASH else ""
        return "value", result, text

    def _record(self, path: Path) -> Record:
        if path.name != MADE_TOKEN:
            return memory.read(path)
        return {"key": SHARED_TOKEN, "value": path.read_text("ascii").strip(), "expires": None}

    # Files

    def _copy_file(self, path: Path) -> Outcome:
        owner = path.parent.name
        try:
            source = path.open("rb")
        except OSError as error:
            return "file", "damaged", _unreadable(path, error)
        with source:
            if (result := self._compare("file", f"{owner}/{path.name}", "-", str)) == COPIED:
                self._store.files.upload(owner, path.name, source)
        return "file", result, ""

    # Runs

    def _copy_runs(self) -> None:
        """Those that go on come at once: one may hold another's lane, or have started it."""
        paths = sorted(journal_files(self.source))
        for batch in _batches([path for path in paths if path.parent.name != "runs"]):
            self._together(self._copy_run, batch)
        self._together(self._copy_run, [path for path in paths if path.parent.name == "runs"])
        for path in sorted(self.source.glob("damaged/*")):
            self.problems.append(t("postgres.set_aside", path=path))

    def _copy_run(self, path: Path) -> Outcome:
        try:
            history = journal.read(path)
        except (Unreadable, OSError, Damaged) as error:
            return "run", "damaged", _unreadable(path, error)
        run, texts = history.id, [*map(dump, history.entries)]
        self._db.query("SELECT 1 FROM journals WHERE id = ? FOR UPDATE", run)
        sql = "SELECT entry FROM entries WHERE run = ? ORDER BY number"
        present = [text for (text,) in self._db.query(sql, run)]
        if not present and (other := self._rival(history)):
            return "run", CLASH, t("postgres.run_twice", run=run, other=other)

        def theirs() -> str:
            """One that a worker is driving has moved, though it may have recorded nothing yet."""
            apart = present != texts[: len(present)]
            return (
                "?" if apart or (present and self._store.held(run, "drive")) else _digest(present)
            )

        result = self._compare("run", run, _digest(texts), theirs)
        if result == COPIED:
            self._store.write(history, texts[len(present) :])
            self._store.index.put_ids((id, run) for id in (run, *history.questions))
            for figure in self._inherited.get(run, ()):
                self._store.index.put_figure(*figure)
            owner, files = history.start["files"], self._store.files
            if (folder := self.source / "files" / owner / "folder").is_dir():
                files.choose(owner, files.pack(owner, folder))
        return "run", result, t("postgres.run_clash", run=run) if result == CLASH else ""

    def _rival(self, history: History) -> str | None:
        """A run in the cluster that has one of its ids, or is doing the work that it would do."""
        index, key = self._store.index, history.start["key"]
        others = [index.owner(id) for id in (history.id, *history.questions)]
        others.append(index.keyed(key) if key and not history.ended else None)
        return next((other for other in others if other not in (None, history.id)), None)


def _unreadable(path: Path | None, error: Exception) -> str:
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, OSError):
        return t("postgres.unopened", path=path, error=phrase(error.strerror))
    return t("postgres.source_damaged", path=path)
