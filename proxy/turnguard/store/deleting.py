"""Deletes rows of each kind from the store, but never a piece that is still in use."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from sqlalchemy import Connection, Select, delete, exists, func, select, update

from turnguard.store.counts import CONVERSATIONS, COUNT_SPECS, PERIOD_SECONDS
from turnguard.store.database import Database, chunks
from turnguard.store.ids import first_id_at
from turnguard.store.losses import Loss, save_loss
from turnguard.store.search.index import SearchIndex
from turnguard.store.segments import LIFETIME_SECONDS
from turnguard.store.tables import (
    anchors,
    exchanges,
    findings,
    losses,
    manifests,
    pieces,
    segments,
    toolsets,
    turns,
    uses,
)

T = TypeVar("T")

# SQLite has one writer, and requests wait on it. Each step holds it for hundredths of a second.
ROWS_PER_STEP = 400
# Removing a piece from SQLite's search index writes several times its size to the log.
PIECES_PER_STEP = 50


@dataclass(slots=True)
class Pruned:
    exchanges: int = 0
    contents: int = 0
    """The number of exchanges that lost their contents and kept their record."""
    flagged: int = 0
    """The number of flagged records that were deleted to meet the size cap."""
    turns: int = 0


class Deleter:
    """Deletes in steps. Each is a transaction that leaves the store consistent."""

    def __init__(self, database: Database, pause: Callable[[], None] | None = None) -> None:
        """`pause` is called between the steps, and may raise to interrupt the work."""
        self._pause = pause or database.pause
        self.pruned = Pruned()
        self._database = database
        self._index = SearchIndex(database)
        self._has_deleted_turns = False

    def expire(self, cutoff: float, kind: Literal["expired", "uncounted"]) -> bool:
        """Deletes all that is older than `cutoff`. Returns whether there was anything."""
        old = self._keys(select(exchanges.c.sequence).where(exchanges.c.time < cutoff))
        self.records(old, kind)
        c = segments.c
        is_over = c.evicted & (c.written < time.time() - LIFETIME_SECONDS)
        ended = self._keys(select(c.id).where((c.written < cutoff) | is_over))
        self.evict_segments(ended)
        for connection, step in self._steps(ended):
            connection.execute(delete(segments).where(c.id.in_(step)))
        self.turns(self._keys(select(turns.c.id).where(turns.c.id < first_id_at(cutoff))))
        self._counts_before(cutoff, kind)
        # An interrupted run may have left unused pieces behind.
        self._unused_pieces()
        return bool(old or ended or self.pruned.turns)

    def evict_segments(self, ids: Sequence[int]) -> None:
        for connection, step in self._steps(ids, ROWS_PER_STEP // 20):
            own = exchanges.c.segment.in_(step)
            sequences = select(exchanges.c.sequence).where(own)
            connection.execute(delete(manifests).where(manifests.c.exchange.in_(sequences)))
            emptied = update(exchanges).where(own).values(segment=None, contents_lost="pruned")
            self.pruned.contents += connection.execute(emptied).rowcount
            connection.execute(delete(uses).where(uses.c.segment.in_(step)))
            evicted = update(segments).values(evicted=True, bytes=0)
            connection.execute(evicted.where(segments.c.id.in_(step)))
        if ids:
            self._unused_pieces()

    def records(
        self, sequences: Sequence[int], kind: Literal["records", "expired", "uncounted"] = "records"
    ) -> None:
        for connection, step in self._steps(sequences):
            own = exchanges.c.sequence.in_(step)
            if last := connection.scalar(select(func.max(exchanges.c.time)).where(own)):
                save_loss(connection, Loss(kind, 0, last))
            self._index.remove(connection, [-sequence for sequence in step])
            ids = select(exchanges.c.id).where(own)
            connection.execute(delete(findings).where(findings.c.exchange.in_(ids)))
            connection.execute(delete(manifests).where(manifests.c.exchange.in_(step)))
            self.pruned.exchanges += connection.execute(delete(exchanges).where(own)).rowcount

    def flagged_records(self, sequences: Sequence[int]) -> None:
        self.records(sequences)
        self.pruned.flagged += len(sequences)

    def turns(self, ids: Sequence[int]) -> None:
        """Deletes turns. `ids` must be the oldest turns, with no gaps."""
        # Anchors have no index by turn, so each step reads them all, and the steps are long.
        for connection, step in self._steps(sorted(ids), 50 * ROWS_PER_STEP):
            connection.execute(delete(anchors).where(anchors.c.turn <= step[-1]))
            connection.execute(delete(turns).where(turns.c.id <= step[-1]))
        if ids:
            used = select(turns.c.tools).where(turns.c.tools.is_not(None))
            with self._database.writing(exclusive=True) as connection:
                connection.execute(delete(toolsets).where(toolsets.c.key.not_in(used)))
            self.pruned.turns += len(ids)
            self._has_deleted_turns = True

    def conversation_counts(self, conversations: Sequence[str]) -> None:
        table = CONVERSATIONS.table
        for connection, step in self._steps(conversations):
            connection.execute(delete(table).where(table.c.conversation.in_(step)))

    def counts(self, periods: Sequence[int]) -> None:
        self._counts_before(max(periods) + PERIOD_SECONDS, "uncounted")

    def compact(self, fully: bool) -> None:
        """Erases what was deleted from the files. PostgreSQL shrinks them only with `fully`."""
        self._index.scrub(self._pause)
        self._database.release_space(fully, with_turns=self._has_deleted_turns)
        self._has_deleted_turns = False

    def _counts_before(self, cutoff: float, kind: Literal["expired", "uncounted"]) -> None:
        with self._database.writing(exclusive=True) as connection:
            for table in (spec.table for spec in COUNT_SPECS):
                old = (table.c.period <= cutoff) & (table.c.last < cutoff)
                if last := connection.scalar(select(func.max(table.c.last)).where(old)):
                    connection.execute(delete(table).where(old))
                    save_loss(connection, Loss(kind, 0, last))
            if kind == "expired":
                is_past = (losses.c.kind != "expired") & (losses.c.last < cutoff)
                if last := connection.scalar(select(func.max(losses.c.last)).where(is_past)):
                    connection.execute(delete(losses).where(is_past))
                    save_loss(connection, Loss(kind, 0, last))

    def _unused_pieces(self) -> None:
        unused = select(pieces.c.id).where(~exists().where(uses.c.piece == pieces.c.id))
        # Removing a piece from the index takes room at first. The newest may not be indexed yet.
        newest_first = self._keys(unused.order_by(pieces.c.id.desc()))
        for connection, step in self._steps(newest_first, PIECES_PER_STEP):
            # A writer may have begun to use one of them since they were listed.
            ids = connection.scalars(unused.where(pieces.c.id.in_(step))).all()
            self._index.remove(connection, ids)
            connection.execute(delete(pieces).where(pieces.c.id.in_(ids)))

    def _keys(self, query: Select[Any]) -> list[int]:
        return [key for (key,) in self._database.rows(query)]

    def _steps(
        self, keys: Sequence[T], size: int = ROWS_PER_STEP
    ) -> Iterator[tuple[Connection, list[T]]]:
        for step in chunks(keys, size):
            with self._database.writing(exclusive=True) as connection:
                yield connection, step
            self._pause()
