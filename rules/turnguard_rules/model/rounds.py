"""A history as rounds: an assistant turn and the user turn that answers it.

Consecutive messages of one role are one turn, as the API merges them. System messages
belong to neither side and split nothing. A round depends only on the messages up to its
end, so a later request that resends them can reuse it.
"""

from collections.abc import Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, NamedTuple

from turnguard_rules.model.media import Media
from turnguard_rules.model.message import Block, Message
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import (
    SERVER_CALLS,
    SERVER_RESULTS,
    TOOL_RESULT,
    TOOL_USE,
    USER_CONTENT,
)

# Real turns leave a handful open. Each round holds its own copy, so without a cap a
# history that never closes its calls would cost the square of its length.
MOST_CARRIED_CALLS = 64
# Misplaced blocks too, apart from an MCP result, which the request schema allows here.
_ENDS_THE_TURN = (USER_CONTENT | SERVER_RESULTS | {TOOL_USE}) - {"mcp_tool_result"}
_NOTHING: list[Any] = []


class Carried(NamedTuple):
    """What an unfinished assistant turn hands to its next round."""

    open_calls: Mapping[str, Block] = MappingProxyType({})
    turn_start: int = 0
    """The index of the message that began the unfinished turn."""


class Round:
    def __init__(self, messages: Sequence[Message], carried: Carried, held: Sequence[Block] = ()):
        """`held` are calls that a thread holds on the server, and the request does not show."""
        self.messages = messages
        self.start = messages[0].index if messages else 0
        self.end = messages[-1].index + 1 if messages else 0
        self.turn_start = carried.turn_start

        self.assistant_messages: list[Message] = []
        self.assistant: list[Block] = []
        self.calls: dict[str, Block] = {call.id: call for call in held} if held else {}
        """Client calls, by id."""
        self.owed: dict[str, Block] = self.calls.copy()
        """The client calls that the user turn must answer."""
        self.open_calls: dict[str, Block] = dict(carried.open_calls)
        """Server calls with no result when the assistant turn stops."""
        self.server_calls: list[Block] = []
        self.unmatched_server_results: list[Block] = []
        self.compaction: Block | None = None
        self.fallback: Block | None = None
        """The last handover to another model."""

        self.user_messages: list[Message] = []
        self.user: list[Block] = []
        self.results: list[Block] = []
        self.remarks: list[Block] = []
        """What the user turn says besides results."""

        self.running: list[Block] = []
        self.cache_markers: list[Path] = []
        self.media: list[Media] = []
        self.tool_references: list[tuple[str, Path]] = []
        self.tool_additions: list[Object] = []

        for message in messages:
            self.cache_markers += message.cache_markers
            self.media += message.media
            if message.role == "assistant":
                self.assistant_messages.append(message)
                self.assistant += message.blocks
                for block in message.blocks:
                    self._read_assistant_block(block)
            elif message.role == "user":
                self.user_messages.append(message)
                self.user += message.blocks
                for block in message.blocks:
                    self._read_user_block(block)
            else:
                self._note_additions([block.data for block in message.blocks])
        self.is_notable = bool(
            self.remarks
            or self.cache_markers
            or self.media
            or self.server_calls
            or self.running
            or self.tool_references
            or self.tool_additions
            or self.compaction
        )
        """It holds more than a step of a plain tool loop does."""
        if not self.is_notable:
            # Half of a long history's objects would be empty lists.
            self.remarks = self.cache_markers = self.media = self.server_calls = _NOTHING
            self.running = self.tool_references = self.tool_additions = _NOTHING

    def _read_assistant_block(self, block: Block) -> None:
        if block.type == "text":
            return
        if block.type == TOOL_USE:
            self.calls.setdefault(block.id, block)
            self.owed.setdefault(block.id, block)
        elif block.type in SERVER_CALLS:
            self.server_calls.append(block)
            self.open_calls[block.id] = block
        elif block.is_server_result:
            if self.open_calls.pop(block.id, None) is None:
                self.unmatched_server_results.append(block)
            found = as_object(block.data.get("content")).get("tool_references")
            self._note_references(block, as_list(found))
        elif block.type == "fallback":
            self.fallback = block
            self.owed.clear()
            self.open_calls.clear()
        elif block.is_summary:
            self._note_compaction(block)
        elif not block.is_known:
            # A newer kind of call or result: it may be answered, and it may answer.
            self.open_calls.pop(as_text(block.data.get("tool_use_id")), None)
            if block.id:
                self.server_calls.append(block)

    def _read_user_block(self, block: Block) -> None:
        if block.type == TOOL_RESULT:
            self.results.append(block)
            if isinstance(content := block.data.get("content"), list):
                self._note_references(block, content)
            if block.is_running:
                self.running.append(block)
        elif block.type in _ENDS_THE_TURN:
            self.remarks.append(block)
        elif block.is_summary:
            self._note_compaction(block)
        elif not block.is_known:
            # It may be a newer kind of result.
            self.owed.pop(as_text(block.data.get("tool_use_id")), None)
        else:
            self._note_additions([block.data])

    def _note_compaction(self, block: Block) -> None:
        self.compaction = block
        self.open_calls.clear()
        self._note_additions(as_list(block.data.get("tool_changes")))

    def _note_references(self, result: Block, items: list[Object]) -> None:
        for item in map(as_object, items):
            if item.get("type") == "tool_reference":
                self.tool_references.append((as_text(item.get("tool_name")), result.path))

    def _note_additions(self, blocks: list[Object]) -> None:
        for block in map(as_object, blocks):
            if block.get("type") == "tool_addition":
                self.tool_additions.append(as_object(block.get("tool")))

    def answers(self) -> Iterator[tuple[Block, Block]]:
        """Each result that answers a client call of this round, after that call."""
        for result in self.results:
            if call := self.calls.get(result.id):
                yield call, result

    @property
    def carried(self) -> Carried:
        if self.remarks:
            return Carried(turn_start=self.end)
        if len(self.results) < len(self.user):
            # Nobody knows whether a block of another kind ends the turn, so claim neither.
            return Carried(turn_start=self.turn_start)
        if len(self.open_calls) <= MOST_CARRIED_CALLS:
            return Carried(self.open_calls, self.turn_start)
        return Carried(dict(list(self.open_calls.items())[-MOST_CARRIED_CALLS:]), self.turn_start)

    @property
    def legacy(self) -> tuple[Carried, list[Block], list[Block]]:
        """All that a later round can owe to this one."""
        return self.carried, self.server_calls, self.running


def read_rounds(
    messages: Sequence[Message], carried: Carried, held: Sequence[Block] = ()
) -> Iterator[Round]:
    """At least one round, whose turns may be empty."""
    pending: list[Message] = []
    answered = False
    for message in messages:
        if message.role == "assistant" and answered:
            finished = Round(pending, carried, held)
            yield finished
            pending, answered, carried, held = [], False, finished.carried, ()
        pending.append(message)
        answered = answered or message.role == "user"
    yield Round(pending, carried, held)
