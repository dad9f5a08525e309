"""What the user asked, as against the results that a tool loop sends in the user's turn."""

from collections.abc import Iterable

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.rounds import Round


def first_question(request: Conversation) -> str:
    """A digest, or empty if it holds none."""
    return _question(request, request.notable_rounds)


def latest_question(request: Conversation) -> str:
    return _question(request, reversed(request.notable_rounds))


def _question(request: Conversation, rounds: Iterable[Round]) -> str:
    for round in rounds:
        if round.remarks and not round.results:
            return request.digest.of_bytes(b"".join(m.meaning for m in round.user_messages))
    return ""
