"""Counts requests, faults and releases over time."""

from collections import defaultdict
from dataclasses import dataclass, replace

from turnguard.store.counts import ISSUES, PERIOD_SECONDS, RELEASES, REQUESTS
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard.store.totals import TICK_SECONDS

_HOUR, _DAY = 3600, 86400
_STEPS = (PERIOD_SECONDS, 3 * PERIOD_SECONDS, _HOUR, 3 * _HOUR, 6 * _HOUR, 12 * _HOUR, _DAY)


@dataclass(slots=True)
class Point:
    start: int
    step: int
    requests: int = 0
    flagged: int = 0

    def narrow(self, where: Filter) -> Filter:
        """Returns the filter for the part of the window that this point counts."""
        end = self.start + self.step - TICK_SECONDS / 2
        since, before = max(self.start, where.since or 0), min(end, where.before or end)
        return replace(where, since=since, before=before)


@dataclass(frozen=True, slots=True)
class Release:
    name: str
    first: float
    last: float


def step_for(seconds: float, max_points: int = 60) -> int:
    """Returns a round bucket size that divides the span into at most that many points."""
    wanted = seconds / max_points
    return next((step for step in _STEPS if step >= wanted), int(wanted // _DAY + 1) * _DAY)


def traffic_over_time(reader: Reader, where: Filter, step: int) -> dict[str, list[Point]]:
    """Returns each tag's checked requests over time, oldest first. Empty buckets are left out."""
    points = defaultdict[str, dict[int, Point]](dict)
    for row in reader.counts(REQUESTS, where, ("tag", "period", "flagged", "checked"), step):
        if row["checked"]:
            point = points[row["tag"] or ""].setdefault(row["period"], Point(row["period"], step))
            point.requests += row["requests"]
            point.flagged += row["requests"] * row["flagged"]
    return {tag: [own[start] for start in sorted(own)] for tag, own in points.items()}


def issue_over_time(reader: Reader, where: Filter, step: int) -> list[Point]:
    """Returns the requests with the filter's issue over time, oldest first."""
    rows = sorted(reader.counts(ISSUES, where, ("period",), step), key=lambda row: row["period"])
    return [Point(row["period"], step, row["requests"], row["requests"]) for row in rows]


def releases_by_tag(reader: Reader, tag: str | None = None) -> dict[str, list[Release]]:
    """Returns each tag's releases, in the order in which they were first seen."""
    releases = defaultdict[str, list[Release]](list)
    rows = reader.counts(RELEASES, Filter(tag=tag), ("tag", "release"))
    for row in sorted(rows, key=lambda row: row["first"]):
        if row["release"]:
            releases[row["tag"] or ""].append(Release(row["release"], row["first"], row["last"]))
    return dict(releases)
