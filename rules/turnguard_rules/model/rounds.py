"""A history as rounds: an assistant turn and the user turn that answers it.

Consecutive messages of one role are one turn, as the API merges them. System messages
belong to neither side and split nothing.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import NamedTuple, overload

from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.message import (
    ENDS_THE_TURN,
    OPEN_CALL,
    STATEFUL,
    TURN_END,
    Block,
    Message,
)
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Object, as_list, as_object, as_text
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.vocabulary import ROLES, SERVER_CALLS, TOOL_RESULT, TOOL_USE

# Real turns leave only a few calls open. Each round copies them, so without a limit a history that
# never closes its calls would take quadratic time.
MAX_CARRIED_CALLS = 64


class CarriedState(NamedTuple):
    """The state that one round passes to the next while the assistant's turn is unfinished."""

    open_calls: Mapping[str, Block] = MappingProxyType({})
    turn_start: int = 0
    """The index of the message that began the unfinished turn."""


class Round:
    def __init__(
        self, messages: Sequence[Message], carried: CarriedState, thread_calls: Sequence[Block] = ()
    ):
        """`thread_calls` are the client calls that a thread keeps on the server."""
        self.messages = messages
        self.start = messages[0].index if messages else 0
        self.end = messages[-1].index + 1 if messages else 0
        self.turn_start = carried.turn_start

        self.assistant_messages: list[Message] = []
        self.assistant: list[Block] = []
        self.calls: dict[str, Block] = (
            {call.id: call for call in thread_calls} if thread_calls else {}
        )
        """Client calls, by id."""
        self.owed: dict[str, Block] = self.calls.copy()
        """The client calls that the user turn must answer."""
        self.open_calls: dict[str, Block] = dict(carried.open_calls)
        """Server calls with no result when the assistant turn stops."""
        self.server_calls: list[Block] = []
        self.unmatched_server_results: list[Block] = []
        self.compaction: Block | None = None
        self.fallback: Block | None = None
        """The last `fallback` block, which marks a switch to another model."""

        self.user_messages: list[Message] = []
        self.user: list[Block] = []
        self.results: list[Block] = []
        self.non_results: list[Block] = []
        """The user's blocks that end the assistant's turn, such as text or an image."""

        self.running: list[Block] = []
        self.tool_references: list[tuple[str, Path]] = []
        self.tool_additions: list[Object] = []

        for message in messages:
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
                self._add_additions([block.data for block in message.blocks])

    @lazy
    def has_unknown_role(self) -> bool:
        return any(message.role and message.role not in ROLES for message in self.messages)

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
            self._add_references(block, as_list(found))
        elif block.type == "fallback":
            self.fallback = block
            self.owed.clear()
            self.open_calls.clear()
        elif block.is_summary:
            self._add_compaction(block)
        elif not block.is_known:
            # An unknown type may be a new kind of call or a new kind of result, so allow both.
            self.open_calls.pop(as_text(block.data.get("tool_use_id")), None)
            if block.id:
                self.server_calls.append(block)

    def _read_user_block(self, block: Block) -> None:
        if block.type == TOOL_RESULT:
            self.results.append(block)
            if isinstance(content := block.data.get("content"), list):
                self._add_references(block, content)
            if block.is_running:
                self.running.append(block)
        elif block.type in ENDS_THE_TURN:
            self.non_results.append(block)
        elif block.is_summary:
            self._add_compaction(block)
        elif not block.is_known:
            # An unknown type may be a new kind of result.
            self.owed.pop(as_text(block.data.get("tool_use_id")), None)
        else:
            self._add_additions([block.data])

    def _add_compaction(self, block: Block) -> None:
        self.compaction = block
        self.open_calls.clear()
        self._add_additions(as_list(block.data.get("tool_changes")))

    def _add_references(self, result: Block, items: list[Object]) -> None:
        for item in map(as_object, items):
            if item.get("type") == "tool_reference":
                self.tool_references.append((as_text(item.get("tool_name")), result.path))

    def _add_additions(self, blocks: list[Object]) -> None:
        for block in map(as_object, blocks):
            if block.get("type") == "tool_addition":
                self.tool_additions.append(as_object(block.get("tool")))

    def pairs(self) -> Iterator[tuple[Block, Block]]:
        """Yields (call, result) for each result that answers a client call of this round."""
        for result in self.results:
            if call := self.calls.get(result.id):
                yield call, result

    @property
    def carried(self) -> CarriedState:
        if self.non_results:
            return CarriedState(turn_start=self.end)
        if len(self.results) < len(self.user):
            # It is not known whether other block types end the turn, so assume neither.
            return CarriedState(turn_start=self.turn_start)
        if len(self.open_calls) <= MAX_CARRIED_CALLS:
            return CarriedState(self.open_calls, self.turn_start)
        return CarriedState(
            dict(list(self.open_calls.items())[-MAX_CARRIED_CALLS:]), self.turn_start
        )

    @lazy
    def blocks_by_id(self) -> dict[str, list[Block]]:
        """The round's calls and results by id. Of client calls sharing an id, the first is kept."""
        found: dict[str, list[Block]] = {}
        server_blocks = (b for b in self.assistant if b.type != TOOL_USE and b.type != TOOL_RESULT)
        for block in (*self.calls.values(), *server_blocks, *self.results):
            found.setdefault(block.id, []).append(block)
        return found


