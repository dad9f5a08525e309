"""Runs a fake API on a thread of its own, for code that has no event loop."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager
from typing import TypeVar

from turnguard.testing.api import ScriptedAPI, Step

API = TypeVar("API", bound=ScriptedAPI)


@contextmanager
def in_background(api: API) -> Iterator[API]:
    stack, loop = AsyncExitStack(), asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        asyncio.run_coroutine_threadsafe(stack.enter_async_context(api.running()), loop).result()
        yield api
    finally:
        asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


def scripted_api(*steps: Step) -> AbstractContextManager[ScriptedAPI]:
    api = ScriptedAPI()
    api.will_answer(*steps)
    return in_background(api)
