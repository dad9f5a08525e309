"""Runs the command against the mock as often as it takes to test every kind of turn."""

import itertools
import os
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from tempfile import TemporaryFile
from typing import IO

from turnguard.run.child import Child
from turnguard.testing.mock.generator import ReplyGenerator

CHUNK_BYTES = 1 << 16
# This much of the end of the output is searched for an unfinished reply.
MAX_OUTPUT_BYTES = 16 << 20


async def run_every_kind(
    generator: ReplyGenerator, command: Sequence[str], environment: Mapping[str, str]
) -> int:
    """Returns the first exit status that is not 0, apart from failures on an unfinished reply.

    Only the first run's output is shown, since the others would repeat it and its faults.
    """
    scorecard, stdin, first_failure = generator.scorecard, RepeatedInput(), 0
    for number, kinds in enumerate(scorecard.runs()):
        generator.begin_run(kinds)
        is_first, is_unfinished = number == 0, kinds[0].interrupts
        with ExitStack() as stack:
            hidden = None if is_first else subprocess.DEVNULL
            source = hidden if os.isatty(0) else stack.enter_context(stdin.opened())
            output = stack.enter_context(TemporaryFile()) if is_unfinished else None
            scorecard.printed = partial(_printed, output) if output else str
            # Unbuffered output tells text that was printed on arrival from the final answer.
            own = {"PYTHONUNBUFFERED": "1"} if output else {}
            child = Child(command, {**environment, **own}, source, output or hidden, hidden)
            status = await child.wait()
            # Failing is correct on an unfinished reply, and earlier runs tested the rest.
            may_fail = is_unfinished and (not is_first or scorecard.ended_on_unfinished_reply())
            if not child.was_stopped:
                scorecard.end_run(status)
            if output and is_first:
                _show(output)
        scorecard.printed = str
        if child.was_stopped:
            return status or first_failure
        first_failure = first_failure or (0 if may_fail else status)
    return first_failure


def _printed(output: IO[bytes]) -> str:
    # `read` would move the position at which the command writes.
    size = os.fstat(output.fileno()).st_size
    start = max(0, size - MAX_OUTPUT_BYTES)
    return os.pread(output.fileno(), size - start, start).decode(errors="replace")


def _show(output: IO[bytes]) -> None:
    output.seek(0)
    with suppress(OSError), open(1, "wb", closefd=False) as stdout:
        stdout.writelines(iter(partial(output.read, CHUNK_BYTES), b""))


class RepeatedInput:
    """Gives each run the same standard input, which is read only as fast as a run takes it."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []
        self._reading = threading.Lock()

    @contextmanager
    def opened(self) -> Iterator[int]:
        reader, writer = os.pipe()
        threading.Thread(target=self._feed, args=[writer], daemon=True).start()
        try:
            yield reader
        finally:
            os.close(reader)

    def _feed(self, writer: int) -> None:
        with suppress(OSError), open(writer, "wb") as pipe:
            for chunk in itertools.takewhile(bool, map(self._chunk, itertools.count())):
                pipe.write(chunk)
                pipe.flush()

    def _chunk(self, index: int) -> bytes:
        # An earlier run's thread may hold the lock, waiting for input that never comes.
        if index == len(self._chunks):
            with self._reading:
                if index == len(self._chunks):
                    self._chunks.append(os.read(0, CHUNK_BYTES))
        return self._chunks[index]
