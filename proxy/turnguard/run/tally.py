"""Counts the requests and findings of one run, in a fixed amount of memory."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from structlog.typing import EventDict

from turnguard.base.record import CacheMissRecord, Outcome, Record, has_failed, incidents_of
from turnguard.testing.mock.verdicts import LoopVerdict
from turnguard_rules.checker import UNREAD
from turnguard_rules.wire.endpoints import other_api

# The summary shows this many incidents or warnings of each kind. The store has the rest.
MAX_KEPT = 20


@dataclass
class IncidentCounts:
    """Each incident's first exchange, and how often it was seen."""

    first: dict[str, Record] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    requests: int = 0
    requests_left_out: int = 0

    def add(self, record: Record, ids: list[str]) -> None:
        self.requests += 1
        for id in ids:
            if id in self.first or len(self.first) < MAX_KEPT:
                self.first.setdefault(id, record)
                self.counts[id] = self.counts.get(id, 0) + 1
        self.requests_left_out += not any(id in self.first for id in ids)

    def exchanges(self) -> list[Record]:
        return list({record["id"]: record for record in self.first.values()}.values())


@dataclass
class Tally:
    bypassing: dict[str, str] = field(default_factory=dict)
    """Clouds whose clients go past the proxy, each with the variable that shows it."""
    requests: int = 0
    checked: int = 0
    batches: int = 0
    repaired: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    """The model requests that were not checked, by path."""
    failures: Counter[Outcome] = field(default_factory=Counter)
    """The model requests that failed, by outcome."""
    # These are kept apart, so that many warnings cannot crowd out the reason for a failed run.
    broken: IncidentCounts = field(default_factory=IncidentCounts)
    others: IncidentCounts = field(default_factory=IncidentCounts)
    proxy_warnings: dict[str, EventDict] = field(default_factory=dict)
    verdicts: list[LoopVerdict] = field(default_factory=list)
    """The mock's verdicts, if the run used the mock."""
    lost_records: int = 0
    """The number of requests whose records were lost."""
    is_on_mock: bool = False
    cache_misses: dict[str, CacheMissRecord] = field(default_factory=dict)
    """The first miss of each cause, with the tokens of all misses of that cause."""

    @property
    def not_survived(self) -> list[str]:
        return [verdict.kind for verdict in self.verdicts if verdict.outcome == "broke"]

    @property
    def not_tested(self) -> list[str]:
        return [verdict.kind for verdict in self.verdicts if verdict.is_required]

    @property
    def tested_nothing(self) -> bool:
        return self.is_on_mock and not self.checked

    @property
    def has_failed(self) -> bool:
        is_incomplete = self.tested_nothing or self.not_tested or self.lost_records
        return bool(self.broken.requests or self.not_survived or is_incomplete)

    def add(self, record: Record) -> None:
        if self.is_on_mock:
            record = _with_one_incident_per_fault(_without_mock_faults(record))
        method, path = record["method"], record["path"].partition("?")[0]
        is_checked = record["link"] is not None and record["link_reason"] != UNREAD.reason
        is_batch = method == "POST" and path.rstrip("/").endswith("/messages/batches")
        unchecked = None if is_checked else other_api(method, path)
        is_for_a_model = record["link"] or is_batch or unchecked
        self.requests += 1
        self.checked += is_checked
        self.batches += is_batch
        self.repaired += record["action"] == "repaired"
        if unchecked:
            self.unchecked[unchecked] += 1
        if is_for_a_model and has_failed(record):
            self.failures[record["outcome"]] += 1
        # There are few causes, and the mock's token counts are made up.
        if (miss := record["cache_miss"]) and not self.is_on_mock:
            total = self.cache_misses.setdefault(miss["cause"], miss | {"tokens": 0})
            total["tokens"] += miss["tokens"]
        ids = incidents_of(record)
        if record["would_block"]:
            self.broken.add(record, ids)
        # A 404 on another path, such as Claude Code's connection test, is not worth showing.
        elif ids and (is_for_a_model or record["failure"]):
            self.others.add(record, ids)

    def add_events(self, events: Iterable[EventDict]) -> None:
        for event in events:
            if event["event"] == "records_lost":
                self.lost_records += max(1, event["count"])
            # The count in `unchecked` already covers the `not_checked` event.
            if len(self.proxy_warnings) < MAX_KEPT and event["event"] != "not_checked":
                self.proxy_warnings.setdefault(repr({**event, "time": None}), event)


def _without_mock_faults(record: Record) -> Record:
    """Removes the mock's deliberate faults, and its refusal, which only repeats a finding."""
    if record["outcome"] == "stream_error":
        record = record | {"outcome": "answered", "incident": None, "api_error": None}
    if record["would_block"]:
        return record | {"api_error": None, "verdict": None}
    return record | {"findings": [f for f in record["findings"] if f["source"] == "client"]}


def _with_one_incident_per_fault(record: Record) -> Record:
    """Groups findings by rule and field, since on the mock one bug shows in many conversations."""

    def fault(rule: str, path: str) -> str:
        return f"{rule} at {re.sub(r'^messages[.].*', 'messages', path)}"

    findings = [f | {"incident": fault(f["rule"], f["path"])} for f in record["findings"]]
    return record | {"findings": findings}
