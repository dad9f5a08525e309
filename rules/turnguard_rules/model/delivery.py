"""Transport facts about a response, such as stream errors, that its message does not show."""

from collections.abc import Sequence, Set
from enum import Enum, auto
from typing import NamedTuple


class ViolationKind(Enum):
    """A way in which a stream can break the API's event grammar."""

    DAMAGED_FRAME = auto()
    NOT_JSON = auto()
    FOREIGN_EVENT = auto()
    NO_NAME = auto()
    WRONG_NAME = auto()
    NO_START = auto()
    SECOND_START = auto()
    NO_CONTENT_LIST = auto()
    NO_USAGE = auto()
    NO_INDEX = auto()
    INDEX_SKIPPED = auto()
    INDEX_REUSED = auto()
    START_WITHOUT_TEXT = auto()
    DELTA_WITHOUT_BLOCK = auto()
    DELTA_AFTER_STOP = auto()
    DELTA_OF_WRONG_TYPE = auto()
    DELTA_WITHOUT_TEXT = auto()
    SECOND_SIGNATURE = auto()
    STOP_WITHOUT_BLOCK = auto()
    NOT_CLOSED = auto()
    BLOCK_AFTER_REASON = auto()
    REASON_ERASED = auto()
    AFTER_THE_END = auto()
    NO_BLANK_LINE = auto()


# After these violations, clients may assemble different content than turnguard does.
_LOSES_CONTENT = frozenset(
    {
        ViolationKind.NOT_JSON,
        ViolationKind.SECOND_START,
        ViolationKind.NO_INDEX,
        ViolationKind.INDEX_REUSED,
        ViolationKind.DELTA_WITHOUT_BLOCK,
        ViolationKind.DELTA_OF_WRONG_TYPE,
        ViolationKind.DELTA_WITHOUT_TEXT,
    }
)


class Violation(NamedTuple):
    kind: ViolationKind
    number: int
    """The event's position in the stream, counted from 1."""
    event: str
    block_index: int | None = None
    """The block's index, as the stream gave it."""
    place: int | None = None
    """The block's index in the assembled `content`."""


class Truncation(Enum):
    """How a response stopped before its end."""

    ENDED_EARLY = auto()
    CONNECTION_BROKE = auto()


class Delivery(NamedTuple):
    unread: Set[int] = frozenset()
    """The indexes in `content` of blocks that got deltas of an unknown type."""
    violations: Sequence[Violation] = ()
    """The first violation of each kind."""
    cut: Truncation | None = None
    open_block: int | None = None
    """The index in `content` of the block that was still streaming when the response stopped."""
    wrong_form: str = ""
    """A description of the body, if it is not the message or stream that was asked for."""

    @property
    def is_reliable(self) -> bool:
        """Whether the response is complete, and every client would assemble the same message."""
        is_damaged = any(violation.kind in _LOSES_CONTENT for violation in self.violations)
        return not (self.cut or self.wrong_form or is_damaged)


INTACT = Delivery()
