"""Finds secrets in text that must be decoded first: terminal colour codes, and base64."""

import base64
import binascii
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from turnguard.redaction.detect.detector import POSSIBLE, Regex, Span, compiled, lazy_pattern
from turnguard.redaction.detect.layout import QUOTE, WIDTHS, WRAPPED_LINE
from turnguard.redaction.detect.values import PasswordScore, password_score

ENCODED = "encoded-secret"

Scan = Callable[[bytes], Sequence[Span]]


class EncodedTextDetector(NamedTuple):
    prefilter: str
    """The same as `DetectorGroup.prefilter`."""
    pattern: str
    read: Callable[[Regex, bytes, Scan], Iterator[Span]]

    def spans(self, data: bytes, scan: Scan) -> Iterator[Span]:
        return self.read(compiled(self.pattern), data, scan)


def _without_colour_codes(regex: Regex, data: bytes, scan: Scan) -> Iterator[Span]:
    """Scans the text without its colour codes, and maps each span back to the original."""
    chunks, cuts, removed, position = [], [], [0], 0
    for code in regex.finditer(data):
        start, end = code.span()
        chunks.append(data[position:start])
        cuts.append(start - removed[-1])
        removed.append(removed[-1] + end - start)
        position = end
    for start, end, kind in scan(b"".join([*chunks, data[position:]])) if cuts else ():
        start, end = (
            start + removed[bisect_right(cuts, start)],
            end + removed[bisect_left(cuts, end)],
        )
        yield Span(start, end, kind)


_WRAPPED_LINE = lazy_pattern(WRAPPED_LINE.encode())
_BINARY = lazy_pattern(rb"[\x00-\x08\x0e-\x1a]")


def _decoded(encoded: bytes) -> bytes:
    """Decodes base64. Returns no bytes if the input is invalid or the result is not text."""
    try:
        decoded = binascii.a2b_base64(encoded[: len(encoded) - (len(encoded) % 4 == 1)] + b"==")
    except binascii.Error:
        return b""
    return b"" if _BINARY.search(decoded) else decoded


def _in_base64(regex: Regex, data: bytes, scan: Scan) -> Iterator[Span]:
    end = 0
    while match := regex.search(data, end):
        (start, end), first = match.span(), match.group().rstrip(b"=")
        # The letter of an escape such as \n is not part of the base64.
        is_escaped = data[start - 1 : start] == b"\\"
        lines = [first[is_escaped:]]
        while len(lines[-1]) in WIDTHS and (line := _WRAPPED_LINE.match(data, end)):
            lines.append(line[1])
            end = line.end()
        if any(span.kind != POSSIBLE for span in scan(_decoded(b"".join(lines)))):
            yield Span(start + is_escaped, end, ENCODED)


def _in_kubernetes_secret(regex: Regex, data: bytes, _: Scan) -> Iterator[Span]:
    """Reads the values of a Kubernetes Secret, which are all base64, whatever their names."""
    for match in regex.finditer(data):
        decoded = _decoded(match.group(1).rstrip(b"=")).strip()
        if (
            decoded.isascii()
            and b" " not in decoded
            and password_score(decoded) >= PasswordScore.NUMBERED
        ):
            yield Span(match.start(1), match.end(1), POSSIBLE)


def _spellings_in_base64(word: bytes) -> Iterator[str]:
    """Yields the base64 characters that depend only on `word`, at each of the three alignments."""
    for offset in range(3):
        encoded = base64.b64encode(b"\0" * offset + word).decode()
        yield re.escape(encoded[(0, 2, 3)[offset] : (offset + len(word)) * 4 // 3])


_KEYWORDS = b":// assword ASSWORD ecret ECRET oken OKEN _KEY _key -BEGIN sk-ant sk-proj sk_live"
_KEYWORDS += b" ghp_ glpat xoxb AKIA AIza Pwd="
_IN_BASE64 = "|".join(s for word in _KEYWORDS.split() for s in _spellings_in_base64(word))
_ESCAPE = r"(?:\x1b|\\+(?:u001[bB]|x1[bB]|033|e)|\^\[)"
# Matches a colour code, or the character-set reset that `tput sgr0` emits.
_CODE = rf"{_ESCAPE}(?:\[[0-9;:]*[mK]|\(B)"

DETECTORS = (
    EncodedTextDetector(f"{_CODE}|&quot;", f"(?:{_CODE}|&quot;)+", _without_colour_codes),
    EncodedTextDetector(_IN_BASE64, f"[A-Za-z0-9+/]*(?:{_IN_BASE64})[A-Za-z0-9+/]*=*", _in_base64),
    EncodedTextDetector(
        rf"kind{QUOTE}?: ?{QUOTE}?Secret|type{QUOTE}?: ?{QUOTE}?Opaque",
        rf": ?{QUOTE}?([A-Za-z0-9+/]{{8,}}=*)",
        _in_kubernetes_secret,
    ),
)
