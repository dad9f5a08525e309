"""Finds passwords by their column's heading in CSV, Markdown, database output and SQL."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress

from turnguard.redaction.detect import names
from turnguard.redaction.detect.detector import POSSIBLE, Detector, Range, Regex, lazy_pattern
from turnguard.redaction.detect.layout import NEWLINE
from turnguard.redaction.detect.names import Sensitivity
from turnguard.redaction.detect.values import PasswordScore, password_score

# A longer line is not taken for a heading.
_MAX_HEADING_BYTES = 1000
_MAX_WORDS_IN_A_HEADING = 4

_BAR = lazy_pattern(rb"\||\xe2\x94[\x82\x83]")
_TAB, _COMMA = lazy_pattern(rb"\t|\\t"), lazy_pattern(rb",")
# The first of these separators that occurs in the heading is used for the rows.
_DIVIDERS = (_BAR, _TAB, _COMMA, lazy_pattern(rb";"), lazy_pattern(rb"  +"))
_IN_A_LINE = r"(?:[^\r\n\\]|\\(?![rn]))"
_LINE = lazy_pattern(rf"{NEWLINE}({_IN_A_LINE}*+)".encode())
_TABBED_LINE = lazy_pattern(rf"{NEWLINE}({_IN_A_LINE}*?(?:\t|\\t){_IN_A_LINE}*+)".encode())
_LINE_START = lazy_pattern(rb'\\n|: ?"')
_HEADING = lazy_pattern(rb"""(?:[\w #./"`*|,;\t\x80-\xff-]++|\\[t"])*+""")
_PROSE = lazy_pattern(rb"(?:\b\w++ ){%d}\w" % _MAX_WORDS_IN_A_HEADING)
_NUMBER = lazy_pattern(rb" *\d+(?:\t|\\t|\xe2\x86\x92)")
_HORIZONTAL_RULE = lazy_pattern(rb"[-+=:| \x80-\xff]+")
_TUPLE = lazy_pattern(rb"[\s,]{0,64}+\(((?:'[^']{0,1000}+'|[^()']|\(\)){0,1000}+)\)")
_PADDING = b" \t\\\"'`*"


def _cells(divider: re.Pattern[bytes], data: bytes, start: int, end: int) -> list[Range]:
    edges = [start, *(at for m in divider.finditer(data, start, end) for at in m.span()), end]
    cells = []
    for left, right in zip(edges[::2], edges[1::2], strict=True):
        cell = data[left:right]
        left += len(cell) - len(cell.lstrip(_PADDING))
        cells.append((left, left + len(cell.strip(_PADDING))))
    return cells


def _after_number(data: bytes, start: int) -> int:
    number = _NUMBER.match(data, start)
    return number.end() if number else start


def _password_columns(data: bytes, headings: Sequence[Range]) -> list[bool]:
    """Returns whether each column holds passwords. Random tokens are masked in any column."""
    return [_names_a_password(data[start:end]) for start, end in headings]


def _names_a_password(heading: bytes) -> bool:
    sensitivity = names.sensitivity(heading.decode(errors="replace"))
    return sensitivity is Sensitivity.STRONG or (
        sensitivity is Sensitivity.WEAK and names.is_password(heading)
    )


def _secrets(data: bytes, cells: Sequence[Range], columns: Sequence[bool]) -> Iterator[Range]:
    for start, end in compress(cells, columns):
        if (
            b" " not in data[start:end]
            and password_score(data[start:end]) >= PasswordScore.NUMBERED
        ):
            yield start, end


def _in_columns(regex: Regex, data: bytes) -> Iterator[Range]:
    position = 0
    for name in regex.finditer(data):
        if name.start() < position:
            continue
        before = data[max(position, name.start() - _MAX_HEADING_BYTES) : name.start()].rpartition(
            b"\n"
        )[2]
        start = name.start() - len(_LINE_START.split(before)[-1])
        heading = _HEADING.match(data, start, start + _MAX_HEADING_BYTES)
        position = max(heading.end() if heading else 0, name.start() + 1)
        if not (heading and _LINE.match(data, position)) or _PROSE.search(heading[0]):
            continue
        is_numbered, start = _NUMBER.match(data, start), _after_number(data, start)
        divider = next((d for d in _DIVIDERS if d.search(data, start, position)), None)
        # A line that ends in a comma or semicolon is code.
        if divider is None or data[position - 1] in b",;":
            continue
        headings = _cells(divider, data, start, position)
        columns = _password_columns(data, headings)
        is_table = any(columns) and sum(left < right for left, right in headings) > 1
        while is_table and (line := _LINE.match(data, position)):
            start = _after_number(data, line.start(1)) if is_numbered else line.start(1)
            cells = _cells(divider, data, start, line.end())
            if len(cells) < len(columns) and not _HORIZONTAL_RULE.fullmatch(
                data, start, line.end()
            ):
                break
            yield from _secrets(data, cells, columns)
            position = line.end()


def _in_statements(
    next_row: re.Pattern[bytes], divider: re.Pattern[bytes], regex: Regex, data: bytes
) -> Iterator[Range]:
    """Reads the rows of an SQL statement that lists its columns first."""
    position = 0
    while statement := regex.search(data, position):
        columns, position = (
            _password_columns(data, _cells(_COMMA, data, *statement.span(1))),
            statement.end(),
        )
        while row := next_row.match(data, position):
            cells = _cells(divider, data, *row.span(1))
            # A line number adds a cell at the start.
            yield from _secrets(data, cells[-len(columns) :] if divider is _TAB else cells, columns)
            position = row.end()


_inserted = partial(_in_statements, _TUPLE, _COMMA)
# As `pg_dump` writes a table.
_copied = partial(_in_statements, _TABBED_LINE, _TAB)

_COLUMNS = r"""\(([\w\s,"`]+)\)"""
_DIVIDER = r"""[\\"`*]*(?: *[|,;\t\xe2]|\\t|  )"""
_NAME = f"(?:{names.ENDING}|{names.IN_PROSE})"
DETECTORS = (
    Detector(POSSIBLE, rf"""{_NAME}(?:{_DIVIDER}|[\\" ]*{NEWLINE})""", _in_columns),
    Detector(POSSIBLE, rf"{_COLUMNS}\s*(?:VALUES|values)", _inserted, r"\)\s*(?i:values)"),
    Detector(POSSIBLE, f"{_COLUMNS} FROM stdin;", _copied, "FROM stdin;"),
)
