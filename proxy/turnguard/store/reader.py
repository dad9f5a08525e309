"""Every question that the commands and the viewer ask of the archive."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Executable, bindparam, func, or_, select

from turnguard.errors import UserError
from turnguard.store.contents import Bodies, rebuild
from turnguard.store.database import Database
from turnguard.store.packing import unpack
from turnguard.store.record import Record
from turnguard.store.tables import exchanges, findings, pieces
from turnguard.store.volume import Manifest
from turnguard_rules.shape import Json

ROWS_PER_FETCH = 1000


@dataclass(frozen=True, slots=True)
class Filter:
    flagged: bool = False
    """Only exchanges with an error or a warning, and those that failed."""
    rule: str | None = None
    severity: str | None = None
    action: str | None = None
    verdict: str | None = None
    conversation: str | None = None
    incident: str | None = None
    since: float | None = None
    until: float | None = None
    after: int | None = None
    """Only those stored since `latest_sequence` gave this number."""
    search: str = ""
    """Words that must all occur in ids, model, tool names, findings or the API's error."""

    def on_findings(self) -> list[ColumnElement[bool]]:
        wanted = {"rule": self.rule, "severity": self.severity, "incident": self.incident}
        return [findings.c[name] == value for name, value in wanted.items() if value]

    def on_exchanges(self) -> list[ColumnElement[bool]]:
        wanted = {"action": self.action, "verdict": self.verdict, "conversation": self.conversation}
        conditions = [exchanges.c[name] == value for name, value in wanted.items() if value]
        conditions += self._on_time(exchanges.c.time)
        if self.after is not None:
            conditions.append(exchanges.c.sequence > self.after)
        searched = (exchanges.c.words, exchanges.c.id, exchanges.c.conversation)
        for word in self.search.lower().replace("\0", " ").split():
            conditions.append(or_(*(c.contains(word, autoescape=True) for c in searched)))
        return conditions

    def conditions(self) -> list[ColumnElement[bool]]:
        conditions = self.on_exchanges()
        if self.flagged:
            conditions.append(exchanges.c.flagged)
        if narrowed := self.on_findings():
            conditions.append(exchanges.c.id.in_(select(findings.c.exchange).where(*narrowed)))
        return conditions

    def on_sightings(self) -> list[ColumnElement[bool]]:
        """The conditions on exchanges, for a query of findings, with no join unless it is due."""
        conditions = self._on_time(findings.c.time)
        if narrowed := replace(self, since=None, until=None).on_exchanges():
            own = select(exchanges.c.id).where(exchanges.c.id == findings.c.exchange, *narrowed)
            conditions.append(own.exists())
        return conditions

    def _on_time(self, time: ColumnElement[float]) -> list[ColumnElement[bool]]:
        since = [] if self.since is None else [time >= self.since]
        return since if self.until is None else [*since, time <= self.until]


@dataclass(frozen=True, slots=True)
class Ending:
    """The part of an exchange that earlier ones do not hold."""

    envelope: Json
    """The request, with null for its messages, system prompt and tools."""
    skipped: int
    messages: list[Json]
    """The last ones, without cache markers. `skipped` more come before them."""
    response: Json


@dataclass(frozen=True, slots=True)
class Incident:
    id: str
    count: int
    first: float
    latest: Record


@dataclass(frozen=True, slots=True)
class Group:
    """A number of exchanges that went alike."""

    status: int | None
    action: str
    verdict: str | None
    link: str | None
    would_block: bool
    count: int
    first: float
    last: float

    @property
    def accepted(self) -> bool:
        return self.status in range(200, 300)


@dataclass(frozen=True, slots=True)
class RuleCount:
    rule: str
    severity: str
    requests: int
    verdicts: Counter[str]


def _record(packed: bytes) -> Record:
    record: Record = orjson.loads(unpack(packed))
    return record


