"""Arranges edits in a tree by path, and applies them to parsed JSON.

All edits of a patch apply at once. Edits inside a value that is replaced, removed or moved have no
effect, and values inserted at one position keep the order of their edits.
"""

from collections.abc import Callable, Container, Iterable, Iterator

from turnguard_rules.model.edit import Edit, Insert, Move, Original, Remove, Replace, with_originals
from turnguard_rules.model.paths import Path, dotted, value_at
from turnguard_rules.model.shape import Json

PathStep = str | int


class Patch:
    """One node of the tree: the edits to one JSON value and to its children."""

    __slots__ = ("changed", "children", "inserted", "is_removed", "path", "written")

    def __init__(self, path: Path = ()) -> None:
        self.path = path
        self.is_removed = False
        self.written: Replace | None = None
        self.inserted: list[Json] = []
        """The values to insert before this list item."""
        self.children: dict[PathStep, Patch] = {}
        self.changed = False
        """False if an edit only refers to the value, or only inserts items before it."""

    @classmethod
    def of(cls, edits: Iterable[Edit]) -> "Patch":
        root = cls()
        for edit in edits:
            match edit:
                case Replace(path, value):
                    root._change(path).written = edit
                    root._read(value)
                case Insert(path, value):
                    root._insert(path, value)
                case Remove(path):
                    root._change(path).is_removed = True
                case Move(path, to):
                    root._change(path).is_removed = True
                    root._insert(to, Original(path))
        return root

    def _node_at(self, path: Path, changed: bool = False) -> "Patch":
        patch = self
        for depth, step in enumerate(path, 1):
            patch.changed |= changed
            if step not in patch.children:
                patch.children[step] = Patch(path[:depth])
            patch = patch.children[step]
        return patch

    def _change(self, path: Path) -> "Patch":
        patch = self._node_at(path, changed=True)
        patch.changed = True
        return patch

    def _insert(self, path: Path, value: Json) -> None:
        self._node_at(path, changed=True).inserted.append(value)
        self._read(value)

    def _read(self, value: Json) -> None:
        with_originals(value, lambda old: self._node_at(old.path))

    def items(self, length: int) -> Iterator[tuple[int | None, Json]]:
        """Yields (old index, None) for each kept list item, and (None, value) for each new item."""
        self._require(range(length), lambda step, patch: step == length and not patch.changed)
        for index in range(length + 1):
            patch = self.children.get(index, UNTOUCHED)
            for value in patch.inserted:
                yield None, value
            if index < length and not patch.is_removed:
                yield index, None

    def additions(self, keys: Iterable[PathStep]) -> list[tuple[PathStep, Json]]:
        """Returns the members to add to an object that has these keys."""
        existing = set(keys)
        self._require(existing, lambda step, patch: isinstance(step, str) and bool(patch.written))
        return [
            (key, patch.written.value)
            for key, patch in self.children.items()
            if patch.written and key not in existing
        ]

    def _require(
        self, steps: Container[PathStep], is_new: Callable[[PathStep, "Patch"], bool]
    ) -> None:
        for step, patch in self.children.items():
            if step not in steps and not is_new(step, patch):
                raise MissingPathError(patch.path)


UNTOUCHED = Patch()


class MissingPathError(ValueError):
    def __init__(self, path: Path) -> None:
        super().__init__(f"an edit leads to {dotted(path)}, which does not exist")


def edit_value(document: Json, edits: Iterable[Edit]) -> Json:
    """Returns an edited copy, which shares its untouched parts with the unmodified `document`."""

    def edited(value: Json, patch: Patch) -> Json:
        if not patch.changed:
            return value
        if patch.written:
            return resolved(document, patch.written.value)
        children = patch.children
        if isinstance(value, list):
            return [
                resolved(document, new)
                if i is None
                else edited(value[i], children.get(i, UNTOUCHED))
                for i, new in patch.items(len(value))
            ]
        if not isinstance(value, dict):
            raise MissingPathError(next(iter(children.values()), patch).path)
        members = ((key, item, children.get(key, UNTOUCHED)) for key, item in value.items())
        kept = {key: edited(item, inner) for key, item, inner in members if not inner.is_removed}
        return kept | {key: resolved(document, new) for key, new in patch.additions(value)}

    return edited(document, Patch.of(edits))


def resolved(document: Json, value: Json) -> Json:
    """Returns an edit's value as plain JSON, with each `Original` looked up in `document`."""
    return with_originals(value, lambda old: value_at(document, old.path))
