"""What is wrong with an exchange: its findings, and a rejection that none of them accounts for."""

from turnguard.base.record import FindingRecord, Record, shown_findings
from turnguard_rules.model.finding import RANKS, Severity
from turnguard_rules.model.paths import Path, parse_path

REJECTED = "rejected"
"""Stands where a finding has its rule."""


def has_reply(record: Record) -> bool:
    return record["stop_reason"] is not None


def faults_of(record: Record) -> list[FindingRecord]:
    """A rejection comes last, in the shape of a finding. Its path may be empty."""
    rejection = record["rejection"]
    if rejection is None or rejection["rule"]:
        return record["findings"]
    rejected = FindingRecord(
        rule=REJECTED,
        severity=Severity.ERROR.value,
        source=rejection["source"],
        subject="",
        path=rejection["path"] or "",
        # The API's words are given beside it.
        message=rejection["cause"].removesuffix(f" The API said: {record['api_error']}"),
        hint=rejection["hint"],
        incident=record["incident"] or "",
    )
    return [*record["findings"], rejected]


def shown_faults(record: Record) -> list[FindingRecord]:
    """Without the notes that cannot matter."""
    return shown_findings(record) + faults_of(record)[len(record["findings"]) :]


def leading_fault(record: Record) -> FindingRecord | None:
    """The one to open on. None if there is none, or if it would hide how the exchange failed."""
    faults, rejection = faults_of(record), record["rejection"]
    if rejection and rejection["kind"] != "unknown":
        named = [fault for fault in faults if fault["rule"] == (rejection["rule"] or REJECTED)]
        faults = [fault for fault in named if fault["path"] == rejection["path"]] or named
    elif record["outcome"] not in ("answered", "blocked"):
        # A failure has no incident of its own where a finding about the response accounts for it.
        is_explained = record["incident"] is None
        about_response = [f for f in faults if is_explained and path_of(f)[:1] == ("response",)]
        faults = about_response or [f for f in faults if f["severity"] == Severity.ERROR]
    return gravest(faults)


def gravest(faults: list[FindingRecord]) -> FindingRecord | None:
    return min(faults, key=lambda fault: RANKS[fault["severity"]], default=None)


def path_of(fault: FindingRecord | None) -> Path:
    return parse_path(fault["path"]) if fault and fault["path"] else ()
