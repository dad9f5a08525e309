"""What a finished exchange gives to its record, as plain data that another process can take."""

from collections.abc import Sequence
from dataclasses import dataclass

from xxhash import xxh3_128_digest

from turnguard.base.record import CallRecord, Timings, iso_time
from turnguard.pipeline.answer import conversation_name
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.response import MAX_TEXT_LENGTH, Headers, header
from turnguard.pipeline.subjects import subject_at
from turnguard_rules import Finding
from turnguard_rules.checker import UNREAD, Checked
from turnguard_rules.model.message import Block
from turnguard_rules.model.provenance import Provenance
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text, shown
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.vocabulary import DIRECT_CALLER
from turnguard_rules.repairs.engine import AppliedFix
from turnguard_rules.turns.echo import unchanged_blocks
from turnguard_rules.turns.link import LinkKind
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint

# A record must stay small whatever a client or an upstream sends.
MAX_LISTED = 100


@dataclass(slots=True)
class RecordDraft:
    """Nothing in it is redacted."""

    own: Object
    """The fields of the record that turnguard chose."""
    quoted: Object
    """The fields that hold the words of others, and so must be masked."""
    began: float
    endpoint: Endpoint | None
    headers: Headers
    credential: str
    findings: Sequence[Finding]
    subjects: Sequence[str]
    """What each finding is about."""
    edits: Sequence[AppliedFix]
    rejection_status: int | None
    provenance: Provenance | None
    error: bytes
    """The body of the upstream's refusal, as JSON."""
    cached_before: tuple[int, float] | None
    """How many tokens the prior response left in this credential's prompt cache, and when."""
    first_usage: Json
    """The usage that a stream began with."""


def draft_of(exchange: Exchange) -> RecordDraft:
    checked, response, refusal = exchange.checked, exchange.response, exchange.refusal
    link = checked.link if checked else UNREAD if exchange.endpoint is Endpoint.MESSAGES else None
    outcome, failure = response.ending()
    if refusal:
        outcome = "blocked" if refusal.is_block else "no_answer"
        failure = None if refusal.is_finding else refusal.message
    findings = exchange.all_findings
    blocking = list(filter(exchange.policy.in_block_mode().blocks, findings)) if findings else []
    first_byte = exchange.first_byte_seconds
    own = {
        "id": exchange.id,
        "time": iso_time(exchange.began),
        "conversation": conversation_name(exchange),
        "status": refusal.status if refusal else response.status,
        "action": exchange.action,
        "outcome": outcome,
        "would_block": bool(blocking),
        "would_block_built_in": any(not finding.is_custom for finding in blocking),
        "link": link and ("first" if _is_first(checked) else link.kind.value),
        "link_reason": link.reason if link else None,
        "parent": link.candidate.exchange if link and link.candidate else None,
        "timings": Timings(
            check_ms=_ms(exchange.check_seconds),
            first_byte_ms=first_byte and _ms(first_byte),
            total_ms=_ms(exchange.total_seconds),
        ),
        "request_digest": None if exchange.is_healthy else _request_digest(exchange),
    }
    rejection_status = None if refusal else response.rejection_status
    error = response.error_text() if rejection_status else b""
    # Another credential may well have another cache.
    prior = link.candidate.turn if link and link.candidate and not link.foreign else None
    return RecordDraft(
        own,
        _quoted(exchange) | {"failure": failure},
        exchange.began,
        exchange.endpoint,
        exchange.headers,
        exchange.credential,
        findings,
        [subject_at(exchange, finding.path, finding.subject) for finding in findings],
        exchange.edits[:MAX_LISTED],
        rejection_status,
        _provenance(exchange) if rejection_status else None,
        error if len(error) <= 2 * MAX_TEXT_LENGTH else b"",
        (prior.cached_tokens, prior.time) if prior and prior.time else None,
        response.stream.first_usage if response.stream else None,
    )


def _provenance(exchange: Exchange) -> Provenance | None:
    if (checked := exchange.checked) is None:
        return None
    request, prior = checked.conversation, checked.link.exact_turn
    is_partial = request.messages_only or request.is_thread or isinstance(exchange.body, Unreadable)
    is_verbatim = not is_partial and exchange.edited is None
    return Provenance(is_verbatim, unchanged_blocks(request, prior) if prior else {})


def _quoted(exchange: Exchange) -> Object:
    headers, checked, fields = exchange.headers, exchange.checked, _fields(exchange)
    reply = exchange.answered.reply if exchange.answered else None
    message = reply.message if reply else {}
    typed = [t for t in as_list(fields.get("tools")) if isinstance(t, dict) and "type" in t]
    tool_types = {as_text(tool["type"]) for tool in typed}
    container = reply.turn.container_id if reply else checked and checked.conversation.container_id
    calls = [block for block in reply.blocks if block.is_call] if reply else []
    return {
        "method": exchange.method,
        "path": exchange.target,
        "model": _name((exchange.route and exchange.route.model) or fields.get("model")),
        "tag": _name(header(headers, "x-turnguard-tag")),
        "release": _name(header(headers, "x-turnguard-release")),
        "api_version": _name(header(headers, "anthropic-version")),
        "betas": header(headers, "anthropic-beta").replace(",", " ").split()[:MAX_LISTED],
        "sdk": _name(header(headers, "user-agent")),
        "tool_versions": sorted({shown(kind) for kind in tool_types if kind})[:MAX_LISTED],
        "request_id": _name(header(exchange.response.headers, "request-id")),
        "stop_reason": _name(message.get("stop_reason")),
        "calls": [_call(block) for block in calls[:MAX_LISTED]],
        "open_calls": [_call(block) for block in reply.open_calls[:MAX_LISTED]] if reply else [],
        "container": _name(container),
        "usage": as_object(message.get("usage")) or None,
        "api_error": exchange.response.api_error,
    }


def _fields(exchange: Exchange) -> Object:
    if isinstance(exchange.body, Unreadable):
        return exchange.body.sanitized
    return exchange.body.fields if isinstance(exchange.body, SplitBody) else {}


def _request_digest(exchange: Exchange) -> str | None:
    data = exchange.data
    return exchange.checker.digest.of_bytes(xxh3_128_digest(data)) if data else None


def _is_first(checked: Checked | None) -> bool:
    if checked is None or checked.link.kind is not LinkKind.NONE or checked.link is UNREAD:
        return False
    return not checked.conversation.is_thread and not checked.conversation.last.assistant_messages


def _call(block: Block) -> CallRecord:
    caller = _name(block.caller.get("type")) or DIRECT_CALLER
    return CallRecord(id=shown(block.id), name=shown(block.name), type=block.type, caller=caller)


def _name(value: object) -> str | None:
    return shown(value) if value and isinstance(value, str) else None


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 2)
