"""Assembles a stream of events into the message that it describes."""

from collections.abc import Mapping

import orjson

from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.wire import bedrock, sse
from turnguard_rules.wire.integers import loads_exactly

STREAM_READERS: dict[str, type[sse.EventReader | bedrock.FrameReader]] = {
    sse.CONTENT_TYPE: sse.EventReader,
    bedrock.CONTENT_TYPE: bedrock.FrameReader,
}

# A delta's type -> the field that carries its piece.
_PIECES = {"text_delta": "text", "thinking_delta": "thinking", "input_json_delta": "partial_json"}


def stream_type(content_type: str) -> str | None:
    """The key in STREAM_READERS that a Content-Type header names, if it names one."""
    kind = content_type.partition(";")[0].strip().lower()
    return kind if kind in STREAM_READERS else None


class Assembler:
    def __init__(self, content_type: str = sse.CONTENT_TYPE) -> None:
        """`content_type` is one of STREAM_READERS."""
        self.complete = False
        """`message_stop` has arrived, and nothing before it was an error."""
        self.error: Object | None = None
        """The API's own error event."""
        self.fault: str | None = None
        """Why the stream could not be read."""
        self.first_usage: Json = None
        """The usage in `message_start`, before the steps of a server tool are added to it."""
        self._reader = STREAM_READERS[content_type]()
        self._started = False
        self._message: Object = {}
        self._blocks: dict[int, Object] = {}
        self._pieces: dict[int, dict[str, list[str]]] = {}
        self._unread: set[int] = set()
        self._inputs: dict[int, tuple[bytes, Path]] = {}
        """The JSON text that each block's input came in, and its place there."""
        self._kept = 0

    @property
    def size(self) -> int:
        """An upper estimate of the bytes held."""
        return self._kept + self._reader.size

    @property
    def unread(self) -> set[int]:
        """The places in `content` of blocks that may lack something the API sent."""
        return {place for place, index in enumerate(self._blocks) if index in self._unread}

    def message(self) -> Object:
        """The message so far."""
        # On copies, because more pieces of an unfinished block may follow.
        blocks = self._blocks | {index: dict(self._blocks[index]) for index in self._pieces}
        for index, pieces in self._pieces.items():
            _join(blocks[index], pieces)
        return {**self._message, "content": list(blocks.values())}

    def exact_message(self) -> Object:
        """The same, with every digit of the long integers in its calls."""
        message = self.message()
        for place, index in enumerate(self._blocks):
            if index in self._inputs:
                text, path = self._inputs[index]
                exact = {"input": value_at(loads_exactly(text), path)}
                message["content"][place] = message["content"][place] | exact
        return message

    def feed(self, chunk: bytes) -> None:
        try:
            events = self._reader.feed(chunk)
        except ValueError:
            self.fault = "its framing is damaged"
            return
        for name, data in events:
            if self.complete or self.error or self.fault:
                return
            try:
                event = as_object(orjson.loads(data))
            except orjson.JSONDecodeError as error:
                if name.startswith((b"message_", b"content_block_")):
                    self.fault = f"an event is not JSON: {error.msg}"
                continue
            kind = event.get("type") or name.decode("latin-1")
            # Nearly every event is one, so it skips a call.
            if kind == "content_block_delta":
                self._add_delta(event)
            elif not self._apply(kind, event, data):
                continue
            self._kept += len(data)

    def _apply(self, kind: Json, event: Object, data: bytes) -> bool:
        index = event.get("index")
        match kind:
            case "message_start" if self._started:
                self.fault = "a second message starts"
            case "message_start":
                # In programmatic rounds this is the whole message, and no block follows.
                self._message = as_object(event.get("message"))
                self._started = bool(self._message)
                self.first_usage = self._message.get("usage")
                for place, block in enumerate(as_list(self._message.get("content"))):
                    self._start(place, as_object(block), data, ("message", "content", place))
            case "content_block_start" if isinstance(index, int):
                self._start(index, as_object(event.get("content_block")), data, ("content_block",))
            case "content_block_stop" if isinstance(index, int):
                self._finish(index)
                if event.get("incomplete") is True:
                    self._blocks.pop(index, None)
                    self._unread.discard(index)
            case "message_delta":
                self._update(event)
            case "message_stop":
                for unfinished in list(self._pieces):
                    self._finish(unfinished)
                self.complete = self._started
            case "error":
                self.error = {"type": "error", **event}
            case _:
                return False
        return True

    def _start(self, index: int, block: Object, event: bytes, path: Path) -> None:
        if index in self._blocks:
            self.fault = f"two blocks share index {index}"
        self._blocks[index] = block
        if block.get("input"):
            self._inputs[index] = event, (*path, "input")
        if block.get("type") == "fallback" and (model := as_object(block.get("to")).get("model")):
            self._message["model"] = model

    def _add_delta(self, event: Object) -> None:
        index, delta = event.get("index"), as_object(event.get("delta"))
        if not isinstance(index, int) or index not in self._blocks:
            self.fault = "a delta belongs to no block"
            return
        kind = as_text(delta.get("type"))
        if field := _PIECES.get(kind):
            pieces = self._pieces.setdefault(index, {}).setdefault(field, [])
            pieces.append(as_text(delta.get(field)))
            return
        block = self._blocks[index]
        if kind == "signature_delta":
            block["signature"] = delta.get("signature")
        elif kind == "citations_delta":
            block["citations"] = as_list(block.get("citations"))
            block["citations"].append(delta.get("citation"))
        elif kind == "compaction_delta":
            block.update((key, value) for key, value in delta.items() if key != "type")
        else:
            self._unread.add(index)

    def _finish(self, index: int) -> None:
        if (pieces := self._pieces.pop(index, None)) is None:
            return
        if not _join(self._blocks[index], pieces):
            self._unread.add(index)
        elif written := "".join(pieces.get("partial_json", ())).strip():
            self._inputs[index] = written.encode(), ()

    def _update(self, event: Object) -> None:
        # A null means "no news": it must not erase an earlier container or token count.
        beside = {k: v for k, v in event.items() if k not in ("type", "delta", "usage")}
        news = as_object(event.get("delta")) | beside
        for key, value in news.items():
            if value is not None or key not in self._message:
                self._message[key] = value
        counts = {k: v for k, v in as_object(event.get("usage")).items() if v is not None}
        self._message["usage"] = as_object(self._message.get("usage")) | counts


def _join(block: Object, pieces: Mapping[str, list[str]]) -> bool:
    """Add the deltas to their block. False if its input was cut off."""
    for field, parts in pieces.items():
        joined = "".join(parts)
        if field != "partial_json":
            block[field] = as_text(block.get(field)) + joined
        elif joined.strip():
            # Otherwise keep the input that came with the block, as in calls from code.
            try:
                block["input"] = orjson.loads(joined)
            except orjson.JSONDecodeError:
                return False
    return True
