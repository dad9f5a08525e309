"""Expands a command-line argument, which may be a folder or a session id, into file names."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from turnguard.base.errors import UserError

STDIN = "-"

_SUFFIXES = (".json", ".jsonl", ".ndjson", ".har", ".yaml", ".yml")
# Claude Code keeps large tool outputs in tool-results, and they can hold anything.
_SKIPPED_FOLDERS = ("node_modules", "tool-results")
_SESSION_ID = re.compile(r"[0-9a-f]{8}[0-9a-f-]{0,28}")


def resolve_session_id(name: str) -> str:
    """Returns the file of the Claude Code session whose id starts with `name`, or else `name`."""
    if not _SESSION_ID.fullmatch(name.lower()) or Path(name).is_file():
        return name
    home = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    found = sorted(map(str, home.glob(f"projects/*/{name.lower()}*.jsonl")))
    if len(found) > 1:
        raise UserError(f"{name} could be any of these sessions: {', '.join(found)}")
    if not found and not Path(name).exists():
        raise UserError(f"{name} is no file, and no session in {home / 'projects'}")
    return found[0] if found else name


def is_folder(name: str) -> bool:
    return name != STDIN and os.path.isdir(name)  # noqa: PTH112 - it never raises


def files_in(name: str) -> Iterator[str]:
    """Yields the files under a folder that may hold a request, or else the name itself."""
    if not is_folder(name):
        yield name
        return
    for parent, folders, files in os.walk(name):
        folders[:] = sorted(
            f for f in folders if not f.startswith(".") and f not in _SKIPPED_FOLDERS
        )
        for file in sorted(files):
            path = Path(parent, file)
            if file.lower().removesuffix(".gz").endswith(_SUFFIXES) and path.is_file():
                yield str(path)
