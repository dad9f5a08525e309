"""Finds PEM, OpenSSH and PGP private keys, even with cut, quoted or numbered lines."""

from collections.abc import Iterator

from turnguard.redaction.detect.detector import Detector, DetectorGroup, Range, Regex, lazy_pattern

KIND = "private-key"

_LABEL = r"(?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_BEGIN = "-{4,5} ?BEGIN " + _LABEL
_END = "-{4,5} ?END " + _LABEL
_TRIGGER = "PRIVATE KEY(?: BLOCK)? ?----"
# What stands between two lines: line ends, real or escaped, quotes, line numbers, diff marks.
_GAP = r"(?:\\+[nr]|[^A-Za-z_])"

# Room between two lines for a PGP comment, encryption headers or the file name that grep prints.
_SEARCH_BYTES = 256

_FIRST_LINE = lazy_pattern(rf"{_GAP}{{1,40}}?[A-Za-z0-9+/]{{16,}}+=*".encode())
# The minimum length excludes the identifiers in code that only mentions the marker.
_FULL_LINE = lazy_pattern(rb"(?<![A-Za-z0-9+/])[A-Za-z0-9+/]{40,}+=*")
_CUT_LINE = lazy_pattern(
    rb"(?:\\+[nr]|[\r\n])++ *+(?:\d++(?:\t|\xe2\x86\x92))?[A-Za-z0-9+/]++=*+(?! \w)"
)
_MARKER = lazy_pattern(rb"-{4,5} ?(?:BEGIN|END) ")
_END_MARKER = lazy_pattern(_END.encode())
_WHOLE = lazy_pattern(f"{_BEGIN}|(?s:.*){_END}$".encode())
_ESCAPED_LINE_END = lazy_pattern(rb"\\+[nr]")


def _end_of_key(data: bytes, start: int) -> int:
    """Returns where the key material after a BEGIN marker ends, or `start` if there is none."""
    marker = _MARKER.search(data, start)
    limit = marker.start() if marker else len(data)
    first = _FIRST_LINE.match(data, start, limit)
    end = first.end() if first else start
    while line := _FULL_LINE.search(data, end, min(limit, end + _SEARCH_BYTES)):
        # The window may have cut the line short.
        end = (_FULL_LINE.match(data, line.start(), limit) or line).end()
    if end == start:
        return start
    if limit - end <= _SEARCH_BYTES and (closing := _END_MARKER.match(data, limit)):
        return closing.end()
    while line := _CUT_LINE.match(data, end, limit):
        end = line.end()
    return end


def _from_begin(regex: Regex, data: bytes) -> Iterator[Range]:
    for match in regex.finditer(data):
        end = _end_of_key(data, match.end())
        if end > match.end():
            yield match.start(), end


def is_private_key(value: bytes) -> bool:
    return b"PRIVATE KEY" in value and _WHOLE.match(value) is not None


def material(key: bytes) -> bytes:
    """Returns the key without its layout, so that a file and its JSON copy get the same mask."""
    return b"".join(_FULL_LINE.findall(_ESCAPED_LINE_END.sub(b"\n", key))) or key


_DETECTORS = (
    Detector(KIND, _BEGIN, _from_begin, _TRIGGER),
    # The output of `tail`: a key whose BEGIN marker was cut off.
    Detector(
        KIND,
        rf"(?:[A-Za-z0-9+/]{{40,}}{_GAP}+)+(?:[A-Za-z0-9+/=]+{_GAP}+){{0,2}}{_END}",
        trigger=_TRIGGER,
    ),
)
GROUP = DetectorGroup(_TRIGGER, _DETECTORS)
