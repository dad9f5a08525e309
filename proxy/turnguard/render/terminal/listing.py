"""Prints stored incidents, each at its latest occurrence."""

from turnguard.base.record import Record, incidents_of
from turnguard.base.words import counted
from turnguard.render.terminal.feed import clock, print_exchange
from turnguard.render.terminal.screen import Screen
from turnguard.store.filter import Filter
from turnguard.store.issues import faults_by_issue
from turnguard.store.reader import Incident, Reader

# One bug in many conversations must not push another off the screen.
MAX_PER_ISSUE = 3


def recurrence(incident: Incident) -> str:
    return f"{incident.count:,} times since {clock(incident.first)}" if incident.count > 1 else ""


def _newest_incidents(reader: Reader, where: Filter, exchanges: int) -> list[Incident]:
    """Returns the incidents of the newest exchanges. A single request can have dozens."""
    found: list[Incident] = []
    ids: set[str] = set()
    most = None if where.conversation else MAX_PER_ISSUE
    # The page size doubles, because each query groups every finding again.
    while page := reader.incidents(where, max(exchanges + 1, len(found)), len(found), most):
        for incident in page:
            ids.add(incident.latest["id"])
            if len(ids) > exchanges:
                return found
            found.append(incident)
    return found


def print_incidents(screen: Screen, reader: Reader, where: Filter, exchanges: int) -> int:
    """Prints the incidents of the newest exchanges, and returns the number of exchanges."""
    newest_first = _newest_incidents(reader, where, exchanges)
    by_exchange: dict[str, tuple[Record, dict[str, str]]] = {}
    for incident in reversed(newest_first):
        _, remarks = by_exchange.setdefault(incident.latest["id"], (incident.latest, {}))
        remarks[incident.id] = recurrence(incident)
    for record, remarks in by_exchange.values():
        # The exchange's other faults are explained at their own latest occurrences.
        others = set(incidents_of(record)) - remarks.keys()
        print_exchange(screen, record, remarks, others)
    if not where.conversation:
        _print_left_out(screen, reader, where, [record for record, _ in by_exchange.values()])
    return len(by_exchange)


def _print_left_out(screen: Screen, reader: Reader, where: Filter, shown: list[Record]) -> None:
    faults = {id: fault for record in shown for id, fault in faults_by_issue(record).items()}
    for id, count in reader.incidents_by_issue(list(faults), where).items():
        if count > MAX_PER_ISSUE:
            rest = f"{faults[id].rule} has {counted(count, 'incident')} like this"
            screen.line((f"{rest}: turnguard log --issue {id}", "dim"))
