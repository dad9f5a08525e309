"""Lists an exchange's faults: its findings, and any rejection that no finding explains."""

from turnguard.base.record import FindingRecord, Record, shown_findings
from turnguard_rules.model.finding import RANKS, Severity
from turnguard_rules.model.paths import Path, parse_path

REJECTED = "rejected"
"""This is the `rule` of a rejection that is presented as a finding."""


def has_reply(record: Record) -> bool:
    return record["stop_reason"] is not None


def faults_of(record: Record) -> list[FindingRecord]:
    """Returns the findings, then any unexplained rejection as a finding. Its path may be empty."""
    rejection = record["rejection"]
    if rejection is None or rejection["rule"]:
        return record["findings"]
    rejected = FindingRecord(
        rule=REJECTED,
        severity=Severity.ERROR.value,
        source=rejection["source"],
        subject="",
        path=rejection["path"] or "",
        # The API's message is displayed separately.
        message=rejection["cause"].removesuffix(f" The API said: {record['api_error']}"),
        hint=rejection["hint"],
        incident=record["incident"] or "",
    )
    return [*record["findings"], rejected]


def shown_faults(record: Record) -> list[FindingRecord]:
    """Returns the faults, without the notes that are not worth showing."""
    return shown_findings(record) + faults_of(record)[len(record["findings"]) :]


def leading_fault(record: Record) -> FindingRecord | None:
    """Returns the fault to show first, or None if any would hide how the exchange failed."""
    faults, rejection = faults_of(record), record["rejection"]
    if rejection and rejection["kind"] != "unknown":
        named = [fault for fault in faults if fault["rule"] == (rejection["rule"] or REJECTED)]
        faults = [fault for fault in named if fault["path"] == rejection["path"]] or named
    elif record["outcome"] not in ("answered", "blocked"):
        # A failure has no incident of its own when a finding about the response explains it.
        is_explained = record["incident"] is None
        about_response = [f for f in faults if is_explained and path_of(f)[:1] == ("response",)]
        faults = about_response or [f for f in faults if f["severity"] == Severity.ERROR]
    return most_severe(faults)


def most_severe(faults: list[FindingRecord]) -> FindingRecord | None:
    return min(faults, key=lambda fault: RANKS[fault["severity"]], default=None)


def path_of(fault: FindingRecord | None) -> Path:
    return parse_path(fault["path"]) if fault and fault["path"] else ()
