"""The building blocks of the scanner: detectors, and the prefilters that choose which to run.

Whole texts are searched only by RE2, in linear time. Python's `re` is used only anchored or in a
bounded window, where it is several times cheaper to call.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, AnyStr, Generic, NamedTuple, TypeVar, cast

import re2

from turnguard_rules.model.lazy import lazy

T = TypeVar("T")

# google-re2 ships no types.
Regex = Any
Range = tuple[int, int]

# The kind of an uncertain match, which is masked in records but is not a finding.
POSSIBLE = "possible"


class Span(NamedTuple):
    start: int
    end: int
    kind: str


Reader = Callable[[Regex, bytes], Iterator[Range | Span]]
"""Yields the secrets that a regex finds: a Range, or a Span to override the detector's kind."""


def options(*, utf8: bool) -> Any:
    chosen = re2.Options()
    chosen.log_errors = False
    if not utf8:
        # Byte classes make far smaller automata, and the built-in patterns are ASCII.
        chosen.encoding = re2.Options.Encoding.LATIN1
    return chosen


def each_match(regex: Regex, data: bytes) -> Iterator[Range]:
    for match in regex.finditer(data):
        yield match.span()


def where(test: Callable[[bytes], object]) -> Reader:
    """Returns a reader that yields the first group of each match, if the group passes `test`."""

    def read(regex: Regex, data: bytes) -> Iterator[Range]:
        return (match.span(1) for match in regex.finditer(data) if test(match.group(1)))

    return read


class _LazyPattern:
    def __init__(self, source: Any, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        method = self.__dict__[name] = getattr(re.compile(self._source, self._flags), name)
        return method


def lazy_pattern(source: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compiles a pattern on first use. Compiling them all takes longer than most commands do."""
    return cast(re.Pattern[AnyStr], _LazyPattern(source, flags))


@cache
def compiled(pattern: str) -> Regex:
    """Compiles a built-in RE2 pattern on first use, since most processes need only a few."""
    return re2.compile(pattern.encode(), options(utf8=False))


class Detector(NamedTuple):
    kind: str
    pattern: str
    read: Reader = each_match
    # A simpler pattern for the PatternSet, which must match wherever `pattern` does. A set shares
    # one automaton, in which long counted repeats would multiply each other's states.
    trigger: str | None = None

    def spans(self, data: bytes) -> Iterator[Span]:
        for found in self.read(compiled(self.pattern), data):
            if found[0] < found[1]:
                yield found if isinstance(found, Span) else Span(*found, self.kind)


class PatternSet(Generic[T]):
    """Matches many patterns in one pass, and returns the items paired with those that match."""

    def __init__(self, entries: Sequence[tuple[bytes, T]], *, utf8: bool = False) -> None:
        self._items = [item for _, item in entries]
        self._triggers = re2.Set.SearchSet(options(utf8=utf8))
        for trigger, _ in entries:
            self._triggers.Add(trigger)
        self._triggers.Compile()

    def triggered(self, data: bytes) -> Sequence[T]:
        hits = self._triggers.Match(data)
        return [self._items[index] for index in sorted(hits)] if hits else ()


@dataclass(frozen=True, eq=False)
class DetectorGroup:
    """Detectors that are neither compiled nor run until a text matches their prefilter.

    The prefilter must also match the text as a JSON string, with its quotes, backslashes and
    control characters escaped. Then one pass over a document can rule out all of its strings.
    """

    prefilter: str
    detectors: Sequence[Detector]

    @lazy
    def triggers(self) -> PatternSet[Detector]:
        return PatternSet([((d.trigger or d.pattern).encode(), d) for d in self.detectors])

    def certain(self) -> "DetectorGroup":
        return DetectorGroup(self.prefilter, [d for d in self.detectors if d.kind != POSSIBLE])

    def spans(self, data: bytes) -> Iterator[Span]:
        several = len(self.detectors) > 1
        for detector in self.triggers.triggered(data) if several else self.detectors:
            yield from detector.spans(data)
