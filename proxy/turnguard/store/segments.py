"""Writes contents, so that whatever is sent again is stored once.

    piece     one redacted message, system block, list of tools or response. Everyone shares it.
    segment   up to an hour of one conversation, as one process saw it. It lists the pieces that
              it uses, each at a position. Contents are deleted a segment at a time.
    manifest  an exchange's headers and small fields, and the positions of its pieces.

Messages take positions from 0 upwards, so a growing history is one range of them. Other pieces
take positions from -1 downwards.
"""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import orjson
from cachetools import LRUCache
from sqlalchemy import Connection, bindparam, select, update

from turnguard.base.record import Record, is_flagged, timestamp
from turnguard.store.database import rows_by_keys
from turnguard.store.ids import new_id
from turnguard.store.inserts import insert_rows
from turnguard.store.packing import pack
from turnguard.store.parts import ContentPart, Contents, RequestParts
from turnguard.store.tables import manifests, pieces, segments, unindexed, uses
from turnguard_rules.model.shape import Json

# Content outlives the retention period by at most this long.
LIFETIME_SECONDS = 3600
# This is about 40 MB, or a thousand long conversations. A conversation that drops out of this cache
# begins a new segment.
MAX_POSITIONS = 600_000
# With its search index and its keys, a piece takes about this much more than its own bytes.
SIZE_FACTOR, ROW_BYTES = 3, 100
# A finding of these rules means that the reply was not sent back as it was stored.
_CHANGED_ECHO = ("assistant-content-changed", "thinking-changed")


class Manifest(TypedDict):
    request_headers: dict[str, str]
    envelope: Json
    system: int | list[int] | None
    tools: int | None
    messages: list[list[int]] | None
    """Ranges of positions, each as its start and its stop."""
    cache_markers: Json
    response_headers: dict[str, str]
    response: int


@dataclass(slots=True, eq=False)
class Segment:
    owner: str
    began: float
    id: int = field(default_factory=new_id)
    written: float = 0
    is_stored: bool = False
    is_flagged: bool = False
    is_evicted: bool = False
    """The segment's contents were deleted to keep the store under its cap."""
    messages: list[bytes] = field(default_factory=list)
    """The digest of the message at each position."""
    others: int = 0
    positions: dict[bytes, int] = field(default_factory=dict)


@dataclass(slots=True)
class Addition:
    """What one exchange adds to its segment."""

    segment: Segment
    time: float
    redact: Callable[[ContentPart], ContentPart]
    manifest: bytes = b""
    uses: list[tuple[int, ContentPart, bool]] = field(default_factory=list)
    """Each new position, its piece, and whether a search for that piece finds this exchange."""

    def add_request(self, request: RequestParts, record: Record) -> dict[str, Any]:
        """Adds the request's parts. Returns their positions, as fields of the manifest."""
        system, messages = request.system, request.messages
        return {
            "system": [*map(self.add, system)] if isinstance(system, list) else self.add(system),
            "tools": self.add(request.tools),
            "messages": None if messages is None else self._add_messages(messages, record),
        }

    def add(self, part: ContentPart | None, again: bool = False) -> int | None:
        """Returns the part's position. `again` lists it anew, so a search finds this exchange."""
        if part is None:
            return None
        segment, key = self.segment, b"-" + part.digest
        if again or key not in segment.positions:
            segment.others -= 1
            self.uses.append((segment.others, self.redact(part), True))
            if again:
                return segment.others
            segment.positions[key] = segment.others
        return segment.positions[key]

    def _add_messages(self, parts: list[ContentPart], record: Record) -> list[list[int]]:
        order, positions = self.segment.messages, self.segment.positions
        echo = next((i for i in reversed(range(len(parts))) if parts[i].is_assistant), -1)
        is_changed = any(finding["rule"] in _CHANGED_ECHO for finding in record["findings"])
        # A search finds an unchanged reply in the exchange that returned it, and not in this one.
        unsearched_index = echo if record["link"] == "exact" and not is_changed else -1
        ranges: list[list[int]] = []
        stored, at = len(order), 0
        for index, part in enumerate(parts):
            if at >= len(order) or order[at] != part.digest:
                if (known := self._earlier_position(parts, index, at)) is None:
                    known = positions[part.digest] = len(order)
                    order.append(part.digest)
                    self.uses.append((known, self.redact(part), index != unsearched_index))
                at = known
            if index > echo and at < stored:
                # A search must find the newest turn here even if it is stored, as it is after a
                # retry.
                self.add(part, again=True)
            if ranges and ranges[-1][1] == at:
                ranges[-1][1] += 1
            else:
                ranges.append([at, at + 1])
            at += 1
        return ranges

    def _earlier_position(self, parts: list[ContentPart], index: int, at: int) -> int | None:
        """Returns the message's earlier position, if reusing it keeps the ranges few."""
        order = self.segment.messages
        known = self.segment.positions.get(parts[index].digest)
        if known is None or at < len(order):
            return known
        # A message that only happens to repeat, such as "Go on.", would split the growing range.
        following = [part.digest for part in parts[index + 1 : index + 2]]
        return known if following and following == order[known + 1 : known + 2] else None


