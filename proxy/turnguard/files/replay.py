"""Checks recorded requests in order, linking each to the responses before it."""

import json
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, NamedTuple

import orjson

from turnguard.files.line_history import LineHistory
from turnguard.files.recorded import Headers, Recorded
from turnguard.files.text import MOST_CHARACTERS
from turnguard.redaction import Redactor, SecretMemory
from turnguard_rules import RULES, Finding
from turnguard_rules.checker import Checked, Checker, Request, Session
from turnguard_rules.checks.rule import Needs
from turnguard_rules.engine import by_severity, raise_any
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.paths import parse_path
from turnguard_rules.model.shape import Json, Object, as_object, as_text
from turnguard_rules.policy import Policy, RuleAction
from turnguard_rules.turns.memory_index import MemoryIndex
from turnguard_rules.wire import bedrock, sse
from turnguard_rules.wire.assembler import Assembler
from turnguard_rules.wire.body import Unreadable, parse_body, parse_value
from turnguard_rules.wire.errors import error_message

if TYPE_CHECKING:
    from turnguard_rules.rejections import Rejection

# Keeps a log of any length in bounded memory. A request links to one of the last few
# thousand responses.
MOST_ANCHORS = 20_000

_NOT_SAVED = Unreadable(
    "the file does not hold it", "Record the traffic again, with its request bodies."
)
# An export holds no secret and no unreadable body, so what these found is carried over.
_LOST_TO_REDACTION = [id for id, r in RULES.items() if r.needs & (Needs.SCAN | Needs.UNREADABLE)]


class Replayed(NamedTuple):
    """Nothing here is redacted yet."""

    checker: Checker
    request: Request
    checked: Checked
    response: Json
    findings: list[Finding]
    error: str | None
    """The API's words, if it answered with an error of any kind."""
    rejection: "Rejection | None"
    learn_secrets: Callable[[], Redactor]

    @property
    def redactor(self) -> Redactor:
        """It masks what is a secret anywhere in this request, or before it in the file."""
        return self.learn_secrets()


class Replay:
    def __init__(
        self, policy: Policy, redactor: Redactor, secrets: SecretMemory, recorded: Recorded
    ) -> None:
        """`recorded` is the first request, which says what kind of file this is."""
        off: dict[str, RuleAction] = dict.fromkeys(recorded.rules_off, "off")
        rules = [*RULES.values(), *recorded.more_rules]
        checker = Checker(replace(policy, rules={**off, **policy.rules}), rules=rules)
        self._session = Session(checker, MemoryIndex(MOST_ANCHORS))
        self._redactor, self._secrets = redactor, secrets

    def check(self, recorded: Recorded) -> Replayed:
        session, status = self._session, recorded.status
        redactor, body = self._redactor.for_request(recorded.headers), _read_request(recorded)
        request = Request(
            body,
            credential=session.checker.digest(redactor.caller),
            time=recorded.time or time.time(),
            messages_only=recorded.messages_only,
            scan=redactor.find,
            headers=ApiHeaders.read(recorded.headers) if recorded.headers else None,
            model=recorded.route.model if recorded.route else "",
        )
        checked = session.check(request)
        is_readable = not isinstance(body, Unreadable)
        findings = checked.findings if is_readable or not recorded.findings else []
        faults = checked.faults

        response, stream = _read_response(recorded)
        is_whole = stream.complete if stream else as_object(response).get("stop_reason")
        if is_readable and status in (200, None) and is_whole:
            answered = session.answer(checked, response, stream.unread if stream else set())
            findings, faults = findings + answered.findings, faults + answered.faults
        raise_any(faults)
        carried = [f for f in _carried(recorded) if session.checker.policy.runs(f.rule)]
        findings = by_severity(map(recorded.judge, findings + carried))
        error = error_message(status, response) or ("" if (status or 0) >= 400 else None)
        rejection = None if error is None else _locate(status, response, body, findings)
        messages = checked.conversation.messages
        learn = cache(
            partial(self._secrets.learn, redactor, [""], request.fields, messages, response)
        )
        # A later request may repeat a secret of this one. A session has none, and is large.
        if recorded.kind != "session":
            learn()
        return Replayed(
            session.checker, request, checked, response, findings, error, rejection, learn
        )


def _locate(
    status: int | None, response: Json, body: Object | Unreadable, findings: list[Finding]
) -> "Rejection | None":
    # Here, since its tables are slow to load and most files hold no error.
    from turnguard_rules.rejections import locate

    return locate(status, response, body, findings)


def _read_request(recorded: Recorded) -> Object | Unreadable:
    body = recorded.body
    if body is None:
        return _NOT_SAVED
    if isinstance(body, str | bytes):
        return parse_body(_bytes(body, recorded.headers))
    if isinstance(recorded.source, LineHistory):
        # Its values may be written back, and the proxy's parser rounds large integers.
        return parse_value(body)
    # Through the proxy's parser, which is stricter than the file's.
    return parse_body(json.dumps(body, default=str, skipkeys=True).encode(), with_position=False)


def _read_response(recorded: Recorded) -> tuple[Json, Assembler | None]:
    if not isinstance(recorded.response, str | bytes):
        return recorded.response, None
    data = _bytes(recorded.response, recorded.response_headers)
    with suppress(orjson.JSONDecodeError):
        return orjson.loads(data), None
    if (recorded.status or 0) >= 400:
        return data.decode(errors="replace"), None
    is_binary = ("content-type", bedrock.CONTENT_TYPE) in recorded.response_headers
    stream = Assembler(bedrock.CONTENT_TYPE if is_binary else sse.CONTENT_TYPE)
    # Recorders often trim the blank line that ends the last event.
    stream.feed(data if is_binary else data + b"\n\n")
    return stream.error or stream.message(), stream


def _bytes(payload: str | bytes, headers: Headers) -> bytes:
    if isinstance(payload, str):
        return payload.encode(errors="surrogatepass")
    if not (encodings := [value for name, value in headers if name == "content-encoding"]):
        return payload
    # Here, since it loads aiohttp.
    from turnguard.base.codings import Decoder, TooLargeError, UndecodableError

    # Some recorders decode the body and keep the header.
    with suppress(UndecodableError, TooLargeError):
        return Decoder(encodings).decode(payload, lambda size: size <= MOST_CHARACTERS)
    return payload


def _carried(recorded: Recorded) -> list[Finding]:
    found = map(as_object, recorded.findings)
    return [_finding(record) for record in found if record.get("rule") in _LOST_TO_REDACTION]


def _finding(record: Json) -> Finding:
    path, message, hint = (as_text(record.get(key)) for key in ("path", "message", "hint"))
    return Finding(record["rule"], RULES[record["rule"]].severity, parse_path(path), message, hint)
