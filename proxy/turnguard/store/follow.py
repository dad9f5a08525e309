"""Watches the archive for new exchanges."""

from turnguard.base.record import Record
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

# Replicas can commit their batches out of order, so each poll looks back this many rows.
OVERLAP = 1000


class Follower:
    def __init__(self, reader: Reader, where: Filter) -> None:
        self._reader = reader
        self._where = where
        self._start = self._latest = reader.latest_sequence()
        self._given: set[str] = set()

    def skip(self, record: Record) -> None:
        """Leaves a record that the caller already has out of the next poll."""
        self._given.add(record["id"])

    def poll(self) -> list[Record]:
        after = max(self._start, self._latest - OVERLAP)
        self._latest = self._reader.latest_sequence()
        recent = self._reader.stored_after(after, self._where)
        new = [record for record in recent if record["id"] not in self._given]
        self._given = {record["id"] for record in recent}
        return new
