"""Truncates long text and long diffs to what a page can show."""

from dataclasses import dataclass
from string import ascii_letters, digits

from turnguard.explain.change_lines import shortened
from turnguard.explain.values import common_prefix_length

# The first part is always visible, and the next part unfolds in place. A link leads to the rest.
FIRST_LINES, FIRST_CHARACTERS = 6, 500
UNFOLDED_CHARACTERS = 6000
# An offending block, or a page of ten search results, gets this many times the room.
ROOMY_SCALE = 4

MAX_DIFF_LINES, MAX_IN_A_ROW = 120, 12
DIFF_CONTEXT_CHARACTERS = 160
DIFF_CHANGE_CHARACTERS = 1000
MAX_WORD_LENGTH = 20


@dataclass(frozen=True, slots=True)
class FoldedText:
    first: str
    folded: str
    beyond: int
    """This counts the characters after `first` and `folded`."""


def cut(text: str, roomy: bool = False, whole: bool = False) -> FoldedText:
    scale = ROOMY_SCALE if roomy else 1
    first = "\n".join(text[: FIRST_CHARACTERS * scale].split("\n")[: FIRST_LINES * scale])
    if len(first) == FIRST_CHARACTERS * scale < len(text):
        # Break at a line or a word, so that half a URL is not mistaken for a whole URL.
        if "\n" in first[len(first) // 2 :]:
            first = first[: first.rindex("\n")]
        elif " " in first[-MAX_WORD_LENGTH:]:
            first = first[: first.rindex(" ") + 1]
    rest = text[len(first) :]
    # A fold would take as much room as it saves.
    if len(rest) < FIRST_CHARACTERS // 5 and rest.count("\n") <= 2:
        return FoldedText(text, "", 0)
    folded = rest if whole else rest[:UNFOLDED_CHARACTERS]
    return FoldedText(first, folded.removeprefix("\n"), len(rest) - len(folded))


@dataclass(frozen=True, slots=True)
class DiffRow:
    sign: str
    before: str
    change: str = ""
    """This is the part that differs, when one line replaces another."""
    after: str = ""


def diff_rows(lines: list[str]) -> list[DiffRow]:
    lines = shortened(lines, MAX_IN_A_ROW)[:MAX_DIFF_LINES]
    rows = [DiffRow(line[0], _truncated(line[1:], DIFF_CHANGE_CHARACTERS)) for line in lines]
    signs = " " + "".join(line[0] for line in lines) + " "
    for n in range(len(lines) - 1):
        if signs[n + 1 : n + 3] == "-+" and signs[n] != "-" and signs[n + 3] != "+":
            rows[n : n + 2] = _replacement(lines[n][1:], lines[n + 1][1:])
    return rows


def _replacement(old: str, new: str) -> list[DiffRow]:
    start = _common_words_length(old, new)
    end = _common_words_length(old[start:][::-1], new[start:][::-1])
    before, after = old[:start], _truncated(old[len(old) - end :], DIFF_CONTEXT_CHARACTERS)
    if start > DIFF_CONTEXT_CHARACTERS:
        before = "…" + before[-DIFF_CONTEXT_CHARACTERS:]
    return [
        DiffRow(
            sign, before, _truncated(line[start : len(line) - end], DIFF_CHANGE_CHARACTERS), after
        )
        for sign, line in (("-", old), ("+", new))
    ]


def _common_words_length(old: str, new: str) -> int:
    """Returns the length of the common prefix, without splitting a short word."""
    length = common_prefix_length(old, new)
    lead = old[max(length - MAX_WORD_LENGTH, 0) : length]
    word = len(lead) - len(lead.rstrip(ascii_letters + digits))
    return length if word == MAX_WORD_LENGTH else length - word


def _truncated(text: str, most: int) -> str:
    return text if len(text) <= most else text[:most] + "…"
