"""Counts of exchanges, which stay exact when their records are pruned or dropped.

Each table has a row for each period and each combination of its key columns. To count by something
new, add a column to a table in `tables` and to its function here, or add a table to COUNTED.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

import orjson
from sqlalchemy import BigInteger, Connection, Table, case, func, select

from turnguard.base.record import Record, timestamp
from turnguard.store.database import insert
from turnguard.store.rows import shared_columns
from turnguard.store.tables import request_counts, rule_counts
from turnguard_rules.model.usage import Tokens

# A week is a thousand of these. The records themselves fill in a period that a window cuts.
PERIOD_SECONDS = 600

Row = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Counted:
    table: Table
    sums: tuple[str, ...]
    """The columns that are added up. All others, but for the times, are keys."""
    rows_of: Callable[[Record], Iterable[Row]]

    @property
    def keys(self) -> list[str]:
        others = ("period", "key", "first", "last", *self.sums)
        return [str(column.name) for column in self.table.c if column.name not in others]


def _requests(record: Record) -> Iterator[Row]:
    miss, tokens = record["cache_miss"], Tokens.of(record["usage"] or {})
    yield shared_columns(record) | {
        "requests": 1,
        "cache_tokens": miss["tokens"] if miss else 0,
        **tokens._asdict(),
    }


def _rules(record: Record) -> Iterator[Row]:
    for rule, severity in {(f["rule"], f["severity"]) for f in record["findings"]}:
        yield shared_columns(record) | {"rule": rule, "severity": severity, "requests": 1}


REQUESTS = Counted(request_counts, ("requests", "cache_tokens", *Tokens._fields), _requests)
RULES = Counted(rule_counts, ("requests",), _rules)
COUNTED = (REQUESTS, RULES)


def period_of(moment: float) -> int:
    return math.floor(moment / PERIOD_SECONDS) * PERIOD_SECONDS


class Counts:
    """Records, added up in memory."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self._rows: dict[Counted, dict[tuple[int, int], Row]] = {c: {} for c in COUNTED}
        self._keys = {counted: counted.keys for counted in COUNTED}
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        moment = timestamp(record)
        for counted, rows in self._rows.items():
            for given in counted.rows_of(record):
                keys = {name: given[name] for name in self._keys[counted]}
                # The keys can be null, so a digest of them is the primary key.
                digest = int.from_bytes(sha256(orjson.dumps(keys)).digest()[:8], signed=True)
                empty = {
                    "period": period_of(moment),
                    "key": digest,
                    "first": moment,
                    "last": moment,
                }
                row = rows.setdefault((period_of(moment), digest), empty | keys)
                row["first"], row["last"] = min(row["first"], moment), max(row["last"], moment)
                for name in counted.sums:
                    row[name] = row.get(name, 0) + given[name]

    def rows(self, counted: Counted) -> list[Row]:
        # In one order, or two replicas could each wait for a row that the other has locked.
        return [row for _, row in sorted(self._rows[counted].items())]

    def write(self, connection: Connection) -> None:
        for counted in COUNTED:
            if rows := self.rows(counted):
                adding, old = insert(connection, counted.table), counted.table.c
                new = adding.excluded
                changes: Row = {name: old[name] + new[name] for name in counted.sums}
                changes["first"] = case((new.first < old.first, new.first), else_=old.first)
                changes["last"] = case((new.last > old.last, new.last), else_=old.last)
                upsert = adding.on_conflict_do_update(
                    index_elements=["period", "key"], set_=changes
                )
                connection.execute(upsert, rows)


def read_counts(
    connection: Connection, counted: Counted, conditions: Iterable[Any], by: Iterable[str]
) -> list[Mapping[str, Any]]:
    """The matching rows, added up by the columns named."""
    c = counted.table.c
    keys = [c[name] for name in by]
    sums = [func.sum(c[name]).cast(BigInteger).label(name) for name in counted.sums]
    times = func.min(c.first).label("first"), func.max(c.last).label("last")
    query = select(*keys, *sums, *times).where(*conditions).group_by(*keys)
    return [dict(row) for row in connection.execute(query).mappings()]
