"""The store of turns, as a request sees it: it answers quickly, and it never raises."""

import asyncio
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from turnguard.base.errors import release_frames
from turnguard.store.callbacks import StoreCallbacks
from turnguard.store.database import Database, Driver
from turnguard.store.own_turns import NotHeldError, OwnTurns
from turnguard.store.replicas import announce
from turnguard.store.threads import StoreThreads
from turnguard.store.turns import Saved, Turns
from turnguard_rules.turns.link import NO_STORE, Candidate, Context, Link, LinkKind, LinkQuery, link
from turnguard_rules.turns.memory_index import MemoryIndex, distinct

# Turns that a failing store did not take are kept in memory, up to about 30 MB of them.
MAX_ANCHORS, MAX_UNWRITTEN = 20_000, 10_000
# Turns that leave nothing open wait this long, so that they share a commit.
LINGER_SECONDS = 0.1
RETRY_SECONDS = 1


class TurnIndex:
    def __init__(
        self, database: Database, watch: StoreCallbacks, fingerprint: str, max_wait: float
    ) -> None:
        """`fingerprint` stands for the digest key."""
        self._database = database
        self.is_shared = database.file is None
        self._watch = watch
        self._fingerprint = fingerprint
        self._turns = Turns(database)
        # Separate threads, so that lookups go on while a save waits for a lock.
        self._reads = StoreThreads(database, max_wait)
        self._writes = StoreThreads(database, max_wait)
        self._pending: list[Saved] = []
        self._loop = asyncio.get_running_loop()
        self._is_closed = False
        self._timer: asyncio.TimerHandle | None = None
        self._unwritten = MemoryIndex(MAX_ANCHORS)
        self._recent = MemoryIndex(MAX_ANCHORS)
        self._unwritten_lock = threading.Lock()
        self._own = OwnTurns()
        # Replicas write to PostgreSQL all the time, so a lookup can never be answered from memory.
        if not self.is_shared:
            self._writes.submit(lambda db: self._own.begin(self._turns.anchor_numbers(db)))

    async def link(self, link_query: LinkQuery) -> Link:
        try:
            return link(link_query, self._own.lookup)
        except NotHeldError:
            asked = self._reads.submit(lambda db: link(link_query, partial(self._lookup, db)))
        try:
            found = await self._reads.result(asked)
        except Exception as error:  # noqa: BLE001 - whatever the store does, traffic flows
            self._watch.store_failed("lookup", error)
            release_frames(error)
            # This keeps the conversation whole. The store may hold another candidate, though.
            guess = link(link_query, self._recent.lookup)
            kind = LinkKind.PROBABLE if guess.candidate else LinkKind.NONE
            return guess._replace(kind=kind, reason=NO_STORE)
        finally:
            asked.cancel()
        self._watch.store_worked("lookup")
        return found

    async def save(self, candidate: Candidate, anchors: Mapping[str, Context]) -> None:
        self._own.save(candidate, anchors)
        self._recent.save(candidate, anchors)
        with self._unwritten_lock:
            self._unwritten.save(candidate, anchors)
            self._pending.append((candidate, anchors))
        # Only the turn can tell what an open call depends on, so it must outlive a crash.
        if candidate.turn.open_calls or candidate.turn.container_id or self.is_shared:
            try:
                await self._writes.result(self._write_pending())
            except Exception as error:  # noqa: BLE001 - as above
                self._watch.store_failed("save", error)
                release_frames(error)
        else:
            self._write_in(LINGER_SECONDS)

    def forget(self) -> None:
        """Drops the turns in memory, after the store has lost or pruned some of its own."""
        self._database.reopen_if_replaced()
        self._own.forget()
        self._recent = MemoryIndex(MAX_ANCHORS)

    async def probe(self) -> None:
        """Try a write, which also tells the other replicas which key this one uses."""
        asked = self._writes.submit(lambda db: announce(self._database, db, self._fingerprint))
        try:
            mismatch = await self._writes.result(asked)
        except Exception as error:  # noqa: BLE001 - as above
            self._watch.store_failed("save", error)
        else:
            self._watch.store_worked("save", "lookup")
            self._watch.compared_keys(mismatch)

    def close(self, timeout: float) -> None:
        self._write_pending()
        self._writes.close(timeout / 2)
        self._reads.close(timeout / 2)
        self._is_closed = True

    def _lookup(self, driver: Driver, anchor: str, context: Context | None) -> Sequence[Candidate]:
        # Memory first: a turn leaves it only once it is in the store.
        with self._unwritten_lock:
            unwritten = self._unwritten.lookup(anchor, context)
        return distinct([*unwritten, *self._turns.lookup(driver, anchor, context)])

    def _write_in(self, seconds: float) -> None:
        self._timer = self._timer or self._loop.call_later(seconds, self._write_pending)

    def _write_pending(self) -> Future[None]:
        if self._timer:
            self._timer.cancel()
        with self._unwritten_lock:
            batch, self._pending, self._timer = self._pending, [], None
        if self._is_closed or not batch:
            (done := Future[None]()).set_result(None)
            return done
        written = self._writes.submit(partial(self._turns.save, batch=batch))
        written.add_done_callback(partial(self._after_write, batch))
        return written

    def _after_write(self, batch: list[Saved], written: Future[None]) -> None:
        if (error := written.exception()) is None:
            self._watch.store_worked("save")
            with self._unwritten_lock:
                for saved in batch:
                    self._unwritten.forget(*saved)
            return
        self._watch.store_failed("save", error)
        with self._unwritten_lock:
            waiting = batch + self._pending
            self._pending = waiting[-MAX_UNWRITTEN:]
        if len(waiting) > MAX_UNWRITTEN:
            self._watch.dropped("turn", len(waiting) - MAX_UNWRITTEN)
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._write_in, RETRY_SECONDS)
