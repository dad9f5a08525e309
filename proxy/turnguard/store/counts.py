"""Counts of exchanges, which stay exact when their records are pruned or dropped.

Each table has a row for each period and each combination of its key columns. To count by something
new, add a column in `tables` and in `rows.shared_columns`, or add a table to COUNT_SPECS.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import sha256

import orjson
from sqlalchemy import Connection, Dialect, Table, case

from turnguard.base.record import Record, timestamp
from turnguard.store import tables
from turnguard.store.database import driver_sql, insert
from turnguard.store.issues import faults_by_issue
from turnguard.store.losses import Loss, save_loss
from turnguard.store.rows import Row, shared_columns
from turnguard_rules.model.usage import Tokens

# A week has a thousand periods. A period that a window cuts is counted from the records.
PERIOD_SECONDS = 600
# Requests are also counted in longer periods, so that a week is read from far fewer rows.
LONG_PERIOD_SECONDS = 3 * 3600
# This is about 60 MB. Only records that are dropped while the store is down come near the limit.
MAX_ROWS_IN_MEMORY = 100_000


_SUMS = ("requests", "cache_tokens", *tables.USAGE)


@dataclass(frozen=True, eq=False)
class CountSpec:
    table: Table
    rows_of: Callable[[Record], Iterable[Row]]
    """Yields a row for each time that a record counts, with the keys that are not shared columns.
    """
    seconds: int | None = PERIOD_SECONDS
    """The length of a period. With None, a row lasts until it is unchanged for the retention."""
    long: "CountSpec | None" = None
    """The same counts in longer periods."""

    @cached_property
    def sums(self) -> list[str]:
        return [name for name in _SUMS if name in self.table.c]

    @cached_property
    def keys(self) -> list[str]:
        others = ("period", "key", "first", "last", *self.sums)
        return [str(column.name) for column in self.table.c if column.name not in others]


def _rules(record: Record) -> Iterator[Row]:
    for rule, severity in {(f["rule"], f["severity"]) for f in record["findings"]}:
        yield {"rule": rule, "severity": severity}


def _issues(record: Record) -> Iterator[Row]:
    return (fault._asdict() for fault in faults_by_issue(record).values())


_LONG_REQUESTS = CountSpec(tables.long_request_counts, lambda _: [{}], LONG_PERIOD_SECONDS)
REQUESTS = CountSpec(tables.request_counts, lambda _: [{}], long=_LONG_REQUESTS)
RULES = CountSpec(tables.rule_counts, _rules)
ISSUES = CountSpec(tables.issue_counts, _issues)
CONVERSATIONS = CountSpec(
    tables.conversation_counts, lambda r: [{}] if any(Tokens.of(r["usage"] or {})) else []
)
RELEASES = CountSpec(tables.release_counts, lambda _: [{}], seconds=None)
ISSUE_RELEASES = CountSpec(tables.issue_release_counts, _issues, seconds=None)
COUNT_SPECS = (REQUESTS, _LONG_REQUESTS, RULES, ISSUES, CONVERSATIONS, RELEASES, ISSUE_RELEASES)


def period_of(moment: float, seconds: int = PERIOD_SECONDS) -> int:
    return math.floor(moment / seconds) * seconds


class Counts:
    """Adds up records in memory, until the sums are written."""

    def __init__(self) -> None:
        self._rows: dict[CountSpec, dict[tuple[int, int], Row]] = {c: {} for c in COUNT_SPECS}
        self._uncounted: Loss | None = None

    def add(self, record: Record, columns: Row | None = None) -> None:
        """`columns` are the record's shared columns, if the caller already has them."""
        moment = timestamp(record)
        if sum(map(len, self._rows.values())) >= MAX_ROWS_IN_MEMORY:
            _, first, last = self._uncounted or ("", moment, moment)
            self._uncounted = Loss("uncounted", min(first, moment), max(last, moment))
            return
        columns = (columns or shared_columns(record)) | {"requests": 1}
        for spec, rows in self._rows.items():
            period = period_of(moment, spec.seconds) if spec.seconds else 0
            for own in spec.rows_of(record):
                given = columns | own
                keys = {name: given[name] for name in spec.keys}
                # The keys can be null, so a digest of them is the primary key.
                digest = int.from_bytes(sha256(orjson.dumps(keys)).digest()[:8], signed=True)
                empty = {"period": period, "key": digest, "first": moment, "last": moment}
                row = rows.setdefault((period, digest), empty | keys)
                row["first"], row["last"] = min(row["first"], moment), max(row["last"], moment)
                for name in spec.sums:
                    row[name] = row.get(name, 0) + given[name]

    def write(self, connection: Connection) -> None:
        for spec, rows in self._rows.items():
            if rows:
                # Rows are sorted, or two replicas could deadlock.
                ordered = [rows[key] for key in sorted(rows)]
                connection.exec_driver_sql(_upsert_sql(connection.dialect, spec), ordered)
        if self._uncounted:
            save_loss(connection, self._uncounted)


@lru_cache
def _upsert_sql(dialect: Dialect, spec: CountSpec) -> str:
    adding, old = insert(dialect, spec.table), spec.table.c
    new = adding.excluded
    changes: Row = {name: old[name] + new[name] for name in spec.sums}
    changes["first"] = case((new.first < old.first, new.first), else_=old.first)
    changes["last"] = case((new.last > old.last, new.last), else_=old.last)
    upsert = adding.on_conflict_do_update(index_elements=["period", "key"], set_=changes)
    return driver_sql(dialect, upsert)