class Rounds(Sequence[Round]):
    """The rounds of one request. There is always at least one, though it may be empty.

    Each round is built on first access, so that the messages of other rounds need not be parsed.
    """

    def __init__(
        self,
        messages: SplitBody,
        carried: CarriedState | None = None,
        thread_calls: Sequence[Block] = (),
    ) -> None:
        """`carried` and `thread_calls` come from the stored response of a thread."""
        self.messages = messages
        self.bounds = messages.round_bounds
        self._first_carried, self._thread_calls = carried or CarriedState(), thread_calls
        self._read: dict[int, Round] = {}

    def __len__(self) -> int:
        return len(self.bounds) - 1

    @overload
    def __getitem__(self, number: int) -> Round: ...
    @overload
    def __getitem__(self, number: slice) -> list[Round]: ...
    def __getitem__(self, number: int | slice) -> Round | list[Round]:
        wanted = range(len(self))[number]
        return self._round(wanted) if isinstance(wanted, int) else [*map(self._round, wanted)]

    def number_of(self, index: int) -> int:
        """Returns the number of the round that contains the message at `index`."""
        return bisect_right(self.bounds, index) - 1

    def indexes(self, number: int) -> range:
        return range(self.bounds[number], self.bounds[number + 1])

    def user_turn(self, number: int) -> list[int]:
        """Returns the indexes of a round's user messages, without parsing any message.

        A negative `number` counts from the end, and a round that does not exist has no messages.
        """
        return self._turn(number, "u")

    def assistant_turn(self, number: int) -> list[int]:
        """Like `user_turn`, for the round's assistant messages."""
        return self._turn(number, "a")

    @property
    def last_with_user_turn(self) -> int:
        """The number, counted from the end, of the round with the newest user turn."""
        return -1 if self.user_turn(-1) else -2

    def having(self, *features: str) -> list[Round]:
        """Returns the rounds with a message that has any of these `Message.features`."""
        return list(map(self._round, self._numbers(self.messages.having(*features))))

    def blocks_with(self, id: str) -> Iterator[Block]:
        """Yields the calls and results with this id, oldest first."""
        numbers = self._numbers(self.messages.mentioning(id))
        for number in dict.fromkeys([0, *numbers]) if self._thread_calls else numbers:
            yield from self._round(number).blocks_by_id.get(id, ())

    @property
    def influential(self) -> set[int]:
        """The numbers of the rounds that can affect how later rounds are judged."""
        if not self._stateful:
            return set()
        # Ending a turn matters only once an earlier round may have left something open.
        return {*self._stateful, *(n for n in self._turn_ends if n > self._stateful[0])}

    def _turn(self, number: int, side: str) -> list[int]:
        number += len(self) if number < 0 else 0
        indexes, sides = self.indexes(number) if number >= 0 else (), self.messages.sides
        return [index for index in indexes if sides[index] == side]

    def _round(self, number: int, carried: CarriedState | None = None) -> Round:
        if number not in self._read:
            messages = self.messages[self.bounds[number] : self.bounds[number + 1]]
            carried = carried or self._carried_into(number)
            self._read[number] = Round(messages, carried, () if number else self._thread_calls)
        return self._read[number]

    def _carried_into(self, number: int) -> CarriedState:
        if before := self._read.get(number - 1):
            return before.carried
        ended = bisect_left(self._turn_ends, number)
        first = self._turn_ends[ended - 1] + 1 if ended else 0
        carried = CarriedState(turn_start=self.bounds[first]) if first else self._first_carried
        # Only stateful rounds can change the carried state, so the others are not parsed.
        start, stop = (bisect_left(self._stateful, n) for n in (first, number))
        for earlier in self._stateful[start:stop]:
            if carried.open_calls or earlier in self._with_open_calls:
                carried = self._round(earlier, carried).carried
        return carried

    def _numbers(self, indexes: Iterable[int]) -> list[int]:
        return list(dict.fromkeys(map(self.number_of, indexes)))

    @lazy
    def _turn_ends(self) -> list[int]:
        return self._numbers(self.messages.having(TURN_END))

    @lazy
    def _stateful(self) -> list[int]:
        return self._numbers(self.messages.having(STATEFUL))

    @lazy
    def _with_open_calls(self) -> set[int]:
        return set(self._numbers(self.messages.having(OPEN_CALL)))
