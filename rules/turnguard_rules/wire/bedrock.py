"""Bedrock's routes, which name the model, and its binary stream format."""

import re
from binascii import a2b_base64, crc32
from functools import lru_cache
from struct import Struct
from urllib.parse import unquote

import orjson

from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.wire.errors import OwnError, own_error
from turnguard_rules.wire.route import Endpoint, Route

CONTENT_TYPE = "application/vnd.amazon.eventstream"

# A frame starts with its length, its headers' length and a checksum, and ends with a checksum.
_PRELUDE = Struct(">III")
_CRC_BYTES = 4
# The format's own limits.
MAX_HEADERS_LENGTH, MAX_PAYLOAD_LENGTH = 128 << 10, 24 << 20
# The length of each fixed-size type of header value. Types 6 and 7 are length-prefixed.
_VALUE_BYTES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}

_PATH = re.compile(r"/model/(.+)/(invoke(?:-with-response-stream)?|count-tokens)$")
_COUNTED_REQUEST = ("input", "invokeModel", "body")
# boto3 picks its exception class by this name, and retries on some other names.
_EXCEPTIONS = {
    403: "AccessDeniedException",
    502: "ServiceUnavailableException",
    503: "ServiceUnavailableException",
    504: "ModelTimeoutException",
}


def route(path: str) -> Route | None:
    model = unquote(found[1]) if (found := _PATH.search(path)) else ""
    # The ARN of an inference profile or of provisioned throughput names no vendor.
    if not (found and ("anthropic." in model or model.startswith("arn:"))):
        return None
    if found[2] == "count-tokens":
        return Route(Endpoint.COUNT_TOKENS, model, _counts_an_invocation, _error, _COUNTED_REQUEST)
    return Route(Endpoint.MESSAGES, model, _holds_messages, _error)


def _counts_an_invocation(body: Object) -> bool:
    """False for a token count in the Converse API's format."""
    return "invokeModel" in as_object(body.get("input"))


def _holds_messages(body: Object) -> bool:
    return "anthropic_version" in body and "prompt" not in body


def _error(status: int, message: str) -> OwnError:
    own = own_error(status, message)
    name = _EXCEPTIONS.get(status, "ValidationException")
    body = {"message": own.body["error"]["message"], **own.body}
    return OwnError(status, {**own.headers, "x-amzn-errortype": name}, body)


class FrameReader:
    """Takes arbitrary chunks of a stream, and returns the name and data of each complete event."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    @property
    def size(self) -> int:
        return len(self._unfinished)

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        """Raises ValueError for a damaged frame."""
        # botocore's parser is ten times slower, and copies the rest of its buffer at each frame.
        data, events, start = self._unfinished, [], 0
        data += chunk
        while len(data) - start >= _PRELUDE.size:
            length, headers_length, checksum = _PRELUDE.unpack_from(data, start)
            payload_start = _PRELUDE.size + headers_length
            payload_length = length - payload_start - _CRC_BYTES
            fits = (
                headers_length <= MAX_HEADERS_LENGTH and 0 <= payload_length <= MAX_PAYLOAD_LENGTH
            )
            if not fits or crc32(data[start : start + 8]) != checksum:
                raise ValueError("a frame's prelude is damaged")
            if len(data) - start < length:
                break
            frame, start = data[start : start + length], start + length
            if crc32(frame[:-_CRC_BYTES]) != int.from_bytes(frame[-_CRC_BYTES:]):
                raise ValueError("a frame is damaged")
            headers = _headers(bytes(frame[_PRELUDE.size : payload_start]))
            events.append(_event(headers, frame[payload_start:-_CRC_BYTES]))
        del data[:start]
        return events


@lru_cache(maxsize=4)
def _headers(written: bytes) -> Object:
    """Returns the headers that have text values. Each is encoded as a name, a type and a value."""
    headers, at = {}, 0
    while at < len(written):
        name_end = at + 1 + written[at]
        name, kind = written[at + 1 : name_end], int.from_bytes(written[name_end : name_end + 1])
        if kind in (6, 7):
            at = name_end + 3 + int.from_bytes(written[name_end + 1 : name_end + 3])
            headers[name.decode()] = written[name_end + 3 : at].decode(errors="replace")
        else:
            at = name_end + 1 + _VALUE_BYTES.get(kind, len(written))
    if at > len(written):
        raise ValueError("a frame's headers are damaged")
    return headers


def _event(headers: Object, payload: bytearray) -> tuple[bytes, bytes]:
    fields = as_object(orjson.loads(payload or b"{}"))
    if headers.get(":message-type") == "event":
        return b"", a2b_base64(as_text(fields.get("bytes")))
    error = {
        "type": headers.get(":exception-type") or headers.get(":error-code"),
        "message": fields.get("message") or fields.get("Message") or headers.get(":error-message"),
    }
    return b"error", orjson.dumps({"type": "error", "error": error})
