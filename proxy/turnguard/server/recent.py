"""The latest turns that this process relayed, so that a follow-up costs only what it adds."""

from dataclasses import dataclass

from turnguard_rules.conversation import Conversation
from turnguard_rules.link import Candidate, Context, Trail

# Room for dozens of long agent sessions. Parsed, they take about three times this much.
MOST_BYTES = 32 << 20
MOST_TURNS = 256

_Key = tuple[str, Context]


@dataclass(frozen=True, slots=True)
class Remembered:
    candidate: Candidate
    request: Conversation | None
    """The request that the turn answered, if it passed its checks."""
    size: int


class Recent:
    """It cannot know of a second candidate, so the store must confirm whatever is reported."""

    def __init__(self) -> None:
        self._turns: dict[_Key, Remembered] = {}
        self._bytes = 0

    def keep(self, key: _Key, remembered: Remembered) -> None:
        # Two turns under one key are a tie, which the store settles.
        if self._pop(key) or remembered.size > MOST_BYTES:
            return
        self._turns[key] = remembered
        self._bytes += remembered.size
        while self._bytes > MOST_BYTES or len(self._turns) > MOST_TURNS:
            self._pop(next(iter(self._turns)))

    def take(self, trail: Trail) -> Remembered | None:
        """Only once: its follow-up takes its place, and a fork can ask the store."""
        return self._pop((trail.anchors[0].key, trail.context)) if trail.anchors else None

    def _pop(self, key: _Key) -> Remembered | None:
        remembered = self._turns.pop(key, None)
        self._bytes -= remembered.size if remembered else 0
        return remembered
