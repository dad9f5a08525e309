"""Adds up the counts of a window of time."""

import time
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Select, func, literal, select, union_all

from turnguard.store.counts import ISSUES, LONG_PERIOD_SECONDS, PERIOD_SECONDS, CountSpec, period_of
from turnguard.store.filter import Filter
from turnguard.store.losses import Loss
from turnguard.store.tables import exchanges, findings

# A record's time is rounded to this.
TICK_SECONDS = 0.001

Query = Select[*tuple[Any, ...]]


def totals(
    spec: CountSpec, where: Filter, by: Sequence[str], losses: Sequence[Loss], step: int
) -> Query:
    """Selects a row for each combination of the columns in `by`. A period is `step` seconds.

    When issues are grouped by id alone, each row also has its number of `conversations`.
    """
    fits_long = "period" not in by or step % LONG_PERIOD_SECONDS == 0
    rows = union_all(*_rows(spec, where, losses, fits_long)).subquery()
    keys: list[ColumnElement[Any]] = [rows.c[n] for n in by if n not in ("period", "checked")]
    if "checked" in by:
        keys.append(rows.c.link.is_not(None).label("checked"))
    if "period" in by:
        length = literal(step, literal_execute=True)
        keys.append((rows.c.period - rows.c.period % length).label("period"))
    types = spec.table.c
    sums = [func.sum(rows.c[name]).cast(types[name].type).label(name) for name in spec.sums]
    sums += func.min(rows.c.first).label("first"), func.max(rows.c.last).label("last")
    if spec is ISSUES and tuple(by) == ("issue",):
        sums.append(func.count(rows.c.conversation.distinct()).label("conversations"))
    return select(*keys, *sums).group_by(*keys).having(func.count() > 0)


def _rows(
    spec: CountSpec, where: Filter, losses: Sequence[Loss], fits_long: bool
) -> Iterator[Query]:
    """Yields queries that together count each exchange of the window once.

    A period that the window cuts is counted from its records, or whole if some are gone.
    """
    stored, period = _stored(spec, where), spec.table.c.period
    for start in {period_of(m) for m in (where.since, where.before) if m is not None}:
        end = start + PERIOD_SECONDS - TICK_SECONDS / 2
        since, before = max(start, where.since or start), min(end, where.before or end)
        is_cut = since > start or before < end - TICK_SECONDS / 2
        if spec.seconds and is_cut and not any(x.overlaps(since, before) for x in losses):
            records = _from_records(spec, where, start)
            yield records.where(exchanges.c.time.between(since, before))
            stored = stored.where(period != start)
    first, stop = _long_periods(where, losses)
    if spec.long and fits_long and first < stop:
        long_period = spec.long.table.c.period
        yield _stored(spec.long, where).where(long_period >= first, long_period < stop)
        yield from (stored.where(period < first), stored.where(period >= stop))
    else:
        yield stored


def _long_periods(where: Filter, losses: Sequence[Loss]) -> tuple[int, int]:
    """Returns the start and end of the long periods that neither the window nor pruning cuts."""
    pruned = (loss.last for loss in losses if loss.kind != "records" and not loss.first)
    since, before = max([where.since or 0, *pruned]), where.before
    return (
        period_of(since, LONG_PERIOD_SECONDS) + LONG_PERIOD_SECONDS,
        period_of(time.time() if before is None else before, LONG_PERIOD_SECONDS),
    )


def _stored(spec: CountSpec, where: Filter) -> Query:
    c, conditions = spec.table.c, where.on_columns(spec.table)
    # The conditions on the period add nothing, but they let the primary key be used.
    if where.since is not None:
        conditions.append(c.last >= where.since)
        if spec.seconds:
            conditions.append(c.period >= period_of(where.since, spec.seconds))
    if where.before is not None:
        conditions += [c.first <= where.before, c.period <= period_of(where.before)]
    return select(*(column for column in c if column.name != "key")).where(*conditions)


def _from_records(spec: CountSpec, where: Filter, period: int) -> Query:
    """Selects the table's columns from the records, with a row each time that a record counts."""
    moment = exchanges.c.time
    columns: dict[str, ColumnElement[Any]] = {
        **{str(column.name): column for column in (*findings.c, *exchanges.c)},
        **{"period": literal(period, BigInteger), "first": moment, "last": moment},
        "requests": literal(1, BigInteger),
    }
    own = [name for name in spec.keys if name not in exchanges.c]
    conditions = where.on_columns(exchanges, only=spec.keys)
    if own:
        # Several findings of one exchange can belong to one rule or issue.
        twin = findings.alias()
        same = (twin.c[name] == findings.c[name] for name in ("exchange", *own))
        first = select(func.min(twin.c.position)).where(*same).scalar_subquery()
        conditions += [findings.c.exchange == exchanges.c.id, findings.c.position == first]
        conditions += where.on_columns(findings, only=own)
    elif "conversation" in spec.keys:
        conditions.append(exchanges.c.input_tokens + exchanges.c.output_tokens > 0)
    names = (str(column.name) for column in spec.table.c if column.name != "key")
    return select(*(columns[name].label(name) for name in names)).where(*conditions)
