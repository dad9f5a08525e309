"""Stored incidents, each at its latest sighting."""

from collections.abc import Sequence

from turnguard.store.reader import Incident
from turnguard.store.record import Record
from turnguard.terminal.feed import clock, print_exchange
from turnguard.terminal.screen import Screen


def recurrence(incident: Incident) -> str:
    return f"{incident.count:,} times since {clock(incident.first)}" if incident.count > 1 else ""


def print_incidents(screen: Screen, newest_first: Sequence[Incident]) -> int:
    """Returns how many there were."""
    by_exchange: dict[str, tuple[Record, dict[str, str]]] = {}
    for incident in reversed(newest_first):
        _, remarks = by_exchange.setdefault(incident.latest["id"], (incident.latest, {}))
        remarks[incident.id] = recurrence(incident)
    for record, remarks in by_exchange.values():
        # Its other faults are explained where they were last seen.
        others = {finding["incident"] for finding in record["findings"]} - remarks.keys()
        print_exchange(screen, record, remarks, others)
    return len(newest_first)
