"""`file.read` and `file.write`."""

from typing import Any

from nodbot.context import Context
from nodbot.i18n import t
from nodbot.tools.contracts.actions.base import Action, FileKey, FileWrite
from nodbot.tools.contracts.actions.failures import Conflict, named_failures
from nodbot.tools.contracts.actions.paths import within
from nodbot.tools.documents import Document, saving


def read(ctx: Context, given: FileKey, once: str) -> dict[str, Any]:
    path = within(ctx, given.file)
    with named_failures(path):
        return given.read(saving.load(path))


def load(ctx: Context, given: FileKey) -> Document:
    with named_failures(path := within(ctx, given.file)):
        return saving.load(path)


def write(ctx: Context, given: FileWrite, once: str) -> dict[str, Any]:
    path = within(ctx, given.file)
    for _ in range(3):
        with named_failures(path), saving.locked(path):
            before = saving.load(path)
            after = given.apply(before, path)
            if after is before or saving.save(path, before.raw, after.raw):
                return given.new._asdict()
    raise Conflict(t("actions.restless", name=path))


def tidy(ctx: Context, given: FileWrite) -> None:
    with named_failures(path := within(ctx, given.file)), saving.locked(path):
        saving.spare_of(path).unlink(missing_ok=True)


def target(ctx: Context, given: FileKey) -> str:
    return str(within(ctx, given.file))


_READ = "Read one key of a YAML, JSON or TOML file."
_WRITE = "Set or remove one key of a YAML, JSON or TOML file, if it still has the old value."
ACTIONS = {
    "file.read": Action("file.read", _READ, FileKey, False, read, target, load=load),
    "file.write": Action(
        "file.write", _WRITE, FileWrite, True, write, target, reader="file.read", tidy=tidy
    ),
}
