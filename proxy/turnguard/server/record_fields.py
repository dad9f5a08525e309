"""Turns a finished exchange into its record."""

import re
from collections.abc import Callable, Sequence
from typing import cast

from turnguard.base.record import (
    CallRecord,
    Record,
    Timings,
    has_failed,
    is_flagged,
    is_outage,
    iso_time,
)
from turnguard.redaction import Redactor
from turnguard.server.stages import Arrival, Exchange, Headers
from turnguard_rules import Finding
from turnguard_rules.checker import UNREAD, Checked
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import Object, as_list, as_object, as_text, shown
from turnguard_rules.model.vocabulary import DIRECT_CALLER
from turnguard_rules.policy import Policy
from turnguard_rules.rejections import Rejection, Verdict, locate, verdict
from turnguard_rules.turns.link import LinkKind
from turnguard_rules.wire.route import Endpoint

# A record must stay small whatever a client or an upstream sends.
MOST_LISTED = 100
LONGEST_ERROR = 4000
# Counts, indexes and request ids differ between two sightings of one fault.
_PARTICULARS = re.compile(r"\breq_\w+|\b[0-9a-f-]{16,}\b|\b\d[\d,]*\b")
_NOT_LOCATED = Rejection(
    "unknown", (), "turnguard failed to place the API's message.", "Read it in `api_error`."
)

OnFault = Callable[[str, Exception], None]


def record_of(exchange: Exchange, policy: Policy, digest: Digest, on_fault: OnFault) -> Record:
    """`policy` is the one that block mode would apply."""
    arrival, checked, ending = exchange.arrival, exchange.judged.checked, exchange.ending
    conversation = conversation_name(arrival, checked, ending.status, digest)
    findings = [*exchange.judged.findings, *(ending.answered.findings if ending.answered else ())]
    link = checked.link if checked else UNREAD if arrival.endpoint is Endpoint.MESSAGES else None
    rejection = _rejection(exchange, on_fault)
    ours = {
        "id": arrival.id,
        "time": iso_time(arrival.began),
        "conversation": conversation,
        "status": ending.status,
        "action": exchange.decision.action,
        "outcome": ending.outcome,
        "verdict": _verdict(exchange, findings, rejection) if link else None,
        "findings": [_finding(f, conversation, arrival.redactor, digest) for f in findings],
        "rejection": rejection and rejection.as_json(arrival.redactor.text),
        "cache_miss": None,
        "edits": [e.as_json(arrival.redactor.text) for e in exchange.decision.edits[:MOST_LISTED]],
        "would_block": any(map(policy.blocks, findings)),
        "link": link and ("first" if _is_first(checked) else link.kind.value),
        "link_reason": link.reason if link else None,
        "parent": link.candidate.exchange if link and link.candidate else None,
        "timings": Timings(
            check_ms=_ms(exchange.judged.seconds),
            first_byte_ms=ending.first_byte_seconds and _ms(ending.first_byte_seconds),
            total_ms=_ms(exchange.seconds),
        ),
        "incident": None,
        "request_digest": None,
    }
    # Only what others wrote is searched: our own ids would match many a user's pattern.
    theirs = _their_words(exchange)
    masked = arrival.redactor.json({name: value for name, value in theirs.items() if value})
    record = cast(Record, ours | theirs | as_object(masked))
    if arrival.redactor.fingerprints:
        record["fingerprints"] = list(arrival.redactor.fingerprints)
    if is_flagged(record):
        record["incident"] = _incident(record, digest)
        record["request_digest"] = _request_digest(exchange, digest)
    return record


def conversation_name(
    arrival: Arrival, checked: Checked | None, status: int | None, digest: Digest
) -> str:
    if checked is None:
        return arrival.id
    if checked.link.conversation:
        return checked.link.conversation
    if (status or 0) in range(200, 300) and not checked.findings:
        return arrival.id
    # Nothing links a retry to the try before, so both take their name from how they open.
    request = checked.conversation
    opening = [message.meaning.hex() for message in request.messages[:1]]
    return digest([arrival.credential, opening, request.body.get("thread")])


def _request_digest(exchange: Exchange, digest: Digest) -> str | None:
    checked, sent = exchange.judged.checked, exchange.received.body.decoded
    if checked is None or not checked.conversation.messages:
        return digest.of_bytes(sent) if sent else None
    # Each message has its digest already, and a long history is dear to hash again.
    request = checked.conversation
    history = b"".join([message.identity or b"" for message in request.messages])
    return digest([digest.of_bytes(history), {**request.body, "messages": None}])


