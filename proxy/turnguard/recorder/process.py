"""The recorder's loop: it redacts each exchange, sends its record back, and has it stored."""

import pickle
import select
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from turnguard.recorder.jobs import LENGTH, Job, Start, frame
from turnguard.recorder.recording import Recording
from turnguard.store.database import Database, reason_of
from turnguard.store.janitor import Janitor
from turnguard.store.losses import Loss
from turnguard.store.writer import Writer
from turnguard.telemetry.faults import describe

# How long a slow store gets for the last records.
DRAIN_SECONDS = 10
# Exchanges that are taken in a batch cost a third as much as those that each wake this process.
LINGER_SECONDS = 0.1


class Replies:
    """The way back to the proxy, which logs and counts whatever the recorder has to say."""

    def __init__(self, pipe: socket.socket) -> None:
        self._pipe = pipe
        self._lock = threading.Lock()

    def send(self, *reply: object) -> None:
        # If the proxy was killed, what it had sent is still worth storing.
        with self._lock, suppress(OSError):
            self._pipe.sendall(b"".join(frame(reply)))

    def fault(self, part: str, fault: BaseException) -> None:
        self.send("described_fault", part, describe(fault))

    def store_failed(self, operation: str, error: BaseException) -> None:
        self.send("store_failed_because", operation, reason_of(error))


def record(pipe: socket.socket) -> None:
    """Runs until the proxy closes the pipe or dies."""
    with pipe:
        frames, replies = _frames(pipe), Replies(pipe)
        start: Start | None = next(frames, None)
        if start is None:
            return
        try:
            database = Database.of(start.settings)
            janitor = Janitor(database, start.settings, start.key, start.is_server, replies)
            recording = Recording(start.settings, start.key, database, replies.fault)
        except Exception as fault:  # noqa: BLE001 - this process has no stderr to say it on
            replies.fault("recorder", fault)
            return
        writer = Writer(database, janitor, replies)
        replies.send("ready")
        for job in frames:
            if isinstance(job, Loss):
                writer.note(job)
            else:
                _record(job, recording, writer, replies)
        if writer.close(DRAIN_SECONDS):
            database.close()


def _record(job: Job, recording: Recording, writer: Writer, replies: Replies) -> None:
    try:
        record, entry = recording.of(job)
    except Exception as fault:  # noqa: BLE001 - the other records still count
        replies.fault("record", fault)
        replies.send("recorded", None, False)
        return
    replies.send("recorded", record, entry is not None)
    if entry:
        writer.put(entry)


def _frames(pipe: socket.socket) -> Iterator[Any]:
    # The buffer is too small to hold a frame, which `select` would not see.
    with pipe.makefile("rb", buffering=LENGTH.size) as stream, suppress(OSError):
        while len(head := stream.read(LENGTH.size)) == LENGTH.size:
            (length,) = LENGTH.unpack(head)
            if len(data := stream.read(length)) == length:
                yield pickle.loads(data)
            if not select.select([pipe], [], [], 0)[0]:
                time.sleep(LINGER_SECONDS)
