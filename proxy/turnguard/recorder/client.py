"""Starts the recorder, hands it each finished exchange without waiting, and watches over it."""

import asyncio
import pickle
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from turnguard.base.record import Record
from turnguard.pipeline.draft import RecordDraft, draft_of
from turnguard.pipeline.exchange import Exchange
from turnguard.recorder.jobs import LENGTH, Job, SentBodies, Start, frame
from turnguard.recorder.sender import Sender
from turnguard.store.losses import Loss, write_loss_file
from turnguard.telemetry.faults import Diagnostics

# When the recorder falls behind, bodies are dropped first, then healthy records, then the rest.
# The bytes are enough for 200 long histories, which all arrive at once after a restart.
MAX_WAITING_BYTES, MAX_WAITING_BODIES = 256 << 20, 5000
MAX_WAITING_HEALTHY, MAX_WAITING_RECORDS = 20_000, 25_000
TICK_SECONDS = 1
# A recorder that has work and finishes none is first reported as stalled, and then killed.
STALLED_SECONDS, HUNG_SECONDS = 3, 60
# The recorder needs up to ten seconds for a slow store to take the last records.
STOP_SECONDS = 15
# After this many recorders in a row have ended before they were ready, the log says so.
FAILED_STARTS_TO_REPORT = 3
# The pause before a new start grows up to this, since each start costs a second of CPU.
MAX_PAUSE_SECONDS = 15

Launch = Callable[[socket.socket], Callable[[], object]]
"""Starts a recorder on its end of the pipe, and gives a function that kills it."""


def launch_process(end: socket.socket) -> Callable[[], object]:
    with end:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "turnguard.recorder", str(end.fileno())],
            pass_fds=[end.fileno()],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            # A traceback could quote a request.
            stderr=subprocess.DEVNULL,
            # The kernel wakes a stopped process group whose parent has died, and then it can end.
            process_group=0,
        )

    def kill() -> None:
        process.kill()
        with suppress(subprocess.TimeoutExpired):
            process.wait(TICK_SECONDS)

    return kill


