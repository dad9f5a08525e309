"""Every question that the commands and the viewer ask of the archive."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Executable, func, or_, select

from turnguard.errors import UserError
from turnguard.store.contents import Bodies, rebuild
from turnguard.store.database import Database
from turnguard.store.packing import unpack
from turnguard.store.record import Record
from turnguard.store.tables import exchanges, findings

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
    search: str = ""
    """Words that must all occur in ids, model, tool names, findings or the API's error."""

    def on_findings(self) -> list[ColumnElement[bool]]:
        wanted = {"rule": self.rule, "severity": self.severity, "incident": self.incident}
        return [findings.c[name] == value for name, value in wanted.items() if value]

    def on_exchanges(self) -> list[ColumnElement[bool]]:
        wanted = {"action": self.action, "verdict": self.verdict, "conversation": self.conversation}
        conditions = [exchanges.c[name] == value for name, value in wanted.items() if value]
        if self.since is not None:
            conditions.append(exchanges.c.time >= self.since)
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

    def incidents(self, where: Filter, limit: int, offset: int = 0) -> list[Incident]:
        """The most recently seen first."""
        conditions = [findings.c.incident.is_not(None), *where.on_findings()]
        if narrowed := where.on_exchanges():
            conditions.append(findings.c.exchange.in_(select(exchanges.c.id).where(*narrowed)))
        last = func.max(findings.c.time).label("last")
        page = select(findings.c.incident, last).where(*conditions).group_by(findings.c.incident)
        page = page.order_by(last.desc(), findings.c.incident.desc()).limit(limit).offset(offset)
        found = (self.incident(row.incident, where) for row in self._rows(page))
        return [incident for incident in found if incident]

    def incident(self, id: str, where: Filter | None = None) -> Incident | None:
        conditions = [findings.c.incident == id, *(where.on_exchanges() if where else ())]
        sightings = findings.join(exchanges, findings.c.exchange == exchanges.c.id)
        latest = select(exchanges.c.record).select_from(sightings).where(*conditions)
        totals = select(func.count(findings.c.exchange.distinct()), func.min(findings.c.time))
        rows = self._rows(latest.order_by(findings.c.time.desc()).limit(1))
        if not rows:
            return None
        count, first = self._rows(totals.select_from(sightings).where(*conditions))[0]
        return Incident(id, count, first, _record(rows[0][0]))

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
