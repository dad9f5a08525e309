"""An in-memory index of turns by their anchors."""

from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice

from turnguard_rules.turns.link import Candidate, Context


class MemoryIndex:
    def __init__(self, max_anchors: int | None = None) -> None:
        """Beyond `max_anchors`, the oldest anchor is evicted with all of its turns.

        An anchor counts once for each context that it is saved in.
        """
        self._size = 0
        self._max_anchors = max_anchors
        self._by_anchor = OrderedDict[str, dict[Context, list[Candidate]]]()

    def save(self, candidate: Candidate, anchors: Mapping[str, Context]) -> None:
        for anchor, context in anchors.items():
            contexts = self._by_anchor.setdefault(anchor, {})
            self._size += context not in contexts
            contexts[context] = distinct([candidate, *contexts.get(context, ())])
        while self._max_anchors and self._size > self._max_anchors:
            self._size -= len(self._by_anchor.popitem(last=False)[1])

    def forget(self, candidate: Candidate, anchors: Mapping[str, Context]) -> None:
        for anchor, context in anchors.items():
            contexts = self._by_anchor.get(anchor, {})
            if others := [kept for kept in contexts.get(context, ()) if kept is not candidate]:
                contexts[context] = others
            elif contexts.pop(context, None):
                self._size -= 1
            if not contexts:
                self._by_anchor.pop(anchor, None)

    def lookup(self, anchor: str, context: Context | None) -> Sequence[Candidate]:
        contexts = self._by_anchor.get(anchor, {})
        if context is not None:
            return contexts.get(context, [])
        return list(islice(chain.from_iterable(contexts.values()), 2))


def distinct(newest_first: Iterable[Candidate]) -> list[Candidate]:
    """Returns up to two candidates that differ. Two are enough to make a link ambiguous."""
    kept: list[Candidate] = []
    for candidate in newest_first:
        if not any((k.context, k.turn) == (candidate.context, candidate.turn) for k in kept):
            kept.append(candidate)
    return kept[:2]
