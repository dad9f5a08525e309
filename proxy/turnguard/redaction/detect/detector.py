"""One way of recognising a secret, and a gate that tells which ways are worth trying.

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

# The kind of every doubtful match. It is masked in records, but is no finding.
POSSIBLE = "possible"


class Span(NamedTuple):
    start: int
    end: int
    kind: str


Reader = Callable[[Regex, bytes], Iterator[Range | Span]]
"""It gives a Span for a match that is not of its detector's kind."""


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
    """Reads a match's first group, if it passes the test."""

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
    """Compiled on first use. Compiling all of ours would take longer than most commands do."""
    return cast(re.Pattern[AnyStr], _LazyPattern(source, flags))


@cache
def compiled(pattern: str) -> Regex:
    """One of ours, on first use: most processes never meet most kinds."""
    return re2.compile(pattern.encode(), options(utf8=False))


class Detector(NamedTuple):
    kind: str
    pattern: str
    read: Reader = each_match
    # Stands for `pattern` in a gate, so it must match wherever that does. A gate's triggers share
    # one automaton, in which long counted repeats would multiply each other's states.
    trigger: str | None = None

    def spans(self, data: bytes) -> Iterator[Span]:
        for found in self.read(compiled(self.pattern), data):
            if found[0] < found[1]:
                yield found if isinstance(found, Span) else Span(*found, self.kind)


class Gate(Generic[T]):
    """Tells which of many things are worth trying on a text, in a single pass."""

    def __init__(self, entries: Sequence[tuple[bytes, T]], *, utf8: bool = False) -> None:
        self._things = [thing for _, thing in entries]
        self._triggers = re2.Set.SearchSet(options(utf8=utf8))
        for trigger, _ in entries:
            self._triggers.Add(trigger)
        self._triggers.Compile()

    def triggered(self, data: bytes) -> Sequence[T]:
        hits = self._triggers.Match(data)
        return [self._things[index] for index in sorted(hits)] if hits else ()


@dataclass(frozen=True, eq=False)
class Family:
    """Detectors that none needs to try, or to compile, until a text holds their cue.

    The cue must also match where the text is a string in JSON, with its quotes, backslashes and
    control characters escaped. So one pass over a whole document can rule out all of its strings.
    """

    cue: str
    detectors: Sequence[Detector]

    @lazy
    def gate(self) -> Gate[Detector]:
        return Gate([((d.trigger or d.pattern).encode(), d) for d in self.detectors])

    def certain(self) -> "Family":
        return Family(self.cue, [d for d in self.detectors if d.kind != POSSIBLE])

    def spans(self, data: bytes) -> Iterator[Span]:
        several = len(self.detectors) > 1
        for detector in self.gate.triggered(data) if several else self.detectors:
            yield from detector.spans(data)
