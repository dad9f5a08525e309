"""Assembles a stream of events into a message.

A stream that breaks the grammar is still read to its end. What arrived is kept, and the first
violation of each kind is recorded.
"""

from dataclasses import dataclass, field

import orjson

from turnguard_rules.model.delivery import Violation, ViolationKind
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import BLOCK_TYPES, SERVER_CALLS, TOOL_USE
from turnguard_rules.wire import bedrock, sse
from turnguard_rules.wire.integers import loads_exactly

STREAM_READERS: dict[str, type[sse.EventReader | bedrock.FrameReader]] = {
    sse.CONTENT_TYPE: sse.EventReader,
    bedrock.CONTENT_TYPE: bedrock.FrameReader,
}

_BLOCK_EVENTS = ("content_block_start", "content_block_delta", "content_block_stop")
_EVENTS = {
    name: name.encode()
    for name in (*_BLOCK_EVENTS, "message_start", "message_delta", "message_stop")
}
# Maps a delta's type to the field that carries its text.
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}
# Maps a block's type to the types of its deltas. Other known blocks arrive whole.
_DELTAS = {
    "text": {"text_delta", "citations_delta"},
    "thinking": {"thinking_delta", "signature_delta"},
    "compaction": {"compaction_delta"},
    **{call: {"input_json_delta"} for call in (TOOL_USE, *SERVER_CALLS)},
}
_KNOWN_DELTAS = frozenset().union(*_DELTAS.values())
_CHECKED_BLOCKS = BLOCK_TYPES - {"connector_text"}


def stream_type(content_type: str) -> str | None:
    """Returns the key in STREAM_READERS for a Content-Type header, or None if it is no stream."""
    kind = content_type.partition(";")[0].strip().lower()
    return kind if kind in STREAM_READERS else None


@dataclass(slots=True, eq=False)
class _StreamedBlock:
    place: int
    data: Object
    type: str
    written_input: tuple[bytes, Path] | None = None
    """The JSON text that the call's input arrived in, and the input's path in that text."""
    fragments: dict[str, list[str]] = field(default_factory=dict)
    is_open: bool = True
    is_signed: bool = False
    is_unread: bool = False

    def join(self, is_cut: bool = False) -> Object:
        """Returns the block with its deltas applied. An input that is not JSON stays text."""
        block = dict(self.data)
        for name, parts in self.fragments.items():
            if name != "partial_json":
                block[name] = as_text(block.get(name)) + "".join(parts)
        if (written := "".join(self.fragments.get("partial_json", ()))).strip():
            try:
                block["input"] = orjson.loads(written)
                self.written_input = written.encode(), ()
            except orjson.JSONDecodeError:
                block["input"], self.written_input = written, None
        elif is_cut and block.get("input") == {}:
            block["input"] = ""
        return block


