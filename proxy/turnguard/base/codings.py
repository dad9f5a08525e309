"""Decodes a copy of a compressed body. The original is what gets forwarded."""

from collections.abc import Callable, Iterable
from functools import partial

from aiohttp.compression_utils import (
    BrotliDecompressor,
    DecompressionBaseHandler,
    ZLibDecompressor,
    ZSTDDecompressor,
)

_DECOMPRESSORS: dict[str, Callable[[], DecompressionBaseHandler]] = {
    "gzip": partial(ZLibDecompressor, "gzip"),
    "x-gzip": partial(ZLibDecompressor, "gzip"),
    "deflate": partial(ZLibDecompressor, "deflate"),
    "br": BrotliDecompressor,
    "zstd": ZSTDDecompressor,
}
# Nobody stacks more, and each one holds a window in memory.
MOST_CODINGS = 3
# How much is decoded between two looks at the limit.
STEP_BYTES = 1 << 20


class UndecodableError(Exception):
    pass


class TooLargeError(Exception):
    pass


class Decoder:
    def __init__(self, content_encodings: Iterable[str]) -> None:
        listed = (name.strip().lower() for line in content_encodings for name in line.split(","))
        names = [name for name in listed if name not in ("", "identity")]
        if len(names) > MOST_CODINGS or not all(name in _DECOMPRESSORS for name in names):
            raise UndecodableError("its Content-Encoding is not one that turnguard reads")
        self._stages = [(name, _DECOMPRESSORS[name]()) for name in reversed(names)]

    def decode(self, data: bytes, may_hold: Callable[[int], bool]) -> bytes:
        """Decode the next chunk. `may_hold` is asked as the output grows, with its size so far."""
        for name, stage in self._stages:
            parts: list[bytes] = []
            size = 0
            while data or (parts and parts[-1] and stage.data_available):
                try:
                    parts.append(stage.decompress_sync(data, STEP_BYTES))
                except Exception as error:  # Each library has its own.
                    raise UndecodableError(f"it is not valid {name}") from error
                data = b""
                size += len(parts[-1])
                if not may_hold(size):
                    raise TooLargeError
            data = b"".join(parts)
        return data
