"""Work that can wait until its request is over. In batches, it takes a fraction of the time."""

import threading
import time
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

# Threads that take turns cost twice the CPU, and slow live requests. So a worker waits for a
# lull, in which the process uses under this share of a core.
LULL_SHARE = 0.25
# It waits at most this many times its linger, and hurries once this much is waiting.
MOST_LINGERS = 40
MOST_ITEMS, MOST_BYTES = 128, 32 << 20


class BatchWorker(Generic[T]):
    """One thread, which outlives whatever its work raises."""

    def __init__(
        self,
        work: Callable[[Sequence[T]], None],
        on_fault: Callable[[Exception, Sequence[T]], None],
        linger_seconds: float,
    ) -> None:
        self._work = work
        self._on_fault = on_fault
        self._linger_seconds = linger_seconds
        self._waiting: list[T] = []
        self._taken = self._done = self._wanted = self._bytes = 0
        self._changed = threading.Condition()
        self._closing = False
        # A daemon, or a hung disk or pipe would hang the exit too.
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def backlog(self) -> int:
        return self._taken - self._done

    @property
    def is_hurried(self) -> bool:
        return self._wanted > self._done

    def put(self, item: T, size: int = 0) -> None:
        with self._changed:
            self._waiting.append(item)
            self._taken += 1
            self._bytes += size
            if is_full := len(self._waiting) >= MOST_ITEMS or self._bytes > MOST_BYTES:
                self._wanted = self._taken
            if is_full or len(self._waiting) == 1:
                self._changed.notify_all()

    def flush(self, timeout: float) -> None:
        """Hurry what has been put so far, and wait for it."""
        with self._changed:
            self._wanted = wanted = self._taken
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._done >= wanted, timeout)

    def close(self, timeout: float) -> None:
        self._closing = True
        self.flush(timeout)

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                self._work(batch)
            except Exception as fault:  # noqa: BLE001 - later batches still count
                self._on_fault(fault, batch)
            with self._changed:
                self._done += len(batch)
                self._changed.notify_all()
            batch.clear()  # Or its items would stay in memory until the next one.

    def _next_batch(self) -> list[T]:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing)
            for _ in range(MOST_LINGERS):
                used = time.process_time()
                if self._changed.wait_for(self._is_due, self._linger_seconds):
                    break
                if time.process_time() - used < LULL_SHARE * self._linger_seconds:
                    break
            batch, self._waiting, self._bytes = self._waiting, [], 0
            return batch

    def _is_due(self) -> bool:
        return self._closing or self.is_hurried
