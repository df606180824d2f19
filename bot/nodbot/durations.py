"""Lengths of time, as people and programs write them."""

import re
from datetime import timedelta

from nodbot.i18n import t

Duration = float | str | timedelta

_UNITS = {"weeks": 604800, "days": 86400, "hours": 3600, "minutes": 60, "seconds": 1}
_SHORT = {
    "ms": 0.001, "mins": 60, "secs": 1, "hr": 3600, "hrs": 3600, "": 1,
    "毫秒": 0.001, "秒": 1, "分": 60, "分钟": 60, "小时": 3600, "天": 86400, "周": 604800,
}  # fmt: skip
_PART = re.compile(r"(\d+(?:\.\d+)?)([^\W\d]*)")
MOST_YEARS = 100


def seconds(duration: Duration) -> float:
    """Read a number of seconds, a `timedelta`, or text such as "90s", "1h30m" or "7 days"."""
    if isinstance(duration, timedelta):
        total = duration.total_seconds()
    elif isinstance(duration, str):
        total = _parse(duration)
    else:
        total = (
            duration if isinstance(duration, int | float) and not isinstance(duration, bool) else -1
        )
    if total > MOST_YEARS * 365 * 86400:
        raise ValueError(t("common.long_duration", limit=MOST_YEARS))
    if not total >= 0:  # or it is NaN
        raise ValueError(t("common.bad_duration", value=repr(duration)))
    return float(total)


def _parse(text: str) -> float:
    text = "".join(text.lower().split())
    if not text or _PART.sub("", text):
        return -1
    total = 0.0
    for number, unit in _PART.findall(text):
        size = _SHORT.get(unit) or next((s for n, s in _UNITS.items() if n.startswith(unit)), 0)
        if not size:
            return -1
        total += float(number) * size
    return total


def spell(total: float) -> str:
    """A short, rounded form: "40ms", "12s", "3h"."""

    def number(size: int) -> str:
        return f"{round(total / size, 1):g}"

    if total >= 86400:
        return t("common.days", number=number(86400))
    if total >= 3600:
        return t("common.hours", number=number(3600))
    if total >= 60:
        return t("common.minutes", number=number(60))
    if total >= 1:
        return t("common.seconds", number=number(1))
    return t("common.milliseconds", number=round(total * 1000))
