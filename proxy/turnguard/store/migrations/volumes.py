"""Reads the volumes of formats 1 and 2, and stores their contents again as segments.

In a volume, an exchange had a manifest with its response and the ids of its other pieces. Its
history was a list of spans of runs of messages, whose parent held the messages before those.
"""

from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import Connection, bindparam, text, update

from turnguard.base.errors import UserError
from turnguard.base.record import Record, timestamp
from turnguard.store.old_records import unpack_record
from turnguard.store.packing import pack, unpack
from turnguard.store.parts import ContentPart, RequestParts
from turnguard.store.segments import Addition, SegmentWriter, write_additions
from turnguard.store.tables import exchanges
from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.wire.integers import loads_exactly

ROWS_PER_STEP = 500
# This is more than the number of conversations that were open at once.
MAX_HISTORIES = 1024

_EXCHANGES = text(
    "SELECT sequence, volume, contents, record FROM exchanges "
    f"WHERE sequence > :after ORDER BY sequence LIMIT {ROWS_PER_STEP}"
)
_PIECE = text("SELECT parent, data FROM old_pieces WHERE volume = :volume AND id = :id")
_SET_SEGMENT = update(exchanges).where(exchanges.c.sequence == bindparam("key"))


def convert(connection: Connection) -> None:
    writer, after = SegmentWriter(), 0
    volume_of = lru_cache(8)(lambda id: _Volume(connection, id))
    while rows := connection.execute(_EXCHANGES, {"after": after}).all():
        after, additions = rows[-1].sequence, {}
        records = [unpack_record(row.record) for row in rows]
        for row, record in zip(rows, records, strict=True):
            if row.contents is None:
                continue
            try:
                manifest, request = volume_of(row.volume).exchange(row.contents)
            except (KeyError, UserError):
                continue  # It was half pruned or damaged, and could not be read before either.
            additions[row.sequence] = _addition(writer, record, manifest, request)
        write_additions(connection, additions)
        if moved := [{"key": key, "segment": a.segment.id} for key, a in additions.items()]:
            connection.execute(_SET_SEGMENT, moved)
    connection.execute(text("INSERT INTO unindexed SELECT -sequence FROM exchanges"))


def _addition(writer: SegmentWriter, record: Record, old: Json, request: RequestParts) -> Addition:
    segment = writer.segment_for(record, request)
    assert segment
    addition = Addition(segment, timestamp(record), redact=lambda part: part)
    kept = ("request_headers", "envelope", "cache_markers", "response_headers")
    manifest = {name: old[name] for name in kept} | addition.add_request(request, record)
    manifest["response"] = addition.add(_part(old["response"]), again=True)
    addition.manifest = pack(orjson.dumps(manifest))
    return addition


class _Volume:
    def __init__(self, connection: Connection, id: int) -> None:
        self._connection, self._id = connection, id
        self._histories: dict[int, list[ContentPart]] = {}
        self._field = lru_cache(1024)(lambda id: _part(self._read(id)[1]))
        self._run = lru_cache(None)(self._read_run)

    def exchange(self, id: int) -> tuple[Json, RequestParts]:
        manifest = self._read(id)[1]
        system, tools, history = (manifest[name] for name in ("system", "tools", "history"))
        return manifest, RequestParts(
            manifest["envelope"],
            [*map(self._field, system)]
            if isinstance(system, list)
            else system and self._field(system),
            tools and self._field(tools),
            history and self._history(history),
        )

    def _history(self, id: int) -> list[ContentPart]:
        steps, at = [], id
        while at and at not in self._histories:
            at, spans = self._read(at)
            steps.append(spans)
        parts = self._histories[at].copy() if at else []
        for span in (span for spans in reversed(steps) for span in spans):
            # Format 1 had no runs: it kept each message alone, and named it by its id.
            is_alone = isinstance(span, int)
            parts += self._run(span, True) if is_alone else self._run(span[0])[span[1] : span[2]]
        self._histories[id] = parts
        if len(self._histories) > MAX_HISTORIES:
            del self._histories[next(iter(self._histories))]
        return parts

    def _read_run(self, id: int, is_alone: bool = False) -> list[ContentPart]:
        value = self._read(id)[1]
        return list(map(_part, [value] if is_alone else value))

    def _read(self, id: int) -> tuple[Any, Json]:
        row = self._connection.execute(_PIECE, {"volume": self._id, "id": id}).first()
        if row is None:
            raise KeyError(id)
        return row.parent, loads_exactly(unpack(row.data))


def _part(value: Json) -> ContentPart:
    part = ContentPart.of(orjson.dumps(value))
    part.is_assistant = as_object(value).get("role") == "assistant"
    return part
