"""Deletes what has expired, and then the least useful data until the store fits its cap."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, func, literal, select, union_all

from turnguard.store.counts import CONVERSATIONS, COUNT_SPECS, PERIOD_SECONDS, RELEASES, REQUESTS
from turnguard.store.database import Database
from turnguard.store.deleting import Deleter, Pruned
from turnguard.store.ids import first_id_at
from turnguard.store.limits import Limits
from turnguard.store.tables import exchanges, segments, turns

# Compacting rewrites much of the store, so each pruning goes down to this share of the cap.
TARGET_SHARE = 0.85
# A conversation that has been silent for longer is taken to be over.
OPEN_SECONDS = 3600
# The counts of this many costliest conversations are kept, so that a report can name them.
COSTLIEST_KEPT = 500
# Rough sizes on disk, with their index entries. Only their proportions matter.
RECORD_OVERHEAD_BYTES, TURN_BYTES, COUNT_BYTES = 400, 700, 200
# Each pair of a tag and a release has a row in at least three tables of counts.
RELEASE_BYTES = 3 * COUNT_BYTES
# Only a client that sends a new tag or release with each request fills this share of the cap.
MAX_RELEASES_SHARE = 0.25


class PruneStep(NamedTuple):
    rows: Select[Any, Any]
    """Selects the key and the rough size of each item that may be deleted, oldest first."""
    delete: Callable[[Sequence[Any]], None]
    applies: Callable[[], bool] = lambda: True


def prune(
    database: Database,
    limits: Limits,
    is_early: bool = False,
    pause: Callable[[], None] | None = None,
) -> Pruned:
    """Applies the limits.

    `is_early` says that the retention is shorter than the store's own. What expires is then lost
    evidence.
    """
    deleter = Deleter(database, pause)
    if deleter.expire(time.time() - limits.retention, "uncounted" if is_early else "expired"):
        deleter.compact(fully=is_early)
    if not database.is_larger_than(limits.max_size):
        return deleter.pruned
    # A migration or an interrupted pruning leaves free space, which must not count as data.
    database.release_space(fully=True, with_turns=False)
    target = TARGET_SHARE * limits.max_size
    for step in _prune_steps(deleter, lambda: _has_too_many_releases(database, limits)):
        factor = 1
        while (size := database.size()) > target and step.applies():
            wanted = factor * (1 - target / size) * _estimated_size(database)
            if not (keys := _oldest(database, step.rows, wanted)):
                break
            step.delete(keys)
            deleter.compact(fully=True)
            # Shared pieces stay, so this may free less than was expected.
            factor *= 2
    return deleter.pruned


def _prune_steps(
    deleter: Deleter, has_too_many_releases: Callable[[], bool]
) -> Iterator[PruneStep]:
    """Yields the steps of pruning, the least useful data first."""
    bare = exchanges.c.segment.is_(None)
    healthy_records = PruneStep(_records(~exchanges.c.flagged & bare), deleter.records)
    cheap_conversations = PruneStep(_cheap_conversations(), deleter.conversation_counts)
    yield PruneStep(_segments(~segments.c.flagged), deleter.evict_segments)
    yield healthy_records
    yield cheap_conversations
    yield PruneStep(_turns(time.time() - OPEN_SECONDS), deleter.turns)
    yield PruneStep(_segments(segments.c.flagged), deleter.evict_segments)
    yield healthy_records
    yield cheap_conversations
    yield PruneStep(_turns(time.time()), deleter.turns)
    # Such counts would fill the store anyway, after pushing out every flagged record.
    yield PruneStep(_periods(), deleter.counts, has_too_many_releases)
    yield PruneStep(_records(exchanges.c.flagged), deleter.flagged_records)
    yield cheap_conversations
    yield PruneStep(_periods(), deleter.counts)


def _has_too_many_releases(database: Database, limits: Limits) -> bool:
    ((releases,),) = database.rows(select(func.count()).select_from(RELEASES.table))
    return bool(releases * RELEASE_BYTES > MAX_RELEASES_SHARE * limits.max_size)


def _cheap_conversations() -> Select[Any, Any]:
    """Selects the conversations that have no record left, the cheapest first."""
    c = CONVERSATIONS.table.c
    cost = func.sum(c.cost), func.sum(c.input_tokens)
    costliest = select(c.conversation).group_by(c.conversation).order_by(*(n.desc() for n in cost))
    return (
        select(c.conversation, COUNT_BYTES * func.count())
        .where(~exists().where(exchanges.c.conversation == c.conversation))
        .where(c.conversation.not_in(costliest.limit(COSTLIEST_KEPT).correlate(None)))
        .group_by(c.conversation)
        .order_by(*cost)
    )


def _periods() -> Select[Any, Any]:
    periodic = (
        select(spec.table.c.period) for spec in COUNT_SPECS if spec.seconds == PERIOD_SECONDS
    )
    period = union_all(*periodic).subquery().c.period
    return select(period, COUNT_BYTES * func.count()).group_by(period).order_by(period)


def _segments(condition: ColumnElement[bool]) -> Select[Any, Any]:
    c = segments.c
    return select(c.id, c.bytes).where(condition, ~c.evicted).order_by(c.written)


def _records(condition: ColumnElement[bool]) -> Select[Any, Any]:
    return select(exchanges.c.sequence, _record_bytes()).where(condition).order_by(exchanges.c.time)


def _turns(before: float) -> Select[Any, Any]:
    id = turns.c.id
    return select(id, literal(TURN_BYTES)).where(id < first_id_at(before)).order_by(id)


def _record_bytes() -> ColumnElement[int]:
    return func.length(exchanges.c.record) + RECORD_OVERHEAD_BYTES


def _estimated_size(database: Database) -> int:
    """Returns the sum of the rough sizes of all that the store holds."""
    sums = [select(func.sum(segments.c.bytes)), select(func.sum(_record_bytes()))]
    sums.append(select(TURN_BYTES * func.count()).select_from(turns))
    sums += (select(COUNT_BYTES * func.count()).select_from(c.table) for c in COUNT_SPECS)
    return sum(int(database.rows(query)[0][0] or 0) for query in sums)


def _oldest(database: Database, rows: Select[Any, Any], wanted: float) -> list[Any]:
    keys = []
    with database.connect() as db, db.execute(rows.execution_options(yield_per=1000)) as listed:
        for key, size in listed:
            keys.append(key)
            if (wanted := wanted - size) <= 0:
                break
    return keys


def history_held(database: Database) -> dict[str, float | None]:
    """Returns the time of the oldest count, flagged record, healthy record and contents."""
    c = exchanges.c
    oldest = select(c.time).order_by(c.time).limit(1)
    # Segment ids sort by time, and the index by segment spares a scan of the records without one.
    first_segment = select(func.min(c.segment)).where(c.segment.is_not(None)).correlate(None)
    queries = {
        "counts": select(func.min(REQUESTS.table.c.first)),
        "flagged_records": oldest.where(c.flagged),
        "healthy_records": oldest.where(~c.flagged),
        "contents": select(func.min(c.time)).where(c.segment == first_segment.scalar_subquery()),
    }
    return {name: next(iter(database.rows(query)), [None])[0] for name, query in queries.items()}