class SegmentWriter:
    """Tracks the open segments, for one thread. Call `forget` after a write that failed."""

    def __init__(self) -> None:
        self._open = LRUCache[str, Segment](
            MAX_POSITIONS, lambda segment: min(len(segment.positions) + 10, MAX_POSITIONS)
        )

    def segment_for(self, record: Record, request: RequestParts) -> Segment | None:
        """Returns the record's segment, or None if its conversation's contents were evicted."""
        owner, began, flagged = record["conversation"], timestamp(record), is_flagged(record)
        if not record["link"] and request.messages:
            # Token counts belong to no conversation, but they resend a history too.
            owner = request.messages[0].digest.hex()
        segment = self._open.get(owner)
        if segment is None or abs(began - segment.began) > LIFETIME_SECONDS:
            segment = Segment(owner, began)
        elif segment.is_evicted:
            # Storing its whole history again on every turn would only push out the others.
            if segment.is_flagged or not flagged:
                return None
            segment = Segment(owner, began)
        segment.is_flagged |= flagged
        self._open[owner] = segment
        return segment

    def prepare(self, record: Record, contents: Contents) -> Addition | None:
        """Redacts what is new. This is slow, so it is done outside the transaction."""
        redactor, request = contents.redactor, contents.request
        if (segment := self.segment_for(record, request)) is None:
            return None
        try:
            addition = Addition(segment, timestamp(record), lambda part: part.redacted(redactor))
            response = ContentPart.of(orjson.dumps(redactor.json(contents.response)))
            manifest = {
                "request_headers": redactor.headers(contents.request_headers),
                "envelope": redactor.json(request.envelope),
                "cache_markers": [(path, redactor.json(m)) for path, m in request.markers()],
                "response_headers": redactor.headers(contents.response_headers),
                **addition.add_request(request, record),
                "response": addition.add(response, again=True),
            }
            addition.manifest = pack(orjson.dumps(manifest))
        except Exception:
            self.forget([segment])
            raise
        return addition

    def forget(self, touched: Iterable[Segment]) -> None:
        for segment in touched:
            if self._open.get(segment.owner) is segment and not segment.is_evicted:
                del self._open[segment.owner]


def still_stored(connection: Connection, touched: Iterable[Segment]) -> bool:
    """Returns False if one of the segments has been pruned since it was last written to."""
    wanted = {segment.id: segment for segment in touched if segment.is_stored}
    query = select(segments.c.id, segments.c.evicted, segments.c.flagged)
    found = list(rows_by_keys(connection, query, segments.c.id, wanted))
    for id, evicted, flagged in found:
        if evicted:
            # The flag in memory may come from the record that is being written, whose contents
            # must then get a new segment.
            wanted[id].is_evicted, wanted[id].is_flagged = True, flagged
    return len(found) == len(wanted) and not any(row.evicted for row in found)


def write_additions(connection: Connection, additions: Mapping[int, Addition]) -> None:
    """Writes the additions, which are keyed by the sequence numbers of their exchanges."""
    if not additions:
        return
    ids = _piece_ids(connection, [part for a in additions.values() for _, part, _ in a.uses])
    used = [
        {
            "segment": addition.segment.id,
            "position": position,
            "piece": ids[part.digest],
            "exchange": sequence if is_searched else None,
        }
        for sequence, addition in additions.items()
        for position, part, is_searched in addition.uses
    ]
    insert_rows(connection, uses, used)
    rows = [{"exchange": sequence, "data": a.manifest} for sequence, a in additions.items()]
    insert_rows(connection, manifests, rows)
    _update_segments(connection, list(additions.values()))


_GROW = (
    update(segments)
    .where(segments.c.id == bindparam("key"))
    .values(bytes=segments.c.bytes + bindparam("size"))
)


def _update_segments(connection: Connection, additions: Sequence[Addition]) -> None:
    if new := {a.segment.id: a.segment for a in additions if not a.segment.is_stored}:
        empty = {"written": time.time(), "bytes": 0, "flagged": False, "evicted": False}
        insert_rows(connection, segments, [empty | {"id": id} for id in new])
    rows = []
    for addition in additions:
        size = sum(SIZE_FACTOR * len(part.packed) + ROW_BYTES for _, part, _ in addition.uses)
        segment, size = addition.segment, size + len(addition.manifest)
        segment.is_stored, segment.written = True, max(segment.written, addition.time)
        row = {"written": segment.written, "flagged": segment.is_flagged}
        rows.append(row | {"key": segment.id, "size": size})
    connection.execute(_GROW, rows)


def _piece_ids(connection: Connection, parts: Sequence[ContentPart]) -> dict[bytes, int]:
    """Stores the pieces that the store lacks. Returns the ids of all the pieces, by digest."""
    query, data = select(pieces.c.digest, pieces.c.id), {p.digest: p.packed for p in parts}

    def stored(digests: Iterable[bytes]) -> dict[bytes, int]:
        return dict(iter(rows_by_keys(connection, query, pieces.c.digest, digests)))

    ids = stored(data)
    if missing := [digest for digest in data if digest not in ids]:
        rows = [{"digest": digest, "data": data[digest]} for digest in missing]
        added = insert_rows(connection, pieces, rows, "ON CONFLICT DO NOTHING RETURNING digest, id")
        insert_rows(connection, unindexed, [{"document": id} for _, id in added])
        ids.update(added)
        # Another replica may have stored some of them meanwhile.
        ids |= stored(digest for digest in missing if digest not in ids)
    return ids
