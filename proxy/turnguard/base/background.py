"""Output that a thread writes, so that a reader who stops reading holds nobody up."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T")

# Items that come within this time share one write.
LINGER_SECONDS = 0.01


class BackgroundWriter(Generic[T]):
    def __init__(
        self,
        write: Callable[[Sequence[T]], None],
        max_waiting: int,
        on_drop: Callable[[int], None],
    ) -> None:
        """`on_drop` is told of items that found the queue full, or whose write raised."""
        self._write, self._on_drop = write, on_drop
        self._max_waiting = max_waiting
        self._waiting = queue.SimpleQueue[T | None]()
        self._closing = threading.Event()
        # A daemon, or a blocked pipe would hang the exit too.
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def put(self, item: T) -> None:
        if self._waiting.qsize() < self._max_waiting:
            self._waiting.put(item)
        else:
            self._on_drop(1)

    def close(self, timeout: float) -> None:
        self._waiting.put(None)
        self._closing.set()
        self._thread.join(timeout)

    def _run(self) -> None:
        taken: list[T | None] = []
        while None not in taken:
            taken = [self._waiting.get()]
            self._closing.wait(LINGER_SECONDS)
            taken += [self._waiting.get() for _ in range(self._waiting.qsize())]
            batch = [item for item in taken if item is not None]
            try:
                self._write(batch)
            except Exception:  # noqa: BLE001 - later items may still get through
                self._on_drop(len(batch))