def _their_words(exchange: Exchange) -> Object:
    arrival, checked, ending = exchange.arrival, exchange.judged.checked, exchange.ending
    headers, request = arrival.headers, exchange.request or {}
    reply = ending.answered.reply if ending.answered else None
    message = reply.message if reply else {}
    typed = [t for t in as_list(request.get("tools")) if isinstance(t, dict) and "type" in t]
    tool_types = {as_text(tool["type"]) for tool in typed}
    container = reply.turn.container_id if reply else checked and checked.conversation.container_id
    calls = [block for block in reply.blocks if block.is_call] if reply else []
    return {
        "method": arrival.method,
        "path": arrival.redactor.url(arrival.target),
        "model": _name(arrival.model or request.get("model")),
        "tag": _name(_header(headers, "x-turnguard-tag")),
        "api_version": _name(_header(headers, "anthropic-version")),
        "betas": _header(headers, "anthropic-beta").replace(",", " ").split()[:MOST_LISTED],
        "sdk": _name(_header(headers, "user-agent")),
        "tool_versions": sorted({shown(kind) for kind in tool_types if kind})[:MOST_LISTED],
        "request_id": _name(_header(ending.headers, "request-id")),
        "stop_reason": _name(message.get("stop_reason")),
        "calls": [_call(block) for block in calls[:MOST_LISTED]],
        "open_calls": [_call(block) for block in reply.open_calls[:MOST_LISTED]] if reply else [],
        "container": _name(container),
        "usage": as_object(message.get("usage")) or None,
        # Masked before it is cut, or half a secret could stay.
        "api_error": arrival.redactor.text(ending.api_error)[:LONGEST_ERROR] or None,
        "failure": ending.failure,
    }


def _rejection(exchange: Exchange, on_fault: OnFault) -> Rejection | None:
    ending = exchange.ending
    if ending.outcome != "refused":
        return None
    request = exchange.request or exchange.received.parsed
    # A batch's findings are about the requests inside it, which the API judges later.
    findings = exchange.judged.findings if exchange.judged.checked else ()
    try:
        return locate(ending.status, ending.body, request, _not_repaired(findings, exchange))
    except Exception as fault:  # noqa: BLE001 - the record still counts
        on_fault("locate", fault)
        return _NOT_LOCATED


def _verdict(
    exchange: Exchange, findings: Sequence[Finding], rejection: Rejection | None
) -> Verdict | None:
    if exchange.decision.edits and rejection is None:
        return None  # The API took another body than the one that we judged.
    return verdict(exchange.ending.status, _not_repaired(findings, exchange), rejection)


def _not_repaired(findings: Sequence[Finding], exchange: Exchange) -> list[Finding]:
    repaired = {edit.rule for edit in exchange.decision.edits}
    return [finding for finding in findings if finding.rule not in repaired]


def _incident(record: Record, digest: Digest) -> str | None:
    """For a failure that no finding accounts for."""
    rejection, outcome = record["rejection"], record["outcome"]
    is_ours = outcome == "blocked" and not record["failure"]
    if not has_failed(record) or is_ours or (rejection and rejection["rule"]):
        return None
    if is_outage(record) and outcome != "stream_error":
        return digest([outcome, record["status"]])
    words = _PARTICULARS.sub("", record["api_error"] or "")
    # A bad key, an unknown model or an empty account is one fault, whoever meets it.
    is_general = rejection["kind"] == "account" if rejection else bool(words)
    where = None if is_general else [record["conversation"], rejection and rejection["path"]]
    return digest([outcome, record["status"], words, where])


def _is_first(checked: Checked | None) -> bool:
    if checked is None or checked.link.kind is not LinkKind.NONE or checked.link is UNREAD:
        return False
    return not checked.conversation.is_thread and not checked.conversation.last.assistant_messages


def _finding(finding: Finding, conversation: str, redactor: Redactor, digest: Digest) -> Object:
    incident = digest([conversation, finding.rule, finding.subject or finding.location])
    return {**finding.as_json(redactor.text), "incident": incident}


def _call(block: Block) -> CallRecord:
    caller = _name(block.caller.get("type")) or DIRECT_CALLER
    return CallRecord(id=shown(block.id), name=shown(block.name), type=block.type, caller=caller)


def _header(headers: Headers, name: str) -> str:
    return ",".join(headers.getall(name, ()))


def _name(value: object) -> str | None:
    return shown(value) if value and isinstance(value, str) else None


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 2)
