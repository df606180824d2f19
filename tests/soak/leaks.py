"""Looks for the planted secrets in all that the bot wrote or sent.

One place may hold them: a person's own upload, byte for byte, under `files/`, for as long as its
run is kept. Nothing that is made from it may, and no kill may leave a copy behind.
"""

import base64
import re
import zlib
from contextlib import suppress

from tests.soak.planted import SECRETS

_MARKER = re.compile(rb"([A-Za-z0-9+/=]{20,}) -->")  # a review's findings, packed


def secrets(world, people):
    yield from world.leaks
    yield from in_files(world, ("state", "logs", "tmp"))
    yield from ownerless(world)
    sent = {chat.name: chat.written() for chat in world.chats}
    sent["a prompt"] = [request.body for request in world.model.requests]
    bodies = [request.body for forge in world.forges.values() for request in forge.requests]
    packed = [found for body in bodies for found in _MARKER.findall(body)]
    sent["a forge"] = bodies + [zlib.decompress(base64.b64decode(one)) for one in packed]
    checkouts = (*world.checkouts.values(), world.targets.checkout)
    sent["a commit message"] = [one.git("log", "--format=%B").encode() for one in checkouts]
    for place, everything in sent.items():
        for data in everything:
            yield from _found(data, f"went to {place}")


def in_files(world, folders=("state", "logs")):
    """Those that have changed. It is called after each kill too, since a file may not last."""
    root = world.site.root
    for path in [path for name in folders for path in (root / name).rglob("*")]:
        with suppress(FileNotFoundError, IsADirectoryError):
            stamp = (found := path.stat()).st_mtime_ns, found.st_size
            if world.scanned.get(path) != stamp:
                world.scanned[path], data = stamp, path.read_bytes()
                if not (world.is_upload(data) and "files" in path.relative_to(root).parts):
                    yield from _found(data, f"is in {path}")
    for where, data in world.journals.rows():
        if not (world.is_upload(data) and where.startswith("file ")):
            yield from _found(data, f"is in the database's {where}")


def ownerless(world):
    """No `retention` would ever remove these."""
    owners = {run.start["files"] for run in world.journals.runs.values()}
    for owner, held in world.journals.stored_files().items():
        if held and owner not in owners:
            yield f"files/{owner} has {held}, and belongs to no run"


def _found(data, where):
    for name, value in SECRETS.items():
        if (at := data.find(value.encode())) >= 0:
            yield f"{name} {where}: {data[max(0, at - 120) : at + 30]}"
