"""Opens a store and brings its schema up to date."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from itertools import islice
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import (
    URL,
    ClauseElement,
    ColumnElement,
    Connection,
    Dialect,
    Executable,
    NullPool,
    Row,
    Select,
    Table,
    bindparam,
    create_engine,
    event,
    inspect,
    make_url,
    text,
)
from sqlalchemy.dialects import sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from turnguard.base.errors import UserError
from turnguard.base.output import escape_controls
from turnguard.config.settings import Settings
from turnguard.store.migrations import upgrade
from turnguard.store.sqlite_file import SqliteFile
from turnguard.store.tables import SCHEMA_VERSION, create_special_indexes, metadata, version

T = TypeVar("T")

FILE_NAME = "turnguard.db"
# An arbitrary number, which other users of the same PostgreSQL database are unlikely to lock.
MIGRATION_LOCK = 0x7475726E67756172
CONTENTS_LOCK = MIGRATION_LOCK + 1
KEYS_PER_QUERY = 1000
POSTGRES_CONNECT_SECONDS = 3
# Long enough for a waiting writer to wake and take the write lock.
PAUSE_SECONDS = 0.005
# Every reader and writer of a table queues behind a VACUUM FULL that waits, as for a backup.
VACUUM_LOCK_SECONDS = 3
# One megabyte, which is also what each step adds to the write-ahead log.
PAGES_PER_VACUUM = 250

Driver = Any
"""A connection of sqlite3 or psycopg, for work that a request waits on.

SQLAlchemy still writes the statements, but running one through it takes three times as long.
"""


def store_url(store: str | None, data_dir: Path) -> URL:
    if store is None:
        return URL.create("sqlite", database=str(data_dir / FILE_NAME))
    with suppress(ArgumentError, ValueError):
        url = make_url(store)
        if url.get_backend_name() in ("postgresql", "postgres"):
            return url.set(drivername="postgresql+psycopg")
        if url.drivername == "sqlite" and url.database and url.database != ":memory:":
            return url
    raise UserError("bad setting store: expected postgresql://USER@HOST/NAME or sqlite:///FILE")


def display_name(url: URL) -> str:
    if url.drivername == "sqlite":
        return escape_controls(url.database or "")
    return URL.create(
        "postgresql", host=url.host, port=url.port, database=url.database
    ).render_as_string()


def reason_of(error: BaseException) -> str:
    """Describes a failed store call in one line, without the statement or its values."""
    cause = error.orig if isinstance(error, DBAPIError) else error
    return str(cause).partition("\n")[0] or type(cause).__name__


def chunks(items: Iterable[T], size: int = KEYS_PER_QUERY) -> Iterator[list[T]]:
    rest = iter(items)
    while chunk := list(islice(rest, size)):
        yield chunk


def rows_by_keys(
    connection: Connection,
    query: Select[*tuple[Any, ...]],
    key: ColumnElement[T],
    keys: Iterable[T],
) -> Iterator[Row[*tuple[Any, ...]]]:
    """Yields the rows whose `key` is among `keys`, in as many queries as that takes."""
    narrowed = query.where(key.in_(bindparam("keys", expanding=True)))
    for chunk in chunks(keys):
        yield from connection.execute(narrowed, {"keys": chunk}).all()


def insert(dialect: Dialect, table: Table) -> sqlite.Insert:
    """Returns an INSERT that supports ON CONFLICT, which is the same on both engines."""
    if dialect.name == "sqlite":
        return sqlite.insert(table)
    from sqlalchemy.dialects import postgresql

    return postgresql.insert(table)  # type: ignore[return-value]


def driver_sql(dialect: Dialect, statement: ClauseElement) -> str:
    """Compiles a statement for the database's driver, with named parameters."""
    named = sqlite.dialect(paramstyle="named") if dialect.name == "sqlite" else dialect
    return str(statement.compile(dialect=named))


