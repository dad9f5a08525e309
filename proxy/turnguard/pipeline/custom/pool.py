"""The worker processes. More are started while all are busy, up to a limit."""

import json
import os
import pickle
import queue
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from typing import Any

from turnguard.base.errors import UserError
from turnguard.pipeline.custom.jobs import LOAD_SECONDS, STOP_SECONDS, RuleJob, Setup, Sources
from turnguard.pipeline.custom.pages import CustomPage
from turnguard_rules import Severity

# Each takes about 30 MB.
MAX_WORKERS = 4
# A request waits this long for a worker, beyond the time of the rule that is ahead of it.
START_SECONDS = 1


class WorkerError(Exception):
    pass


class Worker:
    def __init__(self, setup: Setup) -> None:
        """Waits until the rule files are loaded."""
        self._socket, theirs = socket.socketpair()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                # What a rule prints is not masked, and would be mixed into the log.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                # Ctrl-C must not end it while requests are still being finished.
                process_group=0,
            )
        self._replies = self._socket.makefile("rb")
        self.end = weakref.finalize(self, _end, process, self._replies, self._socket)
        self._socket.settimeout(LOAD_SECONDS)
        self.loaded = self.ask(setup)
        if "error" in self.loaded:
            self.end()
            raise UserError(self.loaded["error"])
        self._socket.settimeout(setup.timeout + STOP_SECONDS)

    def ask(self, question: Setup | RuleJob) -> dict[str, Any]:
        reply: dict[str, Any] | None = None
        try:
            self._socket.sendall(pickle.dumps(question))
            reply = json.loads(self._replies.readline())
        except TimeoutError:
            raise WorkerError("did not end in time") from None
        except (OSError, ValueError):
            raise WorkerError("ended its process") from None
        finally:
            # Also after an interrupt, or the next request would get this one's answer.
            if reply is None:
                self.end()
        return reply or {}


def _end(process: "subprocess.Popen[bytes]", *ends: Any) -> None:
    process.kill()
    process.wait()
    for end in ends:
        end.close()


class Pool:
    def __init__(self, sources: Sources, timeout: float) -> None:
        self._setup = Setup(sources, timeout, sys.path)
        self.max_wait = timeout + START_SECONDS
        self._reset()
        try:
            first = Worker(self._setup)
        except (WorkerError, OSError) as error:
            files = ", ".join(path for path, _ in sources)
            raise UserError(f"cannot load the rule file {files}: it {error}") from None
        self.pages = [CustomPage(id, Severity(s), page) for id, s, page in first.loaded["rules"]]
        self._room.acquire()
        self._idle.put(first)

    def take(self, max_wait: float) -> Worker | None:
        if self._pid != os.getpid():
            # A server forked after it made its Guard. The workers are the parent's.
            self._reset()
        if self._idle.empty():
            self._grow()
        try:
            return self._idle.get(timeout=max_wait) if max_wait > 0 else None
        except queue.Empty:
            return None

    def give_back(self, worker: Worker) -> None:
        if worker.end.alive:
            self._idle.put(worker)
        else:
            self._room.release()
            self._grow()

    def _reset(self) -> None:
        self._idle = queue.LifoQueue[Worker]()
        self._room = threading.Semaphore(MAX_WORKERS)
        self._pid = os.getpid()

    def _grow(self) -> None:
        if self._room.acquire(blocking=False):
            threading.Thread(target=self._start, name="rule-worker-start", daemon=True).start()

    def _start(self) -> None:
        # A failure shows as a rule that found no worker.
        with suppress(WorkerError, UserError, OSError):
            self._idle.put(Worker(self._setup))
            return
        self._room.release()