class Recorder:
    def __init__(
        self,
        start: Start,
        diagnostics: Diagnostics,
        on_record: Callable[[Record, RecordDraft], None],
        on_turns_lost: Callable[[], None],
        launch: Launch = launch_process,
    ) -> None:
        self._start, self._launch = start, launch
        self._diagnostics = diagnostics
        self._on_record, self._on_turns_lost = on_record, on_turns_lost
        self._pipe: asyncio.StreamWriter | None = None
        self._sender = Sender(0)
        self._waiting = deque[RecordDraft]()
        """The drafts that have not come back as records yet."""
        self._unstored = deque[float]()
        """The times of the records that came back, and that the store has not taken yet."""
        self._loss: Loss | None = None
        self._heard_at = time.monotonic()
        self._submitted = 0
        self._starts = 0
        """How many recorders have been started since one was last ready."""
        self._closing = asyncio.Event()
        self._has_pipe = asyncio.Event()
        self._running = asyncio.create_task(self._keep_running())

    @property
    def state(self) -> str:
        if self._pipe is None:
            return "restarting"
        return "stalled" if self._silence() > STALLED_SECONDS else "ok"

    @property
    def _is_closing(self) -> bool:
        return self._closing.is_set()

    async def started(self) -> None:
        """Waits until the pipe is open, though not until the recorder has loaded."""
        await self._has_pipe.wait()

    def submit(self, exchange: Exchange) -> None:
        limit = MAX_WAITING_HEALTHY if exchange.is_healthy else MAX_WAITING_RECORDS
        if len(self._waiting) >= limit:
            self._lose([exchange.began])
            return
        try:
            draft = draft_of(exchange)
            # A fix can hold a whole message.
            draft.findings = [replace(finding, fix=None) for finding in draft.findings]
            self._send(Job(draft, self._bodies(exchange)))
        except Exception as fault:  # noqa: BLE001 - the other records still count
            self._diagnostics.fault("record", fault)
            self._lose([exchange.began])
            return
        if not self._waiting:
            self._heard_at = time.monotonic()
        self._waiting.append(draft)
        self._submitted += 1

    async def catch_up(self, timeout: float) -> None:
        """Waits for the records of what has been submitted. No request waits for this."""
        wanted, until = self._submitted, time.monotonic() + timeout
        while self._submitted - len(self._waiting) < wanted and time.monotonic() < until:
            await asyncio.sleep(0.005)

    async def close(self) -> None:
        if self._loss:
            self._send(self._loss)
        self._closing.set()
        self._heard_at = time.monotonic()
        self._end_input()
        await asyncio.wait([self._running], timeout=2 * STOP_SECONDS)
        self._running.cancel()
        await asyncio.wait([self._running])
        self._lose([draft.began for draft in self._waiting])
        if self._loss:
            self._diagnostics.stopped_with_losses()
            write_loss_file(self._start.settings.data_folder, self._loss)

    def _bodies(self, exchange: Exchange) -> SentBodies | None:
        if self._pipe and len(self._waiting) < MAX_WAITING_BODIES:
            room = MAX_WAITING_BYTES - self._pipe.transport.get_write_buffer_size()
            if sent := self._sender.bodies(exchange, room):
                return sent
        self._diagnostics.dropped("body")
        return None

    def _send(self, value: object) -> None:
        if self._pipe and not self._pipe.is_closing():
            self._pipe.writelines(frame(value))

    def _end_input(self) -> None:
        if self._pipe and not self._pipe.is_closing():
            with suppress(OSError):
                self._pipe.write_eof()

    def _silence(self) -> float:
        return time.monotonic() - self._heard_at if self._waiting or self._is_closing else 0

    def _lose(self, times: list[float]) -> None:
        if times:
            self._diagnostics.dropped("record", len(times))
            times += self._loss[1:] if self._loss else ()
            self._loss = Loss("uncounted", min(times), max(times))

    async def _keep_running(self) -> None:
        while True:
            head, is_last = self._waiting[0] if self._waiting else None, self._is_closing
            try:
                await self._run_once()
            except OSError as fault:
                self._diagnostics.fault("recorder", fault)
            self._has_pipe.set()
            # If it died or hung during the stop, one more recorder can still save the records.
            if is_last or (self._is_closing and not self._waiting):
                return
            # A draft that two recorders in a row could not finish may be what ends them.
            if not self._starts and self._waiting and self._waiting[0] is head:
                self._lose([self._waiting.popleft().began])
            self._diagnostics.recorder_ended()
            if self._starts == FAILED_STARTS_TO_REPORT:
                self._diagnostics.recorder_cannot_start()
            with suppress(TimeoutError):
                pause = min(TICK_SECONDS / 2 * max(self._starts, 1), MAX_PAUSE_SECONDS)
                await asyncio.wait_for(self._closing.wait(), pause)

    async def _run_once(self) -> None:
        self._starts += 1
        ours, theirs = socket.socketpair()
        replies, pipe = await asyncio.open_unix_connection(sock=ours)
        kill = None
        try:
            kill = self._launch(theirs)
            pipe.writelines(frame(self._start))
            self._heard_at = time.monotonic()
            # Sending the backlog again and again to recorders that fail would stall traffic.
            if self._starts == 1:
                self._connect(pipe)
            self._has_pipe.set()
            await self._watch(asyncio.create_task(self._read(replies, pipe)))
        finally:
            if kill is not None:
                kill()
            pipe.transport.abort()
            self._pipe = None
            self._lose(list(self._unstored))
            self._unstored.clear()

    def _connect(self, pipe: asyncio.StreamWriter) -> None:
        if self._pipe is None and not pipe.is_closing():
            self._pipe, self._sender = pipe, Sender(self._start.settings.cache_size * 2 // 3)
            # The bodies of these drafts were lost with the last recorder.
            for draft in self._waiting:
                self._send(Job(draft, None))
            if self._is_closing:
                self._end_input()

    async def _watch(self, reading: asyncio.Task[None]) -> None:
        """Returns when the recorder has ended or hangs."""
        ticked = time.monotonic()
        while not (await asyncio.wait([reading], timeout=TICK_SECONDS))[0]:
            # If this process was stopped, as by Ctrl-Z, the silence was not the recorder's.
            if time.monotonic() - ticked > STOP_SECONDS:
                self._heard_at = time.monotonic()
            ticked = time.monotonic()
            if self._silence() > (STOP_SECONDS if self._is_closing else HUNG_SECONDS):
                return
            if self._loss and not self._is_closing:
                self._send(self._loss)

    async def _read(self, replies: asyncio.StreamReader, pipe: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, OSError):
            while True:
                (length,) = LENGTH.unpack(await replies.readexactly(LENGTH.size))
                reply = pickle.loads(await replies.readexactly(length))
                try:
                    self._take(reply, pipe)
                except Exception as fault:  # noqa: BLE001 - the other records still count
                    self._diagnostics.fault("record", fault)

    def _take(self, reply: tuple[Any, ...], pipe: asyncio.StreamWriter) -> None:
        match reply:
            case ("ready",):
                self._starts = 0
                self._connect(pipe)
            case ("recorded", record, is_for_the_store):
                draft, self._heard_at = self._waiting.popleft(), time.monotonic()
                if is_for_the_store:
                    self._unstored.append(draft.began)
                if record:
                    self._on_record(record, draft)
                else:
                    self._lose([draft.began])
            case ("written", count, loss):
                for _ in range(count):
                    self._unstored.popleft()
                if loss == self._loss:
                    self._loss = None
            case ("turns_lost",):
                self._on_turns_lost()
            case (name, *arguments):
                getattr(self._diagnostics, name)(*arguments)
