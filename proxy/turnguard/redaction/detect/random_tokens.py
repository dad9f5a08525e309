"""Finds long tokens that look random, without regard to their context."""

from collections.abc import Iterator
from itertools import pairwise
from string import ascii_letters, digits

from turnguard.redaction.detect.detector import Range, lazy_pattern
from turnguard.redaction.detect.layout import WIDTHS, WRAPPED_LINE

_MIN_LENGTH = 16
# Our own ids and digests have 16 digits.
_MIN_HEX_LENGTH = 20
# Only this many bytes of a token are examined, so that a long token costs no more.
_EXAMINED_BYTES = 64
# The share of adjacent character pairs that must be uncommon. An identifier has about a tenth, and
# a random token two thirds.
_MIN_UNCOMMON_PAIRS = 0.33

# Searching a translated text for runs is several times as fast as matching a character class.
_ALPHABET = (ascii_letters + digits + "+/_-%!@#$^&*~").encode()
_CLASSES = bytes(ord("a" if byte in _ALPHABET else " ") for byte in range(256))
_SHORTEST_RUN = b"a" * _MIN_LENGTH
_ESCAPE = lazy_pattern(rb"(?<=\\)(?:[nrtbf]|u[0-9a-fA-F]{4})|(?:(?<=\[)|(?<=[\[\d];))\d{0,3}[mK]")
# The ids of this API, and those that gateways and other vendors give to calls.
PUBLIC_ID = (
    rb"(?:[a-z]*toolu|tooluse|call|fc|msg|msgbatch|req|container|cntr|file|skill|chatcmpl)[_-]"
)
# Most runs are names in snake case, paths, numbers or ids, and this rules them out at once.
_PLAINLY_READABLE = lazy_pattern(
    rb"n?(?:(?:[A-Z]?[a-z]{2,15}+|[A-Z]{2,15}+)(?![a-z])|[/_*@#~^-]++|"
    rb"(?:[A-Za-z]|\d{1,4})(?![^/_-]))*+|\d++|(?<!\\)" + PUBLIC_ID + rb"[\w-]++"
)
UUID = rb"(?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})"
_READABLE = lazy_pattern(
    rb"(?<![A-Za-z0-9!#$^*~])(?:"
    + PUBLIC_ID
    + rb"[\w-]++|"
    + UUID
    + rb"|(?P<word>[a-z]{3,15}+|[A-Z][a-z]{3,14}+|[A-Z]{4,15}+|(?:[A-Z]?[a-z]{3,}+){2,}+)\d?"
    rb")(?![A-Za-z0-9+%!#$^*~])|%(?!2[BbFf]|3[Dd])[0-9A-Fa-f]{2}|&[a-z_]++$"
)
_HEX = lazy_pattern(rb"(?:0x)?(?:[0-9a-f]+|[0-9A-F]+)")
_SEPARATORS = b"/_-@&"
_CAPITALISED = lazy_pattern(rb"[A-Z][a-z]{2,}")
_PADDING = lazy_pattern(rb"(?:={1,6}+(?![\w=]))?")
_NEXT_LINE = lazy_pattern(WRAPPED_LINE.encode())

# Each letter, and those that commonly follow it in the words of programs and their comments.
_FOLLOWERS = """
    a:bcdgiklmnprstuvwxy b:aceijlorsuy c:acehiklmorstu d:adeilorsu e:abcdefgilmnopqrstvwxy
    f:aefilorstu g:aehilnorsu h:aeiort i:abcdefglmnoprstvxz j:aeosu k:eis l:adeilopstuy
    m:abdeimopsuy n:acdefgiklnopstuv o:abcdfgiklmnoprstuvw p:aeghiloprstuy q:lu r:acdefgiklmnoprstuy
    s:acehiklmopqstuy t:acdefhilmnoprstuy u:abcefgilmnprst v:aeio w:aehinors x:ceipt
    y:npst z:e
"""
_COMMON_PAIRS = frozenset(
    tuple(spelled(each[0] + follower).encode())
    for each in _FOLLOWERS.split()
    for follower in each[2:]
    for spelled in (str.lower, str.title, str.upper)
) | {(first, second) for first in digits.encode() for second in digits.encode()}


def random_tokens(data: bytes) -> Iterator[Range]:
    classes, position, end = data.translate(_CLASSES) + b" ", 0, 0
    while (start := classes.find(_SHORTEST_RUN, end)) >= 0:
        end = classes.index(b" ", start)
        if start < position or _PLAINLY_READABLE.fullmatch(data, start, end):
            continue
        escape = _ESCAPE.match(data, start)
        for left, right in _between_words(data, escape.end() if escape else start, end):
            if is_random(data[left:right]):
                position = _end_of_token(data, left, right)
                yield left, position


def is_random(token: bytes) -> bool:
    if len(token) < _MIN_LENGTH:
        return False
    token = token[:_EXAMINED_BYTES]
    if _HEX.fullmatch(token):
        return len(token) >= _MIN_HEX_LENGTH and not token.isdigit() and len(set(token)) > 6
    # Acronyms and changes of case give a name such as SQLGetEnvAttr many uncommon pairs.
    in_words = sum(
        len(word) for word in _CAPITALISED.findall(token) if not _has_uncommon_pairs(word)
    )
    max_share = 0.55 if any(digit in token for digit in digits.encode()) else 0.35
    return in_words < max_share * len(token) and len(set(token)) > 8 and _has_uncommon_pairs(token)


def _has_uncommon_pairs(token: bytes) -> bool:
    pairs = [
        pair
        for pair in pairwise(token)
        if pair[0] not in _SEPARATORS and pair[1] not in _SEPARATORS
    ]
    uncommon = sum(pair not in _COMMON_PAIRS for pair in pairs)
    return uncommon > 1 and uncommon >= _MIN_UNCOMMON_PAIRS * max(len(pairs), len(token) * 0.8)


def _between_words(data: bytes, start: int, end: int) -> Iterator[Range]:
    """Splits a run at its readable words, so that only the token in a path or name is masked."""
    run, position = data[start:end], 0
    for readable in _READABLE.finditer(run):
        if readable["word"] and _has_uncommon_pairs(readable["word"]):
            continue
        yield _without_separators(run, position, readable.start(), start)
        position = readable.end()
    yield _without_separators(run, position, len(run), start)


def _without_separators(run: bytes, left: int, right: int, offset: int) -> Range:
    left += 0 < left < right and run[left] in _SEPARATORS
    right -= left < right < len(run) and run[right - 1] in _SEPARATORS
    return offset + left, offset + right


def _end_of_token(data: bytes, start: int, end: int) -> int:
    """Returns where a token ends, including padding and further lines of wrapped base64."""
    width = end - start
    while width in WIDTHS and not _HEX.fullmatch(data, start, end):
        if not (line := _NEXT_LINE.match(data, end)):
            break
        width, end = len(line[1]), line.end(1)
    padding = _PADDING.match(data, end)
    return padding.end() if padding else end