class Assembler:
    def __init__(self, content_type: str = sse.CONTENT_TYPE) -> None:
        """`content_type` is one of STREAM_READERS."""
        self.complete = False
        """True once `message_stop` has arrived with no error before it."""
        self.error: Object | None = None
        """The API's own error event."""
        self.first_usage: Json = None
        """The usage in `message_start`, before a server tool's iterations are added to it."""
        self.events = 0
        self._violations: dict[ViolationKind, Violation] = {}
        self._reader = STREAM_READERS[content_type]()
        self._has_names = content_type == sse.CONTENT_TYPE
        self._event = ""
        self._started = False
        self._message: Object = {}
        self._blocks: list[_StreamedBlock] = []
        self._by_index: dict[int, _StreamedBlock] = {}
        self._next_index = 0
        self._has_stop_reason = False
        self._strays: dict[tuple[int | None, str], list[str]] = {}
        """The text of deltas that belong to no block, by index and field."""
        self._kept_bytes = 0

    @property
    def size(self) -> int:
        """An upper estimate of the bytes in memory."""
        return self._kept_bytes + self._reader.size

    @property
    def violations(self) -> list[Violation]:
        return list(self._violations.values())

    @property
    def is_over(self) -> bool:
        """Whether the rest of the stream is unreadable or could add no information."""
        is_fatal = not self._violations.keys().isdisjoint(
            (ViolationKind.DAMAGED_FRAME, ViolationKind.AFTER_THE_END)
        )
        return is_fatal or self.error is not None

    @property
    def open_block(self) -> int | None:
        """The index in `content` of the block that is still streaming."""
        return self._blocks[-1].place if self._blocks and self._blocks[-1].is_open else None

    @property
    def unread(self) -> set[int]:
        """The indexes in `content` of blocks that got deltas of an unknown type."""
        return {block.place for block in self._blocks if block.is_unread}

    def message(self) -> Object:
        """Returns the message assembled so far."""
        is_cut = not self.complete
        content = [block.join(is_cut and block.is_open) for block in self._blocks]
        message = {**self._message, "content": content}
        if self._strays:
            # The deltas are joined, because redaction would miss a secret that is split in two.
            strays = self._strays.items()
            message["stray_deltas"] = [{"index": i, name: "".join(p)} for (i, name), p in strays]
        return message

    def exact_message(self) -> Object:
        """Like `message`, but integers beyond 64 bits in call inputs keep all their digits."""
        message = self.message()
        for block, joined in zip(self._blocks, message["content"], strict=True):
            if block.written_input:
                text, path = block.written_input
                joined["input"] = value_at(loads_exactly(text), path)
        return message

    def feed(self, chunk: bytes) -> None:
        if self.is_over:
            return
        try:
            events = self._reader.feed(chunk)
        except ValueError:
            self._report(ViolationKind.DAMAGED_FRAME)
            return
        for name, data in events:
            self.events += 1
            try:
                event = as_object(orjson.loads(data))
            except orjson.JSONDecodeError:
                if name in _EVENTS.values() and not self.complete:
                    self._event = name.decode()
                    self._report(ViolationKind.NOT_JSON)
                continue
            kind = self._event = as_text(event.get("type")) or name.decode("latin-1")
            if kind in _EVENTS:
                self._apply(name, event, data)
            elif self.complete:
                continue
            elif kind == "error" or (not kind and event.get("error")):
                self.error = {"type": "error", **event}
                return
            elif "choices" in event or "candidates" in event or kind.startswith("response."):
                self._report(ViolationKind.FOREIGN_EVENT)

    def end(self) -> None:
        """Call at the end of the body, whose last event may lack its closing blank line."""
        if self._has_names and self._reader.size and not self.complete:
            earlier, self._violations = self._violations, dict(self._violations)
            self.feed(b"\n\n")
            if self.complete:
                self._report(ViolationKind.NO_BLANK_LINE)
            else:
                # A truncated last event is reported as an incomplete response, not a violation.
                self._violations = earlier

    def _report(
        self, kind: ViolationKind, index: int | None = None, block: _StreamedBlock | None = None
    ) -> None:
        if kind not in self._violations:
            place = block.place if block else None
            self._violations[kind] = Violation(kind, self.events, self._event, index, place)

    def _apply(self, name: bytes, event: Object, data: bytes) -> None:
        kind, index = self._event, event.get("index")
        if self.complete:
            # A repeated message_stop changes nothing for any client.
            if kind != "message_stop":
                self._report(ViolationKind.AFTER_THE_END)
            return
        self._kept_bytes += len(data)
        if name != _EVENTS[kind] and self._has_names:
            self._report(ViolationKind.WRONG_NAME if name else ViolationKind.NO_NAME)
        if not self._started and kind != "message_start":
            self._report(ViolationKind.NO_START)
        if type(index) is not int and kind in _BLOCK_EVENTS:
            self._report(ViolationKind.NO_INDEX)
            index = self._next_index - (kind != "content_block_start")
        match kind:
            case "content_block_delta" if isinstance(index, int):
                self._add_delta(index, as_object(event.get("delta")))
            case "content_block_start" if isinstance(index, int):
                self._start_block(index, as_object(event.get("content_block")), data)
            case "content_block_stop" if isinstance(index, int):
                self._stop_block(index, event.get("incomplete") is True)
            case "message_start":
                self._start_message(as_object(event.get("message")), data)
            case "message_delta":
                self._update(event)
            case "message_stop":
                self._expect_no_open_block()
                self.complete = self._started

    def _start_message(self, message: Object, event: bytes) -> None:
        if self._started:
            self._report(ViolationKind.SECOND_START)
            self._by_index, self._next_index, self._has_stop_reason = {}, 0, False
        self._message, self._started = message, bool(message)
        self.first_usage = message.get("usage")
        if not isinstance(self.first_usage, dict):
            self._report(ViolationKind.NO_USAGE)
        if not isinstance(message.get("content"), list):
            self._report(ViolationKind.NO_CONTENT_LIST)
        # With programmatic tool calling, `message_start` can carry the whole content.
        for index, data in enumerate(as_list(message.get("content"))):
            path = ("message", "content", index)
            self._add_block(index, as_object(data), event, path).is_open = False

    def _start_block(self, index: int, data: Object, event: bytes) -> None:
        self._expect_no_open_block()
        is_reused, is_next = index in self._by_index, index == self._next_index
        block = self._add_block(index, data, event, ("content_block",))
        if not is_next:
            self._report(
                ViolationKind.INDEX_REUSED if is_reused else ViolationKind.INDEX_SKIPPED,
                index,
                block,
            )
        if block.type in ("text", "thinking") and not isinstance(data.get(block.type), str):
            self._report(ViolationKind.START_WITHOUT_TEXT, index, block)
        if self._has_stop_reason:
            self._report(ViolationKind.BLOCK_AFTER_REASON, index, block)
        if block.type == "fallback" and (model := as_object(data.get("to")).get("model")):
            self._message["model"] = model

    def _add_block(self, index: int, data: Object, event: bytes, path: Path) -> _StreamedBlock:
        block = _StreamedBlock(len(self._blocks), data, as_text(data.get("type")))
        if data.get("input"):
            block.written_input = event, (*path, "input")
        self._blocks.append(block)
        self._by_index[index], self._next_index = block, index + 1
        return block

    def _expect_no_open_block(self) -> None:
        latest = self._by_index.get(self._next_index - 1)
        if latest and latest.is_open:
            self._report(ViolationKind.NOT_CLOSED, self._next_index - 1, latest)

    def _add_delta(self, index: int, delta: Object) -> None:
        block, kind = self._by_index.get(index), as_text(delta.get("type"))
        if block is None:
            self._report(ViolationKind.DELTA_WITHOUT_BLOCK, index)
            return self._keep_stray(index, kind, delta)
        if not block.is_open:
            self._report(ViolationKind.DELTA_AFTER_STOP, index, block)
        is_known = kind in _KNOWN_DELTAS or not kind
        if kind not in _DELTAS.get(block.type, ()) and is_known and block.type in _CHECKED_BLOCKS:
            self._report(ViolationKind.DELTA_OF_WRONG_TYPE, index, block)
            return self._keep_stray(index, kind, delta)
        if name := _DELTA_FIELDS.get(kind):
            if isinstance(fragment := delta.get(name), str):
                block.fragments.setdefault(name, []).append(fragment)
            else:
                self._report(ViolationKind.DELTA_WITHOUT_TEXT, index, block)
        elif kind == "signature_delta":
            if block.is_signed and delta.get("signature") != block.data["signature"]:
                self._report(ViolationKind.SECOND_SIGNATURE, index, block)
            block.data["signature"] = delta.get("signature")
            block.is_signed = bool(block.data["signature"])
        elif kind == "citations_delta":
            block.data["citations"] = as_list(block.data.get("citations"))
            block.data["citations"].append(delta.get("citation"))
        elif kind == "compaction_delta":
            block.data.update((key, value) for key, value in delta.items() if key != "type")
        else:
            block.is_unread = True
        return None

    def _keep_stray(self, index: int, kind: str, delta: Object) -> None:
        if name := _DELTA_FIELDS.get(kind):
            self._strays.setdefault((index, name), []).append(as_text(delta.get(name)))

    def _stop_block(self, index: int, is_incomplete: bool) -> None:
        block = self._by_index.get(index)
        if block is None or not block.is_open:
            self._report(ViolationKind.STOP_WITHOUT_BLOCK, index, block)
            return
        block.is_open = False
        if is_incomplete and block is self._blocks[-1]:
            # An incomplete block is not part of the message, and a fallback block reuses its index.
            del self._blocks[-1], self._by_index[index]
            self._next_index = index

    def _update(self, event: Object) -> None:
        # A null means "unchanged", so it must not erase an earlier container or token count.
        top_level = {k: v for k, v in event.items() if k not in ("type", "delta", "usage")}
        updates = as_object(event.get("delta")) | top_level
        if updates.get("stop_reason"):
            self._has_stop_reason = True
        elif self._has_stop_reason:
            self._report(ViolationKind.REASON_ERASED)
        if not isinstance(event.get("usage"), dict):
            self._report(ViolationKind.NO_USAGE)
        for key, value in updates.items():
            if value is not None or key not in self._message:
                self._message[key] = value
        counts = {k: v for k, v in as_object(event.get("usage")).items() if v is not None}
        self._message["usage"] = as_object(self._message.get("usage")) | counts
