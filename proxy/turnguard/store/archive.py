"""Writes records, their counts and their contents, a batch at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, select

from turnguard.base.record import ContentsLost, Record
from turnguard.store.counts import Counts
from turnguard.store.database import Database
from turnguard.store.inserts import insert_rows
from turnguard.store.parts import Contents
from turnguard.store.rows import Row, exchange_row, finding_rows
from turnguard.store.segments import Addition, SegmentWriter, still_stored, write_additions
from turnguard.store.tables import exchanges, findings, unindexed

_BY_ID = select(exchanges.c.id).where(exchanges.c.id == bindparam("id"))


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
        # Other writers wait for the transaction, so as much as possible is done before it.
        rows, counts = [exchange_row(entry.record) for entry in entries], Counts()
        found = [row for entry in entries for row in finding_rows(entry.record)]
        for entry, row in zip(entries, rows, strict=True):
            counts.add(entry.record, row)
        while True:
            additions = list(map(self._prepare, entries))
            touched = {addition.segment for addition in additions if addition}
            try:
                with self._database.writing() as connection:
                    # A commit can succeed and still be reported as lost, and is then tried again.
                    is_repeat = _is_stored(connection, entries)
                    is_current = not is_repeat and still_stored(connection, touched)
                    if is_current:
                        _insert(connection, list(map(_placed, rows, entries, additions)), additions)
                        insert_rows(connection, findings, found)
                        (dropped or Counts()).write(connection)
                        counts.write(connection)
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


def _placed(row: Row, entry: Entry, addition: Addition | None) -> Row:
    return row | {"segment": addition and addition.segment.id, "contents_lost": entry.contents_lost}


def _insert(
    connection: Connection, rows: Sequence[Row], additions: Sequence[Addition | None]
) -> None:
    sequences = dict(insert_rows(connection, exchanges, rows, "RETURNING id, sequence"))
    insert_rows(connection, unindexed, [{"document": -n} for n in sequences.values()])
    pairs = zip(rows, additions, strict=True)
    write_additions(connection, {sequences[row["id"]]: added for row, added in pairs if added})


def _is_stored(connection: Connection, entries: Sequence[Entry]) -> bool:
    return bool(entries and connection.scalar(_BY_ID, {"id": entries[0].record["id"]}))
