"""Decodes a copy of a compressed body. The original is what gets forwarded."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import brotli
import zstandard

# Nobody stacks more, and each one holds a window in memory.
MAX_CODINGS = 3
# How much is decoded between two looks at the limit.
STEP_BYTES = 1 << 20
# These many bytes expand to 4 MB at most. They also bound what is copied where a member ends.
DEFLATE_INPUT_BYTES, ZSTD_INPUT_BYTES = 4 << 10, 128
# In one chunk. A body of millions of empty members would take many seconds.
MAX_MEMBERS = 10_000


class UndecodableError(Exception):
    pass


class TooLargeError(Exception):
    pass


class _Members:
    """Reads gzip, deflate or zstd, in which one stream may follow another."""

    def __init__(self, begin: Callable[[], Any], step: int = DEFLATE_INPUT_BYTES) -> None:
        self._begin, self._member, self._step = begin, begin(), step

    def __call__(self, data: bytes) -> Iterator[bytes]:
        members = 0
        for start in range(0, len(data), self._step):
            rest = data[start : start + self._step]
            while rest:
                if self._member.eof:
                    self._member, members = self._begin(), members + 1
                    if members > MAX_MEMBERS:
                        raise ValueError("too many members")
                yield self._member.decompress(rest)
                rest = self._member.unused_data if self._member.eof else b""


def _unbrotli(decompressor: Any, data: bytes) -> Iterator[bytes]:
    while part := decompressor.process(data, output_buffer_limit=STEP_BYTES):
        yield part
        data = b""


_GZIP = partial(zlib.decompressobj, 16 + zlib.MAX_WBITS)
_DECOMPRESSORS: dict[str, Callable[[], Callable[[bytes], Iterator[bytes]]]] = {
    "gzip": partial(_Members, _GZIP),
    "x-gzip": partial(_Members, _GZIP),
    "deflate": partial(_Members, zlib.decompressobj),
    "zstd": lambda: _Members(zstandard.ZstdDecompressor().decompressobj, ZSTD_INPUT_BYTES),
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
            except (ValueError, zlib.error, zstandard.ZstdError, brotli.error) as error:
                raise UndecodableError(f"it is not valid {name}") from error
            data = b"".join(parts)
        return data
