"""Pairs each result with its call across the whole history, even if it is in the wrong turn."""

from collections.abc import Iterable

from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Rounds
from turnguard_rules.model.vocabulary import SERVER_CALLS


class CallIndex:
    """A result belongs to the nearest earlier call with its id, or else to the first later call.

    The id alone is not enough, because some providers restart their numbering in every turn.
    """

    def __init__(self, rounds: Rounds) -> None:
        self._rounds = rounds
        self._results: dict[Block, list[Block]] = {}
        self._calls: dict[Block, Block] = {}
        self._paired: set[tuple[str, bool]] = set()

    def results_of(self, call: Block) -> list[Block]:
        self._pair_same_id(call)
        return self._results.get(call, [])

    def call_of(self, result: Block) -> Block | None:
        self._pair_same_id(result)
        return self._calls.get(result)

    def _pair_same_id(self, block: Block) -> None:
        """Pairs all blocks that share this block's id. Client and server calls never mix."""
        if (key := (block.id, _is_server(block))) not in self._paired:
            self._paired.add(key)
            blocks = self._rounds.blocks_with(block.id)
            self._pair(other for other in blocks if _is_server(other) == _is_server(block))

    def _pair(self, blocks: Iterable[Block]) -> None:
        call: Block | None = None
        results: list[Block] = []
        for block in blocks:
            if block.is_call:
                # Results that precede the first call stay in the list, and so belong to that call.
                call, results = block, [] if call else results
                self._results[call] = results
                self._calls |= dict.fromkeys(results, call)
            elif block.is_result:
                results.append(block)
                if call:
                    self._calls[block] = call


def _is_server(block: Block) -> bool:
    return block.type in SERVER_CALLS or block.is_server_result
