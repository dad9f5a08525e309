"""Durations and sizes as people write them."""

import re
from contextlib import suppress
from datetime import date, datetime, timedelta

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d|w)?")
_SIZE = re.compile(r"(\d*\.?\d+) ?(?:([kmgtp])(i)?)?b?")


def parse_duration(value: object) -> float:
    """Seconds. A bare number is seconds already."""
    match = _DURATION.fullmatch(str(value).strip())
    if match is None:
        raise ValueError("expected a duration such as 30s, 15m, 2h or 7d")
    return float(match[1]) * _SECONDS[match[2] or "s"]


def parse_moment(text: str, now: float, is_end: bool = False) -> float:
    """A duration before `now`, or an ISO date or time, which is local unless it names a zone.

    At the end of a window, a date includes the whole of that day.
    """
    text = text.strip()
    with suppress(ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(text)
        with suppress(ValueError):
            if is_end and date.fromisoformat(text):
                moment += timedelta(days=1, microseconds=-1)
        return max(moment.timestamp(), 0)
    with suppress(ValueError):
        return max(now - parse_duration(text), 0)
    raise ValueError("expected a duration such as 30m or 7d, or a time such as 2027-01-31T14:00")


def parse_timeout(value: object) -> float:
    if seconds := parse_duration(value):
        return seconds
    raise ValueError("expected a duration greater than 0")


def parse_size(value: object) -> int:
    """Bytes. A bare number is bytes already."""
    match = _SIZE.fullmatch(str(value).strip().lower())
    if match is None:
        raise ValueError("expected a size such as 200MB or 2GiB")
    power = " kmgtp".index(match[2] or " ")
    return int(float(match[1]) * (1024 if match[3] else 1000) ** power)
