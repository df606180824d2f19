"""Time zones by their names in the settings. With no name, it is the machine's."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo


def zone_named(name: str | None) -> ZoneInfo | None:
    """None is what `datetime` takes for the machine's zone, with its daylight saving."""
    return ZoneInfo(name) if name else None


def local_time(timestamp: float, zone: str | None) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC).astimezone(zone_named(zone))
