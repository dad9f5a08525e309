"""Remembers the secrets of each caller, so that a record hides them wherever they recur.

Only records are masked with what is remembered. A verdict or a forwarded byte never depends on it.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from hashlib import sha256
from itertools import chain
from operator import attrgetter
from typing import NamedTuple

from turnguard.redaction.clues import printed_alone, with_fingerprints
from turnguard.redaction.known import NOTHING, Known
from turnguard.redaction.masker import Masker
from turnguard.redaction.redactor import Redactor
from turnguard.redaction.walk import search_each, secrets_in, written
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import Json, Object, as_list, as_object

# Callers and conversations. The least recently heard from is forgotten first.
MOST_SCOPES = 10_000
# Values in all scopes together, counted in each scope that holds them: about 10 MB of passwords.
MOST_VALUES = 100_000
# Messages and fields that need not be searched again, and the values in them: about 3 MB.
MOST_READ = 20_000
# For one record, which must stay small.
MOST_FINGERPRINTS = 100


_Part = tuple[bytes | None, Json]
"""A digest, if it has one, and the value."""


class _Reading(NamedTuple):
    secrets: list[bytes]
    """Of the whole exchange, in its order."""
    new: list[Json]
    """The parts that had to be searched."""
    clean: dict[int, Json]
    """Those of them that hold nothing, by `id`."""


class SecretMemory:
    """For one thread. Only keyed fingerprints of what it holds may reach the disk."""

    def __init__(self) -> None:
        self._scopes: dict[str, Known] = {}
        self._values = 0
        self._read: dict[bytes | None, Sequence[bytes]] = {}
        """The secrets in each message and field, by its digest."""
        self._read_values = 0

    def learn(
        self,
        redactor: Redactor,
        scopes: Sequence[str],
        request: Json,
        messages: Sequence[Message],
        response: Json,
        inherited: Sequence[str] = (),
        tools_key: str | None = None,
    ) -> Redactor:
        """A view that also masks the secrets of this exchange, and of earlier ones in `scopes`.

        `messages` and `tools_key` are the request's, if the checks have read it. Scopes name the
        caller, and the conversation, which outlasts a rotated key. `inherited` are the fingerprints
        of the exchange that this one continues, whose secrets this process may never have seen.
        """
        masker, fields = redactor.masker.plain(), as_object(request)
        messages = messages or [Message(*m) for m in enumerate(as_list(fields.get("messages")))]
        others = list(_other_parts(fields, bool(messages), tools_key))
        secrets, new, clean = self._reading(masker, messages, others, response)
        known = self._merged(scopes, [*_shapeless(masker, redactor.lasting), *secrets])
        if inherited and (lost := set(inherited) - _fingerprints(masker, known)):
            known = self._merged(scopes, with_fingerprints(masker, new, lost))
        if all(secret in redactor.lasting for secret in known.secrets):
            # The view masks those already, and more cheaply.
            known = NOTHING
        fingerprints = dict.fromkeys([*inherited, *map(masker.fingerprint, dict.fromkeys(secrets))])
        return redactor.remembering(known, clean, tuple(fingerprints)[-MOST_FINGERPRINTS:])

    def _reading(
        self, masker: Masker, messages: Sequence[Message], others: list[_Part], response: Json
    ) -> _Reading:
        # Every message is met again on every turn, so no Python runs for one that was read.
        digests = [*map(attrgetter("identity"), messages), *(d for d, _ in others), None]
        found = list(map(self._read.get, digests))
        unread = [i for i in range(found.index(None), len(found)) if found[i] is None]
        new_messages = [index for index in unread if index < len(messages)]
        rest = [*(value for _, value in others), response]
        new = [messages[i].data if i < len(messages) else rest[i - len(messages)] for i in unread]

        hits = search_each(masker, new)
        shown = {unread[at]: list(secrets_in(masker, each)) for at, each in hits.items()}
        for index, word in printed_alone(masker, messages, new_messages):
            shown.setdefault(index, []).append(word)
        for index, secrets in shown.items():
            found[index] = secrets
        self._keep({digests[index]: found[index] or () for index in unread})
        clean = {id(value): value for at, value in enumerate(new) if at not in hits}
        return _Reading(list(chain.from_iterable(filter(None, found))), new, clean)

    def _keep(self, read: dict[bytes | None, Sequence[bytes]]) -> None:
        # What has no digest is never taken for something read before.
        del read[None]
        if len(self._read) + self._read_values > MOST_READ:
            self._read, self._read_values = {}, 0
        self._read |= read
        self._read_values += sum(map(len, read.values()))

    def _merged(self, scopes: Sequence[str], secrets: Iterable[bytes]) -> Known:
        earlier = [self._forget(scope) for scope in scopes]
        known = earlier[0]
        for other in earlier[1:]:
            if other is not known:
                known = known.adding(other.secrets)
        known = known.adding(secrets)
        if known.secrets:
            self._scopes |= dict.fromkeys(scopes, known)
            self._values += len(known.secrets) * len(set(scopes))
        while len(self._scopes) > MOST_SCOPES or self._values > MOST_VALUES:
            self._forget(next(iter(self._scopes)))
        return known

    def _forget(self, scope: str) -> Known:
        known = self._scopes.pop(scope, NOTHING)
        self._values -= len(known.secrets)
        return known


def _part(value: Json) -> _Part:
    return (data := written(value)) and sha256(data).digest(), value


def _other_parts(fields: Object, has_messages: bool, tools_key: str | None) -> Iterator[_Part]:
    """The large fields apart, as they are resent unchanged while others vary."""
    rest = dict(fields)
    if has_messages:
        del rest["messages"]
    if isinstance(rest.get("tools"), list):
        tools = {"tools": rest.pop("tools")}
        yield (tools_key.encode(), tools) if tools_key else _part(tools)
    if isinstance(rest.get("system"), list):
        yield from map(_part, rest.pop("system"))
    yield _part(rest)


@lru_cache(maxsize=256)
def _shapeless(masker: Masker, credentials: tuple[bytes, ...]) -> Sequence[bytes]:
    return list(filter(masker.needs_remembering, credentials))


@lru_cache(maxsize=64)
def _fingerprints(masker: Masker, known: Known) -> frozenset[str]:
    return frozenset(map(masker.fingerprint, known.secrets))
