"""Turns a change into the lines of a unified diff."""

from collections.abc import Iterator
from difflib import unified_diff
from itertools import groupby, islice, zip_longest

from turnguard.explain.items import Item, history_items
from turnguard.explain.values import outline
from turnguard_rules.history.change import Change
from turnguard_rules.model.shape import Json

# difflib's time can grow with the square of its input.
MAX_LINES = 2000
CONTEXT = 2


def change_lines(change: Change) -> list[str]:
    """Returns lines that start with a space, `-` or `+`. A line that is only `@` marks a gap."""
    sign, whole = ("-", change.old) if change.op == "removed" else ("+", change.new)
    if change.field == "messages" and isinstance(whole, list):
        items = history_items("", whole, int(change.path[1]))
        return list(islice(_transcript(sign, items, change.calls), MAX_LINES))
    pairs = zip_longest(_lines(change.old), _lines(change.new))
    same = next((n for n, (old, new) in enumerate(pairs) if old != new), 0)
    start = max(same - CONTEXT, 0)
    old, new = ([*islice(_lines(v), start, start + MAX_LINES)] for v in (change.old, change.new))
    # The first three lines are headers.
    lines = list(unified_diff(old, new, n=CONTEXT, lineterm=""))[3:]
    return ["@" if line.startswith("@@") else line for line in lines]


def shortened(lines: list[str], max_in_a_row: int) -> list[str]:
    """Shortens each run of lines with one sign, so that a long removal cannot hide an addition."""
    kept = []
    for _, group in groupby(lines, lambda line: line[0]):
        run = list(group)
        # Keep the last line too: removing part of a history can break either end of the gap.
        is_short = len(run) <= max_in_a_row + 1
        kept += run if is_short else [*run[: max_in_a_row - 1], "@", run[-1]]
    return kept


def _transcript(sign: str, items: list[Item], calls: frozenset[str]) -> Iterator[str]:
    """Yields a line for each block. If `calls` is a subset, only those calls' blocks are shown."""
    is_narrowed = calls < {item.block.id for item in items if item.block.id}
    for is_shown, run in groupby(items, lambda item: not is_narrowed or item.block.id in calls):
        if not is_shown:
            yield "@"
            continue
        for item in run:
            parts = item.owner, item.role, item.kind, item.heading, item.one_line
            yield sign + " ".join(filter(None, parts))


def _lines(value: Json) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split("\n")
    elif value is not None:
        yield from outline(value)
