"""One budget for all the bytes that are held in order to be checked."""

import threading

# Two requests of the largest size. Parsed, they take about three times this much.
BUDGET_BYTES = 512 << 20
# Smaller bodies are not counted, so a few huge uploads cannot leave them unchecked.
FREE_BYTES = 256 << 10


class Budget:
    def __init__(self, total: int = BUDGET_BYTES) -> None:
        self.left = total
        self.lock = threading.Lock()


class Lease:
    """One body's share of the budget, until its `with` block ends."""

    __slots__ = ("_budget", "_granted", "_released")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._granted = FREE_BYTES
        self._released = False

    def covers(self, size: int) -> bool:
        """Grow to `size` bytes, if the budget allows."""
        if size <= self._granted:
            return True
        with self._budget.lock:
            # A thread may still be decoding for a client that has left.
            if self._released or size - self._granted > self._budget.left:
                return False
            self._budget.left -= size - self._granted
            self._granted = size
        return True

    def __enter__(self) -> "Lease":
        return self

    def __exit__(self, *_: object) -> None:
        with self._budget.lock:
            self._budget.left += self._granted - FREE_BYTES
            self._granted, self._released = FREE_BYTES, True
