"""Finds the lines of the user's own code that are sending a request."""

import asyncio
import contextlib
import inspect
import sys
import sysconfig
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from traceback import FrameSummary, walk_stack
from types import FrameType

from turnguard.testing.plugin.interception import HTTP_LIBRARIES

# Enough for the test, the loop and a few helpers between them.
MAX_LINES = 5

_LIBRARIES = {"anthropic", "contextlib", "turnguard", *HTTP_LIBRARIES}
_INSTALLED = {"site-packages", "dist-packages"}


def sending_lines(test_thread: int) -> list[FrameSummary]:
    """Returns the frames, outermost first. The last is the SDK's caller, even in a library."""
    stack = _stack(inspect.currentframe())
    caller = next((f for f in stack if not _is_library(f)), None)
    # A framework may send from a task or a thread of its own, while the user's code waits.
    in_task = list(takewhile(lambda f: f.f_globals.get("__name__") != "asyncio.events", stack))
    places = (in_task, *_waiting_tasks(), stack, _stack(sys._current_frames().get(test_thread)))
    own = next(filter(None, ([*filter(_is_user_code, place)] for place in places)), [])
    frames = list(dict.fromkeys(filter(None, [caller, *own])))[:MAX_LINES]
    return [FrameSummary(f.f_code.co_filename, f.f_lineno, f.f_code.co_name) for f in frames[::-1]]


def _stack(innermost: FrameType | None) -> list[FrameType]:
    """Returns the frames from the innermost up to pytest's own."""
    frames = (frame for frame, _ in walk_stack(innermost)) if innermost else ()
    return list(takewhile(lambda f: f.f_globals.get("__package__") != "pluggy", frames))


def _waiting_tasks() -> Iterator[list[FrameType]]:
    with contextlib.suppress(RuntimeError):  # No loop runs in this thread.
        for task in asyncio.all_tasks():
            frames: list[FrameType] = []
            step: object = task.get_coro()
            while frame := getattr(step, "cr_frame", None):
                frames.insert(0, frame)
                step = getattr(step, "cr_await", None)
            yield frames


def _is_user_code(frame: FrameType) -> bool:
    name = frame.f_code.co_filename
    is_installed = name.startswith("<") or not _INSTALLED.isdisjoint(Path(name).parts)
    is_standard = Path(name).is_relative_to(sysconfig.get_path("stdlib"))
    return not (is_installed or is_standard or _is_library(frame))


def _is_library(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _LIBRARIES
