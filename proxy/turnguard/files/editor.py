"""Collects edits to a file's documents, and leaves all other text exactly as it was."""

import json
import re
from collections.abc import Iterable

from turnguard.files.documents import Position
from turnguard.files.errors import BrokenFileError
from turnguard_rules.model.edit import Edit
from turnguard_rules.model.shape import Json
from turnguard_rules.wire.json_edit import edit_text

_LINE_END = re.compile(r"(?:[ \t]*\r?\n)?")


class FileEditor:
    def __init__(self, text: str) -> None:
        self._text = text
        self._newline = "\r\n" if text[text.find("\n") - 1] == "\r" else "\n"
        self._changed: dict[tuple[int, int], str] = {}
        """The replacement text for each span of the original."""

    def value(self, position: Position) -> Json:
        return json.loads(self._current(position))

    def edit(self, position: Position, edits: Iterable[Edit]) -> None:
        self._changed[_span(position)] = edit_text(self._current(position), edits)

    def remove(self, position: Position) -> None:
        start, end = _span(position)
        line_end = _LINE_END.match(self._text, end)
        self._changed[start, line_end.end() if line_end else end] = ""

    def add(self, beside: Position, values: Iterable[Json], before: bool = False) -> None:
        """Adds a line for each value beside a document, with the same spacing as that document."""
        start, end = _span(beside)
        is_spaced = '": ' in self._text[start:end].partition(",")[0]
        separators = (", ", ": ") if is_spaced else (",", ":")
        lines = self._newline.join(json.dumps(value, separators=separators) for value in values)
        if before:
            self._changed[start, start] = lines + self._newline
        else:
            self._changed[end, end] = self._newline + lines

    def text(self) -> str:
        chunks, at = [], 0
        for (start, end), new in sorted(self._changed.items()):
            chunks += [self._text[at:start], new]
            at = end
        return "".join([*chunks, self._text[at:]])

    def _current(self, position: Position) -> str:
        start, end = span = _span(position)
        return self._changed.get(span) or self._text[start:end]


def _span(position: Position) -> tuple[int, int]:
    if position.span is None:
        raise BrokenFileError("it can be checked, but not written back. Save it as JSON Lines")
    return position.span
