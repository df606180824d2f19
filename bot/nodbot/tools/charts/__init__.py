"""Bar and line charts, as PNG.

Each is drawn by a process of its own. matplotlib is not thread-safe, holds its memory for good,
reads settings from the current folder and prints warnings: so none of that reaches the bot.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import platformdirs

from nodbot.errors import ServiceError
from nodbot.i18n import t

PATIENCE = 120  # seconds; the first chart reads every installed font


@dataclass(frozen=True)
class Chart:
    """Each series has a value for each label. Bars are stacked. All texts are plain."""

    title: str
    labels: Sequence[str]
    series: Mapping[str, Sequence[float]]
    kind: Literal["bar", "line"] = "bar"


class Picture(NamedTuple):
    """A text that no installed font can draw is shown as "[1]", "[2]"… and `key` spells it out."""

    png: bytes
    key: dict[str, str]


def draw(chart: Chart, *spares: Chart) -> Picture:
    """`spares` say the same in other words, for a machine that lacks the fonts for `chart`."""
    script = Path(__file__).with_name("drawing.py")
    env = {k: v for k, v in os.environ.items() if not k.startswith(("MPL", "MATPLOTLIB"))}
    cache = platformdirs.user_cache_path("nodbot", appauthor=False) / "matplotlib"
    try:
        done = subprocess.run(
            [sys.executable, "-P", str(script)],
            input=json.dumps([asdict(version) for version in (chart, *spares)]).encode(),
            capture_output=True,
            cwd=script.parent,
            env=env | {"MPLCONFIGDIR": str(cache), "OPENBLAS_NUM_THREADS": "1"},
            timeout=PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServiceError(t("chart.failed", cause=error)) from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise ServiceError(t("chart.failed", cause=said[:300] or done.returncode))
    key, _, png = done.stdout.partition(b"\n")
    return Picture(png, json.loads(key))
