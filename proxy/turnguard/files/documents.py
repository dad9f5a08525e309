"""Parses a file's text into JSON or YAML documents, one at a time."""

import json
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from turnguard.files.errors import BrokenFileError, BrokenLineError
from turnguard.files.text import MAX_CHARACTERS, TextFile, check_size
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.json_edit import scan_members, value_end

# JSON Lines can go on after a broken line, but a file that is all broken should stop.
MAX_FAULTS = 100
# How many characters are buffered, unless a single document is larger.
WINDOW = 1 << 20

_NOT_SPACE = re.compile(r"[^ \t\r\n\ufeff]")
# JSON Lines may open with a banner, or with half a line from `tail`.
_IS_JSON = re.compile(r'\A[\s\ufeff]*(?:[{\[]|/[/*])|^\ufeff?(?:\{"|[{\[]\s*$|```|~~~)', re.M)
_FENCE = re.compile(r"^\ufeff? *(?:```|~~~)", re.M)
_COMMENT = re.compile(r"/[/*]|#")
_CLOSER = re.compile(r",?\s*[\]}]")
_JSON = json.JSONDecoder()


class Position(NamedTuple):
    """Where a document stands in its file."""

    line_of: Callable[[Path], int]
    """Returns the line of the value at a path, or else of its nearest existing parent."""
    span: tuple[int, int] | None = None
    """The start and end offsets in the file's text, or None if it cannot be written back."""


class Document(NamedTuple):
    value: Json
    position: Position

    def items(self) -> Iterator["Document"]:
        """Yields each item of a list as a document of its own."""
        line_of = self.position.line_of
        for index, item in enumerate(self.value):
            yield Document(item, Position(lambda path, at=index: line_of((at, *path))))  # type: ignore[misc]


def read_documents(text: TextFile) -> Iterator[Document | BrokenFileError]:
    try:
        window = text.lines(WINDOW)
        if _IS_JSON.search(window):
            yield from _JsonReader(text, window).documents()
        else:
            # Imported late, since PyYAML is slow to load.
            from turnguard.files.yaml_documents import yaml_documents

            for value, line_of in yaml_documents(window + text.lines()):
                yield Document(value, Position(line_of))
    except BrokenFileError as error:
        yield error
    except RecursionError:
        yield BrokenFileError("it is nested too deeply to read")


class _JsonReader:
    """Reads one value after another, so JSON Lines and pretty-printed files read alike.

    The window always ends at a line's end, and so never within a string or a number.
    """

    def __init__(self, text: TextFile, window: str) -> None:
        self._text, self._window = text, window
        self._offset = 0
        """The offset of the window in the file's text."""
        self._at, self._line = 0, 1

    def documents(self) -> Iterator[Document | BrokenFileError]:
        faults = 0
        while self._find_next():
            if faults >= MAX_FAULTS:
                cause = "too many broken lines; from here on it was not checked"
                raise BrokenFileError(cause, self._line)
            try:
                yield self._document()
            except BrokenLineError as fault:
                faults += 1
                yield fault
                self._skip_broken()

    def _move(self, to: int) -> None:
        self._at, self._line = to, self._line_at(to)

    def _line_at(self, offset: int) -> int:
        return self._line + self._window.count("\n", self._at, offset)

    def _read_more(self) -> bool:
        held = len(self._window) - self._at
        check_size(held)
        # A document that does not fit is parsed again, so the window grows in large steps.
        more = self._text.lines(max(WINDOW, min(7 * held, MAX_CHARACTERS - held)))
        if more:
            self._offset += self._at
            self._window, self._at = self._window[self._at :] + more, 0
        return bool(more)

    def _find_next(self) -> bool:
        while True:
            found = _NOT_SPACE.search(self._window, self._at)
            self._move(found.start() if found else len(self._window))
            if found:
                return True
            if not self._read_more():
                return False

    def _skip_broken(self) -> None:
        while (newline := self._window.find("\n{", self._at)) < 0:
            self._move(len(self._window) - 1)
            if not self._read_more():
                newline = self._at
                break
        self._move(newline + 1)

    def _document(self) -> Document:
        while True:
            try:
                value, end = _JSON.raw_decode(self._window, self._at)
                break
            except json.JSONDecodeError as error:
                if error.pos < len(self._window) or not self._read_more():
                    raise self._fault(error) from error
            except ValueError as error:
                cause = "it holds a number that is too long to read"
                raise BrokenLineError(cause, self._line) from error
        source, line = self._window[self._at : end], self._line
        try:
            source.encode()
        except UnicodeEncodeError as error:
            line = self._line_at(self._at + error.start)
            raise BrokenLineError("it is not UTF-8 text", line) from error
        span = (self._offset + self._at, self._offset + end)
        self._move(end)
        line_of = _Lines(source, line).line_of if self._line > line else lambda _: line
        return Document(value, Position(line_of, span))

    def _fault(self, error: json.JSONDecodeError) -> BrokenFileError:
        window, start, at = self._window, self._at, error.pos
        if window[start] not in "{[" and (fence := _FENCE.search(window, start - bool(start))):
            cause = "the JSON is inside a Markdown fence; keep only what is between the marks"
            return BrokenFileError(cause, self._line_at(fence.end()))
        next_line = window.find("\n{", start) + 1 or len(window)
        end = start + len(window[start:next_line].rstrip())
        if _COMMENT.match(window, at):
            cause = "it holds a comment, which JSON does not allow"
        elif _CLOSER.match(window, at) and window[start : at + 1].rstrip("]} \t\r\n").endswith(","):
            cause, at = (
                "it has a trailing comma, which JSON does not allow",
                window.rfind(",", 0, at + 1),
            )
        elif at >= end or error.msg.startswith("Unterminated"):
            return BrokenLineError("the JSON is cut off before its end", self._line_at(end))
        else:
            cause = f"it is not valid JSON: {error.msg.removesuffix(' at')}"
        return BrokenLineError(cause, self._line_at(at), at - window.rfind("\n", 0, at))


class _Lines:
    """Finds lines in a document's text. Each list or object is scanned once, when first asked."""

    def __init__(self, source: str, line: int) -> None:
        self._source, self._line = source, line
        self._scanned: dict[int, dict[str | int, tuple[int, int]]] = {}

    def line_of(self, path: Path) -> int:
        offset, line = 0, self._line
        for step in path:
            if offset not in self._scanned:
                self._scanned[offset] = self._members(offset, line)
            if step not in self._scanned[offset]:
                break
            offset, line = self._scanned[offset][step]
        return line

    def _members(self, start: int, line: int) -> dict[str | int, tuple[int, int]]:
        """Returns the offset and line of each member of the value at `start`."""
        members: dict[str | int, tuple[int, int]] = {}
        counted = start

        def read_member(key: str | int, _: int, offset: int) -> int:
            nonlocal line, counted
            line, counted = line + self._source.count("\n", counted, offset), offset
            members[key] = offset, line
            return value_end(self._source, offset)

        if self._source[start] in "{[":
            scan_members(self._source, start, read_member)
        return members
