"""Which exchanges a reader is asked for."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table

from turnguard.store.tables import exchanges, findings


@dataclass(frozen=True, slots=True)
class Filter:
    flagged: bool = False
    """Only exchanges with an error or a warning, and those that failed."""
    rule: str | None = None
    severity: str | None = None
    action: str | None = None
    verdict: str | None = None
    outcome: str | None = None
    tag: str | None = None
    release: str | None = None
    conversation: str | None = None
    incident: str | None = None
    since: float | None = None
    before: float | None = None
    after: int | None = None
    """Only those stored since `latest_sequence` gave this number."""
    until: int | None = None
    """Only those that were stored by the time it gave this one."""
    search: str = ""
    """Words that must all occur in the record, or in what the exchange said. See `words`."""

    def on_findings(self) -> list[ColumnElement[bool]]:
        wanted = {"rule": self.rule, "severity": self.severity, "incident": self.incident}
        return [findings.c[name] == value for name, value in wanted.items() if value]

    def on_exchanges(self) -> list[ColumnElement[bool]]:
        """All but the search, which needs the store, and the time, which findings have too."""
        exact = ("action", "verdict", "outcome", "tag", "release", "conversation")
        conditions = [
            exchanges.c[name] == value for name in exact if (value := getattr(self, name))
        ]
        if self.after is not None:
            conditions.append(exchanges.c.sequence > self.after)
        if self.until is not None:
            conditions.append(exchanges.c.sequence <= self.until)
        return conditions

    def on_time(self, table: Table) -> list[ColumnElement[bool]]:
        since = [] if self.since is None else [table.c.time >= self.since]
        return since + ([] if self.before is None else [table.c.time <= self.before])
