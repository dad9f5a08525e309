"""Rebuilds an exchange's request and response from its pieces. `segments` explains the layout."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import TypedDict

from sqlalchemy import bindparam, select

from turnguard.store.database import Database, rows_by_keys
from turnguard.store.packing import unpack
from turnguard.store.parts import join_parts
from turnguard.store.segments import Manifest
from turnguard.store.tables import exchanges, manifests, pieces, uses
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.integers import loads_exactly

# A reader clears its cache beyond this much JSON, which takes four times as much once parsed.
MAX_HELD_BYTES = 64 << 20
# A query costs as much as reading this many pieces, and the next exchange needs the adjacent ones.
READ_AHEAD = 16

_MANIFEST = select(exchanges.c.segment, manifests.c.data).where(
    exchanges.c.id == bindparam("id"), manifests.c.exchange == exchanges.c.sequence
)
_PIECES = select(uses.c.position, pieces.c.id, pieces.c.data).where(
    uses.c.segment == bindparam("segment"), pieces.c.id == uses.c.piece
)


class Side(TypedDict):
    headers: dict[str, str]
    body: Json


class Bodies(TypedDict):
    request: Side
    response: Side


NOT_STORED = Bodies(request=Side(headers={}, body=None), response=Side(headers={}, body=None))


@dataclass(frozen=True, slots=True)
class ExchangeTail:
    """The part of an exchange that earlier ones do not hold."""

    envelope: Json
    """The request, with null for its messages, system prompt and tools."""
    skipped: int
    messages: list[Json]
    """The last messages, without cache markers. `skipped` more come before them."""
    response: Json


class ContentReader:
    """Caches the pieces that it reads, so its results are shared and must not be changed.

    Its methods raise KeyError for contents that were not stored, or have been pruned.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._by_position: dict[int, dict[int, Json]] = {}
        self._by_id: dict[int, Json] = {}
        self._bytes = 0

    def whole(self, id: str) -> Bodies:
        segment, manifest = self._manifest(id)
        system, ranges = manifest["system"], manifest["messages"]
        body = join_parts(
            manifest["envelope"],
            self._all(segment, system) if isinstance(system, list) else self._one(segment, system),
            self._one(segment, manifest["tools"]),
            None if ranges is None else self._all(segment, _positions(ranges)),
            manifest["cache_markers"],
        )
        response = self._one(segment, manifest["response"])
        return Bodies(
            request=Side(headers=manifest["request_headers"], body=body),
            response=Side(headers=manifest["response_headers"], body=response),
        )

    def ending(self, id: str, most: int) -> ExchangeTail:
        segment, manifest = self._manifest(id)
        spans = [range(*each) for each in manifest["messages"] or ()]
        last = list(chain.from_iterable(span[-most:] for span in spans))[-most:] if most else []
        response, *messages = self._all(segment, [manifest["response"], *last])
        return ExchangeTail(
            manifest["envelope"], sum(map(len, spans)) - len(last), messages, response
        )

    def _manifest(self, id: str) -> tuple[int, Manifest]:
        if self._bytes > MAX_HELD_BYTES:
            self._by_position, self._by_id, self._bytes = {}, {}, 0
        for segment, data in self._database.rows(_MANIFEST, {"id": id}):
            return segment, loads_exactly(unpack(data))
        raise KeyError(id)

    def _one(self, segment: int, position: int | None) -> Json:
        return None if position is None else self._all(segment, [position])[0]

    def _all(self, segment: int, positions: Sequence[int]) -> list[Json]:
        held = self._by_position.setdefault(segment, {})
        try:
            return list(map(held.__getitem__, positions))
        except KeyError:
            starts = {position - position % READ_AHEAD for position in set(positions) - held.keys()}
            near = (p for start in starts for p in range(start, start + READ_AHEAD))
            self._fetch(segment, (position for position in near if position not in held))
            return list(map(held.__getitem__, positions))

    def _fetch(self, segment: int, positions: Iterable[int]) -> None:
        with self._database.connect() as connection:
            query = _PIECES.params(segment=segment)
            for position, id, data in rows_by_keys(connection, query, uses.c.position, positions):
                if id not in self._by_id:
                    self._bytes += len(text := unpack(data))
                    self._by_id[id] = loads_exactly(text)
                self._by_position[segment][position] = self._by_id[id]


def _positions(ranges: list[list[int]]) -> list[int]:
    return list(chain.from_iterable(range(*each) for each in ranges))
