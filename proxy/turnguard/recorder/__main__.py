"""The proxy starts this with the number of a socket, and it ends when that is closed."""

import gc
import os
import signal
import socket
import sys
from contextlib import suppress

from turnguard.base.process import GC_THRESHOLD
from turnguard.recorder.process import record

# Records can wait a moment, and traffic cannot. Any lower, and a busy host would starve it.
NICENESS = 5

# A service manager signals every process at once, but the proxy still has records to hand over.
for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
    signal.signal(number, signal.SIG_IGN)
os.nice(NICENESS)
if sys.platform == "linux":
    # Otherwise its threads would preempt the proxy whenever one of them wakes.
    with suppress(OSError):
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
gc.freeze()
gc.set_threshold(GC_THRESHOLD)
record(socket.socket(fileno=int(sys.argv[1])))
# A plain exit would wait for a thread that is stuck in a hung store.
os._exit(0)
