"""Settings of the interpreter and the OS."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OPEN_FILES = 65_536
# Parsed JSON has no reference cycles. With the default threshold, the garbage collector would
# make a history ten times as long take up to eighteen times as long.
GC_THRESHOLD = 100_000


def raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024 files."""
    import resource  # Only Unix has it, and the commands that read files need none of this.

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def collect_seldom() -> None:
    """For a command that reads files and exits. A 100 MB session is two million objects."""
    gc.set_threshold(2_000_000)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Pauses garbage collection. Parsed JSON has no cycles, and looking for them is slow."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
