"""The conditions by which a reader selects exchanges."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Table

from turnguard.store.tables import exchanges, findings

_ON_EXCHANGES = (
    *("action", "verdict", "outcome", "tag", "release", "model", "conversation", "cache_cause"),
)
_ON_FINDINGS = ("rule", "severity", "incident", "issue")


@dataclass(frozen=True, slots=True)
class Filter:
    """None matches anything. An empty string matches what has no such value, such as no tag."""

    flagged: bool = False
    """Only exchanges with an error or a warning, and those that failed."""
    checked: bool = False
    would_block: bool = False
    """Only forwarded requests that block mode would have refused."""
    accepted: bool = False
    """Only exchanges with a 2xx status and no error in the stream.

    With `would_block`, only built-in rules count, since a team's own rules are meant to be stricter
    than the API.
    """
    rule: str | None = None
    severity: str | None = None
    """A rejected or failed exchange counts as an error."""
    action: str | None = None
    verdict: str | None = None
    outcome: str | None = None
    tag: str | None = None
    release: str | None = None
    model: str | None = None
    cache_cause: str | None = None
    call: str | None = None
    """Only exchanges whose response calls the tool of this name."""
    conversation: str | None = None
    incident: str | None = None
    issue: str | None = None
    since: float | None = None
    before: float | None = None
    """Both ends of the window are included."""
    after: int | None = None
    """Only exchanges stored after `latest_sequence` returned this number."""
    until: int | None = None
    """Only exchanges stored before `latest_sequence` returned this number."""
    search: str = ""
    """Words that must all occur in the record or in its new contents. See `search.words`."""

    def on_columns(
        self, table: Table, only: Collection[str] = (*_ON_EXCHANGES, *_ON_FINDINGS)
    ) -> list[ColumnElement[bool]]:
        """Returns a condition for each field that is set and has a column in the table."""
        wanted = {name: getattr(self, name) for name in (*_ON_EXCHANGES, *_ON_FINDINGS)}
        return [
            table.c[name] == (value or None)
            for name, value in wanted.items()
            if value is not None and name in only and name in table.c
        ]

    def on_findings(self) -> list[ColumnElement[bool]]:
        return self.on_columns(findings)

    def on_exchanges(self) -> list[ColumnElement[bool]]:
        """Returns the conditions on exchanges, except for the search and the time window."""
        c, conditions = exchanges.c, self.on_columns(exchanges)
        if self.checked:
            conditions.append(c.link.is_not(None))
        if self.would_block:
            refuses = c.would_block_built_in if self.accepted else c.would_block
            conditions += [refuses, c.action == "forwarded"]
        if self.accepted:
            conditions += [c.status.between(200, 299), c.outcome != "stream_error"]
        if self.call:
            conditions.append(c.calls.contains(f"\n{self.call}\n", autoescape=True))
        if self.after is not None:
            conditions.append(c.sequence > self.after)
        if self.until is not None:
            conditions.append(c.sequence <= self.until)
        return conditions

    def on_time(self, table: Table) -> list[ColumnElement[bool]]:
        since = [] if self.since is None else [table.c.time >= self.since]
        return since + ([] if self.before is None else [table.c.time <= self.before])
