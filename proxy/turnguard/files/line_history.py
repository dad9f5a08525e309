"""A history that is spread over a file's lines, and how a repair is written back to them.

A repair is made on whole messages, and a message may be joined from several lines. Each block
that the repair leaves in its order stays on its line, and the others go beside a neighbour. So
the fewest lines change, and each keeps the fields that its client wrote.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import NamedTuple

from turnguard.files.documents import Position
from turnguard.files.editor import FileEditor
from turnguard_rules.history.sequences import differences
from turnguard_rules.model.edit import Original, Replace
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.repairs.engine import Repair


@dataclass(frozen=True, slots=True, eq=False)
class MessageLine:
    position: Position
    message: Object
    at: Path = ()
    """The path of the message within the line's JSON."""
    is_editable: bool = True

    def parts(self) -> list["LineBlock"]:
        content, path = self.message.get("content"), (*self.at, "content")
        blocks = [LineBlock(self, (*path, n), block) for n, block in enumerate(as_list(content))]
        return blocks or [LineBlock(self, path, content)]


class LineBlock(NamedTuple):
    """One block of a line, or the line's whole content if that is not a list of blocks."""

    line: MessageLine
    path: Path
    value: Json


MessageBlocks = Sequence[LineBlock]
"""The blocks of one message, which may come from several lines."""


def message_of(turn: MessageBlocks) -> Object:
    first = turn[0]
    if len(turn) == 1 and first.path[-1] == "content":
        return first.line.message
    own = next((part for part in turn if part.line.is_editable), first)
    return own.line.message | {"content": [_block(part.value) for part in turn]}


@dataclass(slots=True)
class Plan:
    """The lines that a repair rewrites, removes and adds."""

    contents: dict[MessageLine, Json] = field(default_factory=dict)
    removed: list[MessageLine] = field(default_factory=list)
    added: dict[MessageLine | None, list[Object]] = field(default_factory=lambda: defaultdict(list))
    """New messages, keyed by the line that they follow, or by None to go first."""


@dataclass(frozen=True)
class LineHistory:
    """The source of a history whose lines have no links to each other. Sessions subclass it."""

    turns: Sequence[MessageBlocks]

    def as_written(self, path: Path) -> Path:
        return path

    def line(self, path: Path) -> int:
        match path:
            case ("messages", int(index), "content", int(n), *rest) if n < len(self.turns[index]):
                part = self.turns[index][n]
                return part.line.position.line_of((*part.path, *rest))
            case ("messages", int(index), *_):
                line = self.turns[index][0].line
            case _:
                line = self.turns[-1][-1].line
        return line.position.line_of(())

    def write(self, editor: FileEditor, repair: Repair) -> None:
        plan = self.plan(repair)
        for line, content in plan.contents.items():
            editor.edit(line.position, [content_edit(line, content)])
        for line in plan.removed:
            editor.remove(line.position)
        for after, messages in plan.added.items():
            beside = (after or self.turns[0][0].line).position
            lines = [self.new_line(editor.value(beside), message) for message in messages]
            editor.add(beside, lines, before=after is None)

    def blocks_in(self, request: Object) -> int:
        read_only = sum(not part.line.is_editable for turn in self.turns for part in turn)
        return sum(map(len, map(_items, request["messages"]))) - read_only

    def new_line(self, neighbour: Object, message: Object) -> Object:
        return message

    def plan(self, repair: Repair) -> Plan:
        plan, contents = Plan(), defaultdict[MessageLine, list[Json]](list)
        last: MessageLine | None = None
        for message, placed in self._placed(repair):
            if line := next((part.line for _, part in placed if part), None):
                for value, part in placed:
                    last = line = part.line if part else line
                    contents[line].append(_in_place_of(part, value))
            elif placed:
                content = _content([value for value, _ in placed])
                plan.added[last].append(message | {"content": content})

        lines = dict.fromkeys(part.line for turn in self.turns for part in turn)
        for line in (line for line in lines if line.is_editable):
            if line not in contents:
                plan.removed.append(line)
            elif not _is_unchanged(line, content := _content(contents[line])):
                plan.contents[line] = content
        return plan

    def _placed(
        self, repair: Repair
    ) -> Iterator[tuple[Object, list[tuple[Json, LineBlock | None]]]]:
        """Yields each repaired message, with each value and the old block that it replaces."""
        parts = [(index, part) for index, turn in enumerate(self.turns) for part in turn]
        old = [item for message in repair.original["messages"] for item in _items(message)]
        pairs = zip(old, parts, strict=True)
        read_only = {id(item.value) for item, (_, part) in pairs if not part.line.is_editable}
        parts = [(index, part) for index, part in parts if part.line.is_editable]

        def editable(items: list[_Item]) -> list[_Item]:
            return [item for item in items if id(item.value) not in read_only]

        new = [editable(_items(message)) for message in repair.request["messages"]]
        places, claimed = _old_indexes(editable(old), list(chain.from_iterable(new))), {-1}
        for message, items in zip(repair.request["messages"], new, strict=True):
            origins = [(-1, None) if n is None else parts[n] for n in islice(places, len(items))]
            # A new message reuses the lines of one old message, and no other message may use them.
            reused = next((index for index, _ in origins if index not in claimed), -1)
            claimed.add(reused)
            own = (part if index == reused else None for index, part in origins)
            yield message, [(item.value, part) for item, part in zip(items, own, strict=True)]


