"""Picks the rounds to check: those that are not routine, and have not passed before."""

from collections.abc import Iterator, Set

from xxhash import xxh3_128_digest

from turnguard_rules.model.rounds import Round, Rounds
from turnguard_rules.model.routine import is_routine_round
from turnguard_rules.model.split_body import KEY_BYTES


class PassedRounds:
    """More rules apply to a request's last round, so it is neither skipped nor remembered."""

    def __init__(self, rounds: Rounds, context: bytes) -> None:
        """`context` stands for everything outside the messages that a round's errors depend on."""
        self._rounds, self._cache = rounds, rounds.messages.cache
        self._context = xxh3_128_digest(context)
        self._message_keys = b"".join(rounds.messages.keys)
        last = len(rounds) - 1
        # Most requests add one round to a history that had no error, and one lookup shows that.
        first = last - 1 if last and self._cache.get(self._history_key(last - 1)) else 0
        self._unchecked = {
            rounds[number]: key
            for number, key in self._round_keys(first, last)
            if not self._cache.get(key)
        }

    @property
    def to_check(self) -> list[Round]:
        return [*self._unchecked, self._rounds[-1]]

    def remember(self, failed: Set[Round]) -> None:
        passed = [key for round, key in self._unchecked.items() if round not in failed]
        if len(passed) == len(self._unchecked):
            passed.append(self._history_key(len(self._rounds) - 1))
        self._cache.put_all((key, True, len(key)) for key in passed)

    def _history_key(self, number: int) -> bytes:
        """Returns one key for all the rounds before this one."""
        end = self._rounds.bounds[number] * KEY_BYTES
        return b"history" + xxh3_128_digest(self._context + self._message_keys[:end])

    def _round_keys(self, first: int, stop: int) -> Iterator[tuple[int, bytes]]:
        """Each key also covers the earlier rounds that can affect how its round is judged."""
        joined, bounds, context = self._message_keys, self._rounds.bounds, self._context
        influential, facts = self._rounds.influential, self._rounds.messages.facts
        for number in sorted({*(n for n in influential if n < first), *range(first, stop)}):
            start, end = bounds[number], bounds[number + 1]
            if number not in influential and is_routine_round(facts[start:end]):
                continue
            own = joined[start * KEY_BYTES : end * KEY_BYTES]
            key = context + own + (b"" if number else b"first")
            if number >= first:
                yield number, key
            if number in influential:
                context = xxh3_128_digest(key)
