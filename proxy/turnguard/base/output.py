"""Escapes control characters, so that logged content cannot affect a terminal."""

import re

import orjson

# Control characters, and those that reorder or break a line unseen.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def _escaped(match: re.Match[str]) -> str:
    return f"\\u{ord(match[0]):04x}"


def escape_controls(text: str) -> str:
    return _ACTIVE.sub(_escaped, text)


def json_line(value: object) -> bytes:
    line = orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE)
    # JSON escapes only the first 32 control characters.
    return line if line.isascii() else escape_controls(line.decode()).encode()
