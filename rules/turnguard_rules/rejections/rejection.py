"""The explanation of a rejected request, and whether it confirms the findings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from turnguard_rules.model.finding import Finding, Severity, Source
from turnguard_rules.model.paths import Path, dotted

Kind = Literal["request", "account", "unknown"]
Verdict = Literal["confirmed", "contradicted", "unexplained"]

# This allows a few lines. Without a limit, a cause could quote a gateway's whole error page.
MAX_TEXT_LENGTH = 1000


@dataclass(frozen=True, slots=True)
class Rejection:
    """Why a request was rejected. Its text is redacted and truncated only by `as_json`."""

    kind: Kind
    path: Path
    """The path in the request as it was sent. Empty if the fault has no single location."""
    cause: str
    hint: str
    finding: Finding | None = None
    """The finding that explains the API's message."""
    source: Source = Source.CLIENT

    def as_json(self, redact: Callable[[str], str] = str) -> dict[str, str | None]:
        def fit(text: str) -> str:
            # Redact before truncating, or half of a secret could remain.
            line = " ".join(redact(text).split())
            return line if len(line) <= MAX_TEXT_LENGTH else line[: MAX_TEXT_LENGTH - 1] + "…"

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
