"""Inserts many rows in each statement.

`executemany` gives up the GIL for every row. In a busy process it then waits milliseconds to get it
back, and all that time it holds SQLite's one write lock, which the other process needs.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from sqlalchemy import Connection, Dialect, Table

from turnguard.store.database import chunks

# The widest table then stays under SQLite's limit of 32,766 parameters.
ROWS_PER_STATEMENT = 500

Rows = Sequence[Mapping[str, Any]]
"""All have the same columns, in the same order."""


def insert_statements(
    dialect: Dialect, table: Table, rows: Rows, clause: str = ""
) -> Iterator[tuple[str, tuple[Any, ...]]]:
    """Yields each statement with its parameters. `clause` is SQL that follows the values."""
    for chunk in chunks(rows, ROWS_PER_STATEMENT):
        columns = ", ".join(f'"{name}"' for name in chunk[0])
        one_row = ", ".join(["?" if dialect.name == "sqlite" else "%s"] * len(chunk[0]))
        values = ", ".join([f"({one_row})"] * len(chunk))
        parameters = tuple(chain.from_iterable([row.values() for row in chunk]))
        yield f"INSERT INTO {table.name} ({columns}) VALUES {values} {clause}", parameters


def insert_rows(connection: Connection, table: Table, rows: Rows, clause: str = "") -> list[Any]:
    """Returns the rows of the RETURNING in `clause`, if it has one."""
    statements = insert_statements(connection.dialect, table, rows, clause)
    results = (connection.exec_driver_sql(*statement) for statement in statements)
    return [row for result in results if result.returns_rows for row in result.all()]
