"""Feeds recorded requests to the pipeline in order, so each links to the responses before it."""

import json
from contextlib import suppress
from dataclasses import replace

import orjson

from turnguard.config.settings import Settings
from turnguard.files.line_history import LineHistory
from turnguard.files.recorded import Headers, RecordedRequest
from turnguard.files.text import MAX_CHARACTERS
from turnguard.pipeline.custom.pages import CUSTOM_PAGES
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.local import FinishedExchange, LocalPipeline
from turnguard.pipeline.response import Response
from turnguard.redaction import SecretMemory
from turnguard_rules import RULES, Finding
from turnguard_rules.checks.rule import Needs
from turnguard_rules.engine import by_severity
from turnguard_rules.model.finding import Severity, Source
from turnguard_rules.model.paths import parse_path, value_at
from turnguard_rules.model.shape import Json, as_object, as_text
from turnguard_rules.policy import RuleAction
from turnguard_rules.wire import bedrock, sse
from turnguard_rules.wire.body import Unreadable, parse_body, parse_value
from turnguard_rules.wire.route import Endpoint, Route

_NOT_SAVED = Unreadable(
    "the file does not hold it", "Record the traffic again, with its request bodies."
)
# An export lacks secrets, unreadable bodies and events, so the findings of rules that need those
# are copied from its record.
_NOT_EXPORTED = Needs.SCAN | Needs.UNREADABLE | Needs.WIRE
# By default an export holds a note in place of an image's bytes.
_READ_MEDIA = ("media-invalid", "image-too-large")
_COMPARE_ECHOES = ("thinking-changed", "assistant-content-changed")


class Replay:
    def __init__(
        self, settings: Settings, key: bytes, secrets: SecretMemory, recorded: RecordedRequest
    ) -> None:
        """Sets up the rules for the kind of file that `recorded`, its first request, is from."""
        off: dict[str, RuleAction] = dict.fromkeys(recorded.rules_off, "off")
        settings = replace(settings.in_block_mode(), rule={**off, **settings.rule})
        rules = [*RULES.values(), *recorded.more_rules]
        self._pipeline = LocalPipeline(settings, _raise, rules, key, secrets)

    def check(self, recorded: RecordedRequest) -> FinishedExchange:
        pipeline, note = self._pipeline, recorded.note
        if note and note.is_repaired:
            recorded = replace(recorded, status=None, response=None)
        route = Route(Endpoint.MESSAGES, recorded.route.model if recorded.route else "")
        exchange = pipeline.begin("POST", "/v1/messages", recorded.headers, route)
        exchange.began = recorded.time or exchange.began
        exchange.messages_only = recorded.messages_only
        self._read_request(exchange, recorded)
        pipeline.review(exchange)
        _read_response(exchange.response, recorded)
        is_readable = not isinstance(exchange.body, Unreadable)
        if is_readable:
            pipeline.remember(exchange)

        found = exchange.findings if is_readable or not recorded.findings else []
        found = [f for f in found if not _may_be_our_mask(f, recorded)]
        copied = _recorded_findings(recorded, exchange)
        exchange.findings = by_severity(map(recorded.downgrade, [*found, *copied]))
        finished = FinishedExchange(pipeline, exchange)
        if note and (moved := note.moved):
            finished.rejection = moved
        # A later request may repeat this request's secrets. A session has no later request, and is
        # slow to scan.
        if recorded.kind != "session":
            finished.redactor = pipeline.learn_secrets(exchange)
        return finished

    def _read_request(self, exchange: Exchange, recorded: RecordedRequest) -> None:
        pipeline, body = self._pipeline, recorded.body
        if body is None:
            pipeline.take(exchange, _NOT_SAVED)
        elif isinstance(body, str | bytes):
            pipeline.read(exchange, _bytes(body, recorded.headers))
        elif isinstance(recorded.source, LineHistory):
            # These values may be written back, and the proxy's parser would round large integers.
            pipeline.take(exchange, parse_value(body))
        else:
            # Use the proxy's parser, which is stricter than the file reader.
            pipeline.read(exchange, json.dumps(body, default=str, skipkeys=True).encode())
            if isinstance(exchange.body, Unreadable):
                pipeline.take(exchange, parse_body(exchange.data, with_position=False))


def _raise(_: str, fault: Exception) -> None:
    """Re-raises a fault: no traffic is at stake, and a skipped rule would look like a pass."""
    raise fault


def _read_response(response: Response, recorded: RecordedRequest) -> None:
    status, given = recorded.status, recorded.response
    response.begin(status or (200 if given is not None else None), recorded.response_headers)
    if not isinstance(given, str | bytes):
        return _take(response, given)
    data = _bytes(given, recorded.response_headers)
    with suppress(orjson.JSONDecodeError):
        return _take(response, orjson.loads(data))
    if (status or 0) >= 400:
        return response.take(data.decode(errors="replace"))
    is_binary = ("content-type", bedrock.CONTENT_TYPE) in recorded.response_headers
    response.begin(response.status, recorded.response_headers, sse.CONTENT_TYPE)
    # Recorders often trim the blank line that ends the last event.
    return response.feed(data if is_binary else data + b"\n\n", last=True)


def _take(response: Response, value: Json) -> None:
    response.take(value)
    # For an interrupted reply, an export holds only the part that had arrived.
    if not as_object(value).get("stop_reason"):
        response.message = None


def _bytes(payload: str | bytes, headers: Headers) -> bytes:
    if isinstance(payload, str):
        return payload.encode(errors="surrogatepass")
    if not (encodings := [value for name, value in headers if name == "content-encoding"]):
        return payload
    # Imported late, since the module loads aiohttp.
    from turnguard.base.codings import Decoder, TooLargeError, UndecodableError

    # Some recorders decode the body and keep the header.
    with suppress(UndecodableError, TooLargeError):
        return Decoder(encodings).decode(payload, lambda size: size <= MAX_CHARACTERS)
    return payload


def _recorded_findings(recorded: RecordedRequest, exchange: Exchange) -> list[Finding]:
    found = ((as_text(each.get("rule")), each) for each in map(as_object, recorded.findings))
    return [
        _finding(record)
        for rule, record in found
        if exchange.policy.runs(rule) and _cannot_be_redone(rule, exchange)
    ]


def _may_be_our_mask(finding: Finding, recorded: RecordedRequest) -> bool:
    """Returns whether a changed echo may be only our masking, which the proxy did not report."""
    if not recorded.is_export or finding.rule not in _COMPARE_ECHOES:
        return False
    if any(as_object(record).get("rule") == finding.rule for record in recorded.findings):
        return False
    return "[redacted:" in json.dumps(value_at(recorded.body, finding.path[:2]), default=str)


def _cannot_be_redone(rule: str, exchange: Exchange) -> bool:
    if rule in _READ_MEDIA and exchange.checked:
        return not any(media.is_inline for media in exchange.checked.conversation.media)
    if "/" in rule:
        return rule not in CUSTOM_PAGES
    return rule in RULES and bool(RULES[rule].needs & _NOT_EXPORTED)


def _finding(record: Json) -> Finding:
    path, message, hint = (as_text(record.get(key)) for key in ("path", "message", "hint"))
    severity = next((s for s in Severity if s == record.get("severity")), Severity.WARNING)
    source = next((s for s in Source if s == record.get("source")), Source.CLIENT)
    return Finding(record["rule"], severity, parse_path(path), message, hint, source=source)
