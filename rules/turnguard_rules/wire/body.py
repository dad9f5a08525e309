"""Parses a request's body as a JSON object, or says why that is impossible."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

import orjson

from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object

# Matches an escaped high surrogate with no low one after it, or a low with no high before it.
_LONE_SURROGATE = re.compile(
    rb"\\u[dD](?:[89abAB]%(xx)b(?!\\u[dD][c-fC-F])|(?<!\\u[dD][89abAB]..\\u.)[c-fC-F]%(xx)b)"
    % {b"xx": rb"[0-9a-fA-F]{2}"}
)
# A rule reports no more findings than this.
MAX_SURROGATES = 100

# Each value costs a token, so no model could read more. Parsing this many can take 200 MB.
MAX_VALUES = 1_000_000
_CHUNK_BYTES = 1 << 18


@dataclass(frozen=True, slots=True)
class Unreadable:
    """Why a body could not be parsed."""

    reason: str
    hint: str = "Send one JSON object, in UTF-8, with a Content-Encoding that matches it."
    is_our_limit: bool = False
    """True if the body exceeds a limit of turnguard's, and may be valid."""
    is_too_large: bool = False
    is_temporary: bool = False
    """True if the same body may be readable when it is sent again."""
    surrogates: tuple[Path, ...] = ()
    """If lone surrogates are the only fault, the paths of their strings, or of a key's object."""
    sanitized: Object = field(default_factory=dict, repr=False, compare=False)
    """The parsed body, with each lone surrogate replaced by U+FFFD."""
    source: bytes = field(default=b"", repr=False, compare=False)
    """The original JSON text of `sanitized`."""


TOO_MANY_VALUES = Unreadable(
    f"it holds more than {MAX_VALUES:,} JSON values",
    "Send large data as a file, or as one string.",
    is_our_limit=True,
)


def has_too_many_values(data: bytes) -> bool:
    """Counts values without parsing, in chunks so that other threads can run in between."""
    if len(data) < 2 * MAX_VALUES:
        return False
    steps = range(0, len(data), _CHUNK_BYTES)
    values, in_string, carried = 0, 0, b""
    for start in steps:
        part = carried + data[start : start + _CHUNK_BYTES]
        part = part.replace(b"\\\\", b"").replace(b'\\"', b"")
        carried = b"\\" if part.endswith(b"\\") else b""
        between_quotes = part.split(b'"')
        syntax = b"".join(between_quotes[in_string::2])
        in_string = (in_string + len(between_quotes) - 1) % 2
        values += sum(map(syntax.count, b",[{"))
        if values > MAX_VALUES:
            return True
    return False


def parse_body(data: bytes, with_position: bool = True) -> Object | Unreadable:
    """Pass `with_position=False` if `data` is not exactly the bytes that the client sent."""
    try:
        parsed = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        position = f" at line {error.lineno}, column {error.colno}" if with_position else ""
        return _with_surrogates(data) or Unreadable(f"it is not JSON: {error.msg}{position}")
    return parsed if isinstance(parsed, dict) else Unreadable("it is not a JSON object")


def json_or_none(data: bytes) -> Json:
    try:
        return orjson.loads(data)
    except orjson.JSONDecodeError:
        return None


def parse_value(body: Object) -> Object | Unreadable:
    """Checks a body that is already parsed, because Python strings can contain lone surrogates."""
    if canonical_json(body) is None:
        with suppress(TypeError, ValueError, RecursionError):
            return _with_surrogates(json.dumps(body).encode()) or body
    return body


def without_surrogates(data: bytes, replacement: bytes = rb"\\ufffd") -> bytes:
    """Returns JSON text with each lone surrogate's escape replaced, and all else unchanged."""
    # Hide escaped backslashes, which start no escape, as NUL, which JSON text never contains.
    if b"\0" in data:
        return data
    hidden = data.replace(b"\\\\", b"\0")
    return _LONE_SURROGATE.sub(replacement, hidden).replace(b"\0", b"\\\\")


def _with_surrogates(data: bytes) -> Unreadable | None:
    with suppress(orjson.JSONDecodeError, RecursionError):
        if isinstance(sanitized := orjson.loads(without_surrogates(data)), dict):
            # The surrogates are wherever two different replacements give different values.
            other = orjson.loads(without_surrogates(data, b"?"))
            if places := tuple(islice(_differences(sanitized, other, ()), MAX_SURROGATES)):
                reason = "it holds a lone surrogate"
                return Unreadable(reason, surrogates=places, sanitized=sanitized, source=data)
    return None


def _differences(one: Json, other: Json, path: Path) -> Iterator[Path]:
    if one == other:
        return
    if isinstance(one, str) or (isinstance(one, dict) and one.keys() != other.keys()):
        yield path
        return
    for step in one if isinstance(one, dict) else range(len(one)):
        yield from _differences(one[step], other[step], (*path, step))
