"""Recognises the start of a history that was sent before, without looking at each message.

The bytes of the list of messages are taken in chunks of a fixed size. The cache holds the messages
that end in each chunk, under a hash of the list up to that chunk's end. Hashing is over ten times
as fast as finding where each message ends.
"""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence, Set
from itertools import accumulate, chain
from typing import Any, NamedTuple

from xxhash import xxh3_128

from turnguard_rules.model.cache import Cache
from turnguard_rules.model.facts import Facts

# A smaller chunk takes more lookups, and a larger one leaves more messages after the last chunk.
CHUNK_BYTES = 32 << 10
# A chunk's own lists, and each message's place in them. A message's facts are counted in its own
# entry, with a third to spare for those that a chunk keeps alive after their eviction.
LISTS_BYTES, MESSAGE_BYTES = 500, 80

_NAME = b'"messages"'
_BEFORE_LIST = re.compile(_NAME + rb"\s*:\s*(?=\[)")
_BEFORE_ITEM = re.compile(rb"\s*[\[,]\s*")


class _Chunk(NamedTuple):
    keys: list[bytes]
    facts: list[Facts]
    ids: frozenset[str]
    ends: "array[int]"
    """Where each message ends, in bytes from the start of the list."""


class KnownPrefix:
    """The leading messages of the first list in `data` that is named `messages`.

    That list may be nested in another field, so the caller must check that it is the request's.
    """

    def __init__(self, data: bytes, cache: Cache, seed: int = 0) -> None:
        self.keys: list[bytes] = []
        self.facts: list[Facts] = []
        self._ids: list[frozenset[str]] = []
        self._ends = array("Q")
        self._data, self._cache = data, cache
        opening = _BEFORE_LIST.match(data, max(data.find(_NAME), 0))
        self._start = opening.end() if opening else len(data)
        self._chunk_keys = _chunk_keys(memoryview(data)[self._start :], seed)
        self._missing = next(self._chunk_keys, None)
        while self._missing and (chunk := cache.get(self._missing[0])):
            self.keys += chunk.keys
            self.facts += chunk.facts
            self._ids.append(chunk.ids)
            self._ends += chunk.ends
            self._missing = next(self._chunk_keys, None)

    def text(self, index: int) -> memoryview:
        start = self._item_after(self._ends[index - 1] if index else 0)
        return memoryview(self._data)[start : self._start + self._ends[index]]

    def mentions_any(self, ids: Set[str]) -> bool:
        return not all(map(ids.isdisjoint, self._ids))

    def replaced_by(self, item: bytes) -> bytes:
        """Returns the body with one item in place of all the known messages."""
        view = memoryview(self._data)
        return b"".join([view[: self._start], b"[", item, view[self._start + self._ends[-1] :]])

    def save(
        self, texts: Sequence[Any], keys: list[bytes], facts: list[Facts], new: Set[int]
    ) -> None:
        """Caches further chunks. `texts` follow the prefix, and the rest is of all messages.

        It stops after a chunk that has no new message. A history whose start changes on
        every turn would otherwise fill the cache with chunks that are never sent again.
        """
        known = len(self.keys)
        start = self._item_after(self._ends[-1] if known else 0)
        if not (self._missing and start and len(texts) > 1):
            return
        # Every JSON writer puts the same bytes between all the items of a list.
        first_end = start + len(texts[0]) - self._start
        gap = self._data[self._start + first_end : self._item_after(first_end) or 0]
        ends = array("Q", accumulate([len(gap) + len(t) for t in texts[1:]], initial=first_end))
        first = 0
        for key, chunk_end in chain([self._missing], self._chunk_keys):
            stop = bisect_left(ends, chunk_end)
            text = gap.join([*texts[first:stop], b""])
            if stop == len(texts) or not (gap and self._data.startswith(text, start)):
                return
            held = slice(known + first, known + stop)
            self._put(key, keys[held], facts[held], ends[first:stop])
            if new.isdisjoint(range(held.start, held.stop + 1)):
                return
            first, start = stop, start + len(text)

    def _put(self, key: bytes, keys: list[bytes], facts: list[Facts], ends: "array[int]") -> None:
        ids = frozenset([id for each in facts for id in each.ids])
        size = LISTS_BYTES + MESSAGE_BYTES * max(len(keys), len(ids))
        self._cache.put(key, _Chunk(keys, facts, ids, ends), size)

    def _item_after(self, end: int) -> int | None:
        separator = _BEFORE_ITEM.match(self._data, self._start + end)
        return separator.end() if separator else None


def _chunk_keys(items: memoryview, seed: int) -> Iterator[tuple[bytes, int]]:
    """Yields the key of each whole chunk, and where the chunk ends."""
    running = xxh3_128(seed=seed)
    for end in range(CHUNK_BYTES, len(items) + 1, CHUNK_BYTES):
        running.update(items[end - CHUNK_BYTES : end])
        yield b"chunk" + running.digest(), end