class Database:
    def __init__(self, url: URL, folder: Path | None = None, migrates: bool = True) -> None:
        """`folder` is the data folder. The proxy does not migrate, as that can take minutes."""
        self.file = Path(url.database or "") if url.drivername == "sqlite" else None
        self.folder = folder
        self._migrates = migrates
        self.name = display_name(url)
        self.generation = 0
        """Increases when the file is replaced. Older connections still write to the old file."""
        self._sqlite = SqliteFile(self.file) if self.file else None
        self._migrated = False
        self._migrating = threading.Lock()
        options: dict[str, Any] = {"max_overflow": -1}
        if self._sqlite:
            # A read-only file may be opened as immutable, which is safe only for a short time.
            options = {"poolclass": NullPool} if self._sqlite.is_read_only else options
            options |= {"creator": self._sqlite.connect}
        else:
            # Without tcp_user_timeout, a connection to a server that vanished hangs for minutes.
            arguments = {"connect_timeout": POSTGRES_CONNECT_SECONDS, "tcp_user_timeout": 10_000}
            # Otherwise a SQL_ASCII database would return its text as bytes.
            options["client_encoding"] = "utf8"
            options |= {"connect_args": arguments, "paramstyle": "pyformat", "pool_pre_ping": True}
        try:
            self._engine = create_engine(url, hide_parameters=True, **options)
        except ImportError as error:
            raise UserError("PostgreSQL needs turnguard's postgres extra: install it") from error
        self.dialect = self._engine.dialect
        if file := self._sqlite:
            event.listen(self._engine, "handle_error", lambda at: file.note(at.original_exception))

    @classmethod
    def of(cls, settings: Settings, migrates: bool = True) -> Self:
        folder = settings.data_folder
        return cls(store_url(settings.store, folder), folder, migrates)

    @property
    def exists(self) -> bool:
        return self.file is None or self.file.exists()

    def prepare(self) -> None:
        """Creates the store, or migrates it.

        Raises OperationalError for a temporary failure, such as a lock, and otherwise UserError.
        """
        with self._migrating:
            if self._migrated:
                return
            if self._sqlite:
                self._sqlite.begin()
            try:
                found = self._stored_version()
                if found != SCHEMA_VERSION:
                    if found and not self._migrates:
                        return
                    with self._sqlite.writable() if self._sqlite else nullcontext():
                        self._migrate()
            except OperationalError:
                raise
            except DBAPIError as error:
                raise self._unusable(reason_of(error)) from error
            self._migrated = True
            if self._sqlite:
                self._sqlite.had_schema = True

    def recheck_schema(self, error: BaseException | None = None) -> None:
        """Has the schema checked again, since a failure may mean damage or a new database."""
        self._migrated = False
        if self._sqlite and error:
            self._sqlite.note(error)

    def set_aside_if_damaged(self) -> tuple[Path, str] | None:
        """Renames a damaged SQLite file. Returns its new path and what was wrong with it."""
        with self._migrating:
            return self._sqlite.set_aside_if_damaged() if self._sqlite else None

    def reopen_if_replaced(self) -> bool:
        """Drops the connections to a file that was deleted or replaced. Returns whether it was."""
        if not (self._sqlite and self._sqlite.was_replaced()):
            return False
        self._engine.dispose()
        self._migrated = False
        self.generation += 1
        return True

    def _migrate(self) -> None:
        with self._engine.connect() as connection:
            # Processes that start together take turns, and the later ones find nothing to do.
            lock = f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else lock)
            if (found := self._version(connection)) is None:
                self._refuse_narrow_encoding(connection)
                metadata.create_all(connection, checkfirst=False)
                create_special_indexes(connection)
                connection.execute(version.insert(), {"version_num": SCHEMA_VERSION})
            elif found != SCHEMA_VERSION:
                upgrade(connection)
            connection.commit()

    def _refuse_narrow_encoding(self, connection: Connection) -> None:
        encoding = "UTF8" if self.file else connection.scalar(text("SHOW server_encoding"))
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise self._unusable(f"{encoding} cannot hold every character; create it as UTF8")

    def _stored_version(self) -> str | None:
        with self._engine.connect() as connection:
            return self._version(connection)

    def _version(self, connection: Connection) -> str | None:
        tables = inspect(connection).get_table_names()
        if version.name not in tables:
            return None
        found: str | None = connection.scalar(version.select())
        if found and not (found.isdigit() and int(found) <= int(SCHEMA_VERSION)):
            raise UserError(
                f"the store {self.name} has format {found}, from a newer turnguard; this one "
                f"reads up to {SCHEMA_VERSION}. Upgrade turnguard, or choose another store."
            )
        if not found or (found == SCHEMA_VERSION and metadata.tables.keys() - tables):
            reason = "part of it is missing"
            if self._sqlite:
                self._sqlite.damage = reason
            raise self._unusable(reason)
        return found

    def _unusable(self, reason: str) -> UserError:
        return UserError(f"cannot use the store {self.name}: {reason}")

    def rows(self, query: Executable, values: Mapping[str, Any] | None = None) -> list[Any]:
        # Reading must not create a store, and a missing one is just empty.
        if not self.exists:
            return []
        with self.connect() as connection:
            return list(connection.execute(query, values))

    def connect(self) -> Connection:
        self.prepare()
        return self._engine.connect()

    def connect_for_requests(self) -> Driver:
        """Opens a driver connection whose commits never wait for the disk."""
        self.prepare()
        pooled = self._engine.raw_connection()
        driver: Driver = pooled.driver_connection
        pooled.detach()
        setting = "PRAGMA wal_autocheckpoint = 0" if self.file else "SET synchronous_commit = off"
        driver.execute(setting)
        driver.commit()
        return driver

    def sql(self, statement: ClauseElement) -> str:
        return driver_sql(self.dialect, statement)

    @contextmanager
    def writing(self, exclusive: bool = False) -> Iterator[Connection]:
        """A transaction in which no piece can be deleted or rewritten by anyone else.

        A transaction that deletes or rewrites pieces must be `exclusive`.
        """
        lock = f"SELECT pg_advisory_xact_lock{'' if exclusive else '_shared'}({CONTENTS_LOCK})"
        with self.connect() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.file else lock)
            yield connection
            connection.commit()

    def size(self) -> int:
        """Returns the store's size on disk in bytes, with its indexes."""
        if self._sqlite:
            return self._sqlite.size()
        sizes = (f"pg_total_relation_size('{name}')" for name in (*metadata.tables, "said"))
        return int(self.rows(text(f"SELECT {' + '.join(sizes)}"))[0][0])

    def is_larger_than(self, size: float) -> bool:
        # SQLite's write-ahead log and free pages may be all of the excess.
        if self.file and self.size() > size:
            self.release_space(fully=False, with_turns=False)
        return self.size() > size

    def pause(self) -> None:
        """Lets other writers in between the steps of long work, and keeps SQLite's log short."""
        if self.file:
            self.rows(text("PRAGMA wal_checkpoint(PASSIVE)"))
        time.sleep(PAUSE_SECONDS)

    def release_space(self, fully: bool, with_turns: bool) -> None:
        """Gives the space of deleted rows back to the disk.

        PostgreSQL must lock and rewrite its tables for that, which it does only with `fully`.
        Otherwise it marks the space for reuse.
        """
        with self.connect() as connection:
            if self.file is None:
                _vacuum_postgres(connection, fully, with_turns)
                return
            driver: Any = connection.connection.driver_connection
            # Small steps keep a request from waiting long for the write lock.
            (free_pages,) = driver.execute("PRAGMA freelist_count").fetchone()
            for _ in range(0, free_pages, PAGES_PER_VACUUM):
                driver.executescript(f"PRAGMA incremental_vacuum({PAGES_PER_VACUUM})")
                self.pause()
            driver.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def delete_file(self) -> None:
        """Deletes the whole store, for a disk so full that SQLite cannot log a deletion of rows."""
        if self._sqlite:
            self._engine.dispose()
            self._sqlite.delete()
            self.reopen_if_replaced()

    def close(self) -> None:
        self._engine.dispose()


def _vacuum_postgres(connection: Connection, fully: bool, with_turns: bool) -> None:
    # Requests wait for the tables of turns, so those are not rewritten without need.
    skipped = ("digest_keys", *(() if with_turns else ("turns", "anchors", "toolsets")))
    connection.execution_options(isolation_level="AUTOCOMMIT")
    connection.exec_driver_sql(f"SET lock_timeout = '{VACUUM_LOCK_SECONDS}s'")
    # The connection is closed after use, so that no other statement inherits the timeout.
    connection.detach()
    for name in (*metadata.tables, "said"):
        how = "FULL, ANALYZE" if fully and name not in skipped else "ANALYZE"
        connection.exec_driver_sql(f"VACUUM ({how}) {name}")
