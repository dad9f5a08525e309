"""Settings of the interpreter and the OS that suit a process full of live streams."""

import gc
import resource
import sys
from contextlib import suppress

OPEN_FILES = 65_536


def tune_process() -> None:
    """Call once everything is loaded."""
    # Each stream takes two sockets, and the usual soft limit is 1,024 files.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, OPEN_FILES)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # By default a busy thread keeps the event loop waiting 5 ms at a time.
    sys.setswitchinterval(0.0005)
    # Parsed JSON has no cycles, yet every 700 new objects would start a search for them.
    gc.freeze()
    gc.set_threshold(20_000)
