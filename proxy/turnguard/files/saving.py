"""Replaces a user's file atomically, and keeps a backup."""

import os
import shutil
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

from turnguard.files.errors import BrokenFileError


def replace_file(name: str, old: bytes, new: bytes) -> Path:
    """Replaces the file and returns its backup. Refuses a file that no longer holds `old`."""
    # Write to a symbolic link's target, so that the link survives.
    path = Path(name).resolve()
    if not path.is_file():
        raise BrokenFileError("cannot write it: it is no ordinary file")
    try:
        temporary = _write_beside(path, new)
        try:
            return _swap(path, old, temporary)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise BrokenFileError(f"cannot write it: {error.strerror}") from error


def _swap(path: Path, old: bytes, temporary: Path) -> Path:
    copy = _write_beside(path, old)
    try:
        # Compare as late as possible, since the client may still be appending to the file.
        if path.read_bytes() != old:
            raise BrokenFileError("it changed while it was being fixed; stop what writes to it")
        names = (path.with_name(f"{path.name}.bak{number or ''}") for number in count())
        backup = copy.rename(next(name for name in names if not os.path.lexists(name)))
    finally:
        copy.unlink(missing_ok=True)
    temporary.replace(path)
    return backup


def _write_beside(path: Path, data: bytes) -> Path:
    """Writes a temporary file, which is private until it has the owner and mode of `path`."""
    handle, name = tempfile.mkstemp(prefix=".turnguard-", dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(handle)
        with suppress(PermissionError):
            os.chown(name, path.stat().st_uid, path.stat().st_gid)
        shutil.copymode(path, name)
    except BaseException:
        Path(name).unlink()
        raise
    return Path(name)
