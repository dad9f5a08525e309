"""Writes the API's error format for turnguard's own errors, and reads the upstream's errors."""

from contextlib import suppress
from typing import NamedTuple

import orjson

from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text

_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    500: "api_error",
    502: "api_error",
    503: "api_error",
    504: "timeout_error",
    529: "overloaded_error",
}
REJECTION_STATUSES = {"invalid_request_error": 400, "request_too_large": 413}
"""The status of each error type that is about the request's content."""


def envelope(status: int, message: str) -> Object:
    error = {"type": _TYPES.get(status, "invalid_request_error"), "message": message}
    return {"type": "error", "error": error, "request_id": None}


class OwnError(NamedTuple):
    status: int
    headers: dict[str, str]
    body: Object


def own_error(status: int, message: str) -> OwnError:
    """Returns an error response that turnguard sends in place of the API's."""
    # A retry of the same request would be refused again.
    final = {"x-should-retry": "false"} if status < 500 else {}
    headers = {"content-type": "application/json", **final}
    return OwnError(status, headers, envelope(status, f"turnguard: {message}"))


def error_message(status: int | None, answer: Json) -> str:
    """Returns the message of an error response, or an empty string for any other response."""
    answer = _unwrapped(answer)
    fields = as_object(answer)
    message = as_text(as_object(fields.get("error")).get("message")) or as_text(fields.get("error"))
    if (status or 0) >= 400:
        # Gateways have envelopes of their own, or none.
        spellings = (fields.get("message"), fields.get("Message"), fields.get("detail"), answer)
        message = message or next(filter(None, map(as_text, spellings)), "")
    return message.strip()


class ApiError(NamedTuple):
    message: str
    type: str
    details: Object

    @property
    def code(self) -> str:
        return as_text(self.details.get("error_code"))


def read_error(status: int, answer: Json) -> ApiError:
    """Returns the innermost error, because gateways often quote the API's body inside their own."""
    error = as_object(as_object(_unwrapped(answer)).get("error"))
    message = error_message(status, answer)
    for text in (as_text(as_object(error.get("metadata")).get("raw")), message):
        with suppress(orjson.JSONDecodeError):
            inner = read_error(status, orjson.loads(text[text.find("{") : text.rfind("}") + 1]))
            if inner.message:
                return inner
    return ApiError(message, as_text(error.get("type")), as_object(error.get("details")))


def _unwrapped(answer: Json) -> Json:
    """Google wraps the error of a streamed call in a list."""
    return next(iter(as_list(answer)), answer)
