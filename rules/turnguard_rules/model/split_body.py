"""A request's body, cut into messages so that those which were sent before need not be parsed.

An agent sends its whole history on every turn. Each message is looked up in the cache by a hash of
its bytes, which gives a few facts about it. It is parsed only if it is new, or if a rule reads it.
"""

import re
import secrets
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import compress, count, repeat
from operator import attrgetter, not_
from typing import Any, Self, overload

import msgspec
import orjson
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from turnguard_rules.model.cache import Cache
from turnguard_rules.model.facts import Facts
from turnguard_rules.model.known_prefix import KnownPrefix
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.media import MediaFacts
from turnguard_rules.model.message import Message
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.routine import routine_facts
from turnguard_rules.model.shape import Json, Object, as_list

KEY_BYTES = 16
# Parsed JSON takes about this many times its length.
PARSED_SIZE_FACTOR = 5

# Without a secret seed, a client could craft two messages that hash alike.
_SEED = secrets.randbits(64)
_PLACEHOLDER = orjson.dumps(secrets.token_hex())
# It cuts each top-level list into its items, without building what they hold.
_CUTTER = msgspec.json.Decoder(
    dict[str, list[msgspec.Raw] | dict[str, msgspec.Raw] | str | int | float | bool | None]
)
# In `sides`, a round ends where the assistant follows the user.
_ROUND_END = re.compile("us*(?=a)")


