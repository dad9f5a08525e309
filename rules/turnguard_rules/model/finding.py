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
    """The API rejects the request, or the request changes what an open server call depends on."""
    WARNING = "warning"
    """Accepted or contested, but likely a bug."""
    NOTE = "note"
    """A difference that healthy clients also make."""


class Source(StrEnum):
    """The party that is at fault."""

    CLIENT = "client"
    """The client built the request wrongly."""
    UPSTREAM = "upstream"
    """The API, or a gateway before it, broke a response or changed the request."""
    MODEL = "model"
    """The traffic is valid but useless, as a loop or an empty reply is."""


RANKS: dict[str, int] = {severity: rank for rank, severity in enumerate(Severity)}
"""The sort key of each severity, most severe first."""


class Problem(NamedTuple):
    """What is wrong, where, and what to do. It never quotes message content."""

    path: Path
    """Empty for the whole request."""
    message: str
    hint: str
    severity: Severity | None = None
    """Overrides the rule's severity with a milder one."""
    subject: str = ""
    """The id or name of what is at fault. Unlike the path, it survives a trimmed history."""
    fix: Fix | None = None
    claude_only: bool = False
    """True to report only a note for other vendors' models, whose servers are more lenient."""
    tentative: bool = False
    source: Source | None = None
    """Overrides the rule's source."""


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    path: Path
    message: str
    hint: str
    subject: str = ""
    tentative: bool = False
    """True if the finding is uncertain, as on a probable link. Such a finding never blocks."""
    fix: Fix | None = field(default=None, repr=False, compare=False)
    source: Source = Source.CLIENT

    @property
    def is_custom(self) -> bool:
        """Whether the finding comes from a custom rule. No built-in id contains a slash."""
        return "/" in self.rule

    @property
    def location(self) -> str:
        # A step of the path can be text from the client, such as a parameter's name.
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
