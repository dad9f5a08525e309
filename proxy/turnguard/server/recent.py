"""The latest turns that this process relayed, so that a follow-up costs only what it adds."""

from dataclasses import dataclass

from turnguard.server.shortcut import parse_follow_up
from turnguard_rules.conversation import Conversation
from turnguard_rules.link import Candidate, Context, Trail
from turnguard_rules.shape import Object

# Room for dozens of long agent sessions, or over a thousand short ones.
# Parsed, they take about four times this much.
MOST_BYTES = 24 << 20
# What even the shortest request counts for.
OVERHEAD_BYTES = 12 << 10
# Below this, a shortcut saves less than it costs to find.
LONG_BYTES = 64 << 10

_Key = tuple[str, Context]


@dataclass(frozen=True, slots=True)
class Remembered:
    candidate: Candidate
    request: Conversation | None
    """The request that the turn answered, if it passed its checks."""
    data: bytes
    """That request as it was sent."""

    @property
    def size(self) -> int:
        return len(self.data) + OVERHEAD_BYTES


class Recent:
    """It cannot know of a second candidate, so the store must confirm whatever is reported."""

    def __init__(self) -> None:
        self._turns: dict[_Key, Remembered] = {}
        self._bytes = 0

    def keep(self, anchor: str, context: Context, remembered: Remembered) -> None:
        key = anchor, context
        self._pop(key)
        if remembered.size > MOST_BYTES:
            return
        self._turns[key] = remembered
        self._bytes += remembered.size
        while self._bytes > MOST_BYTES:
            self._pop(next(iter(self._turns)))

    def take(self, trail: Trail) -> Remembered | None:
        """Only once: its follow-up takes its place, and a fork can ask the store."""
        return self._pop((trail.anchors[0].key, trail.context)) if trail.anchors else None

    def parse(self, data: bytes) -> Object | None:
        """A long follow-up, with its history taken from the request before. None for any other."""
        for turn in reversed(self._turns.values()) if len(data) > LONG_BYTES else ():
            # Conversations open alike, so look at what a request held near its end.
            late = slice(len(turn.data) * 7 // 8, len(turn.data) * 7 // 8 + 256)
            if turn.request and len(turn.data) > LONG_BYTES and data[late] == turn.data[late]:
                return parse_follow_up(data, turn.data, turn.request.body)
        return None

    def _pop(self, key: _Key) -> Remembered | None:
        remembered = self._turns.pop(key, None)
        self._bytes -= remembered.size if remembered else 0
        return remembered
