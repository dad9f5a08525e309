"""A refusal in the user's terms, and what it says of our findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from turnguard_rules.model.finding import Finding, Severity, Source
from turnguard_rules.model.paths import Path, dotted

Kind = Literal["request", "account", "unknown"]
Verdict = Literal["confirmed", "contradicted", "unexplained"]

# A few lines. A gateway's whole error page can be quoted in a cause.
LONGEST_TEXT = 1000


@dataclass(frozen=True, slots=True)
class Rejection:
    """Not yet redacted, and so not yet cut."""

    kind: Kind
    path: Path
    """Into the request as it was sent. Empty if the fault has no one place."""
    cause: str
    hint: str
    finding: Finding | None = None
    """The one that accounts for the API's message."""
    source: Source = Source.CLIENT

    def as_json(self, redact: Callable[[str], str] = str) -> dict[str, str | None]:
        def fit(text: str) -> str:
            # Masked before it is cut, or half a secret could stay.
            line = " ".join(redact(text).split())
            return line if len(line) <= LONGEST_TEXT else line[: LONGEST_TEXT - 1] + "…"

        return {
            "kind": self.kind,
            "path": fit(dotted(self.path)) or None,
            "rule": self.finding.rule if self.finding else None,
            "source": self.source.value,
            "cause": fit(self.cause),
            "hint": fit(self.hint),
        }


def verdict(
    status: int | None, findings: Sequence[Finding], rejection: Rejection | None
) -> Verdict | None:
    has_error = any(f.severity is Severity.ERROR and not f.is_custom for f in findings)
    if rejection is None:
        return "contradicted" if has_error and 200 <= (status or 0) < 300 else None
    if rejection.kind == "account":
        return None
    is_confirmed = rejection.finding or (has_error and rejection.kind == "unknown")
    return "confirmed" if is_confirmed else "unexplained"
