"""Applies edits to JSON text, and keeps every byte that they do not touch.

Only the lists and objects on the path to an edit are parsed here. The standard library's scanner
skips the rest. Bytes are decoded as Latin-1, so that string offsets equal byte offsets and invalid
UTF-8 passes through unchanged.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import AnyStr

from turnguard_rules.model.edit import Edit, Original
from turnguard_rules.model.patch import UNTOUCHED, MissingPathError, Patch, PathStep
from turnguard_rules.model.shape import Json

_START = re.compile(r"(?:\xef\xbb\xbf)?\s*", re.ASCII)
_COMMA = re.compile(r"\s*(,\s*)?", re.ASCII)
_COLON = re.compile(r"\s*:\s*", re.ASCII)
_INDENT = re.compile(r"\r?\n[ \t]*\Z")
_FIRST_KEY = re.compile(r'"[^"]*"\s*:( ?)')
_CLOSERS = {"[": "]", "{": "}"}
# Numbers are measured, not converted: Python refuses an integer of over 4,300 digits.
_scan = json.JSONDecoder(parse_int=len, parse_float=len, strict=False).raw_decode
_dump = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def edit_text(document: AnyStr, edits: Iterable[Edit]) -> AnyStr:
    """Returns the edited document. Raises ValueError for invalid JSON or a missing path.

    Bytes are UTF-8. If a key is repeated, a path leads into the last occurrence, which parsers
    keep. Replacing or removing the key itself affects every occurrence.
    """
    if isinstance(document, str):
        data = document.encode("utf-8", "surrogatepass")
        return edit_text(data, edits).decode("utf-8", "surrogatepass")
    patch = Patch.of(edits)
    if not patch.changed:
        return document
    try:
        return b"".join(_Editor(document, patch).chunks())
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def value_end(text: str, start: int) -> int:
    return _scan(text, start)[1]


def scan_members(text: str, start: int, read_value: Callable[[PathStep, int, int], int]) -> int:
    """Visits each member of the list or object at `start`, and returns where the container ends.

    `read_value` takes a member's key or index, its offset and its value's offset. It returns
    where the value ends.
    """
    closer, at, index = _CLOSERS[text[start]], _skip(_START, text, start + 1), 0
    while not text.startswith(closer, at):
        key, value = index, at
        if closer == "}":
            key, end = _scan(text, at)
            value = _skip(_COLON, text, end)
        at, index = _skip(_COMMA, text, read_value(key, at, value)), index + 1
    return at + 1


@dataclass(slots=True)
class _Span:
    step: PathStep
    lead: int
    """The offset of the member's key, or of the value itself in a list."""
    start: int
    end: int
    members: "list[_Span]"
    """Only filled for containers on the path to an edit."""


class _Editor:
    def __init__(self, data: bytes, patch: Patch) -> None:
        self._data, self._text, self._patch = memoryview(data), data.decode("latin-1"), patch
        self._spans: dict[Patch, _Span] = {}
        start = _skip(_START, self._text, 0)
        root = self._root = self._read("", start, start, patch)

        first_key = _FIRST_KEY.search(self._text)
        self._space = first_key[1] if first_key else ""
        self._indent = self._margin(root).lstrip("\r\n")

    def _read(self, step: PathStep, lead: int, start: int, patch: Patch) -> _Span:
        members: list[_Span] = []

        def read_member(key: PathStep, at: int, value: int) -> int:
            if not str(key).isascii():
                key = _scan(str(self._data[at:value], "utf-8", "replace"))[0]
            members.append(self._read(key, at, value, patch.children.get(key, UNTOUCHED)))
            return members[-1].end

        if patch.children and self._text[start : start + 1] in _CLOSERS:
            end = scan_members(self._text, start, read_member)
        else:
            end = value_end(self._text, start)
        span = self._spans[patch] = _Span(step, lead, start, end, members)
        return span

    def _margin(self, container: _Span) -> str:
        """Returns the line break and indentation before the container's members, if it has any."""
        first = container.members[0].lead if container.members else container.start
        margin = _INDENT.search(self._text, container.start, first)
        return margin[0] if margin else ""

    def chunks(self) -> Iterator[bytes | memoryview]:
        yield self._data[: self._root.start]
        yield from self._edited(self._root, self._patch, "")
        yield self._data[self._root.end :]

    def _edited(self, span: _Span, patch: Patch, margin: str) -> Iterator[bytes | memoryview]:
        if not patch.changed:
            yield self._data[span.start : span.end]
        elif patch.written:
            yield from self._written(patch.written.value, margin)
        elif self._text[span.start] in _CLOSERS:
            yield from self._container(span, patch)
        else:
            raise MissingPathError(next(iter(patch.children.values()), patch).path)

    def _container(self, span: _Span, patch: Patch) -> Iterator[bytes | memoryview]:
        data, old, margin = self._data, span.members, self._margin(span)
        comma: bytes | memoryview = f",{margin or self._space}".encode()
        if len(old) > 1:
            comma = data[old[0].end : old[1].lead]
        inside = old[0].lead if old else span.start + 1
        last = {member.step: member for member in old}

        yield data[span.start : inside]
        for place, (index, key, new) in enumerate(self._plan(span, patch)):
            if place:
                yield data[old[index - 1].end : old[index].lead] if index else comma
            if index is None:
                yield from self._member(key, new, margin)
                continue
            member = old[index]
            inner = patch.children.get(member.step, UNTOUCHED)
            if inner.changed and (inner.written or last[member.step] is member):
                yield data[member.lead : member.start]
                yield from self._edited(member, inner, margin)
            else:
                yield data[member.lead : member.end]
        yield data[old[-1].end if old else inside : span.end]

    def _plan(
        self, span: _Span, patch: Patch
    ) -> Iterator[tuple[int | None, PathStep | None, Json]]:
        """Yields each old member's index, or each new member's key and value, in order."""
        if self._text[span.start] == "[":
            yield from ((index, None, new) for index, new in patch.items(len(span.members)))
            return
        keys = [member.step for member in span.members]
        for index, key in enumerate(keys):
            if not patch.children.get(key, UNTOUCHED).is_removed:
                yield index, None, None
        yield from ((None, key, new) for key, new in patch.additions(keys))

    def _member(
        self, key: PathStep | None, value: Json, margin: str
    ) -> Iterator[bytes | memoryview]:
        if key is not None:
            yield _scalar(key) + f":{self._space}".encode()
        yield from self._written(value, margin)

    def _written(self, value: Json, margin: str) -> Iterator[bytes | memoryview]:
        if isinstance(value, Original):
            patch = reduce(lambda outer, step: outer.children[step], value.path, self._patch)
            if patch not in self._spans:
                raise MissingPathError(value.path)
            yield self._data[self._spans[patch].start : self._spans[patch].end]
        elif value and isinstance(value, dict | list):
            inner = margin and margin + self._indent
            opener = "{" if isinstance(value, dict) else "["
            members = value.items() if isinstance(value, dict) else ((None, v) for v in value)
            for place, (key, item) in enumerate(members):
                yield (f",{inner or self._space}" if place else opener + inner).encode()
                yield from self._member(key, item, inner)
            yield (margin + _CLOSERS[opener]).encode()
        else:
            yield _scalar(value)


def _scalar(value: Json) -> bytes:
    # The handler writes a lone surrogate as \udXXX, which is its JSON escape.
    return _dump(value).encode("utf-8", "backslashreplace")


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    if (found := pattern.match(text, at)) is None:
        raise ValueError(f"the JSON is broken at byte {at}")
    return found.end()
