"""The command's process. It shares our terminal, open files and process group."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

from turnguard.base.errors import UserError

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_STOPPING = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP)
_FORWARDED = (*_STOPPING, signal.SIGUSR1, signal.SIGUSR2)

Stream = IO[bytes] | int | None


class Child:
    """A running command. Until the event loop closes, it gets our signals and they never end us."""

    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str], *streams: Stream
    ) -> None:
        """`streams` replace standard input, output and error, in that order."""
        self.was_stopped = False
        loop = asyncio.get_running_loop()
        for number in _FORWARDED:
            # A handler would undo `nohup` for the command.
            if signal.getsignal(number) is not signal.SIG_IGN:
                loop.add_signal_handler(number, self._forward_signal, number)
        self._process = _start(command, environment, *streams)

    async def wait(self) -> int:
        """Returns the exit status, as a shell reports it."""
        status = await asyncio.to_thread(self._process.wait)
        return 128 - status if status < 0 else status

    def _forward_signal(self, number: int) -> None:
        self.was_stopped |= number in _STOPPING
        # The terminal signals the whole group, and many programs take a second Ctrl-C as "abort".
        if not (number in _FROM_KEYBOARD and _is_in_foreground()):
            self._process.send_signal(number)


def _start(
    command: Sequence[str],
    environment: Mapping[str, str],
    stdin: Stream = None,
    stdout: Stream = None,
    stderr: Stream = None,
) -> subprocess.Popen[bytes]:
    if not command[0]:
        raise UserError("cannot run the command: its name is empty")
    try:
        # Not close_fds=False: that may use posix_spawn, which leaves glibc's signals ignored.
        return subprocess.Popen(
            command,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env=environment,
            pass_fds=_inherited_files(),
        )
    except OSError as error:
        raise UserError(f"cannot run {command[0]}: {_reason(error)}") from error


def _inherited_files() -> list[int]:
    """Returns the descriptors that our caller left open, such as those of a shell's <(...)."""
    numbers = []
    for path in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            if os.get_inheritable(int(path.name)):
                numbers.append(int(path.name))
    return numbers


def _reason(error: OSError) -> str:
    if isinstance(error, FileNotFoundError):
        is_script = os.sep in error.filename and os.path.lexists(error.filename)
        return "its interpreter was not found" if is_script else "command not found"
    if isinstance(error, PermissionError):
        return "it is not executable"
    return (error.strerror or str(error)).lower()


def _is_in_foreground() -> bool:
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
