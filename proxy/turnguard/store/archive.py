"""Writes records, their counts and their contents, a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, select

from turnguard.base.record import ContentsLost, Record
from turnguard.store.counts import Counts
from turnguard.store.database import Database, insert_rows, rows_by_keys
from turnguard.store.parts import Contents
from turnguard.store.rows import exchange_row, finding_rows
from turnguard.store.segments import Addition, SegmentWriter, still_stored, write_additions
from turnguard.store.tables import exchanges, findings, unindexed


@dataclass(slots=True)
class Entry:
    record: Record
    contents: Contents | None = None
    contents_lost: ContentsLost | None = None


class Archive:
    def __init__(self, database: Database, on_fault: Callable[[Exception], None]) -> None:
        """`on_fault` is called for contents that could not be redacted, and so were left out."""
        self._database = database
        self._on_fault = on_fault
        self._segments = SegmentWriter()

    def write(self, entries: Sequence[Entry], dropped: Counts | None = None) -> None:
        """Writes all of the entries or none. `dropped` counts records that are not kept."""
        while True:
            additions = list(map(self._prepare, entries))
            touched = {addition.segment for addition in additions if addition}
            try:
                with self._database.writing() as connection:
                    # A commit can succeed and still be reported as lost, and is then tried again.
                    is_repeat = bool(_sequences(connection, entries[:1]))
                    is_current = not is_repeat and still_stored(connection, touched)
                    if is_current:
                        _insert(connection, entries, additions, dropped or Counts())
            except BaseException:
                self._segments.forget(touched)
                raise
            if not is_current:
                self._segments.forget(touched)
            if is_current or is_repeat:
                return

    def _prepare(self, entry: Entry) -> Addition | None:
        if entry.contents is None:
            return None
        try:
            addition = self._segments.prepare(entry.record, entry.contents)
        except Exception as fault:  # noqa: BLE001 - the record is worth keeping without them
            self._on_fault(fault)
            entry.contents, entry.contents_lost = None, "dropped"
            return None
        entry.contents_lost = None if addition else "pruned"
        return addition


def _insert(
    connection: Connection,
    entries: Sequence[Entry],
    additions: Sequence[Addition | None],
    dropped: Counts,
) -> None:
    pairs = list(zip(entries, additions, strict=True))
    rows = [
        exchange_row(entry.record)
        | {"segment": addition and addition.segment.id, "contents_lost": entry.contents_lost}
        for entry, addition in pairs
    ]
    insert_rows(connection, exchanges, rows)
    insert_rows(connection, findings, [row for e in entries for row in finding_rows(e.record)])
    sequences = _sequences(connection, entries)
    insert_rows(connection, unindexed, [{"document": -n} for n in sequences.values()])
    write_additions(connection, {sequences[e.record["id"]]: added for e, added in pairs if added})
    dropped.write(connection)
    counts = Counts()
    for entry, row in zip(entries, rows, strict=True):
        counts.add(entry.record, row)
    counts.write(connection)


def _sequences(connection: Connection, entries: Sequence[Entry]) -> dict[str, int]:
    query, ids = select(exchanges.c.id, exchanges.c.sequence), (e.record["id"] for e in entries)
    return dict(iter(rows_by_keys(connection, query, exchanges.c.id, ids)))
