"""Splits an exchange's contents into the parts that clients send again, such as messages."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple, Self

import orjson

from turnguard.redaction import Redactor
from turnguard.redaction.memory import secrets_by_message, secrets_by_value
from turnguard.redaction.records import storable_json
from turnguard.store.packing import pack, unpack
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.message import Message
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.wire.integers import loads_exactly

Marker = tuple[Path, Json]
"""The path of a block, and its `cache_control`."""

# The digest has no key, since replicas and the migration must agree on it. That reveals nothing,
# because the text is stored beside its digest.
DIGEST_BYTES = 16


def digest_of(text: bytes) -> bytes:
    return sha256(text).digest()[:DIGEST_BYTES]


@dataclass(slots=True, eq=False)
class ContentPart:
    """A message, a block of the system prompt, or a list of tools. It is not redacted."""

    digest: bytes
    packed: bytes
    is_clean: bool = True
    """The scanner found nothing in it, though it may hold a secret that is known by its value."""
    secrets: Sequence[bytes] = ()
    is_assistant: bool = False
    markers: Sequence[Marker] = ()
    """Clients move their cache markers on every turn, so those are kept apart."""

    @classmethod
    def of(cls, text: bytes, secrets: Sequence[bytes] | None = None) -> Self:
        """`secrets` is None if the scanner found nothing."""
        return cls(digest_of(text), pack(text), secrets is None, secrets or ())

    def value(self) -> Json:
        return orjson.loads(unpack(self.packed))

    def redacted(self, redactor: Redactor) -> "ContentPart":
        text = unpack(self.packed)
        if self.is_clean and not redactor.masker.may_find_literal_in(text):
            return self
        return ContentPart.of(orjson.dumps(redactor.json(loads_exactly(text))))


def message_parts(
    redactor: Redactor, message_at: Callable[[int], Message], indexes: Sequence[int]
) -> list[ContentPart]:
    found, parts = secrets_by_message(redactor, message_at, indexes), []
    for message in map(message_at, indexes):
        part = ContentPart.of(storable_json(message.unmarked), found.get(message.index))
        part.is_assistant = message.role == "assistant"
        if message.cache_markers:
            part.markers = [(path[2:], marker) for path, marker in message.cache_markers.items()]
        parts.append(part)
    return parts


def field_part(field: Object, redactor: Redactor, cache: Cache) -> ContentPart:
    """Makes a part of `{name: value}`. The name tells the redactor which field the value is."""
    text = storable_json(field)
    return cache.memo(
        digest_of(text),
        lambda: ContentPart.of(text, secrets_by_value(redactor, [field]).get(0)),
        len(text),
    )


class RequestParts(NamedTuple):
    envelope: Json
    """The request, with null in place of the fields that are parts."""
    system: ContentPart | list[ContentPart] | None = None
    tools: ContentPart | None = None
    messages: list[ContentPart] | None = None

    @classmethod
    def of(
        cls,
        body: Json,
        redactor: Redactor,
        cache: Cache,
        messages: list[ContentPart] | None = None,
        tools: ContentPart | None = None,
    ) -> Self:
        """`messages` and `tools` are given if they have been taken out of `body` already."""
        if not isinstance(body, dict):
            return cls(body)
        if messages is None and isinstance(body.get("messages"), list):
            read = [Message(*each) for each in enumerate(body["messages"])]
            messages = message_parts(redactor, read.__getitem__, range(len(read)))
        if tools is None and body.get("tools") is not None:
            tools = field_part({"tools": body["tools"]}, redactor, cache)
        system: ContentPart | list[ContentPart] | None = None
        if isinstance(body.get("system"), list):
            # Block by block, as some clients change one short block on every request.
            system = [field_part({"system": [b]}, redactor, cache) for b in body["system"]]
        elif body.get("system") is not None:
            system = field_part({"system": body["system"]}, redactor, cache)
        apart = {"system": system, "tools": tools, "messages": messages}
        envelope = body | {name: None for name, part in apart.items() if part is not None}
        return cls(envelope, system, tools, messages)

    def field_parts(self) -> list[ContentPart]:
        system = self.system if isinstance(self.system, list) else [self.system]
        return [part for part in (*system, self.tools) if part]

    def parts(self) -> list[ContentPart]:
        return self.field_parts() + (self.messages or [])

    def markers(self) -> Iterator[Marker]:
        for index, part in enumerate(self.messages or ()):
            for path, marker in part.markers:
                yield ("messages", index, *path), marker

    def whole(self) -> Json:
        system = self.system
        return join_parts(
            self.envelope,
            [part.value() for part in system] if isinstance(system, list) else _value(system),
            _value(self.tools),
            None if self.messages is None else [part.value() for part in self.messages],
            list(self.markers()),
        )


class Contents(NamedTuple):
    """An exchange as it was sent. It is redacted on its way into the store."""

    redactor: Redactor
    request_headers: Collection[tuple[str, str]]
    request: RequestParts
    response_headers: Collection[tuple[str, str]]
    response: Json
    size: int = 0
    """The number of bytes that earlier exchanges did not hold."""


def join_parts(
    envelope: Json, system: Json, tools: Json, messages: Json, markers: Sequence[Marker]
) -> Json:
    """Assembles a request from the values of its parts."""
    fields = {} if messages is None else {"messages": messages}
    if isinstance(system, list):
        fields["system"] = [as_list(as_object(block).get("system"))[0] for block in system]
    else:
        fields |= system or {}
    fields |= tools or {}
    body = envelope | fields if fields else envelope
    for path, marker in markers:
        body = _marked(body, path, marker)
    return body


def _value(part: ContentPart | None) -> Json:
    return part and part.value()


def _marked(node: Json, path: Path, marker: Json) -> Json:
    """Returns a marked copy, since a message that is sent twice may be marked only once."""
    if not path:
        return node | {"cache_control": marker}
    copy = node.copy()
    copy[path[0]] = _marked(node[path[0]], path[1:], marker)
    return copy
