"""The cache of what was worked out about the parts of a request that clients send again."""

import random
import threading
from array import array
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")

DEFAULT_BYTES = 128 << 20
# What a key, a small value and their places in the cache take.
ENTRY_BYTES = 170


class Cache:
    """A table with a bound in bytes, which threads may share.

    It evicts at random. Conversations take turns, so evicting the least recently used entry would
    always evict the one that is needed next, and nothing would hit once the bound was passed.
    A hit also needs no bookkeeping this way, and a long history is hundreds of hits.
    """

    def __init__(
        self, max_bytes: int = DEFAULT_BYTES, on_evict: Callable[[Any], None] | None = None
    ) -> None:
        self._values: dict[Hashable, Any] = {}
        self._keys: list[Hashable] = []
        self._sizes = array("Q")
        self._room = max_bytes
        self._on_evict = on_evict
        self._random = random.Random(0)
        self._lock = threading.Lock()
        self.get = self._values.get

    def put(self, key: Hashable, value: object, size: int = 0) -> None:
        """`size` is what the value takes beyond ENTRY_BYTES. An existing entry is kept."""
        self.put_all([(key, value, size)])

    def put_all(self, entries: Iterable[tuple[Hashable, object, int]]) -> None:
        with self._lock:
            for key, value, size in entries:
                if key not in self._values:
                    self._values[key] = value
                    self._keys.append(key)
                    self._sizes.append(size + ENTRY_BYTES)
                    self._room -= size + ENTRY_BYTES
            while self._room < 0:
                self._evict(self._random.randrange(len(self._keys)))

    def memo(self, key: Hashable, compute: Callable[[], T], size: int = 0) -> T:
        value: T | None = self.get(key)
        if value is None:
            self.put(key, value := compute(), size)
        return value

    def _evict(self, index: int) -> None:
        key = self._keys[index]
        del self._values[key]
        self._room += self._sizes[index]
        self._keys[index], self._sizes[index] = self._keys[-1], self._sizes[-1]
        del self._keys[-1], self._sizes[-1]
        if self._on_evict:
            self._on_evict(key)
