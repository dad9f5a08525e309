"""Joins calls to their results."""

from collections.abc import Iterable

from turnguard.explain.echoes import rounds_of
from turnguard.explain.items import Item, State
from turnguard_rules.model.shape import Json
from turnguard_rules.model.vocabulary import TOOL_USE


class Pairing:
    def __init__(self) -> None:
        self._latest: dict[str, Item] = {}

    def read(self, items: Iterable[Item]) -> None:
        """A result belongs to the call last read with its id: mocks use one id again and again."""
        for item in items:
            if item.block.is_call:
                self._latest[item.block.id] = item
            elif item.is_result and (call := self._latest.get(item.block.id)):
                item.call = call
                call.results.append(item)
                call.state = "answered"

    def recall(self, items: Iterable[Item]) -> None:
        """Makes these the latest calls again, as a fork does."""
        self._latest.update((item.block.id, item) for item in items if item.block.is_call)


def is_client_call(item: Item) -> bool:
    return item.block.type == TOOL_USE


def settle(items: Iterable[Item], is_followed: bool) -> None:
    """Names the state of each call that has no result. `is_followed`: a user turn came after."""
    owed: State = "unanswered" if is_followed else "waiting"
    for item in items:
        if item.block.is_call and not item.results:
            item.state = owed if is_client_call(item) else "open"


def settle_for_now(items: Iterable[Item]) -> None:
    """For a page that reads no later exchange, in which these may well have their results."""
    for item in items:
        if item.block.is_call and not item.results:
            item.state = "" if is_client_call(item) else "paused"


def pair_exchange(messages: list[Json], sent: list[Item], received: list[Item]) -> None:
    """`sent` holds the items of `messages`. Their rounds say which calls were owed a result."""
    Pairing().read(sent + received)
    settle_for_now(sent + received)
    rounds = [round for round in rounds_of(messages) if round.user_messages]
    owed = {call.path for round in rounds for call in round.owed.values()}
    # With no response, a server call that a user turn follows is still open.
    followed = rounds[-1].end if rounds and not received else 0
    for item in sent:
        is_open = item.state == "paused" and ("messages",) < item.path < ("messages", followed)
        if item.path in owed or is_open:
            settle([item], is_followed=True)
