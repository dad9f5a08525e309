"""Preserves integers beyond 64 bits, which orjson reads as floats.

The checks compare the floats, because a JavaScript client also echoes a float. What is stored and
shown has a `LongInteger` instead.
"""

import json
import re

import orjson

from turnguard_rules.model.shape import Json

LongInteger = orjson.Fragment
"""An integer's digits as they were sent, which orjson writes unchanged."""

_FITTING = range(-(2**63), 2**64)
_MAX_FITTING_LENGTH = len(str(_FITTING.stop))
# Translating digits and searching for a run of zeros is ten times faster than a regex.
_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_MANY_DIGITS = b"0" * len(str(-_FITTING.start))
# Matches a float of 1e18 or more. Only newer versions of orjson write the `+`.
_LARGE_FLOAT = re.compile(rb"\de\+?(?:1[89]|[2-9]\d|\d{3})[,\]}]")


def may_be_rounded(written: bytes) -> bool:
    """Whether JSON written by orjson contains a float that may have been an integer."""
    return _LARGE_FLOAT.search(written) is not None


def loads_exactly(data: bytes) -> Json:
    if _MANY_DIGITS in data.translate(_DIGITS_TO_ZEROS):
        return json.loads(data, parse_int=_integer)
    return orjson.loads(data)


def rounded(value: Json) -> Json:
    """Returns the value with each `LongInteger` as the float that the checks would see."""
    return orjson.loads(orjson.dumps(value))


def _integer(digits: str) -> int | LongInteger:
    fits = len(digits) <= _MAX_FITTING_LENGTH and int(digits) in _FITTING
    return int(digits) if fits else LongInteger(digits)
