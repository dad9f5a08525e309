"""Maintains the store between the recorder's writes: replaces, prunes and indexes it."""

import math
import time
from collections.abc import Callable

import structlog
from sqlalchemy.exc import OperationalError

from turnguard.base.errors import UserError
from turnguard.config.settings import Settings
from turnguard.store import limits
from turnguard.store.callbacks import RecorderCallbacks, StoreCallbacks
from turnguard.store.database import Database
from turnguard.store.limits import Limits
from turnguard.store.losses import Loss, import_loss_file, write_loss_file
from turnguard.store.private import KEY_FILE, create_private_file
from turnguard.store.retention import history_held, prune
from turnguard.store.search.index import SearchIndex

log = structlog.get_logger()

TICK_SECONDS = 1
# Deleting what has expired rewrites part of the search index, so it is not done more often.
EXPIRY_SECONDS = 600
HISTORY_SECONDS = 10
# The size is measured whenever this share of the cap has been written, so it is never far over.
MEASURED_SHARE = 1 / 40
# The last pruning gets this much of the time that the proxy waits for the recorder to stop.
FINAL_PRUNE_SECONDS = 2
_SET_ASIDE = "It was set aside, and a new one is begun."


class _PruningInterruptedError(Exception):
    """The recorder is stopping. The next one continues the work."""


def _set_aside_if_damaged(database: Database) -> dict[str, str] | None:
    """Returns the fields of the `store_damaged` event, if the file was damaged."""
    if not (aside := database.set_aside_if_damaged()):
        return None
    if database.folder:
        # Otherwise a report on the new store could call blocking safe.
        write_loss_file(database.folder, Loss("uncounted", 0, time.time()))
    return {"reason": aside[1], "kept_as": str(aside[0]), "effect": _SET_ASIDE}


def open_for_serving(database: Database, watch: StoreCallbacks) -> None:
    """Refuses a store that can never be used. A migration is left to the recorder."""
    try:
        database.prepare()
    except OperationalError as error:
        watch.store_failed("save", error)
    except UserError:
        if not (damage := _set_aside_if_damaged(database)):
            raise
        log.warning("store_damaged", **damage)
        database.reopen_if_replaced()
        database.prepare()


class Janitor:
    """Runs the maintenance tasks. A task that fails is reported, and retried on the next tick."""

    def __init__(
        self,
        database: Database,
        settings: Settings,
        key: bytes,
        is_server: bool,
        replies: RecorderCallbacks,
    ) -> None:
        self._database, self._settings, self._replies = database, settings, replies
        self._key, self._is_server = key, is_server
        self._index = SearchIndex(database)
        self._has_started = False
        self._limits = Limits(math.inf, math.inf)
        self._failing: set[str] = set()
        self._written = 0
        self._prune_until = math.inf
        self._ticked = self._expired = self._reported = -math.inf

    def start(self) -> None:
        self._run_task("prune", self._start)

    def interrupt(self) -> None:
        """Ends a pruning that is under way, so that the last records are written in time."""
        self._prune_until = -math.inf

    def stop(self) -> None:
        self._prune_until = time.monotonic() + FINAL_PRUNE_SECONDS
        self._run_task("prune", self._prune)

    def has_written(self, size: int) -> None:
        self._written += size

    def after_failure(self) -> None:
        self._run_task("reopen", self._replace)

    def tick(self, is_idle: bool) -> None:
        if time.monotonic() - self._ticked >= TICK_SECONDS:
            self._run_task("reopen", self._replace)
            self._run_task("prune", self._prune)
            self._run_task("index", lambda: self._catch_up(TICK_SECONDS if is_idle else 0))
            self._ticked = time.monotonic()
        elif self._written > self._limits.max_size * MEASURED_SHARE:
            self._run_task("prune", self._prune)

    def _run_task(self, name: str, task: Callable[[], None]) -> None:
        try:
            task()
        except _PruningInterruptedError:
            pass
        except Exception as error:  # noqa: BLE001
            self._failing.add(name)
            self._replies.store_failed(name, error)
            self._database.recheck_schema()
            self._has_started = False
        else:
            if name in self._failing:
                self._failing.remove(name)
                self._replies.send("store_worked", name)

    def _start(self) -> None:
        if not self._has_started:
            limits.remember(self._database, self._settings, self._is_server)
            import_loss_file(self._database)
            self._has_started = True

    def _replace(self) -> None:
        damage = _set_aside_if_damaged(self._database)
        if self._database.reopen_if_replaced():
            self._has_started = False
            self._replies.send("turns_lost")
            if damage:
                self._replies.send("say", "warning", "store_damaged", damage)
            else:
                fields = {"effect": "Its file was deleted. A new one is begun."}
                self._replies.send("say", "warning", "store_replaced", fields)
        path = self._settings.data_folder / KEY_FILE
        if not self._settings.secret and not path.exists():
            # Without the key, turns that are stored from now on would not link after a restart.
            create_private_file(path, self._key)

    def _prune(self) -> None:
        self._start()
        # Another process may have given the store new limits.
        known = limits.remembered(self._database)
        self._limits = Limits(*(known.get(name, math.inf) for name in Limits._fields))
        self._written, now = 0, time.monotonic()
        is_due = now - self._expired >= min(EXPIRY_SECONDS, self._limits.retention / 2)
        if is_due or self._database.is_larger_than(self._limits.max_size):
            pruned, self._expired = prune(self._database, self._limits, pause=self._pause), now
            if pruned.turns:
                self._replies.send("turns_lost")
            if pruned.exchanges or pruned.contents:
                fields = {"exchanges": pruned.exchanges, "contents": pruned.contents}
                self._replies.send("say", "info", "pruned", fields)
                self._reported = -math.inf
            if pruned.flagged:
                reason = "max_size is too small even for the records of what went wrong"
                self._replies.send("dropped", "record", pruned.flagged, reason)
        if now - self._reported >= HISTORY_SECONDS:
            held = history_held(self._database)
            self._replies.send("holds", held, self._database.size())
            self._reported = now if any(held.values()) else -math.inf

    def _pause(self) -> None:
        if time.monotonic() > self._prune_until:
            raise _PruningInterruptedError
        self._database.pause()

    def _catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        for size in self._index.catch_up():
            self._written += size
            is_growing = self._written > self._limits.max_size * MEASURED_SHARE
            if is_growing:
                self._prune()
            if time.monotonic() > deadline:
                return
