"""Splits an exchange's contents into pieces, so that what is resent is stored once.

A volume belongs to one process, and a piece refers only to pieces of its own volume. So
the writer never has to read, and a volume can be deleted whole without harming another.

    contents   an exchange's headers, small fields and response, and the ids of the rest
    history    spans of runs; its parent holds the messages that come before
    run        messages that were first seen together, redacted
    the rest   one system block, or one list of tools, redacted

The pieces that an exchange brings have the ids just before that of its contents.
"""

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple, TypedDict

import orjson

from turnguard.redaction import Redactor
from turnguard.store.ids import new_id
from turnguard.store.packing import pack
from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.wire.integers import may_be_rounded

# Content outlives the retention period by at most this long.
LIFETIME_SECONDS = 3600
# Bounds the memory that the tables of what is known take, at about 8 MB.
MOST_KNOWN = 40_000
# How many messages a request may add and still be stored as a step from an earlier one.
LONGEST_STEP = 16
# A reader that wants one message must unpack its whole run.
LONGEST_RUN = 256

Span = tuple[int, int, int]
"""A run's id, and where the messages start and stop in it."""


class Contents(NamedTuple):
    """An exchange as it was sent. It is redacted on its way into a volume."""

    redactor: Redactor
    request_headers: Collection[tuple[str, str]]
    request: Json
    messages: Sequence[Message]
    """The request's messages if the checks have read them, with the digests that they hold."""
    response_headers: Collection[tuple[str, str]]
    response: Json
    size: int
    exactly: Callable[[], tuple[Json, Json]] | None = None
    """Reads the request and the response again, with every digit of their long integers."""
    tools_key: str | None = None
    """A digest of the request's list of tools, if the checks have made one."""


class _RoundedError(Exception):
    """A new piece may have lost digits. Nothing is noted of it, so it is new each time."""


class Manifest(TypedDict):
    request_headers: dict[str, str]
    envelope: Json
    """The request, with null in place of the fields that are pieces."""
    system: int | list[int] | None
    tools: int | None
    history: int | None
    cache_markers: Json
    response_headers: dict[str, str]
    response: Json


class _Place(NamedTuple):
    edition: bytes
    run: int
    position: int


_NOWHERE = _Place(b"", 0, 0)


