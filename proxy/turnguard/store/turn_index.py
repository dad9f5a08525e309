"""The store of turns, as a request sees it: it answers quickly, and it never raises."""

import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from functools import partial

from turnguard.store.database import Database, Driver
from turnguard.store.own_turns import NotHeldError, OwnTurns
from turnguard.store.replicas import announce
from turnguard.store.threads import StoreThreads
from turnguard.store.turns import Saved, Turns
from turnguard.store.watch import Watch
from turnguard_rules.turns.link import Candidate, Context, Link, LinkKind, Trail, link
from turnguard_rules.turns.memory_index import MemoryIndex, distinct

# Turns that a failing store did not take are kept in memory, up to about 30 MB of them.
MOST_UNWRITTEN_ANCHORS = 20_000


class TurnIndex:
    def __init__(self, database: Database, watch: Watch, fingerprint: str, patience: float) -> None:
        """`fingerprint` stands for the digest key."""
        self._database = database
        self._watch = watch
        self._fingerprint = fingerprint
        self._turns = Turns(database)
        # Apart, so that lookups go on while a save waits for a lock.
        self._reads = StoreThreads(database, patience)
        self._writes = StoreThreads(database, patience)
        self._lingering: list[Saved] = []
        self._latest_write = Future[None]()
        self._latest_write.set_result(None)
        self._unwritten = MemoryIndex(MOST_UNWRITTEN_ANCHORS)
        self._unwritten_lock = threading.Lock()
        self._own = OwnTurns()
        # Replicas write to PostgreSQL all the time, so memory can never speak for it.
        if database.file:
            self._writes.submit(lambda db: self._own.begin(self._turns.anchor_numbers(db)))

    async def link(self, trail: Trail) -> Link:
        try:
            return link(trail, self._own.lookup)
        except NotHeldError:
            asked = self._reads.submit(lambda db: link(trail, partial(self._lookup, db)))
        try:
            found = await self._reads.result(asked)
        except Exception as error:  # noqa: BLE001 - whatever the store does, traffic flows
            self._watch.store_failed("lookup", error)
            return Link(LinkKind.NONE, "the store did not answer")
        finally:
            asked.cancel()
        self._watch.store_worked("lookup")
        return found

    async def save(self, candidate: Candidate, anchors: Mapping[str, Context]) -> None:
        self._own.save(candidate, anchors)
        with self._unwritten_lock:
            self._unwritten.save(candidate, anchors)
            self._lingering.append((candidate, anchors))
        # Only the turn can tell what an open call depends on, so it must outlive a crash.
        if candidate.turn.open_calls or candidate.turn.container_id or not self._database.file:
            try:
                await self._writes.result(self.write_lingering())
            except Exception as error:  # noqa: BLE001 - as above
                self._watch.store_failed("save", error)

    def write_lingering(self) -> Future[None]:
        """Turns that leave nothing open wait for this, so that they share a commit.

        Gives the write that holds the latest turn, which another thread may have begun.
        """
        # Submitted under the lock, so that turns reach the store in their order.
        with self._unwritten_lock:
            if not (batch := self._lingering):
                return self._latest_write
            self._lingering = []
            written = self._writes.submit(partial(self._turns.save, batch=batch))
            self._latest_write = written
        written.add_done_callback(partial(self._after_write, batch))
        return written

    def forget(self) -> None:
        """The store has lost turns, which memory must not outlive."""
        self._own.forget()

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
        self.write_lingering()
        self._writes.close(timeout / 2)
        self._reads.close(timeout / 2)

    def _lookup(self, driver: Driver, anchor: str, context: Context | None) -> Sequence[Candidate]:
        # Memory first: a turn leaves it only once it is in the store.
        with self._unwritten_lock:
            unwritten = self._unwritten.lookup(anchor, context)
        return distinct([*unwritten, *self._turns.lookup(driver, anchor, context)])

    def _after_write(self, batch: Sequence[Saved], written: Future[None]) -> None:
        if error := written.exception():
            self._watch.store_failed("save", error)
            self._watch.dropped("turn", len(batch))
            return
        self._watch.store_worked("save")
        with self._unwritten_lock:
            for saved in batch:
                self._unwritten.forget(*saved)
