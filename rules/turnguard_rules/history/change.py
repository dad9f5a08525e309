"""One difference between two requests."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Literal

from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Json

Op = Literal["added", "removed", "edited", "moved"]


class ChangedPart(IntEnum):
    """What was changed, ordered by how often such a change breaks a conversation."""

    PAIR = auto()
    """A call that lost its result, or a result that lost its call."""
    MESSAGES = auto()
    CALL = auto()
    RESULT = auto()
    BLOCK = auto()
    TOOLS = auto()
    SYSTEM = auto()
    THINKING = auto()
    SETTING = auto()
    UNREAD = auto()
    """What the model does not see, such as the messages before a compaction block."""


@dataclass(frozen=True, slots=True)
class Change:
    op: Op
    path: Path
    """The path in the later request, or in the earlier request for something removed."""
    summary: str
    """A clause that may name ids and settings, but never quotes content."""
    part: ChangedPart
    old: Json = None
    new: Json = None
    calls: frozenset[str] = frozenset()
    """The ids of the calls that the change affects."""

    @property
    def field(self) -> str:
        return str(self.path[0])

    @property
    def location(self) -> str:
        return dotted(self.path)

    @property
    def edits_prompt(self) -> bool:
        """Whether the change alters what the model reads."""
        return self.part < ChangedPart.SETTING

    def as_json(self) -> dict[str, str]:
        return {"op": self.op, "path": self.location, "summary": self.summary}