class _Item(NamedTuple):
    role: str
    value: Json


def _items(message: Json) -> list[_Item]:
    """Splits a message's content in the same way as `MessageLine.parts`."""
    role, content = str(message.get("role")), message.get("content")
    return [_Item(role, value) for value in as_list(content) or [content]]


def _old_indexes(old: list[_Item], new: list[_Item]) -> Iterator[int | None]:
    """Yields, for each new item, the index of the old item that it is or was edited from."""
    before, after = ([(item.role, id(item.value)) for item in items] for items in (old, new))
    start = 0
    for removed, added in differences(before, after):
        yield from range(start, removed.start)
        for now in added:
            was = next((was for was in removed if _kind(old[was]) == _kind(new[now])), None)
            removed = removed if was is None else range(was + 1, removed.stop)
            yield was
        start = removed.stop
    yield from range(start, len(old))


def _kind(item: _Item) -> tuple[str, Json]:
    return item.role, as_object(_block(item.value)).get("type")


def _in_place_of(part: LineBlock | None, value: Json) -> Json:
    return _keeping(value, part.value, part.path) if part and part.path[-1] != "content" else value


def _keeping(new: Json, old: Json, path: Path) -> Json:
    """Returns `new`, with an `Original` for each value that it shares with `old` at `path`."""
    if new == old:
        return Original(path)
    if isinstance(new, dict):
        old = as_object(old)
        return {k: _keeping(v, old[k], (*path, k)) if k in old else v for k, v in new.items()}
    if isinstance(new, list) and isinstance(old, list):
        if len(new) == len(old):
            return [_keeping(item, old[n], (*path, n)) for n, item in enumerate(new)]
        return [Original((*path, old.index(item))) if item in old else item for item in new]
    return new


def _block(value: Json) -> Json:
    return {"type": "text", "text": value} if isinstance(value, str) else value


def _content(values: list[Json]) -> Json:
    is_whole = len(values) == 1 and not isinstance(values[0], dict | Original)
    return values[0] if is_whole else list(map(_block, values))


def _is_unchanged(line: MessageLine, content: Json) -> bool:
    old = line.message.get("content")
    return content in (old, [_block(old)], [Original(part.path) for part in line.parts()])


def content_edit(line: MessageLine, content: Json) -> Replace:
    return Replace((*line.at, "content"), content)
