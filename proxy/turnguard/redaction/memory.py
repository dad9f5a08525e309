"""Remembers the secrets of each caller, so that a record hides them wherever they recur.

Only records are masked with what is remembered. A verdict or a forwarded byte never depends on it.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache

from cachetools import LRUCache

from turnguard.redaction.clues import printed_secrets, words_with_fingerprints
from turnguard.redaction.known import NO_SECRETS, KnownSecrets
from turnguard.redaction.masker import Masker
from turnguard.redaction.redactor import Redactor
from turnguard.redaction.walk import search, secrets_in
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import Json

# The limit over all callers and conversations, about 10 MB. A shared value counts in each.
MAX_VALUES = 100_000
# A caller or a conversation itself takes as much memory as this many values.
SCOPE_SIZE = 6
# The limit for one record, which must stay small.
MAX_FINGERPRINTS = 100
# This marker among a record's fingerprints says that some secrets may be missing from the list.
INCOMPLETE = "*"


def newest_fingerprints(fingerprints: Iterable[str]) -> list[str]:
    """Returns the newest fingerprints that fit in a record, with INCOMPLETE if any are lost."""
    kept = list(unique := dict.fromkeys(fingerprints))[-MAX_FINGERPRINTS:]
    is_incomplete = INCOMPLETE in unique or len(unique) > MAX_FINGERPRINTS
    return list(dict.fromkeys([INCOMPLETE, *kept])) if is_incomplete else kept


def secrets_by_value(redactor: Redactor, values: Sequence[Json]) -> dict[int, list[bytes]]:
    """Maps the index of each value that needs masking to its secrets that must be remembered."""
    masker = redactor.masker.plain()
    searched = enumerate(search(masker, value) for value in values)
    return {at: list(secrets_in(masker, hits)) for at, hits in searched if hits}


def secrets_by_message(
    redactor: Redactor, message_at: Callable[[int], Message], indexes: Sequence[int]
) -> dict[int, list[bytes]]:
    """Extends `secrets_by_value` to messages, where a call can show its result to be secret."""
    found = secrets_by_value(redactor, [message_at(index).data for index in indexes])
    by_message = {indexes[at]: secrets for at, secrets in found.items()}
    for index, word in printed_secrets(redactor.masker.plain(), message_at, indexes):
        by_message.setdefault(index, []).append(word)
    return by_message


class SecretMemory:
    """The known secrets of each scope. It is not thread-safe, and is never written to disk."""

    def __init__(self) -> None:
        self._scopes = LRUCache[str, KnownSecrets](
            MAX_VALUES, lambda known: SCOPE_SIZE + len(known.secrets)
        )

    def learn(
        self,
        redactor: Redactor,
        scopes: Sequence[str],
        secrets: Sequence[bytes],
        inherited: Sequence[str] = (),
        new: Callable[[], Json] = list,
    ) -> Redactor:
        """Returns a redactor that also masks `secrets` and those learned earlier in `scopes`.

        `inherited` are the fingerprints of the exchange that this one continues. This process may
        never have seen those secrets, so the words of `new()` are tested against them.
        """
        masker = redactor.masker.plain()
        known = self._merged(
            scopes, [*_needing_memory(masker, redactor.reusable_credentials), *secrets]
        )
        if inherited and (lost := set(inherited) - {INCOMPLETE} - _fingerprints(masker, known)):
            known = self._merged(scopes, words_with_fingerprints(masker, new(), lost))
        if all(secret in redactor.reusable_credentials for secret in known.secrets):
            # The redactor masks those already, and more cheaply.
            known = NO_SECRETS
        fingerprints = [*inherited, *map(masker.fingerprint, dict.fromkeys(secrets))]
        return redactor.with_known_secrets(known, newest_fingerprints(fingerprints))

    def _merged(self, scopes: Sequence[str], secrets: Iterable[bytes]) -> KnownSecrets:
        known, *others = (self._scopes.get(scope, NO_SECRETS) for scope in scopes)
        for other in others:
            if other is not known:
                known = known.adding(other.secrets)
        known = known.adding(secrets)
        if known.secrets:
            self._scopes.update(dict.fromkeys(scopes, known))
        return known


@lru_cache(maxsize=256)
def _needing_memory(masker: Masker, credentials: tuple[bytes, ...]) -> Sequence[bytes]:
    return list(filter(masker.needs_remembering, credentials))


@lru_cache(maxsize=64)
def _fingerprints(masker: Masker, known: KnownSecrets) -> frozenset[str]:
    return frozenset(map(masker.fingerprint, known.secrets))
