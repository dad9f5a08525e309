"""Prometheus metrics. Every label value comes from a fixed set or the settings, never a client."""

from collections.abc import Iterable

from cachetools import LRUCache
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from turnguard.base.record import Record, incidents_of, shown_findings

LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 0.5, 1)
# More than any client's retries of one request.
STUCK_AFTER = 10
MAX_INCIDENTS = 10_000
# The label of every request whose tag the settings do not name.
OTHER_TAG = "other"


class Metrics:
    def __init__(self, tags: Iterable[str] = ()) -> None:
        self._tags = {*tags, OTHER_TAG}
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._requests = self._counter("requests", "Requests.", "kind", "action", "status", "tag")
        self._broken = self._counter("broken_requests", "Requests with an error in them.", "tag")
        self._findings = self._counter("findings", "Findings.", "rule", "severity", "action", "tag")
        self._verdicts = self._counter(
            "verdicts", "Findings held against the API.", "verdict", "tag"
        )
        self._links = self._counter("links", "Checked requests by their link.", "kind", "tag")
        self.dropped = self._counter(
            "dropped", "Records, bodies, turns, checks and log lines lost.", "what"
        )
        self.unchecked = self._counter("unchecked", "Model requests to other APIs.", "path")
        self._stuck = self._counter("stuck_requests", "Repeats of a stuck incident.", "rule", "tag")
        self._sightings = LRUCache[str, int](MAX_INCIDENTS)
        self.store_failures = self._counter("store_failures", "Failed store calls.", "operation")
        self.faults = self._counter("faults", "Faults in turnguard's own code.")
        self.rules_skipped = self._counter("rules_skipped", "Custom rules that failed.", "rule")
        self.recorder_restarts = self._counter("recorder_restarts", "Recorders that ended.")
        self.store_bytes = Gauge("turnguard_store_bytes", "Size on disk.", registry=self.registry)
        self.history = Gauge(
            "turnguard_history_seconds", "Age of the oldest.", ["part"], registry=self.registry
        )
        self.open_requests = Gauge(
            "turnguard_open_requests", "Requests in progress.", registry=self.registry
        )
        self.added_latency = Histogram(
            "turnguard_added_latency_seconds",
            "Time that a checked request spent being linked and checked.",
            buckets=LATENCY_BUCKETS,
            registry=self.registry,
        )
        for what in ("record", "body", "turn", "check", "log_line"):
            self.dropped.labels(what)
        # Prometheus sees no increase in a series that first appears above zero.
        for tag in self._tags:
            self._broken.labels(tag)

    def _counter(self, name: str, help: str, *labels: str) -> Counter:
        return Counter(f"turnguard_{name}", help, labels, registry=self.registry)

    def count(self, record: Record) -> None:
        action, link = record["action"], record["link"]
        status = f"{record['status'] // 100}xx" if record["status"] else "none"
        tag = record["tag"] if record["tag"] and record["tag"] in self._tags else OTHER_TAG
        self._requests.labels("checked" if link else "unchecked", action, status, tag).inc()
        if link:
            self._links.labels(link, tag).inc()
            self._broken.labels(tag).inc(_is_broken(record))
            self.added_latency.observe(record["timings"]["check_ms"] / 1000)
        if record["verdict"]:
            self._verdicts.labels(record["verdict"], tag).inc()
        for finding in record["findings"]:
            self._findings.labels(finding["rule"], finding["severity"], action, tag).inc()
        if record["findings"] or record["status"] in (400, 413):
            self._count_repeats(record, tag)

    def _count_repeats(self, record: Record, tag: str) -> None:
        rules = {finding["incident"]: finding["rule"] for finding in shown_findings(record)}
        for incident in incidents_of(record):
            self._sightings[incident] = count = self._sightings.get(incident, 0) + 1
            if count > STUCK_AFTER:
                self._stuck.labels(rules.get(incident, "none"), tag).inc()


def _is_broken(record: Record) -> bool:
    """It has an error, or was refused for what it holds. Healthy clients draw warnings too."""
    rejection = record["rejection"]
    is_rejected = rejection is not None and rejection["kind"] != "account"
    is_blocked = record["action"] == "blocked" and not record["failure"]
    return is_rejected or is_blocked or any(f["severity"] == "error" for f in record["findings"])
