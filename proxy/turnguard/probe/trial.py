"""Compares what the rules say about one request with how the API answers it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self

from turnguard_rules import Finding, Severity
from turnguard_rules.model.shape import Object

Outcome = Literal["accepted", "rejected", "failed"]


@dataclass(frozen=True, slots=True)
class ProbeResponse:
    outcome: Outcome
    """Only a 400 is a rejection. A rate limit or an outage says nothing about the request."""
    status: int | None = None
    error: str | None = None
    request_id: str | None = None
    message: Object = field(default_factory=dict)

    def __str__(self) -> str:
        return " ".join(str(part) for part in (self.status, self.error) if part)


Send = Callable[[Object], ProbeResponse]

CONTROL = "control"

Verdict = Literal["agrees", "disagrees", "inconclusive"]


@dataclass(frozen=True, slots=True)
class Trial:
    """The result for one request. Its fields are part of the documented JSON report."""

    kind: str
    case: str
    verdict: Verdict
    reason: str | None = None
    """The reason for an inconclusive verdict."""
    rule: str | None = None
    """The most severe of `rules`."""
    severity: str | None = None
    rules: list[str] = field(default_factory=list)
    answer: Outcome | None = None
    """None if the request was not sent."""
    status: int | None = None
    api_error: str | None = None
    request_id: str | None = None

    @classmethod
    def unsent(cls, kind: str, case: str, reason: str) -> Self:
        return cls(kind, case, "inconclusive", reason)

    @classmethod
    def skipped(cls, kind: str, case: str) -> Self:
        """Skips a trial whose control failed, since a 400 would then prove nothing."""
        return cls.unsent(kind, case, "not sent, as the control did not pass")

    @classmethod
    def judged(
        cls, kind: str, case: str, findings: Sequence[Finding], answer: ProbeResponse
    ) -> Self:
        worst = findings[0] if findings else None
        is_error = worst is not None and worst.severity is Severity.ERROR
        verdict: Verdict = "agrees" if is_error == (answer.outcome == "rejected") else "disagrees"
        reason = None
        if case == CONTROL and answer.outcome != "accepted":
            verdict, reason = "inconclusive", "the correct request was not accepted"
        elif answer.outcome == "failed":
            verdict, reason = "inconclusive", "the API neither accepted nor rejected it"
        return cls(
            kind,
            case,
            verdict,
            reason,
            rule=worst.rule if worst else None,
            severity=worst.severity.value if worst else None,
            rules=list(dict.fromkeys(finding.rule for finding in findings)),
            answer=answer.outcome,
            status=answer.status,
            api_error=answer.error,
            request_id=answer.request_id,
        )
