"""Adds up the counts of a window of time."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, Subquery, func, literal, select, union_all

from turnguard.store.counts import PERIOD_SECONDS, Counted, period_of
from turnguard.store.filter import Filter
from turnguard.store.losses import Loss
from turnguard.store.tables import exchanges, findings

# A record's time is rounded to this.
TICK_SECONDS = 0.001

Query = Select[*tuple[Any, ...]]


def totals(
    counted: Counted, where: Filter, by: Sequence[str], losses: Sequence[Loss], step: int
) -> Query:
    """A row for each combination of the columns in `by`. A `period` is `step` seconds long."""
    rows = _rows(counted, where, losses)
    keys: list[ColumnElement[Any]] = [rows.c[n] for n in by if n not in ("period", "checked")]
    if "checked" in by:
        keys.append(rows.c.link.is_not(None).label("checked"))
    if "period" in by:
        length = literal(step, literal_execute=True)
        keys.append((rows.c.period - rows.c.period % length).label("period"))
    types = counted.table.c
    sums = [func.sum(rows.c[name]).cast(types[name].type).label(name) for name in counted.sums]
    sums += func.min(rows.c.first).label("first"), func.max(rows.c.last).label("last")
    if "issue" in rows.c and "conversation" in rows.c:
        sums.append(func.count(rows.c.conversation.distinct()).label("conversations"))
    return select(*keys, *sums).group_by(*keys).having(func.count() > 0)


def _rows(counted: Counted, where: Filter, losses: Sequence[Loss]) -> Subquery:
    """A period that the window cuts is counted from its records, or whole if some are gone."""
    c = counted.table.c
    stored = select(*(column for column in c if column.name != "key"))
    stored = stored.where(*where.on_columns(counted.table))
    if where.since is not None:
        stored = stored.where(c.last >= where.since)
    if where.before is not None:
        stored = stored.where(c.first <= where.before)
    if not counted.has_periods:
        return stored.subquery()
    if where.since is not None:
        stored = stored.where(c.period >= period_of(where.since))
    if where.before is not None:
        stored = stored.where(c.period <= period_of(where.before))
    cut = []
    for period in {period_of(m) for m in (where.since, where.before) if m is not None}:
        end = period + PERIOD_SECONDS - TICK_SECONDS / 2
        start, stop = max(period, where.since or period), min(end, where.before or end)
        is_whole = start == period and stop >= end - TICK_SECONDS
        if not is_whole and not any(loss.overlaps(start, stop) for loss in losses):
            records = _from_records(counted, where, period)
            cut.append(records.where(exchanges.c.time.between(start, stop)))
            stored = stored.where(c.period != period)
    return (union_all(stored, *cut) if cut else stored).subquery()


def _from_records(counted: Counted, where: Filter, period: int) -> Query:
    """The same columns as the table's, with a row for each time that a record counts."""
    time = exchanges.c.time
    columns: dict[str, ColumnElement[Any]] = {
        **{str(column.name): column for column in (*findings.c, *exchanges.c)},
        **{"period": literal(period, BigInteger), "first": time, "last": time},
        "requests": literal(1, BigInteger),
    }
    own = [name for name in counted.keys if name not in exchanges.c]
    conditions = where.on_columns(exchanges, only=counted.keys)
    if own:
        # Several findings of one exchange can belong to one rule or issue.
        twin = findings.alias()
        same = (twin.c[name] == findings.c[name] for name in ("exchange", *own))
        first = select(func.min(twin.c.position)).where(*same).scalar_subquery()
        conditions += [findings.c.exchange == exchanges.c.id, findings.c.position == first]
        conditions += where.on_columns(findings, only=own)
    elif "conversation" in counted.keys:
        conditions.append(exchanges.c.input_tokens + exchanges.c.output_tokens > 0)
    names = (str(column.name) for column in counted.table.c if column.name != "key")
    return select(*(columns[name].label(name) for name in names)).where(*conditions)
