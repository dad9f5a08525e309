"""Turns a draft into its record: explains a rejection, masks secrets and names incidents."""

import re
from collections.abc import Callable
from typing import cast

from turnguard.base.record import Record, has_failed, is_flagged, is_outage
from turnguard.pipeline.draft import RecordDraft
from turnguard.pipeline.steps import OnFault
from turnguard.redaction import Redactor
from turnguard_rules import Finding
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.rejections import Rejection, Verdict, locate, verdict
from turnguard_rules.wire.body import json_or_none
from turnguard_rules.wire.route import Endpoint

MAX_ERROR_LENGTH = 4000

# Counts, indexes and request ids differ between two sightings of one fault.
_PARTICULARS = re.compile(r"\breq_\w+|\b[0-9a-f-]{16,}\b|\b\d[\d,]*\b")
_NOT_LOCATED = Rejection(
    "unknown", (), "turnguard failed to place the API's message.", "Read it in `api_error`."
)


def rejection_of(
    draft: RecordDraft, request: Callable[[], Object], on_fault: OnFault
) -> Rejection | None:
    """`request` gives the request's body. It is called only if the API refused that."""
    if draft.rejection_status is None:
        return None
    # A batch's findings are about the requests inside it, which the API judges later.
    findings = _put_to_the_api(draft) if draft.endpoint is Endpoint.MESSAGES else []
    try:
        error = json_or_none(draft.error) or draft.quoted["api_error"]
        return locate(draft.rejection_status, error, request(), findings, draft.provenance)
    except Exception as fault:  # noqa: BLE001 - the record still counts
        on_fault("locate", fault)
        return _NOT_LOCATED


def record_of(
    draft: RecordDraft, rejection: Rejection | None, redactor: Redactor, digest: Digest
) -> Record:
    conversation = draft.own["conversation"]
    judged = {
        "verdict": _verdict(draft, rejection),
        "findings": [
            _finding(finding, conversation, redactor, digest) | {"subject": redactor.text(subject)}
            for finding, subject in zip(draft.findings, draft.subjects, strict=True)
        ],
        "rejection": rejection and rejection.as_json(redactor.text),
        "cache_miss": None,
        "edits": [edit.as_json(redactor.text) for edit in draft.edits],
        "incident": None,
    }
    record = cast(Record, draft.own | judged | _masked(draft.quoted, redactor))
    if redactor.fingerprints:
        record["fingerprints"] = list(redactor.fingerprints)
    if is_flagged(record):
        record["incident"] = _incident(record, digest)
    else:
        record["request_digest"] = None
    return record


def _masked(quoted: Object, redactor: Redactor) -> Object:
    """Only the words of others are searched, as our own ids would match many a user's pattern."""
    quoted = quoted | {
        "path": redactor.url(quoted["path"]),
        # It is masked before it is cut, or half a secret could stay.
        "api_error": redactor.text(quoted["api_error"])[:MAX_ERROR_LENGTH] or None,
    }
    return quoted | as_object(redactor.json({name: v for name, v in quoted.items() if v}))


def _verdict(draft: RecordDraft, rejection: Rejection | None) -> Verdict | None:
    # If the API took a repaired body, it never judged the one that was checked.
    if not draft.own["link"] or (draft.edits and rejection is None):
        return None
    # A gateway may send its 200 before it has asked the API, so an error after it proves nothing.
    status = None if draft.own["outcome"] == "stream_error" else draft.own["status"]
    return verdict(status, _put_to_the_api(draft), rejection)


def _put_to_the_api(draft: RecordDraft) -> list[Finding]:
    """The findings that the API can confirm: those of built-in rules that were not repaired."""
    repaired = {edit.rule for edit in draft.edits}
    return [f for f in draft.findings if f.rule not in repaired and not f.is_custom]


def _finding(finding: Finding, conversation: str, redactor: Redactor, digest: Digest) -> Object:
    incident = digest([conversation, finding.rule, finding.subject or finding.location])
    return {**finding.as_json(redactor.text), "incident": incident}


def _incident(record: Record, digest: Digest) -> str | None:
    """The incident of a failure that no finding accounts for."""
    rejection, outcome = record["rejection"], record["outcome"]
    is_ours = outcome == "blocked" and not record["failure"]
    if not has_failed(record) or is_ours or (rejection and rejection["rule"]):
        return None
    if outcome == "broke_off" and any(
        f["rule"] == "response-incomplete" for f in record["findings"]
    ):
        return None
    if is_outage(record) and outcome != "stream_error":
        return digest([outcome, record["status"], record["tag"]])
    words = _PARTICULARS.sub("", record["api_error"] or "")
    # A bad key, an unknown model or an empty account is one fault, whichever conversation meets it.
    is_general = rejection["kind"] == "account" if rejection else bool(words)
    where = (
        record["tag"] if is_general else [record["conversation"], rejection and rejection["path"]]
    )
    return digest([outcome, record["status"], words, where])
