"""The program behind `draw`: charts as JSON in; the key as a line of JSON, then the PNG, out.

It imports nothing of nodbot's, so that it starts quickly.
"""

import json
import math
import sys
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any

from matplotlib import font_manager, rc_context, ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

Chart = dict[str, Any]
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c959f")
INK, FAINT = "#1f2328", "#d8dee4"
MOST_LABELS, LONGEST_LABEL, LONGEST_TITLE = 16, 24, 60
# Japanese fonts have these characters too, in other shapes.
_PREFERRED = (
    "DejaVu Sans", "Noto Sans CJK SC", "Noto Sans SC", "Source Han Sans SC", "PingFang SC",
    "Microsoft YaHei", "Hiragino Sans GB", "WenQuanYi Micro Hei", "SimHei", "Noto Sans CJK JP",
)  # fmt: skip


def figure(versions: list[Chart]) -> tuple[Figure, dict[str, str]]:
    """The first version that the fonts can draw best, and its key."""
    families, missing = _fonts({c for v in versions for text in _texts(v) for c in text})
    lacking = [[text for text in _texts(v) if missing & set(text)] for v in versions]
    chart, undrawn = min(zip(versions, lacking, strict=True), key=lambda pair: len(pair[1]))
    marks = {text: f"[{number}]" for number, text in enumerate(undrawn, 1)}

    def shown(text: str, longest: int = LONGEST_LABEL) -> str:
        text = marks.get(text) or "".join(c if c.isprintable() or c == "\n" else " " for c in text)
        return text if len(text) <= longest else text[: longest - 1] + "…"

    with rc_context({"font.family": families, "font.size": 12, "text.parse_math": False}):
        made = Figure((7.2, 3.6), dpi=150, layout=ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.2))
        axes = made.subplots()
        axes.set_title(shown(chart["title"], LONGEST_TITLE), loc="left", color=INK, pad=10)
        drawn = _plot(axes, chart)
        _frame(axes, chart, [shown(label) for label in chart["labels"]])
        if len(drawn) > 1:
            names = [shown(name) for name in chart["series"]]
            columns = max(1, 64 // (5 + max(map(_width, names))))
            made.legend(drawn, names, loc="outside lower left", ncols=columns, frameon=False)
    return made, {mark: text for text, mark in marks.items()}


def _texts(chart: Chart) -> list[str]:
    legend = chart["series"] if len(chart["series"]) > 1 else ()
    return list(dict.fromkeys([chart["title"], *legend, *chart["labels"]]))


def _width(text: str) -> int:
    return max(sum(1 + (c > "\u2e7f") for c in line) for line in text.split("\n"))


def _plot(axes: Axes, chart: Chart) -> list[Any]:
    places = range(len(chart["labels"]))
    above, below = [0.0 for _ in places], [0.0 for _ in places]
    drawn: list[Any] = []
    for number, values in enumerate(chart["series"].values()):
        colour = COLOURS[number % len(COLOURS)]
        if chart["kind"] == "line":
            drawn += axes.plot(places, values, color=colour, marker="." * (len(places) <= 40))
            continue
        bottoms = [(below if values[at] < 0 else above)[at] for at in places]
        drawn.append(axes.bar(places, values, 0.68, bottoms, color=colour))
        for at in places:
            (below if values[at] < 0 else above)[at] += values[at]
    if len(places) <= MOST_LABELS and not any(below):
        for at in (at for at in places if above[at]):
            total = f"{above[at]:,.0f}" if above[at] >= 100 else f"{above[at]:.3g}"
            axes.annotate(total, (at, above[at]), (0, 3), textcoords="offset points", ha="center")
    if any(above):
        axes.set_ylim(top=max(above) * 1.15)
    return drawn


def _frame(axes: Axes, chart: Chart, labels: list[str]) -> None:
    crowded = len(labels) * (1 + max(map(_width, labels), default=0)) / 64
    slanted = crowded > 1 and len(labels) <= MOST_LABELS and "\n" not in "".join(labels)
    every = 1 if slanted else max(1, math.ceil(crowded * 1.2 if crowded > 1 else 1))
    slant: dict[str, Any] = {"rotation": 35, "ha": "right"} if slanted else {}
    axes.set_xticks(range(0, len(labels), every), labels[::every], **slant)
    whole = all(value % 1 == 0 for values in chart["series"].values() for value in values)
    axes.yaxis.set_major_locator(ticker.MaxNLocator(5, integer=whole, steps=[1, 2, 5, 10]))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.tick_params(length=0, labelsize=11, labelcolor="#59636e")
    axes.grid(axis="y", color=FAINT, linewidth=0.6)
    axes.set_axisbelow(True)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.spines["bottom"].set_color(FAINT)


def _fonts(characters: set[str]) -> tuple[list[str], set[str]]:
    """The families that draw these characters, and the characters that none does."""
    families, missing = [_PREFERRED[0]], {c for c in characters if c.isprintable()}
    for family in _installed():
        with suppress(OSError, RuntimeError, ValueError):
            wanted = font_manager.FontProperties(family=[family])
            font = font_manager.get_font(font_manager.findfont(wanted, fallback_to_default=False))
            if found := {c for c in missing if font.get_char_index(ord(c))}:
                families, missing = [*families, family], missing - found
        if not missing:
            break
    return list(dict.fromkeys(families)), missing


def _installed() -> Iterator[str]:
    yield _PREFERRED[0]
    manager = font_manager.fontManager
    # matplotlib's list is cached, so it misses a font that was installed after the first chart.
    for path in set(font_manager.findSystemFonts()) - {font.fname for font in manager.ttflist}:
        with suppress(OSError, RuntimeError, ValueError):
            manager.addfont(path)
    names = {font.name for font in manager.ttflist}
    yield from (name for name in _PREFERRED if name in names)
    # Last Resort has a box for every character.
    yield from sorted(name for name in names if "lastresort" not in name.lower().replace(" ", ""))


def main() -> None:
    made, key = figure(json.load(sys.stdin))
    png = BytesIO()
    made.savefig(png, format="png", metadata={"Software": None})
    sys.stdout.buffer.write(json.dumps(key).encode() + b"\n" + png.getvalue())


if __name__ == "__main__":
    main()
