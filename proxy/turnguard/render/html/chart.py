"""The geometry of a bar chart over time. All of it is in percent, so the chart fits any width."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from turnguard.explain.trends import Point, Release

MAX_MARKS = 20
MAX_LABEL_LENGTH = 14
# This is the width of one character of a label on the narrowest screen.
CHARACTER_WIDTH = 2.4
# A bar for one fault among thousands must still be visible.
MIN_HEIGHT = 8.0


@dataclass(frozen=True, slots=True)
class Bar:
    point: Point
    count: int
    x: float
    height: float


@dataclass(frozen=True, slots=True)
class Mark:
    release: Release
    x: float
    label: str
    """The label is empty if it would overlap the label of a later release."""
    is_label_left: bool


class Chart:
    def __init__(self, since: float, before: float, step: int) -> None:
        self.start = since // step * step
        self.end = (before // step + 1) * step
        self.bar_width = self._x(self.start + step)

    def bars(self, points: Sequence[Point], field: str) -> list[Bar]:
        """Returns a bar for each point with a count in that field, scaled to the highest."""
        counts = [(point, count) for point in points if (count := getattr(point, field))]
        most = max((count for _, count in counts), default=1)
        return [
            Bar(point, count, self._x(point.start), round(max(100 * count / most, MIN_HEIGHT), 1))
            for point, count in counts
        ]

    def marks(self, releases: Iterable[Release]) -> list[Mark]:
        """Returns a mark for each of the latest releases that began within the chart."""
        begun = [release for release in releases if self.start <= release.first < self.end]
        marks, free_until = [], 100.0
        for release in reversed(begun[-MAX_MARKS:]):
            x, name = self._x(release.first), release.name
            label = name if len(name) <= MAX_LABEL_LENGTH else name[: MAX_LABEL_LENGTH - 1] + "…"
            width = (len(label) + 1) * CHARACTER_WIDTH
            is_left = x + width > free_until
            fits = not is_left or width <= x <= free_until
            if fits:
                free_until = x - width if is_left else x
            marks.append(Mark(release, x, label if fits else "", is_left))
        return marks

    def _x(self, moment: float) -> float:
        return round(100 * (moment - self.start) / (self.end - self.start), 3)
