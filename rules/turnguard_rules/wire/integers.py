"""Integers beyond 64 bits, which orjson reads as floats.

The checks keep the float on both sides, since a client in JavaScript echoes one too. What is
stored and shown holds a `LongInteger` instead.
"""

import json
import re

import orjson

from turnguard_rules.model.shape import Json

LongInteger = orjson.Fragment
"""The digits as they were sent. orjson writes them as they are."""

_FITTING = range(-(2**63), 2**64)
_LONGEST_FITTING = len(str(_FITTING.stop))
# A search for this is ten times as fast as one with a pattern.
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MANY_DIGITS = b"0" * len(str(-_FITTING.start))
# How orjson writes a float from 1e18 up, sought by its rarest byte. Text seldom holds the like.
_LARGE_FLOAT = re.compile(rb"\+(?<=\de\+)(?:1[89]|[2-9]\d|\d{3})[,\]}]")


def may_be_rounded(written: bytes) -> bool:
    """Whether JSON that orjson wrote holds a float that may have been an integer."""
    return _LARGE_FLOAT.search(written) is not None


def loads_exactly(data: bytes) -> Json:
    if _MANY_DIGITS in data.translate(_DIGITS_TO_ZEROS):
        return json.loads(data, parse_int=_integer)
    return orjson.loads(data)


def rounded(value: Json) -> Json:
    """As the checks would have read it."""
    return orjson.loads(orjson.dumps(value))


def _integer(digits: str) -> int | LongInteger:
    fits = len(digits) <= _LONGEST_FITTING and int(digits) in _FITTING
    return int(digits) if fits else LongInteger(digits)
