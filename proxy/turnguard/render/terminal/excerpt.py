"""Prints blocks in context, with the offending blocks marked."""

from collections.abc import Callable

from turnguard.explain.items import Item
from turnguard.explain.place import Pane, items_at
from turnguard.explain.words import STATES
from turnguard.render.terminal.screen import Screen
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json

MAX_BLOCKS = 6


def print_place(
    screen: Screen,
    path: Path,
    request: Json,
    response: Json = None,
    *,
    redact: Callable[[Json], Json],
) -> None:
    """Prints the blocks around a path in unredacted bodies, redacting only the part it shows."""
    # A key can be a secret too.
    focus = tuple(redact(step) if isinstance(step, str) else step for step in path)
    print_pane(screen, Pane("", items_at("", path, request, response, redact), focus))


def print_pane(screen: Screen, whole: Pane) -> None:
    pane, owner = whole.cut(MAX_BLOCKS), None
    if pane.before:
        screen.row((f"… {pane.before} before", "dim"), indent=6)
    for item in pane.items:
        if item.role and item.path[0] == "messages" and item.owner != owner:
            owner = item.owner
            is_marked = bool(item.message_findings) or item.is_in_blamed_message(pane.focus)
            screen.row(_marker(is_marked), (owner, "dim"), f" {item.role}", indent=2)
        _print_item(screen, item, pane.focus)
    if pane.after:
        screen.row((f"… {pane.after} after", "dim"), indent=6)


def _print_item(screen: Screen, item: Item, focus: Path) -> None:
    is_placeholder = item.state == "missing" and bool(item.role)
    is_focus = item.is_at(focus) and len(focus) >= len(item.path) and not is_placeholder
    is_marked = is_focus or bool(item.findings)
    index = item.path[-1] if isinstance(item.path[-1], int) else 0
    screen.row(
        _marker(is_marked),
        (f"  {'-' if is_placeholder or item.value == [] else index} " if item.role else "", "dim"),
        (item.kind or "?" if item.role else item.place, "bold red" if is_marked else "cyan"),
        f" {item.heading}".rstrip(),
        (f" [{STATES[item.state]}]" if item.state in STATES else "", "yellow"),
        (f" {item.one_line}".rstrip(), "" if is_marked else "dim"),
        indent=2,
    )
    if is_focus and (inside := item.inside(focus)):
        screen.row((inside, "red"), indent=8)


def _marker(is_marked: bool) -> tuple[str, str]:
    return ("> " if is_marked else "  ", "bold red")
