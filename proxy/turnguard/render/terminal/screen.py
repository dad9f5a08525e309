"""Prints lines: in colour and wrapped on a terminal, plain and whole in a pipe."""

import os
import sys
from functools import cached_property
from typing import IO, TYPE_CHECKING

from turnguard.base.output import escape_controls

if TYPE_CHECKING:
    from rich.console import Console

Part = str | tuple[str, str]
"""A part of a line is text, or a pair of text and a Rich style."""

SEVERITY_STYLES = {"error": "bold red", "warning": "bold yellow", "note": "bold cyan"}
PIPE_WIDTH = 120


class Screen:
    """An output stream. It imports Rich only when needed, which saves an eighth of a short run."""

    def __init__(self, file: IO[str] | None = None, stderr: bool = False) -> None:
        self._file = file or (sys.stderr if stderr else sys.stdout)
        # Python has None for a stream that was closed before it started.
        may_be_terminal = (bool(self._file) and self._file.isatty()) or "FORCE_COLOR" in os.environ
        self._is_terminal = may_be_terminal and self.console.is_terminal

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        # Rich would keep bold and dim under NO_COLOR.
        colours = None if os.environ.get("NO_COLOR") else "auto"
        console = Console(file=self._file, color_system=colours)  # type: ignore[arg-type]
        if not console.is_terminal:
            console.width = PIPE_WIDTH
        return console

    def line(self, *parts: Part, indent: int = 0) -> None:
        """Prints prose, which wraps on a terminal."""
        self._print(parts, indent, is_cut=False)

    def row(self, *parts: Part, indent: int = 0) -> None:
        """Prints logged content, truncated to one line."""
        self._print(parts, indent, is_cut=True)

    def heading(self, title: str, remark: str = "") -> None:
        self.line()
        self.line((title, "bold"), (f"  {remark}" if remark else "", "dim"))

    def more(self, count: int, command: str) -> None:
        """Says how many entries of a list were left out, if any, and which command lists them."""
        if count > 0:
            self.line((f"{count:,} more: turnguard {command}", "dim"), indent=2)

    def _print(self, parts: tuple[Part, ...], indent: int, is_cut: bool) -> None:
        styled = [_escaped(part) for part in parts]
        if self._is_terminal:
            return self._print_styled(styled, indent, is_cut)
        text = " " * indent + "".join(content for content, _ in styled)
        if is_cut and len(text) > PIPE_WIDTH:
            text = text[: PIPE_WIDTH - 1] + "…"
        return print(text, file=self._file, flush=True)

    def _print_styled(self, parts: list[tuple[str, str]], indent: int, is_cut: bool) -> None:
        from rich.text import Text

        text, width = Text.assemble(*parts), self.console.width - indent
        if is_cut:
            text.truncate(width, overflow="ellipsis")
        for row in text.wrap(self.console, width):
            row.rstrip()
            self.console.print(Text(" " * indent) + row, soft_wrap=True)


def _escaped(part: Part) -> tuple[str, str]:
    content, style = (part, "") if isinstance(part, str) else part
    # With a newline, logged content could forge a line of turnguard's own output.
    return escape_controls(content).replace("\n", " ").replace("\t", " "), style
