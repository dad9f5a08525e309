"""Writes records and their contents, a batch at a time."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sqlalchemy import bindparam, update

from turnguard.base.record import Record
from turnguard.store import tables
from turnguard.store.database import Database
from turnguard.store.rows import Row, exchange_row, finding_rows
from turnguard.store.volume import Contents, Volume

# The size cap deletes whole volumes, so this is how finely it can trim.
VOLUMES_IN_THE_CAP = 8
# Measured in SQLite: an exchange's turn, anchors and index entries, and a piece's key.
EXCHANGE_OVERHEAD_BYTES = 700
PIECE_OVERHEAD_BYTES = 60
# The search index takes about as much room again as the compressed text that it covers.
INDEXED_SIZE_FACTOR = 2


@dataclass(slots=True)
class Entry:
    record: Record
    contents: Contents | None


class Archive:
    def __init__(
        self, database: Database, max_size: int, on_fault: Callable[[Exception], None]
    ) -> None:
        """`on_fault` hears of contents that could not be redacted, and so were left out."""
        self._database = database
        self._volume_bytes = max_size / VOLUMES_IN_THE_CAP
        self._on_fault = on_fault
        self._volume: Volume | None = None
        claim = update(tables.volumes).where(tables.volumes.c.id == bindparam("volume"))
        self._claim_volume = database.sql(
            claim.values(written=bindparam("now"), bytes=bindparam("size"))
        )
        self._insert_piece = database.sql(tables.pieces.insert())
        # A commit can succeed and still be reported as lost, and its batch is then sent again.
        exchange = database.insert(tables.exchanges).on_conflict_do_nothing().inline()
        set_by_the_store = ("sequence", "indexed")
        given: Row = {
            c.name: bindparam(c.name) for c in tables.exchanges.c if c.name not in set_by_the_store
        }
        self._insert_exchange = database.sql(exchange.values(given))
        self._insert_finding = database.sql(
            database.insert(tables.findings).on_conflict_do_nothing()
        )

    def write(self, entries: Sequence[Entry]) -> int:
        """Write all of the entries or none. Returns the bytes added."""
        while True:
            # Kept only on success: after a failure it knows pieces that the store does not.
            volume, self._volume = self._volume, None
            if volume is None or volume.is_full(self._volume_bytes):
                volume = self._open_volume()
            if (size := self._write_into(volume, entries)) is not None:
                self._volume = volume
                return size

    def _open_volume(self) -> Volume:
        volume = Volume()
        with self._database.transaction() as connection:
            row = {"id": volume.id, "written": time.time(), "bytes": 0}
            connection.execute(tables.volumes.insert(), row)
        return volume

    def _write_into(self, volume: Volume, entries: Sequence[Entry]) -> int | None:
        exchanges = [exchange_row(e.record, volume.id, self._add(volume, e)) for e in entries]
        findings = [row for entry in entries for row in finding_rows(entry.record)]
        pieces = volume.take_rows()
        size = sum(INDEXED_SIZE_FACTOR * len(row["data"]) + PIECE_OVERHEAD_BYTES for row in pieces)
        size += sum(
            len(row["record"]) + len(row["words"]) + EXCHANGE_OVERHEAD_BYTES for row in exchanges
        )
        volume.bytes += size
        claim = {"volume": volume.id, "now": time.time(), "size": volume.bytes}
        with self._database.transaction() as connection:
            # Pruning deletes this row first, so holding it keeps the volume's pieces safe.
            if not connection.exec_driver_sql(self._claim_volume, claim).rowcount:
                return None
            for sql, rows in (
                (self._insert_piece, pieces),
                (self._insert_exchange, exchanges),
                (self._insert_finding, findings),
            ):
                if rows:
                    connection.exec_driver_sql(sql, rows)
        return size

    def _add(self, volume: Volume, entry: Entry) -> int | None:
        try:
            return volume.add(entry.contents) if entry.contents else None
        except Exception as fault:  # noqa: BLE001 - the record is worth keeping without them
            self._on_fault(fault)
            return None
