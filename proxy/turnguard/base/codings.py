"""Decodes a copy of a compressed body. The original is what gets forwarded."""

import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import brotli

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# Nobody stacks more, and each one holds a window in memory.
MAX_CODINGS = 3
# How much is decoded between two looks at the limit.
STEP_BYTES = 1 << 20
# Deflate expands this to 4 MB at most. It also bounds what is copied where a member ends.
WINDOW_BYTES = 4 << 10
# In one chunk. A body of millions of empty members would take many seconds.
MAX_MEMBERS = 10_000


class UndecodableError(Exception):
    pass


class TooLargeError(Exception):
    pass


class _Members:
    """Reads gzip, deflate or zstd, in which one stream may follow another."""

    def __init__(self, begin: Callable[[], Any]) -> None:
        self._begin, self._member = begin, begin()

    def __call__(self, data: bytes) -> Iterator[bytes]:
        members = 0
        for start in range(0, len(data), WINDOW_BYTES):
            rest = data[start : start + WINDOW_BYTES]
            while rest:
                if self._member.eof:
                    self._member, members = self._begin(), members + 1
                    if members > MAX_MEMBERS:
                        raise ValueError("too many members")
                yield from self._of_member(rest)
                rest = self._member.unused_data if self._member.eof else b""

    def _of_member(self, data: bytes) -> Iterator[bytes]:
        if not isinstance(self._member, zstd.ZstdDecompressor):
            yield self._member.decompress(data)
            return
        yield self._member.decompress(data, STEP_BYTES)
        while not (self._member.needs_input or self._member.eof):
            yield self._member.decompress(b"", STEP_BYTES)


def _unbrotli(decompressor: Any, data: bytes) -> Iterator[bytes]:
    while part := decompressor.process(data, output_buffer_limit=STEP_BYTES):
        yield part
        data = b""


_GZIP = partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)
_DECOMPRESSORS: dict[str, Callable[[], Callable[[bytes], Iterator[bytes]]]] = {
    "gzip": partial(_Members, _GZIP),
    "x-gzip": partial(_Members, _GZIP),
    "deflate": partial(_Members, zlib.decompressobj),
    "zstd": partial(_Members, zstd.ZstdDecompressor),
    "br": lambda: partial(_unbrotli, brotli.Decompressor()),
}


class Decoder:
    def __init__(self, content_encodings: Iterable[str]) -> None:
        listed = (name.strip().lower() for line in content_encodings for name in line.split(","))
        names = [name for name in listed if name not in ("", "identity")]
        if len(names) > MAX_CODINGS or not all(name in _DECOMPRESSORS for name in names):
            raise UndecodableError("its Content-Encoding is not one that turnguard reads")
        self._stages = [(name, _DECOMPRESSORS[name]()) for name in reversed(names)]

    def decode(self, data: bytes, may_hold: Callable[[int], bool]) -> bytes:
        """Decode the next chunk. `may_hold` is asked as the output grows, with its size so far."""
        for name, stage in self._stages:
            parts: list[bytes] = []
            size = 0
            try:
                for part in stage(data):
                    parts.append(part)
                    if not may_hold(size := size + len(part)):
                        raise TooLargeError
            except (ValueError, zlib.error, zstd.ZstdError, brotli.error) as error:
                raise UndecodableError(f"it is not valid {name}") from error
            data = b"".join(parts)
        return data
