"""Has a process of its own read the logs.

Mining loads NumPy, fills memory that Python never gives back, and holds the interpreter's lock for
seconds: so none of that reaches the bot. The job has the secrets to mask, and goes through a pipe.
"""

import math
import os
import pickle
import sys
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from nodbot import programs
from nodbot.errors import NodbotError, ServiceError
from nodbot.i18n import t
from nodbot.masking import Masker
from nodbot.temporary import private_folder
from nodbot.tools.logs.sources import Found
from nodbot.tools.logs.summary import Example, Summary

_PYTHONS_OWN = (
    "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE", "PYTHONHOME", "PYTHONPYCACHEPREFIX",
    "PYTHONTZPATH", "PYTHONUTF8",
)  # fmt: skip


@dataclass(frozen=True)
class Stream:
    """`first_line` is above 1 where a schedule had read the rest before."""

    name: str
    lines: int
    first_line: int = 1


class Job(NamedTuple):
    files: list[Found]
    notes: list[str]  # on what could not be listed
    folder: str  # which is left out of the files' names
    since: datetime | None
    until: datetime | None
    now: datetime  # in the zone of times that name none
    question: str
    labels: Path | None
    known: list[str]
    cursors: list[dict[str, Any]] | None  # only a schedule has them
    masker: Masker
    language: str


class Scan(NamedTuple):
    """`known` and `cursors` are for the next job."""

    summary: Summary
    streams: list[Stream]
    matches: list[Example]
    known: list[str]
    cursors: list[dict[str, Any]]


def scan(job: Job) -> Scan:
    env = programs.inherited(_PYTHONS_OWN, job.masker)
    env["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))
    env["OPENBLAS_NUM_THREADS"] = "1"
    command = [sys.executable, "-m", "nodbot.tools.logs.scanning", "result"]
    with private_folder() as folder:
        given = pickle.dumps(job).hex()
        ended = programs.run(command, folder, job.masker, math.inf, input=given, env=env)
        if ended.status:
            said = job.masker.text(ended.err.strip().rpartition("\n")[2])
            raise ServiceError(t("logs.stopped", cause=said[:300] or ended.status))
        result: Scan | NodbotError = pickle.loads((folder / "result").read_bytes())
    if isinstance(result, NodbotError):
        raise result
    return result
