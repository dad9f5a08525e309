"""Lays out the lines in a timeline's margin that connect each call to its results."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from turnguard.explain.items import Item
from turnguard.explain.steps import Step

# The stylesheet has room for this many lanes, plus two that all further lines share. One is for
# lines that reach their results and the other for those that do not, so that a fault stays visible.
LANES = 8
MAX_ITEMS_OF_A_SIDE = 60

Row = Step | Item


@dataclass(frozen=True, slots=True)
class Connector:
    stops: list[int]
    """These are the rows that the line touches. A row outside the page runs it off the edge."""
    tone: str = ""
    """This is `open` if the line has no end, and `missing` if it ends at a placeholder."""


class Lanes:
    def __init__(
        self, steps: list[Step], max_items: int = MAX_ITEMS_OF_A_SIDE, wanted: str = ""
    ) -> None:
        """`wanted` is the id of a call to show with its results, however many items come first."""
        self._max_items, self._wanted = max_items, wanted
        self._steps = steps
        rows: list[Row] = []
        for step in steps:
            rows += [step, *self.shown(step.sent), *self.shown(step.received)]
        self._numbers = {row: number for number, row in enumerate(rows)}
        self._ids = {step.record["id"] for step in steps}
        self._beside: dict[int, list[str]] = defaultdict(list)
        self._below: dict[int, list[str]] = defaultdict(list)
        self._drawn: dict[str, int] = {}
        """This maps each style to the last row that its lines have reached."""
        ends = [-2] * LANES
        for line in sorted(self._lines(rows), key=lambda line: line.stops[0]):
            free = (n for n, end in enumerate(ends) if end < line.stops[0])
            if (lane := next(free, LANES + bool(line.tone))) < LANES:
                ends[lane] = line.stops[-1]
            self._draw(line, f"lane{lane} {line.tone}".rstrip())

    def shown(self, items: list[Item]) -> list[Item]:
        """Returns the first items of a request or a response, and later items that have a fault."""
        most = self._max_items
        faulty = (i for i in items[most:] if i.findings or i.state in ("unanswered", "missing"))
        wanted = (i for i in items[most:] if self._wanted and i.block.id == self._wanted)
        kept = {*islice(faulty, most), *wanted}
        return items[:most] + [item for item in items[most:] if item in kept]

    def shows(self, item: Item) -> bool:
        return item in self._numbers

    def at(self, row: Row) -> list[str]:
        """Returns the CSS classes of each line beside the row."""
        return self._beside.get(self._numbers[row], [])

    def below(self, row: Row) -> list[str]:
        """Returns the CSS classes of each line between this row and the next."""
        return self._below.get(self._numbers[row], [])

    def _lines(self, rows: list[Row]) -> Iterator[Connector]:
        items = [row for row in rows if isinstance(row, Item)]
        results: dict[Item, list[Item]] = {item: [] for item in items if item.block.is_call}
        for item in items:
            if item.call:
                results.setdefault(item.call, []).append(item)
        open_until = self._open_until()
        for call, found in results.items():
            stops = [self._numbers.get(call, -1), *(self._numbers[result] for result in found)]
            if any(result.exchange not in self._ids for result in call.results):
                yield Connector([*stops, len(rows)])
            elif found:
                yield Connector(stops, "" if call.results else "missing")
            elif call.state == "open" and open_until.get(call.block.id, -1) > stops[0]:
                yield Connector([*stops, open_until[call.block.id]], "open")

    def _open_until(self) -> dict[str, int]:
        """Maps each server call to the last row of the last step in which the call was open."""
        left_open = {step.record["id"]: step.record["open_calls"] for step in self._steps}
        until = {}
        for step in self._steps:
            shown = self.shown(step.sent) + self.shown(step.received)
            for call in step.record["open_calls"] + left_open.get(step.record["parent"] or "", []):
                until[call["id"]] = self._numbers[shown[-1] if shown else step]
        return until

    def _draw(self, line: Connector, style: str) -> None:
        first, last = line.stops[0], line.stops[-1]
        shapes = dict.fromkeys(line.stops, "branch") | {first: "start", last: "end"}
        if line.tone == "open":
            shapes[last] = "through"
        # A shared lane already runs as far as its longest line, so only the stops are new there.
        undrawn = range(max(first, self._drawn.get(style, first)), last + 1)
        for row in {*shapes, *undrawn}:
            self._beside[row].append(f"{style} {shapes.get(row, 'through')}")
        for row in undrawn[:-1]:
            self._below[row].append(f"{style} through")
        self._drawn[style] = max(undrawn.start, last)
