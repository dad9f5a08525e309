"""Prints what a request changed, with a sentence and a short diff for each change."""

from turnguard.base.record import Record
from turnguard.base.words import SHORT_ID, counted
from turnguard.explain.change_lines import change_lines, shortened
from turnguard.explain.history import Comparison, headline
from turnguard.explain.values import common_prefix_length
from turnguard.render.terminal.screen import Screen
from turnguard_rules.history.change import Change

# This fills a screen or two. `--json` has every change.
MAX_CHANGES = 20
MAX_LINES = 10
MAX_IN_A_ROW = 3
KEPT_CHARACTERS = 18
_LINE_STYLES = {"-": "red", "+": "green"}
_OP_STYLES = {"removed": "red", "added": "green", "edited": "yellow", "moved": "cyan"}


def print_comparison(screen: Screen, record: Record, compared: Comparison) -> None:
    against, changes = compared.against, compared.changes
    title = (record["id"][:SHORT_ID], "bold")
    if against is None or compared.note:
        return screen.line(title, f" cannot be compared: {compared.note}.")
    relation = ", which it continues" if against["id"] == record["parent"] else ""
    relation = ", which came later" if against["time"] > record["time"] else relation
    outcome = counted(len(changes), "change") if changes else headline(changes)
    screen.line(title, f" against {against['id'][:SHORT_ID]}{relation}: {outcome}")
    print_changes(screen, changes, MAX_CHANGES)
    return None


def print_changes(screen: Screen, changes: list[Change], most: int) -> None:
    for change in changes[:most]:
        screen.line((f"{change.op:<8}", _OP_STYLES[change.op]), change.summary, indent=2)
        lines = shortened(change_lines(change), MAX_IN_A_ROW) if change.edits_prompt else []
        for line in _without_common_start(lines[:MAX_LINES]):
            text = "  …" if line == "@" else f"{line[0]} {line[1:400]}"
            screen.row((text, _LINE_STYLES.get(line[0], "dim")), indent=10)
        if lines[MAX_LINES:]:
            screen.row(("  …", "dim"), indent=10)
    if more := changes[most:]:
        rest = f"{counted(len(more), 'more change')}, in `turnguard diff --json`"
        screen.line((rest, "dim"), indent=2)


def _without_common_start(lines: list[str]) -> list[str]:
    """Removes the common start of long edited lines, so that the difference is on screen."""
    old, new = ([at for at, line in enumerate(lines) if line[0] == sign] for sign in "-+")
    for pair in zip(old, new, strict=False):
        same = common_prefix_length(*(lines[at][1:] for at in pair))
        for at in pair if same > 3 * KEPT_CHARACTERS else ():
            lines[at] = f"{lines[at][:KEPT_CHARACTERS]}…{lines[at][same - KEPT_CHARACTERS :]}"
    return lines