class Reader:
    def __init__(self, database: Database) -> None:
        self._database = database

    def _rows(self, query: Executable) -> list[Any]:
        # Reading must not create a store, and a missing one is just empty.
        if not self._database.exists:
            return []
        with self._database.connect() as connection:
            return list(connection.execute(query))

    def count(self, where: Filter) -> int:
        rows = self._rows(select(func.count()).select_from(exchanges).where(*where.conditions()))
        return rows[0][0] if rows else 0

    def newest(self, where: Filter, limit: int, offset: int = 0) -> list[Record]:
        """Newest first."""
        query = select(exchanges.c.record).where(*where.conditions())
        query = query.order_by(exchanges.c.time.desc(), exchanges.c.sequence.desc())
        return [_record(row[0]) for row in self._rows(query.limit(limit).offset(offset))]

    def every(self, where: Filter) -> Iterator[Record]:
        """Oldest first, a page at a time, so that a slow consumer holds no transaction open."""
        time, sequence = exchanges.c.time, exchanges.c.sequence
        order = self._rows(select(sequence).where(*where.conditions()).order_by(time, sequence))
        for start in range(0, len(order), ROWS_PER_FETCH):
            page = [row[0] for row in order[start : start + ROWS_PER_FETCH]]
            query = select(exchanges.c.record).where(sequence.in_(page)).order_by(time, sequence)
            yield from (_record(row[0]) for row in self._rows(query))

    def ids(self, where: Filter) -> list[str]:
        """Oldest first."""
        query = select(exchanges.c.id).where(*where.conditions())
        return [
            row[0] for row in self._rows(query.order_by(exchanges.c.time, exchanges.c.sequence))
        ]

    def records(self, ids: Sequence[str]) -> list[Record]:
        """In the order given, without those that have been pruned."""
        found: dict[str, bytes] = {}
        for start in range(0, len(ids), ROWS_PER_FETCH):
            wanted = exchanges.c.id.in_(ids[start : start + ROWS_PER_FETCH])
            found.update(self._rows(select(exchanges.c.id, exchanges.c.record).where(wanted)))
        return [_record(found[id]) for id in ids if id in found]

    def latest_sequence(self) -> int:
        """A number that grows whenever an exchange is stored."""
        rows = self._rows(select(func.max(exchanges.c.sequence)))
        return (rows[0][0] or 0) if rows else 0

    def stored_after(self, sequence: int, where: Filter) -> list[Record]:
        query = select(exchanges.c.record).order_by(exchanges.c.sequence)
        rows = self._rows(query.where(exchanges.c.sequence > sequence, *where.conditions()))
        return [_record(row[0]) for row in rows]

    def get(self, id: str) -> Record | None:
        rows = self._rows(select(exchanges.c.record).where(exchanges.c.id == id))
        return _record(rows[0][0]) if rows else None

    def find(self, prefix: str) -> Record:
        """The one exchange whose id starts like this."""
        prefix = prefix.strip().lower()
        rows = []
        if prefix.isascii() and prefix.isalnum():
            # A range uses the index under every collation. No hex digit sorts after "z".
            ids = exchanges.c.id
            query = select(ids, exchanges.c.record).where(ids.between(prefix, prefix + "z"))
            rows = self._rows(query.order_by(ids).limit(4))
        if len(rows) == 1:
            return _record(rows[0].record)
        if rows:
            some = ", ".join(row.id for row in rows)
            raise UserError(f"several exchanges start with {prefix}, among them {some}")
        if not self.latest_sequence():
            raise UserError(f"the store {self._database.name} holds no exchanges yet")
        raise UserError(f"no exchange starts with {prefix!r}; `turnguard log --all` lists them")

    def bodies(self, id: str) -> Bodies | None:
        """None if content is not stored, was dropped under load, or has been pruned."""
        rows = self._rows(
            select(exchanges.c.volume, exchanges.c.contents).where(exchanges.c.id == id)
        )
        if not rows or rows[0].contents is None:
            return None
        with self._database.connect() as connection:
            try:
                return rebuild(connection, *rows[0])
            except KeyError:
                return None

    def endings(self, ids: Iterable[str], most: int) -> dict[str, Ending]:
        """Each exchange's last `most` messages and its response, where they are stored.

        Unlike `bodies`, this costs little more for a long history than for a short one.
        """
        found: dict[str, Ending] = {}
        if not self._database.exists:
            return found
        with self._database.connect() as connection:
            source = _Endings(connection, most)
            for id in ids:
                with suppress(KeyError):
                    found[id] = source.read(id)
        return found

    def incidents(self, where: Filter, limit: int, offset: int = 0) -> list[Incident]:
        """The most recently seen first."""
        return self.counted_incidents(where, limit, offset)[0]

    def counted_incidents(
        self, where: Filter, limit: int, offset: int = 0
    ) -> tuple[list[Incident], int]:
        """One page of incidents, and how many match in all. That is 0 if the page is empty."""
        conditions = [findings.c.incident.is_not(None), *where.on_findings(), *where.on_sightings()]
        last = func.max(findings.c.time).label("last")
        page = select(findings.c.incident, last, func.count().over().label("total"))
        page = page.where(*conditions).group_by(findings.c.incident)
        page = page.order_by(last.desc(), findings.c.incident.desc()).limit(limit).offset(offset)
        rows = self._rows(page)
        found = (self.incident(row.incident, where) for row in rows)
        return [incident for incident in found if incident], rows[0].total if rows else 0

    def incident(self, id: str, where: Filter | None = None) -> Incident | None:
        conditions = [findings.c.incident == id, *(where.on_sightings() if where else ())]
        latest = select(findings.c.exchange).where(*conditions).order_by(findings.c.time.desc())
        record = select(exchanges.c.record).where(
            exchanges.c.id == latest.limit(1).correlate(None).scalar_subquery()
        )
        totals = select(func.count(findings.c.exchange.distinct()), func.min(findings.c.time))
        rows = self._rows(totals.add_columns(record.scalar_subquery()).where(*conditions))
        if not rows or rows[0][2] is None:
            return None
        count, first, packed = rows[0]
        return Incident(id, count, first, _record(packed))

    def groups(self, where: Filter) -> list[Group]:
        c = exchanges.c
        keys = (c.status, c.action, c.verdict, c.link, c.would_block)
        query = select(*keys, func.count(), func.min(c.time), func.max(c.time)).group_by(*keys)
        return [Group(*row) for row in self._rows(query.where(*where.conditions()))]

    def rule_counts(self, where: Filter) -> list[RuleCount]:
        """Requests by rule and severity."""
        keys = (findings.c.rule, findings.c.severity, exchanges.c.verdict)
        query = (
            select(*keys, func.count(findings.c.exchange.distinct()))
            .join_from(findings, exchanges, findings.c.exchange == exchanges.c.id)
            .where(findings.c.rule.is_not(None), *where.conditions())
            .group_by(*keys)
        )
        counts: dict[tuple[str, str], Counter[str]] = {}
        for rule, severity, verdict, count in self._rows(query):
            counts.setdefault((rule, severity), Counter())[verdict or ""] += count
        return [RuleCount(*key, verdicts.total(), verdicts) for key, verdicts in counts.items()]


