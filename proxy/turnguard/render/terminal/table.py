"""A table of aligned columns. Unlike Rich's, it takes no markup and costs nothing to import."""

from collections.abc import Sequence

from turnguard.render.terminal.screen import Part, Screen

GAP = "  "


def print_table(
    screen: Screen, left: Sequence[str], right: Sequence[str], rows: Sequence[Sequence[Part]]
) -> None:
    """`left` and `right` are the titles of the columns that are aligned to each side."""
    cells = [[(title, "bold") for title in (*left, *right)]]
    cells += ([(cell, "") if isinstance(cell, str) else cell for cell in row] for row in rows)
    widths = [max(len(text) for text, _ in column) for column in zip(*cells, strict=True)]
    for row in cells:
        parts = [
            (GAP + (text.ljust(width) if index < len(left) else text.rjust(width)), style)
            for index, ((text, style), width) in enumerate(zip(row, widths, strict=True))
        ]
        while parts and parts[-1][0].isspace():
            parts.pop()
        screen.line(*parts)
