"""What a rule reports."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from turnguard_rules.model.edit import Fix
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import shown


class Severity(StrEnum):
    ERROR = "error"
    """The API rejects it, or it changes what an open server call depends on."""
    WARNING = "warning"
    """Accepted or contested, but likely a bug."""
    NOTE = "note"
    """A difference that healthy clients also make."""


class Source(StrEnum):
    """Whose fault it is."""

    CLIENT = "client"
    """The client built the request wrongly."""
    UPSTREAM = "upstream"
    """The API, or a gateway before it, broke a response or changed the request."""
    MODEL = "model"
    """The traffic is legal and useless, as a loop or an empty reply is."""


RANKS: dict[str, int] = {severity: rank for rank, severity in enumerate(Severity)}
"""To sort by, with the most severe first."""


class Problem(NamedTuple):
    """What is wrong, where, and what to do. It never quotes message content."""

    path: Path
    """Empty for the whole request."""
    message: str
    hint: str
    severity: Severity | None = None
    """Set where this case is milder than its rule."""
    subject: str = ""
    """The call concerned. Unlike the path, it survives a trimmed history."""
    fix: Fix | None = None
    claude_only: bool = False
    """Other vendors serve this protocol more loosely. For their models it is a note."""
    tentative: bool = False
    source: Source | None = None
    """Set where this case is not the fault of its rule's usual source."""


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    path: Path
    message: str
    hint: str
    subject: str = ""
    tentative: bool = False
    """It may be no fault of the client's, as on a probable link, so it must never block."""
    fix: Fix | None = field(default=None, repr=False, compare=False)
    source: Source = Source.CLIENT

    @property
    def is_custom(self) -> bool:
        """Whether it comes from a team's own rule. No built-in id holds a slash."""
        return "/" in self.rule

    @property
    def location(self) -> str:
        # A step can be a key of the client's, such as a parameter's name.
        return ".".join(shown(str(step)) for step in self.path) or "body"

    def as_json(self, redact: Callable[[str], str] = str) -> dict[str, str]:
        return {
            "rule": self.rule,
            "severity": self.severity.value,
            "source": self.source.value,
            "path": redact(self.location),
            "message": redact(self.message),
            "hint": redact(self.hint),
        }

    def __str__(self) -> str:
        return f"{self.rule} at {self.location}: {self.message} {self.hint}"