class Volume:
    """What was redacted under one edition of the redactor is redacted anew under another.

    A secret can stand in an old message, and be recognised only now.
    """

    def __init__(self) -> None:
        self.id = new_id()
        self.bytes = 0
        self._opened = time.monotonic()
        self._count = 0
        self._known: dict[bytes, int] = {}
        """Pieces, by a digest of their stored form, and of the originals with their edition."""
        self._places: dict[bytes | None, _Place] = {}
        self._capacity = MOST_KNOWN
        self._unwritten: list[Mapping[str, Any]] = []
        self._refuses_rounded = False

    def is_full(self, most_bytes: float) -> bool:
        is_old = time.monotonic() - self._opened > LIFETIME_SECONDS
        known = len(self._known) + len(self._places)
        return is_old or self.bytes > most_bytes or known > self._capacity

    def take_rows(self) -> list[Mapping[str, Any]]:
        rows, self._unwritten = self._unwritten, []
        return rows

    def add(self, contents: Contents) -> int:
        if contents.exactly:
            with suppress(_RoundedError):
                return self._add(contents)
            request, response = contents.exactly()
            contents = contents._replace(
                request=request, messages=(), response=response, exactly=None, tools_key=None
            )
        return self._add(contents)

    def _add(self, contents: Contents) -> int:
        self._refuses_rounded = contents.exactly is not None
        redactor, envelope = contents.redactor, contents.request
        system: int | list[int] | None = None
        tools = history = None
        markers: list[Any] = []
        request = as_object(contents.request)
        if isinstance(request.get("messages"), list):
            messages = contents.messages or [
                Message(*each) for each in enumerate(request["messages"])
            ]
            envelope = {k: None if k in _APART else value for k, value in request.items()}
            history = self._add_history(messages, redactor)
            marked = filter(attrgetter("cache_markers"), messages)
            markers = [m for sent in marked for m in sent.cache_markers.items()]
            if request.get("tools") is not None:
                key = contents.tools_key if isinstance(request["tools"], list) else None
                tools = self._add_field("tools", request["tools"], redactor, key)
            if isinstance(request.get("system"), list):
                # Block by block: some clients change one short block on every request.
                system = [self._add_field("system", [b], redactor) for b in request["system"]]
            elif request.get("system") is not None:
                system = self._add_field("system", request["system"], redactor)
        manifest = Manifest(
            request_headers=redactor.headers(contents.request_headers),
            envelope=redactor.json(envelope),
            system=system,
            tools=tools,
            history=history,
            cache_markers=[(path, redactor.json(marker)) for path, marker in markers],
            response_headers=redactor.headers(contents.response_headers),
            response=redactor.json(contents.response),
        )
        return self._append(self._packed(orjson.dumps(manifest)))

    def _add_field(
        self, name: str, value: Json, redactor: Redactor, digest: str | None = None
    ) -> int:
        # Under its name, which tells the redactor where in a request it stands.
        field = {name: value}
        if (written := digest.encode() if digest else canonical_json(field)) is None:
            return self._keep(orjson.dumps(redactor.json(field)))
        key = sha256(redactor.edition + written).digest()
        if key not in self._known:
            self._known[key] = self._keep(orjson.dumps(redactor.json(field)))
        return self._known[key]

    def _add_history(self, messages: Sequence[Message], redactor: Redactor) -> int:
        # One very long history must not fill every volume that it enters.
        self._capacity = max(self._capacity, 4 * len(messages))
        whole, history, count = None, None, 0
        for length, key in _history_keys(messages, redactor.edition):
            whole = whole or key
            if history := self._known.get(key):
                count = length
                break
        if history is None or count < len(messages):
            spans = _joined(self._spans(messages[count:], redactor))
            history = self._keep(orjson.dumps(spans), parent=history)
        if whole:
            self._known[whole] = history
        return history

    def _spans(self, messages: Sequence[Message], redactor: Redactor) -> Iterator[Span]:
        edition, places = redactor.edition, self._places
        placed = [(message, places.get(message.identity, _NOWHERE)) for message in messages]
        # Cut as before, so that a run in which this edition masks nothing more is not kept twice.
        for (masked_as, run), group in groupby(placed, lambda each: each[1][:2]):
            if run and masked_as == edition:
                yield from ((run, at.position, at.position + 1) for _, at in group)
                continue
            unseen = [message for message, _ in group]
            for start in range(0, len(unseen), LONGEST_RUN):
                yield self._add_run(unseen[start : start + LONGEST_RUN], redactor)

    def _add_run(self, messages: Sequence[Message], redactor: Redactor) -> Span:
        run = self._keep(redactor.dump(message.unmarked for message in messages))
        edition = redactor.edition
        for position, message in enumerate(messages):
            if message.identity:
                self._places[message.identity] = _Place(edition, run, position)
        return run, 0, len(messages)

    def _keep(self, written: bytes, parent: int | None = None) -> int:
        data = self._packed(written)
        key = sha256(b"%d:%b" % (parent or 0, data)).digest()
        if key not in self._known:
            self._known[key] = self._append(data, parent)
        return self._known[key]

    def _packed(self, written: bytes) -> bytes:
        if self._refuses_rounded and may_be_rounded(written):
            raise _RoundedError
        return pack(written)

    def _append(self, data: bytes, parent: int | None = None) -> int:
        self._count += 1
        self._unwritten.append(
            {"volume": self.id, "id": self._count, "parent": parent, "data": data}
        )
        return self._count


def _history_keys(messages: Sequence[Message], edition: bytes) -> Iterator[tuple[int, bytes]]:
    """The length and digest of the history, and then of its longest beginnings."""
    identities = list(map(attrgetter("identity"), messages))
    if all(identities):
        start = max(len(identities) - LONGEST_STEP, 0)
        opening = sha256(edition + b"".join(identities[:start]))
        for length in range(len(identities), start, -1):
            digest = opening.copy()
            digest.update(b"".join(identities[start:length]))
            yield length, digest.digest()


def _joined(spans: Iterator[Span]) -> list[Span]:
    joined: list[Span] = []
    for run, start, stop in spans:
        if joined and (joined[-1][0], joined[-1][2]) == (run, start):
            joined[-1] = (run, joined[-1][1], stop)
        else:
            joined.append((run, start, stop))
    return joined


_APART = frozenset({"messages", "system", "tools"})
