"""Finds the Messages requests in a file, whichever tool saved it. Each format is one module.

Most formats hold a request in one document. The others spread a history over many, so they
collect lines until the file ends.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from turnguard.files.documents import Document, Position
from turnguard.files.errors import (
    BrokenFileError,
    BrokenLineError,
    ForeignShapeError,
    SkippedLineError,
    Unchecked,
)
from turnguard.files.formats import foreign, recording, request, tool_list, vercel_error
from turnguard.files.formats.claude_code import ClaudeCodeSession
from turnguard.files.formats.client_lines import is_message_line
from turnguard.files.formats.message_lines import MessageLines
from turnguard.files.formats.stream_json import StreamJson
from turnguard.files.recorded import RecordedRequest
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, as_list, as_object

Found = RecordedRequest | Unchecked | BrokenFileError
Reader = Callable[[Json, Position, Path], RecordedRequest | Unchecked | None]

_READERS: tuple[Reader, ...] = (request.read, recording.read, vercel_error.read, tool_list.read)
# These keys hold a whole recording, whose requests never link to earlier documents.
_RECORDINGS = ("exchanges", "interactions", "log")
_CONTAINERS = (*_RECORDINGS, "entries", "requests", "params", "result", "error", "cause")


class Collector(Protocol):
    def take(self, document: Document) -> bool:
        """Keeps the document if it is a line of this format, and returns whether it was."""

    def histories(self) -> Iterator[RecordedRequest]: ...


def read_file(documents: Iterable[Document | BrokenFileError]) -> Iterator[Found]:
    shapes: set[str] = set()
    for found in _read(documents):
        # Report each foreign format once, not on every line.
        if isinstance(found, ForeignShapeError):
            if str(found) in shapes:
                continue
            shapes.add(str(found))
        yield found


def _read(documents: Iterable[Document | BrokenFileError]) -> Iterator[Found]:
    session = ClaudeCodeSession()
    collectors: tuple[Collector, ...] = (session, StreamJson(), MessageLines())
    for document in documents:
        if isinstance(document, BrokenLineError) and session.has_lines:
            yield SkippedLineError(f"{document}; Claude Code skips this line", document.line)
        elif isinstance(document, BrokenFileError):
            yield document
        elif _is_list_of_lines(document.value):
            for item in document.items():
                any(collector.take(item) for collector in collectors)
        elif not any(collector.take(document) for collector in collectors):
            yield from _in_document(document)
    for collector in collectors:
        yield from map(_unless_foreign, collector.histories())


def _is_list_of_lines(value: Json) -> bool:
    """Recognises the output of `claude --output-format json --verbose` and of `jq --slurp`."""
    return any(map(is_message_line, as_list(value)))


def _in_document(document: Document) -> Iterator[Found]:
    if name := foreign.name_of_document(document.value):
        yield ForeignShapeError(name, document.position.line_of(()))
        return
    starts_recording = any(key in as_object(document.value) for key in _RECORDINGS)
    for found in _walk(document.value, document.position, ()):
        if isinstance(found, RecordedRequest):
            yield _unless_foreign(
                replace(found, starts_recording=True) if starts_recording else found
            )
            starts_recording = False
        else:
            yield found


def _walk(value: Json, position: Position, where: Path) -> Iterator[RecordedRequest | Unchecked]:
    if found := next(filter(None, (read(value, position, where) for read in _READERS)), None):
        yield found
    elif batch := recording.batch(value):
        yield from _walk(batch[1], position, (*where, *batch[0]))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(as_object(item), position, (*where, index))
    elif isinstance(value, dict):
        for key in filter(value.__contains__, _CONTAINERS):
            yield from _walk(value[key], position, (*where, key))


def _unless_foreign(recorded: RecordedRequest) -> RecordedRequest | BrokenFileError:
    name = None if recorded.route else foreign.name_of_request(recorded.body)
    return ForeignShapeError(name, recorded.source.line(())) if name else recorded
