"""Times are whole milliseconds since the epoch, as OpenClaw's are."""

import re
import time
from datetime import UTC, datetime, timedelta, tzinfo

from throughline.errors import UsageError

MINUTE = 60_000
HOUR = 60 * MINUTE
DAY = 24 * HOUR
LATEST = 253_402_214_400_000  # the last day that a date can hold
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_UNITS = {"seconds": 1000, "minutes": MINUTE, "hours": HOUR, "days": DAY, "weeks": 7 * DAY, "years": 365 * DAY}


def now() -> int:
    return int(time.time() * 1000)


def from_datetime(moment: datetime) -> int:
    return round(moment.timestamp() * 1000)


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(milliseconds=at)


def zone_named(name: str) -> tzinfo | None:
    """None stands for the machine's own zone."""
    if not name:
        return None
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(f"{name!r} is no time zone: give a name such as Europe/Berlin") from None


def to_local(at: int, zone: tzinfo | None) -> datetime:
    """The machine's zone is left implicit, so that a day six months back still gets its own offset."""
    return datetime.fromtimestamp(at / 1000, zone)


def to_iso(at: int) -> str:
    return to_datetime(at).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def from_iso(text: str) -> int:
    return from_datetime(datetime.fromisoformat(text))


def parse_since(text: str, zone: tzinfo | None = None) -> int:
    """Return the moment that a span back from now ("26h", "7 days") or a local ISO date names."""
    if (length := length_of(text)) is not None:
        return max(0, now() - length)
    try:
        moment = datetime.fromisoformat(text.strip().upper())
        return max(0, from_datetime(moment if moment.tzinfo else moment.replace(tzinfo=zone)))
    except (ValueError, OverflowError):
        raise UsageError(f"{text!r} is no time: give a span (90m, 26h, 7d, 2w) or a date (2026-05-31)") from None


def parse_span(text: str) -> int:
    """Return the moment that a retention period reaches back to. "6m" could be months, so it must be a day or more."""
    if (length := length_of(text)) is None or length < DAY:
        raise UsageError(f"the retention {text!r} is not a span of a day or more: write 90d, 26w or 2y")
    return max(0, now() - length)


def length_of(text: str) -> int | None:
    if not (span := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([a-z]+)", text.strip().lower())):
        return None
    return next((int(float(span[1]) * length) for unit, length in _UNITS.items() if unit.startswith(span[2])), None)
