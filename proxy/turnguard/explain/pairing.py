"""Matches calls with their results, and responses with the rounds that send them back."""

from collections.abc import Iterable, Sequence

from turnguard.base.record import Record
from turnguard.explain.items import Item, State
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
    """Returns the last round, and earlier rounds if each call was sent back in its own turn."""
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
    """Returns whether the round's assistant turn has one of the reply's calls, or its last text."""
    blocks = list(reply)
    if calls := {block.id for block in blocks if block.is_call}:
        return any(block.is_call and block.id in calls for block in round.assistant)
    texts = [block.text for block in blocks if block.text]
    # A prefill may have been joined to the start of the text.
    return bool(texts) and any(block.text.endswith(texts[-1]) for block in round.assistant)


class Pairing:
    def __init__(self) -> None:
        self._latest: dict[str, Item] = {}

    def read(self, items: Iterable[Item]) -> None:
        """Pairs each result with the latest call that has its id, because mocks reuse ids."""
        for item in items:
            if item.block.is_call:
                self._latest[item.block.id] = item
            elif item.is_result and (call := self._latest.get(item.block.id)):
                item.call = call
                call.results.append(item)
                call.state = "answered"

    def recall(self, items: Iterable[Item]) -> None:
        """Makes these calls the latest again, for a conversation that forks from them."""
        self._latest.update((item.block.id, item) for item in items if item.block.is_call)


def is_client_call(item: Item) -> bool:
    return item.block.type == TOOL_USE


def mark_unresolved(items: Iterable[Item], is_followed: bool) -> None:
    """Sets the state of each call with no result. With `is_followed`, a user turn came next."""
    owed: State = "unanswered" if is_followed else "waiting"
    for item in items:
        if item.block.is_call and not item.results:
            item.state = owed if is_client_call(item) else "open"


def mark_pending(items: Iterable[Item]) -> None:
    """Sets the state of each call with no result, when its result may be in a later exchange."""
    for item in items:
        if item.block.is_call and not item.results:
            item.state = "" if is_client_call(item) else "paused"


def pair_exchange(messages: list[Json], sent: list[Item], received: list[Item]) -> None:
    """Pairs one exchange's items and sets their states. `sent` holds the items of `messages`."""
    Pairing().read(sent + received)
    mark_pending(sent + received)
    rounds = [round for round in rounds_of(messages) if round.user_messages]
    owed = {call.path for round in rounds for call in round.owed.values()}
    # With no response, a server call that a user turn follows is still open.
    followed = rounds[-1].end if rounds and not received else 0
    for item in sent:
        is_open = item.state == "paused" and ("messages",) < item.path < ("messages", followed)
        if item.path in owed or is_open:
            mark_unresolved([item], is_followed=True)
