"""Edits to a request, as data. Every path refers to the request before any edit is applied."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum

from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json


@dataclass(frozen=True, slots=True)
class Original:
    """A placeholder in an edit's value for the existing value at `path`, whose bytes are kept."""

    path: Path


@dataclass(frozen=True, slots=True)
class Replace:
    """Sets a value. An object's key need not exist yet."""

    path: Path
    value: Json


@dataclass(frozen=True, slots=True)
class Insert:
    """Puts a value into a list, before the item at `path` or at the list's end."""

    path: Path
    value: Json


@dataclass(frozen=True, slots=True)
class Remove:
    path: Path


@dataclass(frozen=True, slots=True)
class Move:
    path: Path
    to: Path
    """The destination, read like `Insert.path`."""


Edit = Replace | Insert | Remove | Move


def with_originals(value: Json, swap: Callable[[Original], Json]) -> Json:
    """Returns a copy of an edit's value, with each `Original` replaced by `swap(original)`."""
    if isinstance(value, Original):
        return swap(value)
    if isinstance(value, dict):
        return {key: with_originals(item, swap) for key, item in value.items()}
    return [with_originals(item, swap) for item in value] if isinstance(value, list) else value


def relocated(edit: Edit, place: Callable[[Path], Path]) -> Edit:
    """Returns the edit with all of its paths mapped through `place`."""
    if isinstance(edit, Move):
        return Move(place(edit.path), place(edit.to))
    if isinstance(edit, Remove):
        return Remove(place(edit.path))
    value = with_originals(edit.value, lambda old: Original(place(old.path)))
    return type(edit)(place(edit.path), value)


class Safety(StrEnum):
    SAFE = "safe"
    """The fix loses no content and invents none."""
    UNSAFE = "unsafe"


@dataclass(frozen=True, slots=True)
class Fix:
    safety: Safety
    summary: str
    """What the fix does, in the past tense. It never quotes message content."""
    edits: Sequence[Edit]
    repeatable: bool = True
    """False if the rule stops reporting this fault once the history has grown."""
    last_resort: bool = False
    """True to apply it after the other fixes of equal safety, which may make it unnecessary."""
