"""Finds where two JSON values differ, and describes the difference without quoting them."""

import re
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from turnguard_rules.history.change import Op
from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Json, shown

# Longer paths are not useful, and JSON can nest beyond Python's recursion limit.
MAX_PATH_LENGTH = 24
# Texts whose lengths differ by more than this are not searched for changed timestamps.
MAX_TIMESTAMP_GROWTH = 32
# Lengths are not reported for texts as short as a name, an id or a keyword.
MAX_WORD_LENGTH = 40

_TIMESTAMP = re.compile(
    r"\b\d{4}-\d\d-\d\d(?:T[\d:.]+)?|\b\d\d?:\d\d(?::[\d.]+)?(?: ?[AP]M)?|\b\d\d?/\d\d?/\d{2,4}"
    r"|\b1\d{9}(?:\d{3}|\.\d+)?\b"
    r"|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* +\d\d?\b"
    r"|\b(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day\b"
)
_MASK = re.compile(r"\[redacted:[a-z0-9-]+:[0-9a-f]{6}\]")


class Leaf(NamedTuple):
    """An innermost position at which two values differ."""

    path: Path
    old: Json
    new: Json

    @property
    def op(self) -> Op:
        return "added" if self.old is None else "removed" if self.new is None else "edited"

    @property
    def name(self) -> str:
        return dotted(tuple(shown(str(step)) for step in self.path))

    @property
    def verb(self) -> str:
        if isinstance(self.old, list) and isinstance(self.new, list):
            return f"went from {len(self.old):,} to {len(self.new):,} items"
        if not (isinstance(self.old, str) and isinstance(self.new, str)):
            return f"was {self.op}"
        if differ_only_in_time(self.old, self.new):
            return "has a new timestamp"
        if len(self.old) == len(self.new) or max(len(self.old), len(self.new)) <= MAX_WORD_LENGTH:
            return "was edited"
        verb = "was shortened" if len(self.new) < len(self.old) else "was lengthened"
        return f"{verb} from {len(self.old):,} to {len(self.new):,} characters"


def digest_of(value: Json) -> bytes:
    return sha256(canonical_json(value) or b"").digest()


def is_same(old: Json, new: Json) -> bool:
    """Compares values as JSON, because under `==` the number 1 equals true."""
    return old is new or canonical_json(old) == canonical_json(new)


def leaves(old: Json, new: Json, path: Path = ()) -> Iterator[Leaf]:
    """Yields the innermost differences. Null counts as absent, and 1.0 as equal to 1."""
    if is_same(old, new):
        return
    may_descend = len(path) < MAX_PATH_LENGTH
    if may_descend and isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            yield from leaves(old.get(key), new.get(key), (*path, key))
    elif may_descend and isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, item in enumerate(old):
            yield from leaves(item, new[index], (*path, index))
    elif isinstance(old, str) and isinstance(new, str):
        if not differ_only_in_masks(old, new):
            yield Leaf(path, old, new)
    elif {type(old), type(new)} != {int, float} or old != new:
        yield Leaf(path, old, new)


def differ_only_in_masks(old: str, new: str) -> bool:
    """Whether one text is the other with more of it masked, as when a secret is learned late."""
    if "[redacted:" not in old and "[redacted:" not in new:
        return False
    olds, news = _MASK.split(old), _MASK.split(new)
    # A different mask in the same position means a different secret.
    return olds != news and (_has_in_order(new, olds) or _has_in_order(old, news))


def _has_in_order(text: str, parts: list[str]) -> bool:
    """Whether the text consists of these parts, with at least one character between each two."""
    if len(parts) < 2 or not text.startswith(parts[0]):
        return False
    at = len(parts[0])
    for part in parts[1:-1]:
        if (found := text.find(part, at + 1)) < 0:
            return False
        at = found + len(part)
    return text[at + 1 :].endswith(parts[-1]) and len(text) > at


def differ_only_in_time(old: str, new: str) -> bool:
    """Whether two texts differ only in their dates and times."""
    is_near = abs(len(old) - len(new)) <= MAX_TIMESTAMP_GROWTH
    return is_near and old != new and _TIMESTAMP.sub("\0", old) == _TIMESTAMP.sub("\0", new)
