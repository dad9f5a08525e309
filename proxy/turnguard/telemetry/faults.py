"""Counts the proxy's own failures, logs each kind once, and reports its health."""

import sys
import threading
import time
import traceback
from collections import Counter
from pathlib import PurePath

import structlog

from turnguard.base.record import iso_time
from turnguard.pipeline.custom.errors import CustomRuleError
from turnguard.redaction import Redactor
from turnguard.store.database import reason_of
from turnguard.telemetry.metrics import Metrics

log = structlog.get_logger()

# How long health stays degraded after a turn or a check was lost.
DEGRADED_SECONDS = 300
_RECORDER = "turnguard.recorder.process"


def describe(fault: BaseException) -> dict[str, object]:
    """A fault's type and place. Its message and locals could hold anything, so they stay out."""
    frames = traceback.extract_tb(fault.__traceback__)[-5:]
    places = [f"{PurePath(frame.filename).name}:{frame.lineno}" for frame in frames]
    return {"error": type(fault).__name__, "at": places}


class Diagnostics:
    def __init__(self, metrics: Metrics, redactor: Redactor) -> None:
        self._key_mismatch = False
        self._history: dict[str, str | None] = {}
        self._lost = Counter[str]()
        self._degraded_until = 0.0
        self._metrics = metrics
        self._redactor = redactor
        self._failing: dict[str, str] = {}
        self._said: set[str] = set()
        self._lock = threading.Lock()

    def health(self, recorder: str) -> dict[str, object]:
        error = next(iter(self._failing.copy().values()), None)
        is_degraded = error or self._key_mismatch or time.monotonic() < self._degraded_until
        is_degraded = is_degraded or recorder != "ok"
        return {
            "status": "degraded" if is_degraded else "ok",
            "store": "failing" if error else "ok",
            "store_error": error,
            "recorder": recorder,
            "history_since": self._history,
            "secret_mismatch": self._key_mismatch,
            "turns_not_saved": self._lost["turn"],
            "records_lost": self._lost["record"],
            "requests_not_checked": self._lost["check"],
        }

    def store_failed(self, operation: str, error: BaseException) -> None:
        self.store_failed_because(operation, reason_of(error))

    def store_failed_because(self, operation: str, reason: str) -> None:
        self._metrics.store_failures.labels(operation).inc()
        reason = self._redactor.text(reason)
        with self._lock:
            if not self._failing:
                effect = "Traffic flows. Rules that need the prior response may be skipped."
                log.warning("store_failing", reason=reason, effect=effect)
            self._failing[operation] = reason

    def store_worked(self, *operations: str) -> None:
        if not self._failing:
            return
        with self._lock:
            cleared = [self._failing.pop(operation, None) for operation in operations]
            if any(cleared) and not self._failing:
                self._said -= {"record", "body", "turn"}
                log.info("store_recovered")

    def dropped(self, what: str, count: int = 1, reason: str = "") -> None:
        """`reason` is given where the store's own state does not explain the loss."""
        self._metrics.dropped.labels(what).inc(count)
        with self._lock:
            self._lost[what] += count
        if reason:
            self._degraded_until = time.monotonic() + DEGRADED_SECONDS
        if self._is_news(what + reason):
            why = {"reason": reason} if reason else {}
            log.warning("dropping", what=what, **why, count_in="turnguard_dropped_total")

    def not_checked(self, path: str, is_said: bool) -> None:
        self._metrics.unchecked.labels(path).inc()
        if is_said and self._is_news(path):
            effect = "Only the Messages API's forms are checked. These requests are only relayed."
            log.warning("not_checked", path=path, effect=effect)

    def fault(self, part: str, fault: BaseException) -> None:
        if not isinstance(fault, CustomRuleError):
            self.described_fault(part, describe(fault))
            return
        self._metrics.rules_skipped.labels(part).inc()
        self._degraded_until = time.monotonic() + DEGRADED_SECONDS
        if self._is_news(str(fault)):
            effect = "Traffic flows without this rule."
            log.error("rule_skipped", rule=part, reason=f"It {fault.reason}.", effect=effect)

    def described_fault(self, part: str, described: dict[str, object]) -> None:
        self._metrics.faults.inc()
        if self._is_news(f"{part} {described['error']}"):
            log.error("fault", part=part, effect="It was skipped.", **described)

    def recorder_ended(self) -> None:
        self._metrics.recorder_restarts.inc()
        self._degraded_until = time.monotonic() + DEGRADED_SECONDS
        if self._is_news("recorder"):
            log.warning("recorder_ended", effect="Traffic flows, and a new recorder is started.")

    def recorder_cannot_start(self) -> None:
        effect = "Traffic flows and is checked, but is not logged, counted or stored until it does."
        advice = f"Unless a fault above says why, run: {sys.executable} -c 'import {_RECORDER}'"
        log.error("recorder_cannot_start", effect=effect, advice=advice)

    def stopped_with_losses(self) -> None:
        effect = "`turnguard report` will say that its window is not complete."
        log.error("records_lost", count=self._lost["record"], effect=effect)

    def holds(self, oldest: dict[str, float | None], size: int) -> None:
        """Takes the time of the oldest of each thing in the store, and the store's size."""
        self._history = {part: iso_time(at) if at else None for part, at in oldest.items()}
        self._metrics.store_bytes.set(size)
        for part, moment in oldest.items():
            self._metrics.history.labels(part).set(time.time() - moment if moment else 0)

    def say(self, level: str, event: str, fields: dict[str, object]) -> None:
        """Logs an event of the recorder's."""
        getattr(log, level)(event, **fields)

    def compared_keys(self, mismatch: bool) -> None:
        if mismatch and not self._key_mismatch:
            effect = "Another replica has a different TURNGUARD_SECRET, so its turns do not link."
            log.warning("secret_mismatch", effect=effect)
        self._key_mismatch = mismatch

    def _is_news(self, topic: str) -> bool:
        with self._lock:
            is_new = topic not in self._said
            self._said.add(topic)
        return is_new
