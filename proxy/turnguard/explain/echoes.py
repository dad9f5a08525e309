"""Finds where a request sends a response back. The rules' own rounds do the grouping."""

from collections.abc import Iterable, Sequence

from turnguard.base.record import Record
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import Block
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Json
from turnguard_rules.model.vocabulary import TOOL_USE


def rounds_of(messages: list[Json]) -> Sequence[Round]:
    return Conversation({"messages": messages}, None, Digest()).rounds


def client_calls(record: Record) -> set[str]:
    return {call["id"] for call in record["calls"] if call["type"] == TOOL_USE}


def answering_rounds(rounds: Sequence[Round], answered: Record) -> list[Round]:
    """The last round, and earlier ones if the client sent each call back in its own turn."""
    found = [rounds[-1]]
    left = client_calls(answered) - found[0].calls.keys()
    for number in reversed(range(len(rounds) - 1)):
        calls = rounds[number].calls.keys()
        if not (calls and calls <= left):
            break
        found.insert(0, rounds[number])
        left -= calls
    return found


def is_echo(round: Round, reply: Iterable[Block]) -> bool:
    """Whether the round's assistant turn holds a call of the reply, or else its closing text."""
    blocks = list(reply)
    if calls := {block.id for block in blocks if block.is_call}:
        return any(block.is_call and block.id in calls for block in round.assistant)
    texts = [block.text for block in blocks if block.text]
    # A prefill may have been joined to the start of the text.
    return bool(texts) and any(block.text.endswith(texts[-1]) for block in round.assistant)
