"""Reads a history that mostly repeats an earlier one, at the cost of what differs."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import compress, count
from operator import attrgetter, is_not
from typing import NamedTuple

from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.message import Block, Message
from turnguard_rules.model.rounds import Carried, Round, read_rounds
from turnguard_rules.model.shape import Json


class History(NamedTuple):
    sent: list[Json]
    """The `data` of each message."""
    messages: list[Message]
    rounds: list[Round]
    new_rounds: list[Round]
    """Those that the earlier history did not hold as they are, and after the same legacy."""


def read_history(sent: list[Json], carried: Carried, held: Sequence[Block] = ()) -> History:
    messages = list(map(Message, count(), sent))
    rounds = list(read_rounds(messages, carried, held))
    return History(sent.copy(), messages, rounds, rounds)


def read_again(sent: list[Json], earlier: History) -> History:
    """Shares the messages and rounds of `earlier` that are sent again in the same place."""
    shared = min(len(sent), len(earlier.sent))
    # Pointing at the shared messages frees their freshly parsed copies.
    data = earlier.sent[:shared] + sent[shared:]
    messages = earlier.messages[:shared] + list(map(Message, count(shared), sent[shared:]))
    edited = []
    for index in compress(count(), map(is_not, earlier.sent, sent)):
        if not _is_same_json(data[index], sent[index]):
            data[index], messages[index] = sent[index], Message(index, sent[index])
            if messages[index].role != earlier.messages[index].role:
                shared = min(shared, index)
            edited.append(index)

    # With the same roles, rounds begin and end where they did.
    rounds = earlier.rounds[: bisect_right(earlier.rounds, shared, key=attrgetter("end"))]
    if rounds and not _is_over(rounds[-1], messages):
        rounds.pop()
    new = _read_edited(rounds, edited, messages)
    start, carried = (rounds[-1].end, rounds[-1].carried) if rounds else (0, Carried())
    rest = list(read_rounds(messages[start:], carried))
    return History(data, messages, rounds + rest, new + rest)


def _is_over(round: Round, messages: list[Message]) -> bool:
    is_followed = round.end < len(messages) and messages[round.end].role == "assistant"
    return is_followed and bool(round.user_messages)


def _read_edited(rounds: list[Round], edited: list[int], messages: list[Message]) -> list[Round]:
    """Replaces them in `rounds`, and drops all that follow one whose legacy has changed."""
    new: list[Round] = []
    for index in edited:
        place = bisect_right(rounds, index, key=attrgetter("end"))
        if place < len(rounds) and not (new and new[-1] is rounds[place]):
            old, carried = rounds[place], rounds[place - 1].carried if place else Carried()
            rounds[place] = Round(messages[old.start : old.end], carried)
            new.append(rounds[place])
            if old.legacy != rounds[place].legacy:
                del rounds[place + 1 :]
    return new


def _is_same_json(one: Json, other: Json) -> bool:
    try:
        # To Python, 1 equals true. So `==` only rules out, which it does quickly.
        return one == other and canonical_json(one) == (canonical_json(other) or b"")
    except RecursionError:
        return False
