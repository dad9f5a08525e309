"""Finds secrets in JSON arrays of strings: command arguments, and `[name, value]` pairs."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import accumulate

from turnguard.redaction.detect.detector import Span
from turnguard.redaction.detect.lists import is_flag_value, is_pair_value
from turnguard.redaction.detect.names import NAMED_SECRET, mentions_secret
from turnguard.redaction.detect.scanner import RANDOM, Scanner
from turnguard.redaction.detect.values import EXAMINED_BYTES, is_certain


def secret_items(items: Sequence[bytes], scanner: Scanner) -> Mapping[int, Sequence[Span]]:
    """Returns the span to mask for each item's index, from its first secret to the item's end."""
    starts: dict[int, int] = {}
    if any(item.startswith(b"-") for item in items):
        # Join the items into a command line, so that the command detectors apply to them.
        words = [
            item if len(item) < EXAMINED_BYTES and b" " not in item else b"_" for item in items
        ]
        offsets = [0, *accumulate(len(word) + 1 for word in words)]
        for span in scanner.scan(b" ".join(words)):
            index = bisect_right(offsets, span.start) - 1
            ends_item = index and span.end == offsets[index + 1] - 1
            # An item after a secret's name is left to the loop below, which can tell a value from
            # an option's declaration.
            if (
                ends_item
                and span.kind != RANDOM
                and not mentions_secret(words[index - 1])
                and not scanner.scan(words[index])
            ):
                starts.setdefault(index, span.start - offsets[index])
    for index in range(1, len(items)):
        name, value = items[index - 1][:EXAMINED_BYTES], items[index]
        is_named = is_flag_value(name, value) or (len(items) == 2 and is_pair_value(name, value))
        if is_named and scanner.certain_only:
            is_named = is_certain(name.decode(), value.rpartition(b" ")[2])
        if is_named and not scanner.allows(value):
            starts[index] = value.find(b" ") + 1 if len(items) == 2 and name[:1] != b"-" else 0
    return {i: [Span(start, len(items[i]), NAMED_SECRET)] for i, start in sorted(starts.items())}
