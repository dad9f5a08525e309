"""Puts each request together again, from what was sent now and what was sent before."""

import re
from itertools import compress, count
from typing import NamedTuple

from turnguard.recorder.jobs import SentBodies
from turnguard.redaction import Redactor
from turnguard.store.parts import ContentPart, RequestParts, field_part, message_parts
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import Json
from turnguard_rules.model.split_body import KEY_BYTES
from turnguard_rules.wire.integers import loads_exactly

# Room for the system prompts of a thousand services.
MAX_SYSTEM_BYTES = 8 << 20

_KEY = re.compile(b".{%d}" % KEY_BYTES, re.DOTALL)


class Received(NamedTuple):
    request: RequestParts
    new: list[Json]
    """What no earlier exchange brought, parsed."""
    new_parts: list[ContentPart]


class Requests:
    """The recorder's table of parts. The proxy's `Sender` decides what is in it."""

    def __init__(self) -> None:
        self._parts: dict[bytes, ContentPart] = {}
        self._fields = Cache(MAX_SYSTEM_BYTES)

    def receive(self, sent: SentBodies, redactor: Redactor) -> Received:
        try:
            return self._receive(sent, redactor)
        finally:
            for key in sent.evicted:
                self._parts.pop(key, None)

    def _receive(self, sent: SentBodies, redactor: Redactor) -> Received:
        keys = _keys(sent)
        values = {key: loads_exactly(text) for key, text in sent.new.items()}
        indexes = list(compress(count(), map(values.__contains__, keys)))
        new = {index: Message(index, values[keys[index]]) for index in indexes}

        def message_at(index: int) -> Message:
            return new.get(index) or Message(index, self._parts[keys[index]].value())

        parts = message_parts(redactor, message_at, indexes)
        self._parts.update(zip((keys[index] for index in indexes), parts, strict=True))
        if sent.tools and sent.tools in values:
            self._parts[sent.tools] = field_part(values[sent.tools], redactor, self._fields)
        request = self._assemble(sent, keys, redactor)
        if not keys:
            return Received(request, [request.whole()], request.messages or [])
        return Received(request, [*values.values(), request.envelope], parts)

    def request(self, sent: SentBodies, redactor: Redactor) -> RequestParts:
        """Raises KeyError if one of its parts has been forgotten since."""
        return self._assemble(sent, _keys(sent), redactor)

    def _assemble(self, sent: SentBodies, keys: list[bytes], redactor: Redactor) -> RequestParts:
        fields = loads_exactly(sent.fields) if sent.fields else None
        messages = list(map(self._parts.__getitem__, keys)) or None
        tools = self._parts[sent.tools] if sent.tools else None
        return RequestParts.of(fields, redactor, self._fields, messages, tools)


def _keys(sent: SentBodies) -> list[bytes]:
    return _KEY.findall(sent.messages)
