"""Splits the bytes of a server-sent event stream into events."""

import re

CONTENT_TYPE = "text/event-stream"

_USUAL = re.compile(rb"^event: (\w+)\ndata:(.+)\n\n", re.MULTILINE)


class EventReader:
    """Takes arbitrary chunks of a stream, and returns the name and data of each complete event."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._after_cr = False

    @property
    def size(self) -> int:
        return len(self._unfinished)

    def feed(self, chunk: bytes) -> list[tuple[bytes, bytes]]:
        if chunk and (self._after_cr or b"\r" in chunk):
            chunk = chunk.removeprefix(b"\n") if self._after_cr else chunk
            self._after_cr = chunk.endswith(b"\r")
            chunk = chunk.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        # Search only the new bytes, or one very long event would take quadratic time.
        searched = max(len(self._unfinished) - 1, 0)
        self._unfinished += chunk
        end = self._unfinished.rfind(b"\n\n", searched)
        if end < 0:
            return []
        whole = bytes(self._unfinished[: end + 2])
        del self._unfinished[: end + 2]
        # Fast path: if all events are in the API's usual layout, one search reads them all.
        if 3 * len(usual := _USUAL.findall(whole)) == whole.count(b"\n"):
            return usual
        events = map(_fields, whole.split(b"\n\n"))
        return [event for event in events if event[1]]


def _fields(event: bytes) -> tuple[bytes, bytes]:
    name, data = b"", []
    for line in event.split(b"\n"):
        if line[:5] == b"data:":
            data.append(line[5:])
        elif line[:6] == b"event:":
            name = line[6:].strip()
    return name, b"\n".join(data)
