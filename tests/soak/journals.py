"""Reads the journals from outside, with no lock and no repair, so that looking changes nothing."""

import json
from contextlib import suppress

from nodbot.replay.history import History


class Journals:
    def __init__(self, state):
        self.runs, self._state, self._stamps = {}, state, {}

    def files(self):
        return [*self._state.glob("runs/*.json"), *self._state.glob("archive/*/*.json")]

    def kept(self):
        return {path.stem for path in self.files()}

    def stored_files(self):
        """The names of each owner's files."""
        found = {}
        for folder in self._state.glob("files/*"):
            with suppress(FileNotFoundError):  # the bot is removing it just now
                found[folder.name] = [path.name for path in folder.iterdir()]
        return found

    def rows(self):
        """Where, and which bytes, of all that is stored in no file."""
        return ()

    def read(self):
        """All runs that were ever seen, by id. A quiet scheduled one is deleted in time."""
        for path in self.files():
            with suppress(FileNotFoundError):  # it has just moved
                if self._stamps.get(path.stem) != (size := path.stat().st_size):
                    self._catch_up(path)
                    self._stamps[path.stem] = size
        return self.runs

    def _catch_up(self, path):
        history = self.runs.get(path.stem) or History()
        for line in path.read_bytes().split(b"\n")[1 + len(history.entries) : -1]:
            try:
                entry = json.loads(line.partition(b": ")[2])
            except ValueError:  # the closing braces, or a line that is being written
                break
            history.apply(entry)
        if history.entries:
            self.runs[path.stem] = history

    def question(self, id):
        """The run that asked it, and the question."""
        return next(((r, r.questions[id]) for r in self.runs.values() if id in r.questions), None)

    @property
    def unfinished(self):
        """A blocked run is among them."""
        return [run for run in self.runs.values() if run.holds_lane or any(run.undelivered())]

    @property
    def busy(self):
        return [run for run in self.unfinished if run.status == "running" or run.needs_worker]
