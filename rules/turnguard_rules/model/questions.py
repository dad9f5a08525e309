"""What the user asked, as against the results that a tool loop sends in the user's turn."""

from collections.abc import Iterable

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.message import REMARK
from turnguard_rules.model.vocabulary import TOOL_RESULT


def first_question(request: Conversation) -> str:
    """A digest, or empty if it holds none."""
    return _question(request, request.messages.having(REMARK))


def latest_question(request: Conversation) -> str:
    return _question(request, reversed(request.messages.having(REMARK)))


def _question(request: Conversation, remarks: Iterable[int]) -> str:
    messages, rounds, seen = request.messages, request.rounds, range(0)
    for index in remarks:
        if index not in seen:
            seen = rounds.indexes(rounds.number_of(index))
            turn = [i for i in seen if messages.sides[i] == "u"]
            if not any(TOOL_RESULT in messages.facts[i].features for i in turn):
                return request.digest.of_bytes(messages.meaning(turn))
    return ""
