"""Which exchanges a reader is asked for."""

from dataclasses import dataclass, replace

from sqlalchemy import ColumnElement, or_, select

from turnguard.store.tables import exchanges, findings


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
    after: int | None = None
    """Only those stored since `latest_sequence` gave this number."""
    until: int | None = None
    """Only those that were stored by the time it gave this one."""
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
        if self.until is not None:
            conditions.append(exchanges.c.sequence <= self.until)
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

    def on_sightings(self, few: bool = False) -> list[ColumnElement[bool]]:
        """The conditions on exchanges, for a query of findings, with no join unless it is due.

        For a `few` findings it is faster to look up the exchange of each than to scan them all.
        """
        conditions = self._on_time(findings.c.time)
        if narrowed := replace(self, since=None).on_exchanges():
            matching = select(exchanges.c.id).where(*narrowed)
            own = matching.where(exchanges.c.id == findings.c.exchange)
            conditions.append(own.exists() if few else findings.c.exchange.in_(matching))
        return conditions

    def _on_time(self, time: ColumnElement[float]) -> list[ColumnElement[bool]]:
        return [] if self.since is None else [time >= self.since]
