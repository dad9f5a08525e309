"""Answers a lookup from memory, where that is known to be what the store would answer.

That holds for an anchor that was new to the store when this process first saved a turn under it.
"""

from collections.abc import Iterable, Mapping, Sequence

from turnguard.store.turns import anchor_number
from turnguard_rules.turns.link import Candidate, Context
from turnguard_rules.turns.memory_index import MemoryIndex

# The latest few thousand turns.
MAX_ANCHORS = 10_000
# A bit for each anchor ever seen. Two that share a bit only cost a trip to the store.
SEEN_BYTES = 8 << 20


class NotHeldError(Exception):
    """Memory cannot answer the lookup, so the store must be asked."""


class OwnTurns:
    def __init__(self) -> None:
        self._seen = bytearray(SEEN_BYTES)
        self._knows_the_store = False
        self._held = MemoryIndex(MAX_ANCHORS)

    def begin(self, stored_anchors: Iterable[int]) -> None:
        for number in stored_anchors:
            self._see(number)
        self._knows_the_store = True

    def save(self, candidate: Candidate, anchors: Mapping[str, Context]) -> None:
        held, knows_the_store = self._held, self._knows_the_store
        whole = {
            anchor: context
            for anchor, context in anchors.items()
            if held.lookup(anchor, None) or (self._see(anchor_number(anchor)) and knows_the_store)
        }
        held.save(candidate, whole)

    def lookup(self, anchor: str, context: Context | None) -> Sequence[Candidate]:
        if found := self._held.lookup(anchor, context):
            return found
        raise NotHeldError

    def forget(self) -> None:
        self._held = MemoryIndex(MAX_ANCHORS)

    def _see(self, number: int) -> bool:
        """Marks an anchor as seen, and returns whether it was new."""
        place, bit = (number >> 3) % SEEN_BYTES, 1 << (number & 7)
        is_new = not self._seen[place] & bit
        self._seen[place] |= bit
        return is_new
