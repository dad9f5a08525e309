"""The recorder's thread that writes to the store, behind a bounded queue."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from functools import partial

from sqlalchemy.exc import DataError, DBAPIError, IntegrityError

from turnguard.base.errors import UserError
from turnguard.base.record import is_flagged, timestamp
from turnguard.store.archive import Archive, Entry
from turnguard.store.callbacks import RecorderCallbacks
from turnguard.store.counts import Counts
from turnguard.store.database import Database
from turnguard.store.janitor import Janitor
from turnguard.store.late_secrets import LateSecrets, RecordedEntry
from turnguard.store.losses import Loss, save_loss

# While the store is down, bodies are dropped first, then healthy records, and flagged records last.
# A record that is dropped here is still counted.
MAX_BODY_BYTES = 64 << 20
MAX_HEALTHY_RECORDS, MAX_RECORDS = 10_000, 20_000
# The memory for an exchange's headers and parsed objects, and for each entry in its message list.
BODY_OVERHEAD_BYTES, MESSAGE_BYTES = 8 << 10, 8
# One commit for many records costs far less than one each.
LINGER_SECONDS = 0.25
# Small enough that the proxy never waits long behind a commit when it saves a turn.
COMMIT_RECORDS, COMMIT_BYTES = 200, 1 << 20
RETRY_SECONDS = 1


class Writer:
    def __init__(self, database: Database, janitor: Janitor, replies: RecorderCallbacks) -> None:
        self._database, self._janitor, self._replies = database, janitor, replies
        self._archive = Archive(database, partial(replies.fault, "redaction"))
        self._lock = threading.Lock()
        self._waiting = deque[Entry]()
        self._held = list[RecordedEntry]()
        self._late_secrets = LateSecrets(database)
        self._bytes = 0
        self._dropped, self._dropped_times = Counts(), list[float]()
        self._proxy_loss: Loss | None = None
        self._has_failed = False
        self._closing = threading.Event()
        # The thread is a daemon, or a hung store would hang the exit too.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, entry: Entry) -> None:
        most = MAX_RECORDS if is_flagged(entry.record) else MAX_HEALTHY_RECORDS
        with self._lock:
            if len(self._waiting) + len(self._held) >= most:
                self._dropped.add(entry.record)
                times = [*self._dropped_times, timestamp(entry.record)]
                self._dropped_times = [min(times), max(times)]
                self._replies.send("dropped", "record")
                self._replies.send("written", 1, None)
                return
            if self._bytes + _size(entry) > MAX_BODY_BYTES:
                entry.contents, entry.contents_lost = None, "dropped"
                self._replies.send("dropped", "body")
            if isinstance(entry, RecordedEntry) and entry.awaits_parent:
                self._held.append(entry)
            else:
                self._waiting.append(entry)
            self._bytes += _size(entry)

    def note(self, loss: Loss) -> None:
        """Queues a loss that the proxy reports."""
        self._proxy_loss = loss

    def close(self, timeout: float) -> bool:
        """Writes what is queued. Returns False if that took longer than `timeout`."""
        self._janitor.interrupt()
        self._closing.set()
        self._thread.join(timeout)
        return not self._thread.is_alive()

    def _run(self) -> None:
        self._janitor.start()
        while True:
            is_last = self._closing.wait(LINGER_SECONDS)
            self._release_held()
            while self._waiting or self._proxy_loss or self._dropped_times:
                self._commit_next()
                self._release_held()
                if not self._closing.is_set():
                    self._janitor.tick(is_idle=False)
            if is_last and self._held:
                time.sleep(LINGER_SECONDS)
            elif is_last:
                self._janitor.stop()
                return
            else:
                self._janitor.tick(is_idle=True)

    def _release_held(self) -> None:
        """Queues the entries that no longer wait for their parent's fingerprints."""
        with self._lock:
            held = self._held.copy()
        if not held:
            return
        size = sum(map(_size, held))
        try:
            self._late_secrets.release(held)
        except (DBAPIError, UserError) as error:
            self._after_failure(error)
        with self._lock:
            self._bytes -= size - sum(map(_size, held))
            self._waiting.extend(entry for entry in self._held if not entry.awaits_parent)
            self._held = [entry for entry in self._held if entry.awaits_parent]

    def _commit_next(self) -> None:
        batch, size = list[Entry](), 0
        with self._lock:
            while self._waiting and len(batch) < COMMIT_RECORDS and size < COMMIT_BYTES:
                batch.append(self._waiting.popleft())
                size += _size(batch[-1])
            dropped, self._dropped = self._dropped, Counts()
            times, self._dropped_times = self._dropped_times, []
        loss, self._proxy_loss = self._proxy_loss, None
        losses = [loss, Loss("records", *times) if times else None]
        self._write(batch, dropped, [each for each in losses if each])
        self._janitor.has_written(size)
        with self._lock:
            self._bytes -= size
        self._replies.send("written", len(batch), loss)

    def _write(self, batch: Sequence[Entry], dropped: Counts, losses: Sequence[Loss]) -> None:
        try:
            self._write_with_retries(batch, dropped, losses)
        except Exception as fault:  # noqa: BLE001 - one bad record must not cost the others
            self._replies.fault("archive", fault)
            if len(batch) > 1:
                self._write(batch[: len(batch) // 2], dropped, losses)
                self._write(batch[len(batch) // 2 :], Counts(), ())
            elif batch:
                self._replies.send("dropped", "record")
                # The dropped records' counts were in the failed write, so they may be missing too.
                times = [timestamp(batch[0].record), *(t for loss in losses for t in loss[1:])]
                self._write((), Counts(), [Loss("uncounted", min(times), max(times))])

    def _write_with_retries(
        self, batch: Sequence[Entry], dropped: Counts, losses: Sequence[Loss]
    ) -> None:
        while True:
            try:
                self._write_now(batch, dropped, losses)
            except (DataError, IntegrityError):
                raise
            except (DBAPIError, UserError) as error:
                self._after_failure(error)
            else:
                if self._has_failed:
                    self._has_failed = False
                    self._replies.send("store_worked", "archive")
                return

    def _after_failure(self, error: Exception) -> None:
        self._has_failed = True
        self._replies.store_failed("archive", error)
        self._database.recheck_schema()
        time.sleep(RETRY_SECONDS)
        self._janitor.after_failure()
        with self._lock:
            # The other replica could not store a parent either.
            for entry in self._held:
                entry.held_since = time.monotonic()

    def _write_now(self, batch: Sequence[Entry], dropped: Counts, losses: Sequence[Loss]) -> None:
        for loss in losses:
            with self._database.writing() as connection:
                save_loss(connection, loss)
        if batch:
            self._late_secrets.before_writing(batch)
            self._archive.write(batch, dropped)
            self._late_secrets.after_writing(batch)
        else:
            with self._database.writing() as connection:
                dropped.write(connection)


def _size(entry: Entry) -> int:
    if (contents := entry.contents) is None:
        return 0
    return (
        contents.size + BODY_OVERHEAD_BYTES + MESSAGE_BYTES * len(contents.request.messages or ())
    )
