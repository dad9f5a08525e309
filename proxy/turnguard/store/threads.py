"""Store calls that a request waits on: off the event loop, and never for long."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from turnguard.store.database import Database, Driver

T = TypeVar("T")

# A healthy store takes about a millisecond. Past this, the request goes on without it.
TIMEOUT_SECONDS = 0.25
# PostgreSQL calls spend their time on the network. SQLite has one writer anyway.
POSTGRES_THREADS = 4


class StoreThreads:
    """Threads that each keep a connection.

    Not a ThreadPoolExecutor, whose threads are joined at exit: a hung store would then hang
    the shutdown too.
    """

    def __init__(self, database: Database, max_wait: float) -> None:
        self._database = database
        self._max_wait = max_wait
        self._jobs = queue.SimpleQueue[tuple[Callable[[Driver], Any], Future[Any]] | None]()
        self._busy_since: dict[int, float] = {}
        count = 1 if database.file else POSTGRES_THREADS
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(count)]
        for thread in self._threads:
            thread.start()

    def submit(self, work: Callable[[Driver], T]) -> Future[T]:
        """Runs `work` in a transaction."""
        future = Future[T]()
        # Work that piled up behind a stalled store would hold every request's body in memory.
        since = list(self._busy_since.values())
        if len(since) == len(self._threads) and time.monotonic() - max(since) > self._max_wait:
            future.set_exception(self._timeout())
        else:
            self._jobs.put((work, future))
        return future

    async def result(self, future: Future[T]) -> T:
        """Raises what the work raises, or TimeoutError. The work goes on either way."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake(_: object) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(woken.set)

        future.add_done_callback(wake)
        timer = loop.call_later(self._max_wait, woken.set)
        await woken.wait()
        timer.cancel()
        if not future.done():
            raise self._timeout()
        return future.result()

    def close(self, timeout: float) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join(timeout / len(self._threads))

    def _timeout(self) -> TimeoutError:
        return TimeoutError(f"no answer within {self._max_wait * 1000:.0f} ms")

    def _work(self) -> None:
        session = _Session(self._database)
        while job := self._jobs.get():
            work, future = job
            if future.set_running_or_notify_cancel():
                self._busy_since[threading.get_ident()] = time.monotonic()
                try:
                    future.set_result(session.run(work))
                except Exception as error:  # noqa: BLE001 - handed to the caller
                    future.set_exception(error)
                del self._busy_since[threading.get_ident()]
            # Otherwise the last request would stay in memory until the next one comes.
            del job, work, future
        session.close()


class _Session:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._driver: Driver | None = None
        self._generation = database.generation

    def run(self, work: Callable[[Driver], T]) -> T:
        if self._generation != self._database.generation:
            self._generation = self._database.generation
            self.close()
        if self._driver is not None and self._database.file is None:
            # The server may have restarted while this connection sat idle, so try twice.
            with suppress(Exception):
                return self._attempt(work)
        return self._attempt(work)

    def _attempt(self, work: Callable[[Driver], T]) -> T:
        try:
            driver = self._driver = self._driver or self._database.connect_for_requests()
            result = work(driver)
            driver.commit()
        except Exception as error:
            self.close()
            self._database.recheck_schema(error)
            raise
        return result

    def close(self) -> None:
        driver, self._driver = self._driver, None
        if driver is not None:
            driver.close()
