"""One pass of a repair: applies the fixes that do not conflict, and tracks where values move."""

from collections import Counter
from collections.abc import Iterable, Iterator

from turnguard_rules.model.edit import Edit, Fix, Insert, Move, Original, Remove
from turnguard_rules.model.patch import UNTOUCHED, Patch, edit_value
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_list


class Pass:
    def __init__(self, before: Object, fixes: Iterable[Fix]) -> None:
        """A fix that conflicts with an earlier fix is left for a later pass."""
        self._before = before
        self._applied: dict[int, bool] = {}
        self._claimed: set[Path] = set()
        self._ancestors: set[Path] = set()
        self.edits: list[Edit] = []
        for fix in fixes:
            # Deduplicate by identity, because many findings can share one very large fix.
            if id(fix) not in self._applied:
                self._applied[id(fix)] = self._try_apply(fix)
        self.edits += [Remove(path) for path in _emptied_messages(before, self.edits)]
        self.after: Object = edit_value(before, self.edits)
        self._patch = Patch.of(self.edits)
        self._lists: dict[Path, list[tuple[int | None, Json]]] = {}

    def has_applied(self, fix: Fix) -> bool:
        return self._applied[id(fix)]

    def _try_apply(self, fix: Fix) -> bool:
        claims = {edit.path for edit in fix.edits if not isinstance(edit, Insert)}
        touched = claims | {to for edit in fix.edits if (to := _target(edit))}
        ancestors = {path[:depth] for path in touched for depth in range(len(path))}
        if not (
            self._claimed.isdisjoint(claims | ancestors) and self._ancestors.isdisjoint(claims)
        ):
            return False
        self._claimed |= claims
        self._ancestors |= ancestors
        self.edits += fix.edits
        return True

    def origin(self, path: Path) -> Path:
        """Maps a path in `after` to its old path. A new value maps to its nearest old ancestor."""
        patch, old = self._patch, self._patch.path
        for depth, step in enumerate(path):
            if not patch.changed:
                return old + path[depth:]
            if patch.written:
                return _origin_in(patch.written.value, path[depth:]) or old
            if isinstance(step, int):
                if step >= len(items := self._items(patch)):
                    return old
                index, new = items[step]
                if index is None:
                    return _origin_in(new, path[depth + 1 :]) or old
                step = index
            patch, old = patch.children.get(step, UNTOUCHED), (*old, step)
        return old

    def _items(self, patch: Patch) -> list[tuple[int | None, Json]]:
        if patch.path not in self._lists:
            length = len(as_list(value_at(self._before, patch.path)))
            self._lists[patch.path] = list(patch.items(length))
        return self._lists[patch.path]


def _origin_in(new: Json, path: Path) -> Path | None:
    while path and not isinstance(new, Original):
        new, path = value_at(new, path[:1]), path[1:]
    if isinstance(new, dict):
        new = new.get("text")  # A string was wrapped in a text block.
    return new.path + path if isinstance(new, Original) else None


def _target(edit: Edit) -> Path | None:
    return edit.to if isinstance(edit, Move) else edit.path if isinstance(edit, Insert) else None


def _emptied_messages(request: Object, edits: list[Edit]) -> Iterator[Path]:
    gone = dict.fromkeys(edit.path for edit in edits if isinstance(edit, Remove | Move))
    receiving = {to[:-1] for edit in edits if (to := _target(edit))}
    for owner, losses in Counter(path[:-1] for path in gone).items():
        is_content = len(owner) == 3 and owner[::2] == ("messages", "content")
        if is_content and owner not in receiving and losses == len(value_at(request, owner)):
            yield owner[:2]
