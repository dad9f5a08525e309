"""Sorts a record's faults into issues. An issue is what one change of code would fix."""

import re
from hashlib import sha256
from typing import NamedTuple

import orjson

from turnguard.base.record import FindingRecord, Record, is_outage
from turnguard_rules.model.paths import field_at, parse_path

# These stand in place of a rule's id, for faults that no rule found.
REJECTED, OUTAGE, BROKE_OFF, BLOCKED = "rejected", "outage", "broke-off", "blocked"
CACHE_MISS = "cache-miss"
KINDS = (REJECTED, OUTAGE, BROKE_OFF, BLOCKED, CACHE_MISS)

_WORD = re.compile(r"[\w-]+")
# Counts, indexes and ids differ between two occurrences of one fault.
_VARIES = re.compile(r"\d|^(\w*toolu|call|msg|req|file|container|thread)_|_[a-z]*[A-Z]")


class IssueKey(NamedTuple):
    issue: str
    """The issue's id. It is the same in every store."""
    rule: str
    subject: str
    source: str
    severity: str


def faults_by_issue(record: Record) -> dict[str, IssueKey]:
    found = [finding_fault(record, finding) for finding in record["findings"]]
    found += failure_fault(record), cache_fault(record)
    return {fault.issue: fault for fault in found if fault}


def finding_fault(record: Record, finding: FindingRecord) -> IssueKey | None:
    """Returns the finding's issue. A note has none, unless the API refused the request for it."""
    rule, rejection = finding["rule"], record["rejection"]
    severity = "error" if rejection and rejection["rule"] == rule else finding["severity"]
    if severity == "note":
        return None
    return _fault(record, rule, finding["subject"], finding["source"], severity)


def failure_fault(record: Record) -> IssueKey | None:
    """Returns the issue of a failure that no finding explains, or None."""
    if not record["incident"]:
        return None
    outcome, rejection = record["outcome"], record["rejection"]
    words = [word for word in _WORD.findall(record["api_error"] or "") if not _VARIES.search(word)]
    if rejection:
        field = field_at(parse_path(rejection["path"])) if rejection["path"] else ""
        return _fault(record, REJECTED, field, rejection["source"], "error", words)
    if is_outage(record):
        subject = str(record["status"]) if outcome == "refused" else outcome.replace("_", " ")
        return _fault(record, OUTAGE, subject, "upstream", "error")
    if outcome == "broke_off":
        return _fault(record, BROKE_OFF, "", "upstream", "error")
    rule = BLOCKED if outcome == "blocked" else REJECTED
    return _fault(record, rule, str(record["status"]), "client", "error", words)


def cache_fault(record: Record) -> IssueKey | None:
    miss = record["cache_miss"]
    return _fault(record, CACHE_MISS, miss["cause"], "client", "warning") if miss else None


def _fault(
    record: Record, rule: str, subject: str, source: str, severity: str, *words: list[str]
) -> IssueKey:
    """`words` come from the API's error message, and tell apart two refusals of one field."""
    issue = sha256(orjson.dumps([record["tag"], rule, subject, source, *words])).hexdigest()[:12]
    return IssueKey(issue, rule, subject.replace("\0", " "), source, severity)
