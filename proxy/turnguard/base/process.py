"""Settings of the interpreter and the OS that suit a process full of live streams."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

OPEN_FILES = 65_536
# Of freed memory: one body, and all that wait for a lull to be recorded.
LARGEST_KEPT, KEPT_BYTES = 12 << 20, 64 << 20
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_process() -> None:
    """Call once everything is loaded."""
    import resource  # Only Unix has it, and the commands that read files need none of this.

    # Each stream takes two sockets, and the usual soft limit is 1,024 files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    _keep_freed_memory()
    # By default a busy thread keeps the event loop waiting 5 ms at a time.
    sys.setswitchinterval(0.0005)
    # Every search for cycles stops all streams. The young ones count objects less those freed, so
    # this leaves room for all that is cached or waits to be recorded, which holds no cycles.
    gc.freeze()
    gc.set_threshold(300_000, 0, 20)


def _keep_freed_memory() -> None:
    """glibc would map and unmap each large body, and the page faults cost more than its parse."""
    import ctypes

    with suppress(AttributeError):  # Another C library.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, LARGEST_KEPT)
        mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def collect_seldom() -> None:
    """For a command that reads files and exits. A 100 MB session is two million objects."""
    gc.set_threshold(2_000_000)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Parsed JSON has no cycles, and searching a long history for them doubles its cost."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
