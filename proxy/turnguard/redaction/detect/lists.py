"""Decides whether a list item is a secret, given the flag or name before it."""

from turnguard.redaction.detect.detector import lazy_pattern
from turnguard.redaction.detect.names import Sensitivity, sensitivity
from turnguard.redaction.detect.values import (
    DIGIT_RUN,
    EXAMINED_BYTES,
    has_random_casing,
    is_secret,
)

_FLAG = lazy_pattern(rb"--(?!no-)[\w.-]+")
# Where options are declared, a flag is followed by its alias, its variable or its help.
_DECLARATION = lazy_pattern(rb"-|.* |[a-z]+(?:_[a-z]+)+$|[A-Z_]+$")
_NAME = lazy_pattern(rb"[\w.-]+")
_WORDS = lazy_pattern(rb"(?:(?:[A-Za-z][a-z]++|[A-Z]{2,}+|[A-Za-z](?=[-_\d]))\d{0,3}+[-_.]?)++")
_SCHEME = lazy_pattern(rb"[A-Za-z][\w-]{1,20} ")


def is_flag_value(flag: bytes, value: bytes) -> bool:
    if not _FLAG.fullmatch(flag) or _DECLARATION.match(value, 0, EXAMINED_BYTES):
        return False
    named = sensitivity(flag.decode())
    return named is not Sensitivity.NONE and is_secret(value, named)


def is_pair_value(name: bytes, value: bytes) -> bool:
    """Tests a `[name, value]` pair. Two strings are often two names, so names are excluded."""
    if not _NAME.fullmatch(name) or sensitivity(name.decode()) is Sensitivity.NONE:
        return False
    value = value[:EXAMINED_BYTES]
    if scheme := _SCHEME.match(value):
        value = value[scheme.end() :]
    return is_secret(value, Sensitivity.WEAK) and not _reads_as_a_name(value)


def _reads_as_a_name(value: bytes) -> bool:
    return (
        bool(_WORDS.fullmatch(value))
        and len(DIGIT_RUN.findall(value)) < 3
        and not has_random_casing(value)
    )
