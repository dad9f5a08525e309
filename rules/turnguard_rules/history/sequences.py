"""Aligns two sequences by their items' keys."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import pairwise
from typing import TypeVar

T = TypeVar("T")
Keys = Sequence[Hashable]
Pair = tuple[int, int]
Gap = tuple[list[T], list[T]]
"""The unmatched old and new items between two matches."""


def align(
    old: list[T], new: list[T], key: Callable[[T], Hashable]
) -> tuple[list[tuple[T, T]], list[Gap[T]]]:
    """Returns the matching pairs of items in order, and the gaps between them."""
    pairs = matches([*map(key, old)], [*map(key, new)]) if old and new else []
    between = gaps(pairs, len(old), len(new))
    unmatched = [([old[i] for i in olds], [new[j] for j in news]) for olds, news in between]
    return [(old[i], new[j]) for i, j in pairs], unmatched


def differences(old: Keys, new: Keys) -> Iterator[tuple[range, range]]:
    """Yields each run of `old` that has no match, with the run of `new` that takes its place."""
    return gaps(matches(old, new), len(old), len(new))


def gaps(pairs: list[Pair], old_length: int, new_length: int) -> Iterator[tuple[range, range]]:
    """Yields the old and new indexes between the matching `pairs`."""
    for (i, j), (next_i, next_j) in pairwise([(-1, -1), *pairs, (old_length, new_length)]):
        if next_i > i + 1 or next_j > j + 1:
            yield range(i + 1, next_i), range(j + 1, next_j)


def matches(old: Keys, new: Keys) -> list[Pair]:
    """Returns pairs of indexes of equal keys, ascending on both sides."""
    head = _common_prefix(old, new)
    tail = _common_prefix(old[head:][::-1], new[head:][::-1])
    old_middle, new_middle = range(head, len(old) - tail), range(head, len(new) - tail)
    # Levenshtein prefers substituting a key to skipping it, so give it only the shared keys.
    shared = {old[i] for i in old_middle} & {new[j] for j in new_middle}
    left = [i for i in old_middle if old[i] in shared]
    right = [j for j in new_middle if new[j] in shared]
    middle = _matched([old[i] for i in left], [new[j] for j in right])
    pairs = [
        *((n, n) for n in range(head)),
        *((left[i], right[j]) for i, j in middle),
        *((len(old) - n, len(new) - n) for n in range(tail, 0, -1)),
    ]
    return _slide_together(pairs, old, new)


def _common_prefix(old: Keys, new: Keys) -> int:
    unequal = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(unequal, min(len(old), len(new)))


def _matched(old: Keys, new: Keys) -> list[Pair]:
    if old == new:
        return [(n, n) for n in range(len(old))]
    # Imported late, because the import is slow and seldom needed. difflib takes minutes when many
    # keys are equal, and rapidfuzz's Indel needs quadratic memory.
    from rapidfuzz.distance import Levenshtein

    number = {key: n for n, key in enumerate(old)}
    edits = Levenshtein.editops([number[key] for key in old], [number[key] for key in new])
    return [(run.a + n, run.b + n) for run in edits.as_matching_blocks() for n in range(run.size)]


def _slide_together(pairs: list[Pair], old: Keys, new: Keys) -> list[Pair]:
    """Slides matches of repeated keys together, so that one deletion does not appear as two."""
    for n in range(len(pairs) - 2, -1, -1):
        i, j = pairs[n + 1][0] - 1, pairs[n + 1][1] - 1
        ends_a_run = (pairs[n - 1] if n else (-1, -1)) == (pairs[n][0] - 1, pairs[n][1] - 1)
        if not ends_a_run and old[i] == new[j] == old[pairs[n][0]]:
            pairs[n] = i, j
    for n in range(1, len(pairs)):
        i, j = pairs[n - 1][0] + 1, pairs[n - 1][1] + 1
        if old[i] == new[j] == old[pairs[n][0]]:
            pairs[n] = i, j
    return pairs