class _Endings:
    """Reads the ends of histories, and walks no step of a chain twice."""

    _IN_VOLUME = pieces.c.volume == bindparam("volume")
    _PLACE = select(exchanges.c.volume, exchanges.c.contents).where(
        exchanges.c.id == bindparam("id")
    )
    _STEPS = select(pieces.c.id, pieces.c.parent, pieces.c.data).where(_IN_VOLUME)
    _PIECES = _STEPS.where(pieces.c.id.in_(bindparam("ids", expanding=True)))

    def __init__(self, connection: Connection, most: int) -> None:
        self._connection = connection
        self._most = most
        self._tails: dict[tuple[int, int | None], tuple[int, list[int]]] = {}
        """A history's length, and the ids of its last messages."""

    def read(self, id: str) -> Ending:
        """Raises KeyError if the contents were not stored, or are being pruned."""
        place = self._connection.execute(self._PLACE, {"id": id}).first()
        if place is None or place.contents is None:
            raise KeyError(id)
        manifest: Manifest = self._values(place.volume, [place.contents])[0]
        length, tail = self._tail(place.volume, manifest["history"])
        messages = self._values(place.volume, tail)
        return Ending(manifest["envelope"], length - len(tail), messages, manifest["response"])

    def _values(self, volume: int, ids: list[int]) -> list[Json]:
        found = {row.id: row.data for row in self._pieces(volume, ids)}
        return [orjson.loads(unpack(found[id])) for id in ids]

    def _pieces(self, volume: int, ids: list[int]) -> Iterator[Any]:
        for start in range(0, len(ids), ROWS_PER_FETCH):
            some = ids[start : start + ROWS_PER_FETCH]
            yield from self._connection.execute(self._PIECES, {"volume": volume, "ids": some})

    def _tail(self, volume: int, history: int | None) -> tuple[int, list[int]]:
        self._tails[volume, None] = (0, [])
        if history is not None and (volume, history) not in self._tails:
            steps = list(self._pieces(volume, [history]))
            if steps and (volume, steps[0].parent) not in self._tails:
                steps = self._chain(volume, history)
            for id, parent, data in steps:
                length, tail = self._tails[volume, parent]
                added = orjson.loads(unpack(data))
                self._tails[volume, id] = (length + len(added), (tail + added)[-self._most :])
        return self._tails[volume, history]

    def _chain(self, volume: int, history: int) -> list[Any]:
        chain = self._STEPS.where(pieces.c.id == history).cte(recursive=True)
        chain = chain.union_all(self._STEPS.where(pieces.c.id == chain.c.parent))
        # A parent is written before its child, so ids give the order.
        rows = self._connection.execute(select(chain).order_by(chain.c.id), {"volume": volume})
        return [row for row in rows if (volume, row.id) not in self._tails]
