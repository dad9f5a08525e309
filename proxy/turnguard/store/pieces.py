"""Reads the pieces of one volume, each at most once."""

from typing import Any, NamedTuple

from sqlalchemy import Executable, bindparam, select

from turnguard.store.database import Database
from turnguard.store.packing import unpack
from turnguard.store.tables import pieces
from turnguard.store.volume import Span
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.integers import loads_exactly

# To bind values by name takes SQLite the square of their number.
IDS_PER_QUERY = 400

_IN_VOLUME = select(pieces.c.id, pieces.c.parent, pieces.c.data).where(
    pieces.c.volume == bindparam("volume")
)
_BY_ID = _IN_VOLUME.where(pieces.c.id.in_(bindparam("ids", expanding=True)))
_BETWEEN = _IN_VOLUME.where(pieces.c.id.between(bindparam("first"), bindparam("last")))
_START = _IN_VOLUME.where(pieces.c.id == bindparam("id")).cte(recursive=True)
_CHAIN = select(_START.union_all(_IN_VOLUME.where(pieces.c.id == _START.c.parent)))


class Step(NamedTuple):
    parent: int | None
    spans: list[Span]
    length: int
    """With all that comes before it."""


class Pieces:
    """Its methods raise KeyError for a piece that has been pruned."""

    def __init__(self, database: Database, volume: int, read_ahead: int) -> None:
        self.bytes = 0
        """How much it holds."""
        self._database = database
        self._volume = volume
        self._read_ahead = read_ahead
        self._rows: dict[int, Any] = {}
        self._values: dict[int, Json] = {}
        self._steps: dict[int, Step] = {}
        self._line: list[Json] = []
        """The messages of the latest history that `all_messages` had to build."""
        self._line_steps: dict[int, None] = {}
        self._alone: set[int] = set()
        """Format 1 had no runs: it kept each message alone, and named it by its id."""

    def value(self, id: int) -> Json:
        if id not in self._values:
            written = unpack(self._row(id).data)
            self.bytes += len(written)
            self._values[id] = loads_exactly(written)
        return self._values[id]

    def spans(self, history: int) -> list[Span]:
        spans: list[Any] = self.value(history)
        if spans and isinstance(spans[0], int):
            self._alone.update(spans)
            return [(id, 0, 1) for id in spans]
        return spans

    def messages(self, span: Span) -> list[Json]:
        run, start, stop = span
        value = self.value(run)
        return [value] if run in self._alone else value[start:stop]

    def step(self, history: int) -> Step:
        unread: list[int] = []
        id: int | None = history
        while id and id not in self._steps:
            if unread and id not in self._rows:
                self._fetch(_CHAIN, id=id)
            unread.append(id)
            id = self._row(id).parent
        length = self._steps[id].length if id else 0
        for id in reversed(unread):
            spans = self.spans(id)
            length += sum(stop - start for _, start, stop in spans)
            self._steps[id] = Step(self._row(id).parent, spans, length)
        return self._steps[history]

    def all_messages(self, history: int) -> list[Json]:
        """Requests that follow one another share the work, in whichever order they are read."""
        length, missing = self.step(history).length, []
        id: int | None = history
        while id and id not in self._line_steps:
            missing.append(id)
            id = self._steps[id].parent
        if missing:
            while self._line_steps and next(reversed(self._line_steps)) != id:
                self._line_steps.popitem()
            shared = self._steps[id].length if id else 0
            self._line[shared:] = self.last_messages(history, length - shared)
            self._line_steps |= dict.fromkeys(reversed(missing))
        return self._line[:length]

    def last_messages(self, history: int | None, most: int) -> list[Json]:
        newest_first: list[Span] = []
        while history and most:
            history, spans, _ = self.step(history)
            for run, start, stop in reversed(spans):
                if count := min(stop - start, most):
                    newest_first.append((run, stop - count, stop))
                    most -= count
        runs = list({run for run, _, _ in newest_first if run not in self._rows})
        for start in range(0, len(runs), IDS_PER_QUERY):
            self._fetch(_BY_ID, ids=runs[start : start + IDS_PER_QUERY])
        return [message for span in reversed(newest_first) for message in self.messages(span)]

    def _row(self, id: int) -> Any:
        if id not in self._rows:
            # From a fixed boundary, since an exchange's pieces lie before its contents.
            first = id - id % self._read_ahead
            self._fetch(_BETWEEN, first=first, last=first + self._read_ahead - 1)
        return self._rows[id]

    def _fetch(self, query: Executable, **values: object) -> None:
        for row in self._database.rows(query, {"volume": self._volume, **values}):
            self.bytes += len(row.data)
            self._rows[row.id] = row
