"""One message of a request, and its blocks."""

from functools import lru_cache
from hashlib import sha256

from msgspec import Struct

from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.media import Media
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text, shown
from turnguard_rules.model.vocabulary import (
    BLOCK_TYPES,
    CODE_PREFIX,
    MEDIA,
    SERVER_CALLS,
    SERVER_RESULTS,
    THINKING,
    TOOL_RESULT,
    TOOL_USE,
    USER_CONTENT,
)

# In a user turn, these block types end the assistant's turn. They include misplaced blocks, except
# an MCP result, which the request schema allows there.
ENDS_THE_TURN = (USER_CONTENT | SERVER_RESULTS | {TOOL_USE}) - {"mcp_tool_result"}
# `Message.features` holds these flags as well as block types.
TURN_END = "a block that ends the assistant's turn"
STATEFUL = "a block that can affect how later rounds are judged"
OPEN_CALL = "a server call with no result in the same message"
RUNNING = "an interim result"
MARKER = "a cache marker"
_FEATURES = BLOCK_TYPES | {TURN_END, STATEFUL, OPEN_CALL, RUNNING, MARKER}
_STATELESS_TYPES = {
    "user": ENDS_THE_TURN | {TOOL_RESULT},
    "assistant": THINKING | {"text", TOOL_USE},
}


class Block(Struct, eq=False, gc=False):
    path: Path
    type: str
    id: str
    """A call's own id, or the id that a result answers."""
    data: Object

    @staticmethod
    def read(path: Path, value: Json) -> "Block":
        # This runs for every block of every history, so `as_text` is inlined for speed.
        data = value if isinstance(value, dict) else {}
        kind = given if isinstance(given := data.get("type"), str) else ""
        id = data.get("tool_use_id" if kind.endswith(TOOL_RESULT) else "id")
        return Block(path, kind, id if isinstance(id, str) else "", data)

    @property
    def name(self) -> str:
        return as_text(self.data.get("name"))

    @property
    def label(self) -> str:
        return f"{shown(self.name)} ({shown(self.id)})" if self.name else shown(self.id)

    @property
    def caller(self) -> Object:
        return as_object(self.data.get("caller"))

    @property
    def from_code(self) -> bool:
        return as_text(self.caller.get("type")).startswith(CODE_PREFIX)

    @property
    def toolset(self) -> str:
        return as_text(self.data.get("toolset_name"))

    @property
    def text(self) -> str:
        return as_text(self.data.get("thinking" if self.type == "thinking" else "text"))

    @property
    def signature(self) -> str:
        if self.type not in THINKING:
            return ""
        return as_text(self.data.get("signature" if self.type == "thinking" else "data"))

    @property
    def is_call(self) -> bool:
        return self.type == TOOL_USE or self.type in SERVER_CALLS

    @property
    def is_result(self) -> bool:
        return self.type.endswith(TOOL_RESULT)

    @property
    def is_server_result(self) -> bool:
        return self.type.endswith("_" + TOOL_RESULT)

    @property
    def is_running(self) -> bool:
        """Whether this is an async tool's interim result, which more results may follow."""
        return self.data.get("status") == "running"

    @property
    def is_failed(self) -> bool:
        return self.data.get("is_error") is True or self.data.get("status") == "failed"

    @property
    def is_summary(self) -> bool:
        """Whether this is a compaction block with a summary. A failed compaction has none."""
        summary = self.data.get("content") or self.data.get("encrypted_content")
        return self.type == "compaction" and bool(summary)

    @property
    def is_known(self) -> bool:
        return self.type in BLOCK_TYPES

    @property
    def inner(self) -> list[Object]:
        """The blocks inside a result."""
        return [item for item in as_list(self.data.get("content")) if isinstance(item, dict)]


def read_blocks(path: Path, content: Json) -> list[Block]:
    if isinstance(content, list):
        return [Block.read((*path, index), item) for index, item in enumerate(content)]
    is_text = isinstance(content, str)
    return [Block(path, "text", "", {"type": "text", "text": content})] if is_text else []


class Message:
    def __init__(self, index: int, data: Json) -> None:
        fields = as_object(data)
        self.index = index
        self.data = data
        self.role = as_text(fields.get("role"))
        self.blocks = read_blocks(("messages", index, "content"), fields.get("content"))
        self.cache_markers: dict[Path, Json] = {}
        self.media: list[Media] = []
        for block in self.blocks:
            if "cache_control" in block.data or block.type in MEDIA:
                self._index_block(block.path, block.data)
            if block.type == TOOL_RESULT and isinstance(inner := block.data.get("content"), list):
                for place, item in enumerate(inner):
                    self._index_block((*block.path, "content", place), as_object(item))

    def _index_block(self, path: Path, block: Object) -> None:
        if (marker := block.get("cache_control")) is not None:
            self.cache_markers[path] = marker
        if block.get("type") in MEDIA:
            self.media.append(Media(path, block))

    def features(self) -> frozenset[str]:
        """Returns the feature flags and the known block types, also those inside a result.

        Text inside a result does not count as text.
        """
        features = features_of_types(self.role, [block.type for block in self.blocks])
        more = {MARKER} if self.cache_markers else set()
        if STATEFUL in features and _leaves_a_call_open(self.blocks):
            more.add(OPEN_CALL)
        for block in self.blocks if TOOL_RESULT in features else ():
            more |= {as_text(item.get("type")) for item in block.inner} - {"text"}
            if block.is_running:
                more |= {RUNNING, STATEFUL}
        return _shared(features | (_FEATURES & more))

    @property
    def unmarked(self) -> Json:
        """The message without its cache markers, which clients move on every turn."""
        data = self.data
        for path in self.cache_markers:
            data = _without_marker(data, path[2:])
        return data

    @lazy
    def normal_hash(self) -> bytes:
        """A hash that is equal for messages that differ only in spelling, nulls or markers."""
        content = [normal_form(block.data) for block in self.blocks]
        return sha256(canonical_json([self.role, content]) or b"").digest()


def features_of_types(role: str, types: list[str]) -> frozenset[str]:
    features = set(types)
    if not features <= _STATELESS_TYPES.get(role, features):
        features.add(STATEFUL)
    if role == "user" and not features.isdisjoint(ENDS_THE_TURN):
        features.add(TURN_END)
    return _FEATURES.intersection(features)


@lru_cache(maxsize=256)
def _shared(features: frozenset[str]) -> frozenset[str]:
    """Most messages have the same few features, so the cache of facts holds each set once."""
    return features


def _leaves_a_call_open(blocks: list[Block]) -> bool:
    last = {b.id: b for b in blocks if b.type in SERVER_CALLS or b.is_server_result}
    return any(block.is_call for block in last.values())


def _without_marker(node: Json, path: Path) -> Json:
    copy = node.copy()
    if path:
        copy[path[0]] = _without_marker(node[path[0]], path[1:])
    else:
        del copy["cache_control"]
    return copy


def normal_form(block: Object) -> Object:
    """Returns the block without nulls or a cache marker, and a result's content as a list."""
    normal = significant(block)
    if block.get("type") == TOOL_RESULT:
        inner = read_blocks((), block.get("content"))
        normal["content"] = [significant(item.data) for item in inner]
    return normal


def significant(fields: Object) -> Object:
    """Returns the fields without nulls and without `cache_control`."""
    return {
        key: value for key, value in fields.items() if value is not None and key != "cache_control"
    }
