"""A queue, bounded in bytes, between requests and the archive."""

import math
import time
from collections.abc import Iterator, Sequence
from functools import partial

from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from turnguard.base.batch_worker import BatchWorker
from turnguard.base.errors import UserError
from turnguard.base.record import is_flagged
from turnguard.store.archive import Archive, Entry
from turnguard.store.database import Database
from turnguard.store.watch import Watch

# While the store is away, bodies are dropped first, then quiet records, and findings last.
MOST_BODY_BYTES = 192 << 20
MOST_QUIET_RECORDS = 10_000
MOST_RECORDS = 20_000
# What a small exchange takes in memory beyond its own length: headers, and parsed objects.
BODY_OVERHEAD_BYTES = 16 << 10

# One commit for many records costs far less than one each.
LINGER_SECONDS = 0.02
# Small enough that a turn's save never waits long behind a commit.
COMMIT_RECORDS = 200
COMMIT_BYTES = 32 << 20
RETRY_SECONDS = 1
# If one commit takes this long, the store is what holds the queue up.
STALLED_SECONDS = 1


class ArchiveQueue:
    """For one thread to fill."""

    def __init__(self, database: Database, max_size: int, watch: Watch) -> None:
        self.bytes_written = 0
        self._database = database
        self._archive = Archive(database, max_size, partial(watch.fault, "redaction"))
        self._watch = watch
        # A larger one would push every other record out of the store.
        self._largest_body = max_size // 2 + BODY_OVERHEAD_BYTES
        # Two counters of each, so that each has one writer.
        self._weight_taken = self._weight_done = 0
        self._taken = self._done = 0
        self._stalls_at = math.inf
        self._worker = BatchWorker(self._write_all, self._lost, LINGER_SECONDS)

    @property
    def is_hurried(self) -> bool:
        """Much is waiting, and not because the store is slow."""
        return self._worker.is_hurried and time.monotonic() < self._stalls_at

    def submit(self, entry: Entry) -> None:
        most = MOST_RECORDS if is_flagged(entry.record) else MOST_QUIET_RECORDS
        if self._taken - self._done >= most:
            self._watch.dropped("record")
            return
        room = MOST_BODY_BYTES - self._weight_taken + self._weight_done
        if _weight(entry) > min(room, self._largest_body):
            entry.contents = None
            self._watch.dropped("body")
        self._taken += 1
        self._weight_taken += _weight(entry)
        self._worker.put(entry, _weight(entry))

    def close(self, timeout: float) -> None:
        """Write what is queued, for as long as `timeout` allows."""
        self._worker.close(timeout)
        if left := self._taken - self._done:
            self._watch.dropped("record", left)

    def _write_all(self, entries: Sequence[Entry]) -> None:
        for commit in _commits(entries):
            self._stalls_at = time.monotonic() + STALLED_SECONDS
            self._write(commit)
            self._stalls_at = math.inf
            self._done += len(commit)
            for entry in commit:
                self._weight_done += _weight(entry)
                entry.contents = None

    def _write(self, entries: Sequence[Entry]) -> None:
        try:
            self._write_once_the_store_answers(entries)
        except Exception as fault:  # noqa: BLE001 - one bad record must not cost the others
            if len(entries) == 1:
                self._lost(fault, entries)
            else:
                self._write(entries[: len(entries) // 2])
                self._write(entries[len(entries) // 2 :])

    def _write_once_the_store_answers(self, entries: Sequence[Entry]) -> None:
        while True:
            try:
                self.bytes_written += self._archive.write(entries)
            except (DataError, IntegrityError):
                raise
            except (DBAPIError, UserError) as error:
                self._watch.store_failed("archive", error)
                self._database.doubt_schema()
                time.sleep(RETRY_SECONDS)
            else:
                return self._watch.store_worked("archive")

    def _lost(self, fault: Exception, entries: Sequence[Entry]) -> None:
        self._watch.fault("archive", fault)
        self._watch.dropped("record", len(entries))


def _commits(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    start = size = 0
    for end, entry in enumerate(entries, 1):
        size += _weight(entry)
        if end == len(entries) or end - start >= COMMIT_RECORDS or size >= COMMIT_BYTES:
            yield entries[start:end]
            start, size = end, 0


def _weight(entry: Entry) -> int:
    return entry.contents.size + BODY_OVERHEAD_BYTES if entry.contents else 0
