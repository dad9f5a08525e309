"""Decodes a file's bytes, and encodes edited text with the same encoding and compression."""

import codecs
import gzip
import io
import json
import zlib
from typing import BinaryIO, cast

from turnguard.files.errors import BrokenFileError

# One document is parsed whole, which takes several times its size in memory.
MAX_CHARACTERS = 1 << 30

# `read(n)` allocates all n bytes up front, so large reads are made in steps.
_STEP = 1 << 24
_GZIP = b"\x1f\x8b"
_GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)
# These codecs keep a byte order mark in the text, so that it is written back.
_MARKED = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


class TextFile:
    """A decoded file. Invalid UTF-8 becomes surrogates, which spoil only their own line."""

    def __init__(self, file: BinaryIO) -> None:
        data = io.BufferedReader(cast(io.RawIOBase, file))
        self._is_gzip = data.peek(2).startswith(_GZIP)
        stream = gzip.GzipFile(fileobj=data) if self._is_gzip else data
        try:
            head = stream.peek(4)[:4]
        except _GZIP_ERRORS as error:
            raise BrokenFileError(f"it is broken gzip: {error}") from error
        marked = (name for mark, name in _MARKED.items() if head.startswith(mark))
        self._encoding = next(marked, None) or json.detect_encoding(head)
        self._file = io.TextIOWrapper(stream, self._encoding, "surrogateescape", newline="\n")

    def lines(self, size: int = MAX_CHARACTERS) -> str:
        """Reads whole lines, of at least `size` characters in all unless the file ends first."""
        chunks: list[str] = []
        try:
            while size > 0 and (chunk := self._file.read(min(size, _STEP))):
                chunks.append(chunk)
                size -= len(chunk)
            chunks.append(self._file.readline(MAX_CHARACTERS))
        except _GZIP_ERRORS as error:
            raise BrokenFileError(f"it is broken gzip: {error}") from error
        except UnicodeError as error:
            raise BrokenFileError(f"it is not {self._encoding.upper()} text") from error
        check_size(sum(map(len, chunks)))
        return "".join(chunks)

    def encoded(self, text: str) -> bytes:
        data = text.encode(self._encoding, "surrogateescape")
        return gzip.compress(data, compresslevel=6, mtime=0) if self._is_gzip else data


def read_whole(file: BinaryIO) -> bytes:
    data = bytearray()
    while chunk := file.read(_STEP):
        data += chunk
        check_size(len(data))
    return bytes(data)


def check_size(characters: int) -> None:
    if characters >= MAX_CHARACTERS:
        limit = f"{MAX_CHARACTERS >> 30} GB"
        raise BrokenFileError(f"more than {limit} of it would be read at once; split it")
