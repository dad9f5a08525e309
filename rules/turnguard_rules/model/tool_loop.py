"""Reduces a tool loop to digests: the user's question that began it, and each of its steps."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby

from turnguard_rules.model.digest import Digest
from turnguard_rules.model.message import TURN_END, Block, normal_form
from turnguard_rules.model.rounds import Round, Rounds
from turnguard_rules.model.shape import as_text
from turnguard_rules.model.vocabulary import TOOL_RESULT

# Many clients report a failure in the result's text, and never set `is_error`.
ERROR_TEXT = re.compile(
    r'\s*(?:error\b|traceback \(|<tool_use_error>|\{\s*"error"\s*:\s*["{])', re.I
)


@dataclass(frozen=True, slots=True)
class LoopStep:
    """The calls of one round, each as a digest of its name, its input and its result."""

    calls: tuple[str, ...] = ()
    """Sorted. Empty if the round is not part of a tool loop."""
    failed: tuple[str, ...] = ()


def answered_calls(round: Round, digest: Digest) -> dict[str, tuple[Block, bool]]:
    """Maps the digest of each answered call in the round to the call and whether it failed."""
    found = {}
    for call, result in round.pairs():
        # Calls from code are not the model's loop. The rule open-call-budget limits those.
        if not call.from_code:
            content = normal_form(result.data)["content"]
            opening = as_text(content[0].get("text")) if content else ""
            has_failed = result.is_failed or bool(ERROR_TEXT.match(opening))
            given = call.data.get("input")
            found[digest([call.name, given, content, has_failed])] = call, has_failed
    return found


def step_of(round: Round, digest: Digest) -> LoopStep:
    calls = answered_calls(round, digest)
    return LoopStep(
        tuple(sorted(calls)), tuple(key for key, (_, failed) in calls.items() if failed)
    )


def first_question(rounds: Rounds, digest: Digest) -> str:
    """Returns a digest of the first user turn that has no results, or an empty string."""
    return _question(rounds, rounds.messages.having(TURN_END), digest)


def latest_question(rounds: Rounds, digest: Digest) -> str:
    return _question(rounds, reversed(rounds.messages.having(TURN_END)), digest)


def _question(rounds: Rounds, indexes: Iterable[int], digest: Digest) -> str:
    for number, _ in groupby(indexes, rounds.number_of):
        turn = rounds.user_turn(number)
        if not any(TOOL_RESULT in rounds.messages.facts[index].features for index in turn):
            return digest.of_bytes(rounds.messages.normal_hash(turn))
    return ""