class SplitBody(Sequence[Message]):
    """A sequence of the request's messages, with its other fields beside them."""

    def __init__(
        self, fields: Object, cache: Cache, keys: list[bytes], known: KnownPrefix | None = None
    ) -> None:
        """`keys` are those of the messages after the `known` ones."""
        self.fields = fields
        """The top-level fields. `messages` is among them only if it is empty or is not a list."""
        self.cache = cache
        self.other_text = b""
        """The JSON text of the fields other than the lists of messages and tools."""
        self.tools: tuple[bytes, Sequence[Any]] | None = None
        """The key of the list of tools, and the JSON text of each, if the body came as bytes."""
        self._known = known = known or KnownPrefix(b"", cache)
        facts = list(map(cache.get, keys))
        self.keys = known.keys + keys
        self._facts: list[Any] = known.facts + facts
        self._new = list(compress(count(len(known.keys)), map(not_, facts)))
        self._texts: Sequence[Any] = ()
        self._values: Sequence[Json] = ()
        self._messages: dict[int, Message] = {}

    @classmethod
    def of_bytes(cls, data: bytes, cache: Cache, scope: str = "") -> Self | None:
        """None if only a full parse can say what the body is. Call `parse_new` next.

        Messages are shared only within a `scope`, so that no caller can affect another's checks.
        """
        seed = xxh3_64_intdigest(scope.encode(), _SEED)
        try:
            known, cut = _cut(data, KnownPrefix(data, cache, seed))
            texts = _take_list(cut, "messages")[bool(known and known.keys) :]
            tools = _take_list(cut, "tools")
            fields = orjson.loads(other_text := msgspec.json.encode(cut))
        except (ValueError, RecursionError, msgspec.MsgspecError):
            return None
        body = cls(fields, cache, list(map(xxh3_128_digest, texts, repeat(seed))), known)
        body._texts, body.other_text = texts, other_text
        if tools:
            body.tools = xxh3_128_digest(b",".join(tools), ~seed), tools
        return body

    @classmethod
    def of_value(cls, value: Object, cache: Cache) -> Self:
        """For a body that is parsed already. Its messages are the very same objects."""
        sent = as_list(value.get("messages"))
        fields = {name: field for name, field in value.items() if not (sent and field is sent)}
        body = cls(fields, cache, list(map(_key_of, sent)))
        body._values, body.whole = sent, value
        body.parse_new()
        return body

    @property
    def new_bytes(self) -> int:
        """How much `parse_new` will have to parse."""
        new = list(map(self.text, self._new))
        if self.tools and self.cache.get(self.tools[0]) is None:
            new += self.tools[1]
        return sum(map(len, new))

    def parse_new(self) -> None:
        """Raises ValueError if a new part is not JSON: msgspec checks less than orjson does."""
        keys, facts = self.keys, self._facts
        for index in self._new:
            data = self._data(index)
            facts[index] = routine_facts(data) or Facts.of(self._keep(index, data))
        self.cache.put_all((keys[index], facts[index], facts[index].size()) for index in self._new)
        self._known.save(self._texts, keys, facts, set(self._new))
        self._new = []
        if self.tools:
            key, texts = self.tools
            size = PARSED_SIZE_FACTOR * sum(map(len, texts))
            self.fields["tools"] = self.cache.memo(key, lambda: list(map(_parsed, texts)), size)

    def text(self, index: int) -> Any:
        """A message's JSON as a buffer, if the body came as bytes."""
        known = len(self._known.keys)
        return self._known.text(index) if index < known else self._texts[index - known]

    @property
    def facts(self) -> Sequence[Facts]:
        return self._facts

    @lazy
    def whole(self) -> Object:
        """The body as plain JSON. This parses every message."""
        return self.fields | {"messages": [m.data for m in self]} if self.keys else self.fields

    @lazy
    def sides(self) -> str:
        return "".join(map(attrgetter("side"), self._facts))

    @lazy
    def round_bounds(self) -> list[int]:
        """The index of each round's first message, followed by the number of messages."""
        return [0, *map(re.Match.end, _ROUND_END.finditer(self.sides)), len(self)]

    def having(self, *features: str) -> list[int]:
        """The indexes of the messages that have any of these. See `Message.features`."""
        each, distinct = self._features
        wanted = {some for some in distinct if not some.isdisjoint(features)}
        return list(compress(count(), map(wanted.__contains__, each))) if wanted else []

    def mentioning(self, id: str) -> Sequence[int]:
        """The indexes of the messages that hold a call or a result with this id."""
        return self._by_id.get(id, ()) if id else range(len(self))

    def mentions_any(self, ids: Set[str], before: int) -> bool:
        start = 0 if self._known.mentions_any(ids) else len(self._known.keys)
        return not all(map(ids.isdisjoint, map(attrgetter("ids"), self._facts[start:before])))

    def normal_hash(self, indexes: Iterable[int]) -> bytes:
        """The `normal_hash` of each of these messages, joined."""
        return b"".join([self._facts[i].normal_hash or self._cache_normal_hash(i) for i in indexes])

    def media(self) -> Iterator[MediaFacts]:
        for index in self.having("image", "document"):
            for media in self._facts[index].media:
                yield media._replace(path=("messages", index, *media.path[2:]))

    def value_at(self, path: Path) -> Json:
        match path:
            case ("messages", int(index), *rest) if index < len(self):
                return value_at(self[index].data, tuple(rest))
        return value_at(self.fields, path)

    def __len__(self) -> int:
        return len(self.keys)

    @overload
    def __getitem__(self, index: int) -> Message: ...
    @overload
    def __getitem__(self, index: slice) -> list[Message]: ...
    def __getitem__(self, index: int | slice) -> Message | list[Message]:
        wanted = range(len(self.keys))[index]
        return self._message(wanted) if isinstance(wanted, int) else [*map(self._message, wanted)]

    def _message(self, index: int) -> Message:
        return self._messages.get(index) or self._keep(index, self._data(index))

    def _data(self, index: int) -> Json:
        return self._values[index] if self._values else _parsed(self.text(index))

    def _keep(self, index: int, data: Json) -> Message:
        return self._messages.setdefault(index, Message(index, data))

    def _cache_normal_hash(self, index: int) -> bytes:
        normal_hash = self._facts[index].normal_hash = self[index].normal_hash
        return normal_hash

    @lazy
    def _features(self) -> tuple[list[frozenset[str]], set[frozenset[str]]]:
        each = list(map(attrgetter("features"), self._facts))
        return each, set(each)

    @lazy
    def _by_id(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for index, facts in enumerate(self._facts):
            for id in facts.ids:
                found.setdefault(id, []).append(index)
        return found


def _cut(data: bytes, known: KnownPrefix) -> tuple[KnownPrefix | None, dict[str, Any]]:
    """Cuts the body, with a placeholder for the known messages if they are its first ones."""
    if not known.keys:
        return known, _CUTTER.decode(data)
    cut = _CUTTER.decode(known.replaced_by(_PLACEHOLDER))
    if as_list(cut.get("messages"))[:1] == [msgspec.Raw(_PLACEHOLDER)]:
        return known, cut
    return None, _CUTTER.decode(data)


def _take_list(fields: dict[str, Any], name: str) -> list[msgspec.Raw]:
    return fields.pop(name) if as_list(fields.get(name)) else []


def _parsed(text: Any) -> Json:
    return orjson.loads(memoryview(text))


def _key_of(message: Json) -> bytes:
    try:
        return xxh3_128_digest(orjson.dumps(message), _SEED)
    except orjson.JSONEncodeError:
        return secrets.token_bytes(KEY_BYTES)
