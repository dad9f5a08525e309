"""Removes parts of a conversation for as long as a test still passes: delta debugging.

It works from the outside in, and from large runs of parts to single parts. A part that several
exchanges repeat is removed from all of them at once, so that they still link.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Set
from typing import Protocol, Self, TypeVar

from turnguard_rules.history.values import digest_of
from turnguard_rules.model.edit import Remove
from turnguard_rules.model.message import Message, significant
from turnguard_rules.model.patch import edit_value
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_object

# These fields are never removed: the API requires them, even where no rule does.
_REQUIRED = frozenset(
    {"model", "max_tokens", "messages", "role", "content", "type", "text", "id", "name", "input"}
    | {"tool_use_id", "input_schema", "schema", "thinking", "signature", "source", "media_type"}
    | {"data", "budget_tokens", "stop_reason", "previous_message_id", "tool_id"}
)
# JSON can nest without end, and a fault seldom lies deeper.
MAX_DEPTH = 24


class Case(Protocol):
    @property
    def exchanges(self) -> list[Object]: ...

    def without(self, paths: Set[Path]) -> Self | None:
        """Returns the case without these paths of `exchanges`, or None if its fault is lost."""


C = TypeVar("C", bound=Case)
Copies = list[Path]
"""The path of every copy of one part."""


def shrunk(case: C) -> C:
    """Shrinks a case until nothing changes, since one removal can make another possible."""
    while True:
        before = case
        for parts in (_exchanges, *map(_parts_at, range(MAX_DEPTH))):
            case = _without_most(case, parts(case.exchanges))
        if case is before:
            return case


def removed(document: Json, paths: Set[Path]) -> Json:
    return edit_value(document, map(Remove, paths))


def moved(path: Path, gone: Set[Path]) -> Path:
    """Returns the new path of a value after other values have been removed."""

    def new(depth: int, index: int) -> int:
        siblings = (p[-1] for p in gone if len(p) == depth + 1 and p[:-1] == path[:depth])
        return index - sum(isinstance(other, int) and other < index for other in siblings)

    return tuple(new(n, step) if isinstance(step, int) else step for n, step in enumerate(path))


def _without_most(case: C, groups: list[list[Copies]]) -> C:
    best, gone = case, set[Path]()
    for parts in groups:
        # Powers of two, from the end, keep a call beside its result.
        size = 1 << len(parts).bit_length()
        while size := size // 2:
            runs, parts = [parts[n : n + size] for n in range(0, len(parts), size)], []
            for run in runs:
                paths = gone.union(*run)
                if smaller := case.without(paths):
                    best, gone = smaller, paths
                else:
                    parts += run
    return best


def _exchanges(exchanges: list[Object]) -> list[list[Copies]]:
    earlier: list[Copies] = [[(n,)] for n in range(len(exchanges) - 1)]
    answer: list[Copies] = (
        [[(len(exchanges) - 1, "response")]] if "response" in exchanges[-1] else []
    )
    return [earlier, answer]


def _parts_at(depth: int) -> Callable[[list[Object]], list[list[Copies]]]:
    """Returns a function that lists the parts at one depth, grouped by key, in reverse order."""

    def parts(exchanges: list[Object]) -> list[list[Copies]]:
        groups = defaultdict[Hashable, dict[Hashable, Copies]](dict)
        for owner, value in reversed(list(_containers(exchanges, depth))):
            for step, item in reversed(_items(value)):
                if step not in _REQUIRED or (step == "thinking" and depth == 0):
                    name = step if isinstance(step, str) else None
                    part = groups[name is None and owner[-1]].setdefault((name, _key(item)), [])
                    part.append((*owner, step))
        return [list(group.values()) for group in groups.values()]

    return parts


def _containers(exchanges: list[Object], depth: int) -> Iterator[tuple[Path, Json]]:
    """Yields the containers at a depth. A response counts as deep as the message echoing it."""
    for n in range(len(exchanges)):
        roots = (("request", "headers"), 0), (("request", "body"), 0), (("response", "body"), 2)
        for root, start in roots:
            is_error = root[0] == "response" and "error" in as_object(value_at(exchanges[n], root))
            if depth >= start and not is_error:
                yield from _below((n, *root), value_at(exchanges[n], root), depth - start)


def _below(path: Path, value: Json, depth: int) -> Iterator[tuple[Path, Json]]:
    if depth == 0:
        yield path, value
        return
    for step, item in _items(value):
        yield from _below((*path, step), item, depth - 1)


def _items(value: Json) -> list[tuple[str | int, Json]]:
    if isinstance(value, dict):
        return list(value.items())
    return list(enumerate(value)) if isinstance(value, list) else []


def _key(value: Json) -> Hashable:
    """Identifies equal parts, ignoring cache markers, which move from one request to the next."""
    is_object = isinstance(value, dict)
    return digest_of(significant(Message(0, value).unmarked) if is_object else value)
