"""The proxy's log. A thread writes it, so a blocked stdout never holds up a request."""

import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

import structlog
from structlog.typing import EventDict

from turnguard.base.background import BackgroundWriter
from turnguard.base.record import Record, is_flagged, iso_time, shown_findings
from turnguard.telemetry.faults import describe

# About 20 MB of lines that nobody is reading.
MAX_WAITING = 5000

Write = Callable[[Iterable[EventDict]], None]
log = structlog.get_logger()


class Sink:
    """structlog's final logger."""

    def __init__(self, write: Write, on_drop: Callable[[int], None]) -> None:
        self._write = write
        self._on_drop = on_drop
        self._dropped = 0
        self._worker = BackgroundWriter(self._write_all, MAX_WAITING, self._count_dropped)

    def msg(self, event: EventDict) -> None:
        self._worker.put(event)

    debug = info = warning = error = critical = msg

    def close(self, timeout: float) -> None:
        self._worker.close(timeout)

    def _count_dropped(self, count: int) -> None:
        self._dropped += count
        self._on_drop(count)

    def _write_all(self, events: Iterable[EventDict]) -> None:
        self._write(events)
        dropped, self._dropped = self._dropped, 0
        if dropped:
            notice = {"event": "log_lines_dropped", "level": "warning", "count": dropped}
            self._write([_add_time(None, "", notice)])


class _LibraryLog(logging.Handler):
    """Libraries quote what they could not parse, headers included. Only the kind gets through."""

    def emit(self, record: logging.LogRecord) -> None:
        fault = record.exc_info[1] if record.exc_info else None
        with suppress(Exception):
            log.warning(
                "library_warning", library=record.name, **(describe(fault) if fault else {})
            )


def configure(sink: Sink) -> None:
    structlog.configure(
        processors=[structlog.processors.add_log_level, _add_time, lambda _, __, e: ((e,), {})],
        wrapper_class=structlog.make_filtering_bound_logger(logging.INFO),
        logger_factory=lambda *_: sink,
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(handlers=[_LibraryLog()], level=logging.WARNING, force=True)


def _add_time(_: object, __: str, event: EventDict) -> EventDict:
    if "time" not in event:
        event["time"] = iso_time(time.time())
    return event


def log_record(record: Record) -> None:
    if any(finding["severity"] == "error" for finding in shown_findings(record)):
        log.error("exchange", **record)
    elif is_flagged(record):
        log.warning("exchange", **record)
    else:
        log.info("exchange", **record)
