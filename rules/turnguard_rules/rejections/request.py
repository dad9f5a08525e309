"""A view of a rejected request, indexed for searching."""

from collections.abc import Iterator
from itertools import groupby

from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import TOOL_RESULT


class RejectedRequest:
    def __init__(self, body: Object) -> None:
        self.body = body
        self.messages = [as_object(message) for message in as_list(body.get("messages"))]
        self.tools = [as_object(tool) for tool in as_list(body.get("tools"))]

    @lazy
    def merged_messages(self) -> list[range]:
        """The message indexes behind each message number in the API's errors.

        Unlike in `Rounds`, a system message counts here, and so it splits a turn.
        """
        merged_messages: list[range] = []
        for _, run in groupby(as_text(message.get("role")) for message in self.messages):
            start = merged_messages[-1].stop if merged_messages else 0
            merged_messages.append(range(start, start + len(list(run))))
        return merged_messages

    def merged_index(self, path: Path) -> int | None:
        match path:
            case ("messages", int(index), *_) if index < len(self.messages):
                return self._merged_indexes[index]
        return None

    @lazy
    def _merged_indexes(self) -> list[int]:
        return [number for number, turn in enumerate(self.merged_messages) for _ in turn]

    def blocks_of(self, index: int) -> list[Block]:
        return read_blocks(("messages", index, "content"), self.messages[index].get("content"))

    @lazy
    def outer_blocks(self) -> list[Block]:
        """The top-level blocks of the system prompt and of each message."""
        in_messages = (
            block for index in range(len(self.messages)) for block in self.blocks_of(index)
        )
        return [*read_blocks(("system",), self.body.get("system")), *in_messages]

    @lazy
    def blocks(self) -> dict[Path, Block]:
        """All blocks by path and in order, including those inside results."""
        return {block.path: block for outer in self.outer_blocks for block in with_inner(outer)}

    @lazy
    def calls(self) -> dict[str, Block]:
        return {block.id: block for block in self.outer_blocks if block.is_call}


def with_inner(block: Block) -> list[Block]:
    content = block.data.get("content")
    has_blocks = block.type == TOOL_RESULT and isinstance(content, list)
    return [block, *read_blocks((*block.path, "content"), content)] if has_blocks else [block]


def walk(path: Path, value: Json) -> Iterator[tuple[Path, Json]]:
    """Yields the value and everything inside it, breadth first."""
    pending = [(path, value)]
    for place, node in pending:
        yield place, node
        if isinstance(node, dict | list):
            steps = node if isinstance(node, dict) else range(len(node))
            pending += [((*place, step), node[step]) for step in steps]
