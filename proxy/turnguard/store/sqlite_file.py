"""A SQLite store as a file, which can be deleted, damaged or read-only."""

import os
import shutil
import sqlite3
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkdtemp

from turnguard.base.errors import UserError
from turnguard.store.private import create_private_file

# Long enough for another process's write, and short enough to notice a stuck one.
BUSY_SECONDS = 2
# The suffixes of the write-ahead log and of its index.
WAL, SHM = "-wal", "-shm"

_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.damage: str | None = None
        self.had_schema = False
        self.is_read_only = os.access(path, os.R_OK) and not (
            os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        )
        self._path = path
        self._copy: Path | None = None
        self._writes = not self.is_read_only
        self._inode: int | None = None

    def begin(self) -> None:
        if not self.is_read_only:
            create_private_file(self._path)
        elif _with_suffix(self._path, WAL).exists() and not _with_suffix(self._path, SHM).exists():
            # SQLite cannot read the log without writing its index.
            self._use_copy()
        self._inode = self._inode or self._current_inode()

    def connect(self) -> sqlite3.Connection:
        path = self._copy or self._path
        if self._writes:
            create_private_file(path)
            return _configure(sqlite3.connect(path, BUSY_SECONDS, check_same_thread=False))
        # With no log there is no writer. `immutable` keeps SQLite from creating a log.
        mode = "mode=ro" if _with_suffix(path, WAL).exists() else "immutable=1"
        uri = f"{path.absolute().as_uri()}?{mode}"
        return sqlite3.connect(uri, BUSY_SECONDS, check_same_thread=False, uri=True)

    @contextmanager
    def writable(self) -> Iterator[None]:
        """Allows writes for a migration. A read-only store is first copied."""
        if self.is_read_only:
            self._use_copy()
        self._writes = True
        try:
            yield
        finally:
            self._writes = not self.is_read_only

    def size(self) -> int:
        total = 0
        for suffix in ("", WAL):
            with suppress(FileNotFoundError):
                total += _with_suffix(self._path, suffix).stat().st_size
        return total

    def delete(self) -> None:
        for suffix in (WAL, SHM, ""):
            # A running proxy holds the file open, so unlinking alone would free nothing.
            with suppress(FileNotFoundError):
                if suffix != SHM:
                    os.truncate(_with_suffix(self._path, suffix), 0)
                _with_suffix(self._path, suffix).unlink()

    def note(self, error: BaseException) -> None:
        # The low byte of an extended error code is the primary code.
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
            self.damage = str(error)

    def set_aside_if_damaged(self) -> tuple[Path, str] | None:
        # Another process may already have replaced the damaged file.
        if self.is_read_only or self._inode is None or self._inode != self._current_inode():
            return None
        is_emptied = self.had_schema and not self._path.stat().st_size
        reason = self.damage or ("it was emptied" if is_emptied else None)
        if reason is None:
            return None
        aside = _with_suffix(self._path, f".damaged-{time.time_ns() // 1_000_000}")
        # The database is renamed last, so that a new database never meets the old log.
        for suffix in (WAL, SHM, ""):
            with suppress(FileNotFoundError):
                _with_suffix(self._path, suffix).rename(_with_suffix(aside, suffix))
        return aside, reason

    def was_replaced(self) -> bool:
        """Returns True once after each time that the file was deleted or replaced."""
        if self._inode in (None, self._current_inode()):
            return False
        self._inode, self.damage, self.had_schema = None, None, False
        return True

    def _current_inode(self) -> int | None:
        with suppress(OSError):
            return self._path.stat().st_ino
        return None

    def _use_copy(self) -> None:
        if self._copy:
            return
        try:
            copy = Path(mkdtemp(prefix="turnguard-")) / self._path.name
            weakref.finalize(self, shutil.rmtree, copy.parent, ignore_errors=True)
            for suffix in ("", WAL):
                with suppress(FileNotFoundError):
                    shutil.copyfile(_with_suffix(self._path, suffix), _with_suffix(copy, suffix))
        except OSError as error:
            raise UserError(
                f"the store {self._path} is read-only, and must be copied to be read: "
                f"{error.strerror}"
            ) from error
        self._copy = copy


def _with_suffix(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _configure(connection: sqlite3.Connection) -> sqlite3.Connection:
    try:
        if not connection.execute("PRAGMA page_count").fetchone()[0]:
            connection.execute("PRAGMA auto_vacuum = INCREMENTAL")
        connection.execute("PRAGMA journal_mode = WAL")
        # Survives a killed process. A power cut can lose the last commits, but not the file.
        connection.execute("PRAGMA synchronous = NORMAL")
        connection.execute("PRAGMA secure_delete = FAST")
        # The log counts towards the size cap, so it shrinks to this after each checkpoint.
        connection.execute("PRAGMA journal_size_limit = 1048576")
    except sqlite3.Error:
        connection.close()
        raise
    return connection
