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

from turnguard_rules.history.sequences import Gap, Pair, align, gaps, matches
from turnguard_rules.history.values import digest_of, is_same
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.message import Block, normal_form, read_blocks, significant
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import DIRECT_CALLER

# Texts that start with this many equal characters count as versions of one text.
TEXT_PREFIX_LENGTH = 32
# How many of the messages appended at the end are searched for an old block. Against a much older
# request, reading them all would dominate the time.
LOOK_AHEAD = 200


@dataclass(slots=True, eq=False)
class BlockEntry:
    """The unit of alignment: a block, or a message's fields other than its role and content."""

    index: int
    role: str
    block: Block
    siblings: int
    """The number of entries in the same message, including this one."""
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
            block.id or block.signature or block.text[:TEXT_PREFIX_LENGTH] or id(self),
        )

    @property
    def shape(self) -> Hashable:
        """The loosest key. A call or result with a changed id matches only if all else is equal."""
        rest = self.block.id and digest_of(self.form | {"id": None, "tool_use_id": None})
        return self.role, self.block.type, rest


def entries_of(index: int, message: Json) -> list[BlockEntry]:
    fields = significant(as_object(message))
    role = as_text(fields.pop("role", ""))
    blocks = read_blocks(("messages", index, "content"), fields.get("content"))
    if blocks:
        del fields["content"]
    if fields or not blocks:
        blocks.append(Block(("messages", index), "", "", fields))
    return [BlockEntry(index, role, block, len(blocks), _form(block)) for block in blocks]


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
        self._common_prefix = head = _common_prefix(old, new)
        pairs = _unchanged_messages(old[head:], new[head:]) if old[head:] else []
        self._unchanged_messages = {head + j: head + i for i, j in pairs}
        """Maps the new index of each unchanged message after the common prefix to its old index."""
        self.kept: list[tuple[BlockEntry, BlockEntry]] = []
        self.moved: list[tuple[BlockEntry, BlockEntry]] = []
        self.edited: list[tuple[BlockEntry, BlockEntry]] = []

        self._gaps: list[Gap[BlockEntry]] = []
        for olds, news in gaps(pairs, len(old) - head, len(new) - head):
            lost = _entries(old, head, olds)
            is_last = head + news.stop == len(new)
            reach = len(lost) + LOOK_AHEAD if is_last else len(news)
            self._gaps.append((lost, _entries(new, head, news[:reach])))
        self._match(self.kept, lambda entry: entry.content)
        self._match_moves()
        self._match(self.edited, lambda entry: entry.name)
        self._match(self.edited, lambda entry: entry.shape, _is_one_for_one)
        self.removed = [entry for olds, _ in self._gaps for entry in olds]
        self.added = [entry for _, news in self._gaps for entry in news]

    @property
    def last_match(self) -> int:
        """The index of the last new message that contains something from the old list."""
        matched = (new.index for _, new in (*self.kept, *self.moved, *self.edited))
        return max((self._common_prefix - 1, *self._unchanged_messages, *matched))

    def source(self, path: Path) -> Path | None:
        """Returns the old path of the value at `path` in the new list, or None if it changed."""
        if not isinstance(index := path[1], int) or index < self._common_prefix:
            return path
        if index in self._unchanged_messages:
            return "messages", self._unchanged_messages[index], *path[2:]
        for old, new in (*self.kept, *self.moved):
            place = new.block.path
            if path[: len(place)] == place:
                return *old.block.path, *path[len(place) :]
            if place[: len(path)] == path and old.siblings == new.siblings:
                return old.block.path[: len(path)]
        return None

    def _match(
        self,
        found: list[tuple[BlockEntry, BlockEntry]],
        key: Callable[[BlockEntry], Hashable],
        applies: Callable[[Gap[BlockEntry]], bool] = all,
    ) -> None:
        left: list[Gap[BlockEntry]] = []
        for gap in self._gaps:
            pairs, rest = align(*gap, key) if applies(gap) else ([], [gap])
            found += pairs
            left += rest
        self._gaps = left

    def _match_moves(self) -> None:
        lost: defaultdict[Hashable, deque[BlockEntry]] = defaultdict(deque)
        for olds, _ in self._gaps:
            for entry in olds:
                lost[entry.content].append(entry)
        for _, news in self._gaps:
            self.moved += (
                (copies.popleft(), entry) for entry in news if (copies := lost.get(entry.content))
            )
        gone = {entry for pair in self.moved for entry in pair}
        self._gaps = [
            ([p for p in olds if p not in gone], [p for p in news if p not in gone])
            for olds, news in self._gaps
        ]


def _common_prefix(old: list[Json], new: list[Json]) -> int:
    """Returns the length of the common prefix. Identical objects are skipped at C speed."""
    distinct = compress(count(), map(is_not, old, new))
    return next((n for n in distinct if not is_same(old[n], new[n])), min(len(old), len(new)))


def _unchanged_messages(old: list[Json], new: list[Json]) -> list[Pair]:
    shared = {*map(id, old)} & {*map(id, new)}
    return matches(_unique_keys(old, shared), _unique_keys(new, shared))


def _unique_keys(messages: list[Json], shared: set[int]) -> list[Hashable]:
    """Returns a key for each message. Repeated messages match nothing until the block passes."""
    keys = [id(m) if id(m) in shared else digest_of(m) for m in messages]
    counts = Counter(keys)
    return [key if counts[key] == 1 else object() for key in keys]


def _entries(messages: list[Json], offset: int, indexes: range) -> list[BlockEntry]:
    return [entry for n in indexes for entry in entries_of(offset + n, messages[offset + n])]


def _is_one_for_one(gap: Gap[BlockEntry]) -> bool:
    """Whether the gap replaces messages one for one. A summary of many is no edit of the first."""
    olds, news = gap
    if olds and olds[0].index == olds[-1].index:
        return True
    return [p.shape for p in olds] == [p.shape for p in news[: len(olds)]]


class PathMapper:
    """Maps paths in a request back to an earlier request."""

    def __init__(self, before: Object, after: Object) -> None:
        self._before = before
        self._after = after

    def of(self, path: Path) -> Path | None:
        """Returns the earlier path of the value now at `path`, or None if it is new or edited."""
        before, value = self._before, value_at(self._after, path[:2])
        if path[0] == "messages" and len(path) > 1:
            is_comparable = continued_thread(before) == continued_thread(self._after)
            return self._messages.source(path) if is_comparable else None
        if path[0] == "tools" and len(path) > 1:
            # Try the same index first, since only the second copy of a duplicate tool is at fault.
            places = (path[1], *range(len(as_list(before.get("tools")))))
            same = (n for n in places if is_same(value_at(before, ("tools", n)), value))
            return next((("tools", n, *path[2:]) for n in same), None)
        return path if is_same(value_at(before, path[:2]), value) else None

    @lazy
    def _messages(self) -> Alignment:
        return Alignment(*(as_list(body.get("messages")) for body in (self._before, self._after)))
