"""The queries of the commands and the viewer."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, func, literal_column, select

from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.store.contents import Bodies, ContentReader, ExchangeTail
from turnguard.store.counts import CONVERSATIONS, PERIOD_SECONDS, RELEASES, CountSpec
from turnguard.store.database import Database, chunks
from turnguard.store.filter import Filter
from turnguard.store.losses import Loss, read_losses
from turnguard.store.old_records import unpack_record
from turnguard.store.search.index import SearchIndex
from turnguard.store.tables import USAGE, exchanges, findings, issue_release_counts
from turnguard.store.totals import totals

Row = Mapping[str, Any]

_RECORD = exchanges.c.record, exchanges.c.contents_lost


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    count: int
    first: float
    latest: Record


class Reader:
    def __init__(self, database: Database, caches_contents: bool = False) -> None:
        """`caches_contents` caches the contents, which suits only a single command or page."""
        self._database = database
        self._kept = ContentReader(database) if caches_contents else None
        self._rows = database.rows
        self._index = SearchIndex(database)

    def _on_exchanges(
        self, where: Filter, by_conversation: bool = False
    ) -> list[ColumnElement[bool]]:
        """With `by_conversation`, a search matches text from anywhere in the conversation."""
        if not (where.search.strip() and self._database.exists):
            return where.on_exchanges()
        return [*where.on_exchanges(), self._index.matching(where.search, by_conversation)]

    def _conditions(self, where: Filter) -> list[ColumnElement[bool]]:
        conditions = self._on_exchanges(where) + where.on_time(exchanges)
        if where.flagged:
            conditions.append(exchanges.c.flagged)
        if narrowed := where.on_findings():
            conditions.append(exchanges.c.id.in_(select(findings.c.exchange).where(*narrowed)))
        return conditions

    def _on_findings(self, where: Filter, few: bool = False) -> list[ColumnElement[bool]]:
        """Returns the conditions for a query of findings, joined to exchanges only if needed.

        With `few`, each finding's exchange is looked up, which is then faster than a scan.
        """
        conditions = where.on_time(findings)
        if narrowed := self._on_exchanges(where, by_conversation=True):
            matching = select(exchanges.c.id).where(*narrowed)
            own = matching.where(exchanges.c.id == findings.c.exchange)
            # Newer SQLite would turn EXISTS into a join that tries every match of a search.
            is_own = own.scalar_subquery().is_not(None)
            conditions.append(is_own if few else findings.c.exchange.in_(matching))
        return conditions

    def count(self, where: Filter) -> int:
        rows = self._rows(
            select(func.count()).select_from(exchanges).where(*self._conditions(where))
        )
        return rows[0][0] if rows else 0

    def newest(self, where: Filter, limit: int, offset: int = 0) -> list[Record]:
        """Returns a page of matching records, newest first."""
        sequence = exchanges.c.sequence
        order = exchanges.c.time.desc(), sequence.desc()
        # Select the keys first, or every matching record would be carried through the sort.
        page = select(sequence).where(*self._conditions(where)).order_by(*order)
        page = page.limit(limit).offset(offset).correlate(None)
        query = select(*_RECORD).where(sequence.in_(page)).order_by(*order)
        return [unpack_record(*row) for row in self._rows(query)]

    def every(self, where: Filter) -> Iterator[Record]:
        """Yields records oldest first, in pages, so that a slow consumer holds no transaction."""
        time, sequence = exchanges.c.time, exchanges.c.sequence
        order = self._rows(
            select(sequence).where(*self._conditions(where)).order_by(time, sequence)
        )
        for page in chunks(row[0] for row in order):
            query = select(*_RECORD).where(sequence.in_(page)).order_by(time, sequence)
            yield from (unpack_record(*row) for row in self._rows(query))

    def ids(self, where: Filter) -> list[str]:
        """Returns the ids of the matching exchanges, oldest first."""
        query = select(exchanges.c.id).where(*self._conditions(where))
        return [
            row[0] for row in self._rows(query.order_by(exchanges.c.time, exchanges.c.sequence))
        ]

    def records(self, ids: Sequence[str]) -> list[Record]:
        """Returns the records in the order given, without those that have been pruned."""
        found: dict[str, Record] = {}
        for page in chunks(ids):
            wanted = exchanges.c.id.in_(page)
            records = (unpack_record(*row) for row in self._rows(select(*_RECORD).where(wanted)))
            found |= {record["id"]: record for record in records}
        return [found[id] for id in ids if id in found]

    def latest_sequence(self) -> int:
        """Returns a number that grows whenever an exchange is stored."""
        rows = self._rows(select(func.max(exchanges.c.sequence)))
        return (rows[0][0] or 0) if rows else 0

    def stored_after(self, sequence: int, where: Filter) -> list[Record]:
        query = select(*_RECORD).order_by(exchanges.c.sequence)
        rows = self._rows(query.where(exchanges.c.sequence > sequence, *self._conditions(where)))
        return [unpack_record(*row) for row in rows]

    def get(self, id: str) -> Record | None:
        rows = self._rows(select(*_RECORD).where(exchanges.c.id == id))
        return unpack_record(*rows[0]) if rows else None

    def find_conversation(self, prefix: str) -> str:
        """Returns the conversation that has this id prefix, or whose exchange has it."""
        found = self._ids_with_prefix(exchanges.c.conversation, prefix)
        return found[0] if len(found) == 1 else self.find(prefix)["conversation"]

    def _ids_with_prefix(self, ids: ColumnElement[str], prefix: str) -> list[str]:
        """Returns up to four ids that have this prefix."""
        prefix = prefix.strip().lower()
        if not (prefix.isascii() and prefix.isalnum()):
            return []
        # A range uses the index under every collation. No hex digit sorts after "z".
        query = select(ids).distinct().where(ids.between(prefix, prefix + "z"))
        return [row[0] for row in self._rows(query.order_by(ids).limit(4))]

    def find(self, prefix: str) -> Record:
        """Returns the exchange with this id prefix. Raises UserError unless there is just one."""
        found = self._ids_with_prefix(exchanges.c.id, prefix)
        if len(found) == 1 and (record := self.get(found[0])):
            return record
        if len(found) > 1:
            some = ", ".join(found)
            raise UserError(f"several exchanges start with {prefix}, among them {some}")
        if not self.latest_sequence():
            raise UserError(f"the store {self._database.name} holds no exchanges yet")
        raise UserError(f"no exchange starts with {prefix!r}; `turnguard log --all` lists them")

    def bodies(self, id: str) -> Bodies | None:
        """Returns None if the contents were not stored, were dropped under load, or were pruned."""
        return next(self.each_bodies([id]))

    def each_bodies(self, ids: Iterable[str]) -> Iterator[Bodies | None]:
        return map(self.cached_bodies(), ids)

    def cached_bodies(self) -> Callable[[str], Bodies | None]:
        """Returns a caching `bodies`. Its results share objects, and must not be changed."""
        source = self._kept or ContentReader(self._database)

        def bodies(id: str) -> Bodies | None:
            with suppress(KeyError):
                return source.whole(id)
            return None

        return bodies

    def endings(self, ids: Iterable[str], most: int) -> dict[str, ExchangeTail]:
        """Returns each exchange's last `most` messages and its response, where they are stored.

        Unlike `bodies`, this costs little more for a long history than for a short one.
        """
        found: dict[str, ExchangeTail] = {}
        source = self._kept or ContentReader(self._database)
        for id in ids:
            with suppress(KeyError):
                found[id] = source.ending(id, most)
        return found

    def excerpts(self, ids: Sequence[str], search: str) -> dict[str, str]:
        """Returns a short line around the match, for each exchange whose contents match."""
        return self._index.excerpts(ids, search) if ids and search.strip() else {}

    def search_backlog(self) -> int:
        """Returns the number of records and pieces that the next search must index first."""
        return self._index.backlog()

    def tags(self) -> list[str]:
        return sorted(row["tag"] for row in self.counts(RELEASES, Filter(), ("tag",)) if row["tag"])

    def conversations(
        self, where: Filter, limit: int, offset: int = 0
    ) -> tuple[list[tuple[Record, int]], int]:
        """Returns one page of conversations, newest first, and how many match in all.

        Each comes as its latest matching record, and the number of its records that match.
        """
        c = exchanges.c
        last = func.max(c.sequence).label("last")
        page = select(last, func.count().label("matches"), func.count().over().label("total"))
        page = page.where(*self._conditions(where)).group_by(c.conversation)
        rows = page.order_by(last.desc()).limit(limit).offset(offset).subquery()
        query = select(*_RECORD, rows.c.matches, rows.c.total).where(c.sequence == rows.c.last)
        found = self._rows(query.order_by(c.sequence.desc()))
        listed = [(unpack_record(*row[:2]), row.matches) for row in found]
        return listed, found[0].total if found else 0

    def incidents(
        self, where: Filter, limit: int, offset: int = 0, max_per_issue: int | None = None
    ) -> list[Incident]:
        """Returns one page of incidents, the most recently seen first."""
        return self.counted_incidents(where, limit, offset, max_per_issue)[0]

    def counted_incidents(
        self, where: Filter, limit: int, offset: int = 0, max_per_issue: int | None = None
    ) -> tuple[list[Incident], int]:
        """Returns one page of incidents, and how many match in all, or 0 if the page is empty."""
        incident: ColumnElement[str] = findings.c.incident
        if where.rule or where.severity or max_per_issue:
            # This disables the index, which lacks those columns and is five times slower than a
            # scan.
            incident = incident.concat(literal_column("''"))
        conditions = [incident.is_not(None), *where.on_findings(), *self._on_findings(where)]
        last = func.max(findings.c.time)
        each = (
            select(incident.label("id"), last.label("last")).where(*conditions).group_by(incident)
        )
        if max_per_issue:
            newest_first = last.desc(), incident.desc()
            rank = func.row_number().over(
                partition_by=func.min(findings.c.issue), order_by=newest_first
            )
            ranked = each.add_columns(rank.label("rank")).subquery()
            each = select(ranked.c.id, ranked.c.last).where(ranked.c.rank <= max_per_issue)
        c = each.subquery().c
        page = select(c.id, func.count().over().label("total")).order_by(c.last.desc(), c.id.desc())
        rows = self._rows(page.limit(limit).offset(offset))
        return self._incidents([row.id for row in rows], where), rows[0].total if rows else 0

    def incidents_by_issue(self, issues: Sequence[str], where: Filter) -> dict[str, int]:
        c = findings.c
        query = select(c.issue, func.count(c.incident.distinct())).group_by(c.issue)
        query = query.where(*where.on_findings(), *self._on_findings(where))
        return {
            i: n for ids in chunks(issues) for i, n in self._rows(query.where(c.issue.in_(ids)))
        }

    def incident(self, id: str, where: Filter | None = None) -> Incident | None:
        return next(iter(self._incidents([id], where or Filter())), None)

    def _incidents(self, ids: list[str], where: Filter) -> list[Incident]:
        """Returns the incidents in the order of their ids in the list."""
        c = findings.c
        found: dict[str, Incident] = {}
        for page in chunks(ids):
            seen = [c.incident.in_(page), *self._on_findings(where, few=True)]
            figures = func.count(c.exchange.distinct()), func.min(c.time), func.max(c.time)
            sums = select(c.incident, *figures).where(*seen).group_by(c.incident).subquery()
            incident, count, first, last = sums.c
            latest = select(incident, count, first, c.exchange)
            rows = self._rows(latest.where(c.incident == incident, c.time == last, *seen))
            records = {r["id"]: r for r in self.records([row.exchange for row in rows])}
            found |= {id: Incident(id, n, at, records[x]) for id, n, at, x in rows if x in records}
        return [found[id] for id in ids if id in found]

    def examples(self, issues: Sequence[str], where: Filter) -> dict[str, Record]:
        """Returns the latest exchange of each issue that still has a record."""
        c, known = findings.c, issue_release_counts.c.issue
        latest = select(c.exchange).where(c.issue == known, *self._on_findings(where, few=True))
        query = select(known, latest.order_by(c.time.desc()).limit(1).scalar_subquery())
        ids: dict[str, str] = {}
        for chunk in chunks(issues):
            ids.update(self._rows(query.where(known.in_(chunk)).group_by(known)))
        records = {record["id"]: record for record in self.records([*filter(None, ids.values())])}
        return {issue: records[id] for issue, id in ids.items() if id in records}

    def usage(self, id: str) -> list[Row]:
        """Returns one exchange's tokens and cost, in the form of `counts`."""
        query = select(*(exchanges.c[name] for name in USAGE)).where(exchanges.c.id == id)
        return [row._asdict() | {"requests": 1} for row in self._rows(query)]

    def losses(self, where: Filter) -> list[Loss]:
        """Returns the losses that overlap the filter's window of time."""
        return [
            each for each in read_losses(self._database) if each.overlaps(where.since, where.before)
        ]

    def counts(
        self, spec: CountSpec, where: Filter, by: Sequence[str], step: int = PERIOD_SECONDS
    ) -> list[Row]:
        """Returns a row for each combination of the keys in `by`, with sums, `first` and `last`.

        Of the filter, only the times apply, and the fields that are keys of these counts.
        `step` is the length of a `period`, and a multiple of PERIOD_SECONDS.
        """
        query = totals(spec, where, by, read_losses(self._database), step)
        return [row._asdict() for row in self._rows(query)]

    def dearest_conversations(self, where: Filter, limit: int) -> list[Row]:
        """Returns counts by conversation, the costliest first and then those with most tokens."""
        by = ("conversation", "tag")
        query = totals(CONVERSATIONS, where, by, read_losses(self._database), PERIOD_SECONDS)
        c = query.selected_columns
        query = query.order_by(c.cost.desc(), c.input_tokens.desc(), c.conversation).limit(limit)
        return [row._asdict() for row in self._rows(query)]
