"""Deletes what has expired, and then gives up space in order of least use until the store fits."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, exists, func, literal, select, union_all

from turnguard.store.counts import CONVERSATIONS, COUNTED, PERIOD_SECONDS, RELEASES, REQUESTS
from turnguard.store.database import Database
from turnguard.store.deleting import Deleter, Pruned
from turnguard.store.ids import first_id_at
from turnguard.store.limits import Limits
from turnguard.store.tables import exchanges, segments, turns

# Giving space back to the disk rewrites much of the store, so each pruning makes some room.
TARGET_SHARE = 0.85
# A conversation that has been silent for longer is taken to be over.
OPEN_SECONDS = 3600
# Their counts last as long as all other counts do, so that a report can name them.
DEAREST_KEPT = 500
# Rough sizes on disk, with their index entries. Only their proportions matter.
RECORD_OVERHEAD_BYTES, TURN_BYTES, COUNT_BYTES = 400, 700, 200
# Each pair of a tag and a release has a row in at least three tables of counts.
RELEASE_BYTES = 3 * COUNT_BYTES
# Only a client that sends a new tag or release with each request fills this share of the cap.
MAX_RELEASES_SHARE = 0.25


class Stage(NamedTuple):
    rows: Select[Any, Any]
    """The key and the rough size of each thing that may go, oldest first."""
    delete: Callable[[Sequence[Any]], None]
    applies: Callable[[], bool] = lambda: True


def prune(
    database: Database,
    limits: Limits,
    is_early: bool = False,
    pause: Callable[[], None] | None = None,
) -> Pruned:
    """`is_early` is for a retention shorter than the store's own, which loses evidence."""
    deleter = Deleter(database, pause)
    if deleter.expire(time.time() - limits.retention, "uncounted" if is_early else "expired"):
        deleter.compact(fully=is_early)
    if not database.is_larger_than(limits.max_size):
        return deleter.pruned
    # A migration or an interrupted pruning leaves free space, which must not count as data.
    database.release_space(fully=True, with_turns=False)
    target = TARGET_SHARE * limits.max_size
    for stage in _stages(deleter, lambda: _has_too_many_releases(database, limits)):
        effort = 1
        while (size := database.size()) > target and stage.applies():
            wanted = effort * (1 - target / size) * _weight(database)
            if not (keys := _oldest(database, stage.rows, wanted)):
                break
            stage.delete(keys)
            deleter.compact(fully=True)
            # Shared pieces stay, so this may free less than was expected.
            effort *= 2
    return deleter.pruned


def _stages(deleter: Deleter, has_too_many_releases: Callable[[], bool]) -> Iterator[Stage]:
    """In the order in which they go."""
    bare = exchanges.c.segment.is_(None)
    healthy_records = Stage(_records(~exchanges.c.flagged & bare), deleter.records)
    cheap_conversations = Stage(_cheap_conversations(), deleter.conversation_counts)
    yield Stage(_segments(~segments.c.flagged), deleter.give_up_segments)
    yield healthy_records
    yield cheap_conversations
    yield Stage(_turns(time.time() - OPEN_SECONDS), deleter.turns)
    yield Stage(_segments(segments.c.flagged), deleter.give_up_segments)
    yield healthy_records
    yield cheap_conversations
    yield Stage(_turns(time.time()), deleter.turns)
    # Such counts would fill the store anyway, after pushing out every flagged record.
    yield Stage(_periods(), deleter.counts, has_too_many_releases)
    yield Stage(_records(exchanges.c.flagged), deleter.flagged_records)
    yield cheap_conversations
    yield Stage(_periods(), deleter.counts)


def _has_too_many_releases(database: Database, limits: Limits) -> bool:
    ((releases,),) = database.rows(select(func.count()).select_from(RELEASES.table))
    return bool(releases * RELEASE_BYTES > MAX_RELEASES_SHARE * limits.max_size)


def _cheap_conversations() -> Select[Any, Any]:
    """Those that have no record left, the cheapest first."""
    c = CONVERSATIONS.table.c
    cost = func.sum(c.cost), func.sum(c.input_tokens)
    dearest = select(c.conversation).group_by(c.conversation).order_by(*(n.desc() for n in cost))
    return (
        select(c.conversation, COUNT_BYTES * func.count())
        .where(~exists().where(exchanges.c.conversation == c.conversation))
        .where(c.conversation.not_in(dearest.limit(DEAREST_KEPT).correlate(None)))
        .group_by(c.conversation)
        .order_by(*cost)
    )


def _periods() -> Select[Any, Any]:
    periodic = (
        select(counted.table.c.period) for counted in COUNTED if counted.seconds == PERIOD_SECONDS
    )
    period = union_all(*periodic).subquery().c.period
    return select(period, COUNT_BYTES * func.count()).group_by(period).order_by(period)


def _segments(condition: ColumnElement[bool]) -> Select[Any, Any]:
    c = segments.c
    return select(c.id, c.bytes).where(condition, ~c.given_up).order_by(c.written)


def _records(condition: ColumnElement[bool]) -> Select[Any, Any]:
    return select(exchanges.c.sequence, _record_bytes()).where(condition).order_by(exchanges.c.time)


def _turns(before: float) -> Select[Any, Any]:
    id = turns.c.id
    return select(id, literal(TURN_BYTES)).where(id < first_id_at(before)).order_by(id)


def _record_bytes() -> ColumnElement[int]:
    return func.length(exchanges.c.record) + RECORD_OVERHEAD_BYTES


def _weight(database: Database) -> int:
    """The rough sizes of all that the store holds, added up."""
    sums = [select(func.sum(segments.c.bytes)), select(func.sum(_record_bytes()))]
    sums.append(select(TURN_BYTES * func.count()).select_from(turns))
    sums += (select(COUNT_BYTES * func.count()).select_from(c.table) for c in COUNTED)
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
    """The time of the oldest count, flagged record, healthy record and contents."""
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
