"""Reads one HTTP exchange from a turnguard export, a vcrpy cassette or a HAR file."""

import base64
import json
from contextlib import suppress
from datetime import datetime

from turnguard.files.documents import Position
from turnguard.files.errors import Unchecked
from turnguard.files.recorded import Headers, InDocument, RecordedRequest
from turnguard.files.rejection_notes import RejectionNote
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.wire import bedrock
from turnguard_rules.wire.endpoints import match, other_api
from turnguard_rules.wire.route import Endpoint


def read(value: Json, position: Position, where: Path) -> RecordedRequest | Unchecked | None:
    exchange = as_object(value)
    route = match(*_target(exchange))
    if route is None:
        api = other_api(*_target(exchange))
        return Unchecked(api) if api else None
    if route.endpoint is not Endpoint.MESSAGES:
        return None
    request, response = exchange["request"], as_object(exchange.get("response"))
    place, body = _body(request)
    if route.model and body is not None and not route.holds(as_object(_parsed(body))):
        return Unchecked(other_api(*_target(exchange)) or route.model)
    record = as_object(exchange.get("record", exchange))
    status = response.get("status", response.get("status_code", record.get("status")))
    status = as_object(status).get("code", status)
    answer, answer_headers = _answer(response)
    if record.get("action") == "blocked":
        # The answer is the proxy's own, and the API never saw the request.
        status = answer = None
    return RecordedRequest(
        source=InDocument(position, (*where, *place), is_string=isinstance(body, str)),
        body=body,
        headers=read_headers(request.get("headers")),
        route=route,
        status=status if isinstance(status, int) else None,
        response=answer,
        response_headers=answer_headers,
        note=RejectionNote.of(exchange, position, where),
        time=_time(exchange.get("startedDateTime") or record.get("time")),
        is_export="findings" in record,
        findings=as_list(record.get("findings")),
    )


def batch(value: Json) -> tuple[Path, Json] | None:
    """Returns the path and body of a recorded request that creates a batch, or else None."""
    route = match(*_target(as_object(value)))
    if route is None or route.endpoint is not Endpoint.BATCH:
        return None
    place, body = _body(value["request"])
    return place, _parsed(body)


def read_headers(value: Json) -> Headers:
    pairs = [(as_object(item).get("name"), as_object(item).get("value")) for item in as_list(value)]
    for name, values in as_object(value).items():
        pairs += [(name, one) for one in as_list(values) or [values]]
    return [(as_text(name).lower(), as_text(text)) for name, text in pairs]


def _target(exchange: Object) -> tuple[str, str]:
    request = exchange.get("request")
    if not isinstance(request, dict):
        return "", ""
    url = request.get("url") or request.get("uri") or request.get("path") or exchange.get("path")
    return as_text(request.get("method", "POST")), as_text(url)


def _body(request: Object) -> tuple[Path, Json]:
    key = next((key for key in ("postData", "parsed_body") if key in request), "body")
    inner, body = _unwrapped(request.get(key))
    return ("request", key, *inner), body


def _answer(response: Object) -> tuple[Json, Headers]:
    headers = read_headers(response.get("headers"))
    if frames := response.get("eventstream"):
        return _decoded(frames), [("content-type", bedrock.CONTENT_TYPE)]
    answers = (response.get(key) for key in ("sse", "parsed_body", "body", "content"))
    answer = next(filter(None, answers), None)
    if mime_type := as_text(as_object(answer).get("mimeType")):
        headers.append(("content-type", mime_type))
    return _unwrapped(answer)[1], headers


def _unwrapped(value: Json) -> tuple[Path, Json]:
    wrapper = as_object(value)
    if "string" in wrapper:
        return ("string",), wrapper["string"]
    if "mimeType" not in wrapper:
        return (), value
    text = wrapper.get("text")
    return ("text",), _decoded(text) if wrapper.get("encoding") == "base64" else text


def _decoded(text: Json) -> Json:
    with suppress(ValueError):
        return base64.b64decode(as_text(text))
    return text


def _parsed(body: Json) -> Json:
    with suppress(TypeError, ValueError):
        return json.loads(body)
    return body


def _time(value: Json) -> float | None:
    with suppress(ValueError):
        return datetime.fromisoformat(as_text(value)).timestamp()
    return None
