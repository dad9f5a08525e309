"""Matches the blocks of an old list of messages to those of a new list.

Whole messages are matched first, because that is cheap. The rest are matched block by block, so
that merging, splitting or respelling messages does not count as a change. Each pass works in the
gaps that the previous pass left, with a looser key.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import compress, count
from operator import is_not

from turnguard_rules.history.sequences import Gap, Pair, gaps, line_up, matches
from turnguard_rules.history.values import digest_of, is_same
from turnguard_rules.model.message import Block, normal_form, read_blocks, significant
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_object, as_text
from turnguard_rules.model.vocabulary import DIRECT_CALLER

# Texts that start with this many equal characters count as versions of one text.
OPENING = 32
# How many of the messages appended at the end are searched for an old block. Against a much older
# request, reading them all would dominate the time.
LOOK_AHEAD = 200


@dataclass(slots=True, eq=False)
class Piece:
    """The unit of alignment: a block, or a message's fields other than its role and content."""

    index: int
    role: str
    block: Block
    siblings: int
    """The number of items in the same message, including this one."""
    form: Object

    @property
    def content(self) -> Hashable:
        return self.role, digest_of(self.form)

    @property
    def name(self) -> Hashable:
        block = self.block
        return (
            self.role,
            block.type,
            block.id or block.signature or block.text[:OPENING] or id(self),
        )

    @property
    def shape(self) -> Hashable:
        """The loosest key. A call or result with a changed id matches only if all else is equal."""
        rest = self.block.id and digest_of(self.form | {"id": None, "tool_use_id": None})
        return self.role, self.block.type, rest


def pieces_of(index: int, message: Json) -> list[Piece]:
    fields = significant(as_object(message))
    role = as_text(fields.pop("role", ""))
    blocks = read_blocks(("messages", index, "content"), fields.get("content"))
    if blocks:
        del fields["content"]
    if fields or not blocks:
        blocks.append(Block(("messages", index), "", "", fields))
    return [Piece(index, role, block, len(blocks), _form(block)) for block in blocks]


def _form(block: Block) -> Object:
    """Returns the block's normal form, without fields that clients add or drop in an echo."""
    form = normal_form(block.data)
    if block.type == "text":
        return {"type": "text", "text": form.get("text")}
    if form.get("caller") == {"type": DIRECT_CALLER}:
        del form["caller"]
    if form.get("is_error") is False:
        del form["is_error"]
    return form


class Alignment:
    def __init__(self, old: list[Json], new: list[Json]) -> None:
        self._head = head = _head(old, new)
        pairs = _resent(old[head:], new[head:]) if old[head:] else []
        self._resent = {head + j: head + i for i, j in pairs}
        """Maps the new index of each unchanged message after the common prefix to its old index."""
        self.kept: list[tuple[Piece, Piece]] = []
        self.moved: list[tuple[Piece, Piece]] = []
        self.edited: list[tuple[Piece, Piece]] = []

        self._gaps: list[Gap[Piece]] = []
        for olds, news in gaps(pairs, len(old) - head, len(new) - head):
            lost = _pieces(old, head, olds)
            is_last = head + news.stop == len(new)
            reach = len(lost) + LOOK_AHEAD if is_last else len(news)
            self._gaps.append((lost, _pieces(new, head, news[:reach])))
        self._match(self.kept, lambda piece: piece.content)
        self._match_moves()
        self._match(self.edited, lambda piece: piece.name)
        self._match(self.edited, lambda piece: piece.shape, _is_swap)
        self.removed = [piece for olds, _ in self._gaps for piece in olds]
        self.added = [piece for _, news in self._gaps for piece in news]

    @property
    def last_match(self) -> int:
        """The index of the last new message that contains something from the old list."""
        matched = (new.index for _, new in (*self.kept, *self.moved, *self.edited))
        return max((self._head - 1, *self._resent, *matched))

    def source(self, path: Path) -> Path | None:
        """Returns the old path of the value at `path` in the new list, or None if it changed."""
        if not isinstance(index := path[1], int) or index < self._head:
            return path
        if index in self._resent:
            return "messages", self._resent[index], *path[2:]
        for old, new in (*self.kept, *self.moved):
            place = new.block.path
            if path[: len(place)] == place:
                return *old.block.path, *path[len(place) :]
            if place[: len(path)] == path and old.siblings == new.siblings:
                return old.block.path[: len(path)]
        return None

    def _match(
        self,
        found: list[tuple[Piece, Piece]],
        key: Callable[[Piece], Hashable],
        applies: Callable[[Gap[Piece]], bool] = all,
    ) -> None:
        left: list[Gap[Piece]] = []
        for gap in self._gaps:
            pairs, rest = line_up(*gap, key) if applies(gap) else ([], [gap])
            found += pairs
            left += rest
        self._gaps = left

    def _match_moves(self) -> None:
        lost: defaultdict[Hashable, deque[Piece]] = defaultdict(deque)
        for olds, _ in self._gaps:
            for piece in olds:
                lost[piece.content].append(piece)
        for _, news in self._gaps:
            self.moved += (
                (copies.popleft(), piece) for piece in news if (copies := lost.get(piece.content))
            )
        gone = {piece for pair in self.moved for piece in pair}
        self._gaps = [
            ([p for p in olds if p not in gone], [p for p in news if p not in gone])
            for olds, news in self._gaps
        ]


def _head(old: list[Json], new: list[Json]) -> int:
    """Returns the length of the common prefix. Identical objects are skipped at C speed."""
    distinct = compress(count(), map(is_not, old, new))
    return next((n for n in distinct if not is_same(old[n], new[n])), min(len(old), len(new)))


def _resent(old: list[Json], new: list[Json]) -> list[Pair]:
    shared = {*map(id, old)} & {*map(id, new)}
    return matches(_unique_keys(old, shared), _unique_keys(new, shared))


def _unique_keys(messages: list[Json], shared: set[int]) -> list[Hashable]:
    """Returns a key for each message. Repeated messages match nothing until the block passes."""
    keys = [id(m) if id(m) in shared else digest_of(m) for m in messages]
    counts = Counter(keys)
    return [key if counts[key] == 1 else object() for key in keys]


def _pieces(messages: list[Json], offset: int, indexes: range) -> list[Piece]:
    return [piece for n in indexes for piece in pieces_of(offset + n, messages[offset + n])]


def _is_swap(gap: Gap[Piece]) -> bool:
    """Whether the gap replaces messages one for one. A summary of many is no edit of the first."""
    olds, news = gap
    if olds and olds[0].index == olds[-1].index:
        return True
    return [p.shape for p in olds] == [p.shape for p in news[: len(olds)]]
