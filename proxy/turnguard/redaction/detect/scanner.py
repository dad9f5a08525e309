"""Runs the detectors on bytes, and merges their matches into ordered spans."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import cache

import re2

from turnguard.redaction.detect import (
    assignments,
    commands,
    encoded,
    nearby,
    private_keys,
    providers,
    tables,
    transport,
)
from turnguard.redaction.detect.detector import (
    POSSIBLE,
    Detector,
    DetectorGroup,
    PatternSet,
    Regex,
    Span,
    each_match,
    lazy_pattern,
    options,
    where,
)
from turnguard.redaction.detect.names import PREFILTER
from turnguard.redaction.detect.random_tokens import random_tokens

MEDIA = "media"
CUSTOM = "custom"
LITERAL = "credential"
RANDOM = "random"

MASK = lazy_pattern(rb"\[redacted:[a-z0-9-]{1,32}:[0-9a-f]{6}\]")

# Keys, types, roles and model names recur in every record; longer strings seldom do.
SHORT = 64
# A full cache is emptied, which needs no lock and no bookkeeping on a hit.
CACHE_ENTRIES = 4096
# A shorter literal of only letters or only digits may be part of another word or number.
_WHOLE_WORD_UNDER = 16
# Two levels cover base64 in a coloured log, and a Kubernetes Secret inside another.
_MAX_ENCODING_DEPTH = 2
# The prefilters pass over a smaller document in microseconds, media or not.
_MIN_BYTES_OF_MEDIA = 8 << 10

# A shorter data URL is an icon at most, and is kept as it is.
_DATA_URL = Detector(MEDIA, ";base64,([A-Za-z0-9+/]{128,}=*)", where(bool))
# Matches the JSON keys and types that mark another string as a secret or as media.
_PLACES = r'"(?:base64|[Cc]ookie)"|-[Cc]ookie"'


@cache
def _groups(certain_only: bool) -> Sequence[DetectorGroup | encoded.EncodedTextDetector]:
    groups = [
        DetectorGroup(";base64,", [_DATA_URL]),
        *providers.GROUPS,
        private_keys.GROUP,
        transport.GROUP,
        *commands.GROUPS,
        DetectorGroup(PREFILTER, [*assignments.DETECTORS, nearby.DETECTOR, *tables.DETECTORS]),
        assignments.SECURE_STRINGS,
        nearby.GROUP,
    ]
    if certain_only:
        groups = [certain for group in groups if (certain := group.certain()).detectors]
    return [*groups, *encoded.DETECTORS, DetectorGroup(_PLACES, [])]


@cache
def _built_in(certain_only: bool) -> PatternSet[DetectorGroup | encoded.EncodedTextDetector]:
    return PatternSet([(group.prefilter.encode(), group) for group in _groups(certain_only)])


@cache
def _shapes() -> PatternSet[DetectorGroup]:
    return PatternSet([(group.prefilter.encode(), group) for group in providers.GROUPS])


def _compile(pattern: str, role: str) -> Regex:
    try:
        regex = re2.compile(pattern.encode(), options(utf8=True))
    except re2.error as error:
        reason = error.args[0]
        reason = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        raise ValueError(
            f"{role} {pattern!r} is not valid RE2: {' '.join(reason.split())}"
        ) from None
    # The second text catches patterns such as `\b`, which are empty only beside something.
    for text in (b"", b"a 1"):
        if any(match.start() == match.end() for match in regex.finditer(text)):
            raise ValueError(f"{role} {pattern!r} matches the empty string")
    return regex


class Scanner:
    """Finds certain and possible secrets. The scanner in `certain` finds only the former."""

    def __init__(
        self, patterns: Sequence[str], allow: Sequence[str], certain_only: bool = False
    ) -> None:
        self.certain_only = certain_only
        self.certain: Scanner = self if certain_only else Scanner(patterns, allow, True)
        self._custom = [_compile(pattern, "secret pattern") for pattern in patterns]
        self._allow = [_compile(pattern, "allowlist pattern") for pattern in allow]
        self.clean: set[str] = set()
        """A cache of the short strings in which nothing was found."""
        try:
            self._custom_set = PatternSet(
                [(regex.pattern, regex) for regex in self._custom], utf8=True
            )
        except re2.error:
            raise ValueError("the secret patterns are too large for RE2 together") from None

    def may_find_in(self, json: bytes) -> bool:
        """Returns False only if no string or key in this document holds a secret or media."""
        # A user's pattern was written for text, and may not match its escaped form.
        if self._custom:
            return True
        # The prefilters would read all of the media, which the walk skips.
        has_media = len(json) > _MIN_BYTES_OF_MEDIA and b'"base64"' in json
        if has_media or _built_in(self.certain_only).triggered(json):
            return True
        return not self.certain_only and any(random_tokens(json))

    def scan(self, data: bytes, literals: Sequence[bytes] = ()) -> Sequence[Span]:
        """Returns the spans of secrets and media in order. None overlaps another, or a mask."""
        spans = self._recognised(data, _MAX_ENCODING_DEPTH)
        for literal in literals:
            spans += _occurrences(literal, data)
        if not self.certain_only:
            spans += self._random(data, spans)
        return (
            _merged(_outside_masks([_on_characters(s, data) for s in spans], data)) if spans else ()
        )

    def scan_short(self, text: str, data: bytes) -> Sequence[Span]:
        if not (spans := self.scan(data)):
            if len(self.clean) >= CACHE_ENTRIES:
                self.clean.clear()
            self.clean.add(text)
        return spans

    def _random(self, data: bytes, found: Sequence[Span]) -> list[Span]:
        """Finds random tokens outside `found`, whose spans must keep their bounds and masks."""
        if found:
            blanked = bytearray(data)
            for start, end, _ in _merged(list(found)):
                blanked[start:end] = b" " * (end - start)
            data = bytes(blanked)
        return [Span(a, b, RANDOM) for a, b in random_tokens(data) if not self.allows(data[a:b])]

    def _recognised(self, data: bytes, depth_left: int) -> list[Span]:
        spans: list[Span] = []
        for group in _built_in(self.certain_only).triggered(data):
            if isinstance(group, DetectorGroup):
                spans += group.spans(data)
            elif depth_left:
                spans += group.spans(data, lambda bare: self._recognised(bare, depth_left - 1))
        for regex in self._custom_set.triggered(data) if self._custom else ():
            spans += (Span(a, b, CUSTOM) for a, b in each_match(regex, data) if a < b)
        if self._allow:
            spans = [span for span in spans if not self.allows(data[span.start : span.end])]
        return _preferring_certain(spans, self.certain_only) if spans else spans

    def allows(self, secret: bytes) -> bool:
        return any(regex.fullmatch(secret) for regex in self._allow)

    def shape(self, secret: bytes) -> str | None:
        """Returns the kind of a secret that is recognisable without context, or else None."""
        if private_keys.is_private_key(secret):
            return private_keys.KIND
        for group in _shapes().triggered(secret):
            span = next(group.spans(secret), None)
            if span and span[:2] == (0, len(secret)):
                return span.kind
        return CUSTOM if any(regex.fullmatch(secret) for regex in self._custom) else None


def _preferring_certain(spans: list[Span], certain_only: bool) -> list[Span]:
    """Drops each possible match that overlaps a certain match, whose bounds are more exact."""
    certain = _merged([span for span in spans if span.kind != POSSIBLE])
    ends = [span.end for span in certain]

    def is_apart(span: Span) -> bool:
        index = bisect_right(ends, span.start)
        return index == len(certain) or certain[index].start >= span.end

    possible = () if certain_only else (span for span in spans if span.kind == POSSIBLE)
    return [*certain, *filter(is_apart, possible)]


def _occurrences(literal: bytes, data: bytes) -> Iterator[Span]:
    end = 0
    is_same_class = bytes.isalpha if literal.isalpha() else bytes.isdigit
    needs_bounds = len(literal) < _WHOLE_WORD_UNDER and is_same_class(literal)
    while (start := data.find(literal, end)) >= 0:
        end = start + len(literal)
        is_escaped = data[max(start - 2, 0) : start] in (b"\\n", b"\\t")
        before = b"" if is_escaped else data[max(start - 1, 0) : start]
        if not (needs_bounds and (is_same_class(before) or is_same_class(data[end : end + 1]))):
            yield Span(start, end, LITERAL)


def _on_characters(span: Span, data: bytes) -> Span:
    """Widens a span to whole UTF-8 characters, since half a character would not decode."""
    start, end, kind = span
    while start > 0 and data[start] & 0xC0 == 0x80:
        start -= 1
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    return Span(start, end, kind)


def _outside_masks(spans: list[Span], data: bytes) -> list[Span]:
    masks = [mask.span() for mask in MASK.finditer(data)]
    if not masks:
        return spans
    mask_ends = [end for _, end in masks]
    chunks = []
    for start, end, kind in spans:
        index = bisect_right(mask_ends, start)
        while index < len(masks) and masks[index][0] < end:
            chunks.append(Span(start, masks[index][0], kind))
            start = masks[index][1]
            index += 1
        chunks.append(Span(start, end, kind))
    return [chunk for chunk in chunks if chunk.start < chunk.end]


def _merged(spans: list[Span]) -> list[Span]:
    merged: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            start, _, kind = merged[-1]
            # A match inside media is a coincidence, but a match that runs past its end is real.
            merged[-1] = Span(start, span.end, span.kind if kind == MEDIA else kind)
    return merged
