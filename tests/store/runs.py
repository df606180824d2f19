"""Runs made by hand, and a clock."""


class Clock:
    now = 1000.0

    def __call__(self):
        return self.now


BARE = {
    "at": 1.0, "workflow": "w", "args": {}, "key": None, "lane": None, "language": "en", "to": [],
    "starter": {"id": "login:a", "name": "a"}, "conversation": {"kind": "terminal"}, "also": [],
}  # fmt: skip


def begin(store, **given):
    return store.create(BARE | {"files": store.files.new_owner()} | given)[0]


def end(journal, status="done"):
    journal.append({"type": "end", "at": 1000.0, "status": status})
    return journal.history.id


def ids(store, **filters):
    return [history.id for history in store.histories(**filters)]
