"""Store calls that a request waits on: off the event loop, and never for long."""

import asyncio
import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from turnguard.store.database import Database

T = TypeVar("T")

# A healthy store takes under a millisecond. Past this, the request goes on without it.
PATIENCE_SECONDS = 0.25
# Work that a stuck store leaves waiting. More is refused at once.
MOST_WAITING = 4096

_Job = tuple[Callable[[Connection], Any], "asyncio.Future[Any]"]


class Lane:
    """Threads that each keep a connection.

    Not a ThreadPoolExecutor, whose threads are joined at exit: a hung store would then hang
    the shutdown too.
    """

    def __init__(self, database: Database, threads: int, finish_late: bool) -> None:
        """With `finish_late`, work is still done after its caller has stopped waiting."""
        self._database = database
        self._finish_late = finish_late
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    async def run(self, work: Callable[[Connection], T]) -> T:
        """Runs `work` in a transaction. Raises what it raises, or TimeoutError."""
        if self._jobs.qsize() >= MOST_WAITING:
            raise TimeoutError("too much work is waiting for it")
        loop = asyncio.get_running_loop()
        future: asyncio.Future[T] = loop.create_future()
        timer = loop.call_later(PATIENCE_SECONDS, _expire, future)
        self._jobs.put((work, future))
        try:
            return await future
        finally:
            timer.cancel()

    def close(self, timeout: float) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join(timeout / len(self._threads))

    def _work(self) -> None:
        session = _Session(self._database)
        while job := self._jobs.get():
            work, future = job
            if future.done() and not self._finish_late:
                continue
            outcome: tuple[Any, Exception | None]
            try:
                outcome = (session.run(work), None)
            except Exception as error:  # noqa: BLE001 - handed to the caller
                outcome = (None, error)
            with suppress(RuntimeError):  # The loop has closed.
                future.get_loop().call_soon_threadsafe(_settle, future, *outcome)
        session.close()


class _Session:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._connection: Connection | None = None

    def run(self, work: Callable[[Connection], Any]) -> Any:
        try:
            return self._attempt(work)
        except DBAPIError as error:
            # The server may have restarted while this connection sat idle.
            if not error.connection_invalidated:
                raise
            return self._attempt(work)

    def _attempt(self, work: Callable[[Connection], Any]) -> Any:
        try:
            connection = self._connection = (
                self._connection or self._database.connect_for_requests()
            )
            result = work(connection)
            connection.commit()
        except Exception:
            self.close()
            raise
        return result

    def close(self) -> None:
        connection, self._connection = self._connection, None
        if connection is not None:
            with suppress(DBAPIError):
                connection.close()


def _expire(future: "asyncio.Future[Any]") -> None:
    _settle(future, None, TimeoutError(f"no answer within {PATIENCE_SECONDS * 1000:.0f} ms"))


def _settle(future: "asyncio.Future[Any]", result: Any, error: Exception | None) -> None:
    if future.done():
        return
    if error is None:
        future.set_result(result)
    else:
        future.set_exception(error)
