"""Dates and ages in the run's language, whatever the machine's locale."""

from datetime import date, datetime

from nodbot.tools import t


def weekday(when: date) -> str:
    return t("digest.weekdays").split()[when.weekday()]


def day(when: date) -> str:
    month = t("digest.months").split()[when.month - 1]
    return t("digest.day", weekday=weekday(when), day=when.day, month=month)


def moment(when: datetime) -> str:
    return f"{day(when)} {when:%H:%M}"


def age(since: datetime, now: datetime) -> str:
    minutes = int(now.timestamp() - since.timestamp()) // 60
    if minutes >= 48 * 60:
        return t("common.days", number=minutes // (24 * 60))
    if minutes >= 60:
        return t("common.hours", number=minutes // 60)
    return t("common.minutes", number=max(minutes, 1))
