"""The CPU time that `Guard`, the plugin and the mock add: `python -m bench.testing`."""

import asyncio
import io
import statistics
import time
from collections.abc import Iterator

import aiohttp
import anthropic
import httpx2
import orjson
import pytest

from bench.traffic import HEADERS, Conversation, reply
from turnguard.config.settings import Settings
from turnguard.middleware import Guard
from turnguard.testing.background import in_background
from turnguard.testing.mock.server import MockAPI
from turnguard.testing.plugin.checks import CheckPlugin
from turnguard.testing.plugin.interception import intercept

ROUNDS, FOLLOW_UPS = 4, 8
SIZES = {
    "4 KB": {},
    "400 KB": {"rounds": 90, "result_bytes": 3_400, "tools": 30},
    "1.2 MB": {"rounds": 300, "result_bytes": 3_400, "tools": 30},
    "4 MB": {"rounds": 1_000, "result_bytes": 3_400, "tools": 30},
}


def requests(size: dict[str, int]) -> Iterator[tuple[bytes, str]]:
    """Each body with its turn's name. The first only warms up."""
    conversation = Conversation(0, **size)
    for _ in range(1 + FOLLOW_UPS):
        body, headers = conversation.next_request()
        yield body, headers["x-turn"]


def through_the_sdk(size: dict[str, int], *middleware: Guard) -> Iterator[float]:
    def answer(request: httpx2.Request) -> httpx2.Response:
        return httpx2.Response(200, json=reply(request.headers["x-turn"]))

    client = anthropic.Anthropic(
        api_key="benchmark",
        base_url="http://127.0.0.1",
        http_client=httpx2.Client(transport=httpx2.MockTransport(answer)),
        middleware=middleware,
    )
    for body, turn in requests(size):
        fields, started = orjson.loads(body), time.process_time()
        client.messages.create(**fields, extra_headers={"x-turn": turn})
        yield time.process_time() - started


def under_the_plugin(size: dict[str, int]) -> Iterator[float]:
    checks, each = CheckPlugin(Settings(mode="block")), through_the_sdk(size)
    for _ in range(1 + FOLLOW_UPS):
        with pytest.MonkeyPatch.context() as patch:
            intercept(patch, checks.watcher)
            seconds = next(each)
        yield seconds


async def on_the_mock(size: dict[str, int]) -> list[float]:
    def others_time() -> float:
        return time.process_time() - time.thread_time()

    seconds = []
    with in_background(MockAPI()) as mock:
        async with aiohttp.ClientSession(mock.url, headers=HEADERS) as http:
            for body, _ in requests(size):
                started = others_time()
                async with http.post("/v1/messages", data=io.BytesIO(body)) as response:
                    response.raise_for_status()
                    await response.read()
                seconds.append(others_time() - started)
    return seconds


if __name__ == "__main__":
    print(f"{'ms':8}", *(f"{title:>8}" for title in ("SDK", "+ Guard", "+ plugin", "mock")))
    for name, size in SIZES.items():
        turns, mock = [], []
        for _ in range(ROUNDS):
            # By turns, since the machine's speed drifts.
            ways = through_the_sdk(size), through_the_sdk(size, Guard("block"))
            turns += list(zip(*ways, under_the_plugin(size), strict=True))[1:]
            mock += asyncio.run(on_the_mock(size))[1:]
        columns = *zip(*turns, strict=True), mock
        print(f"{name:8}", *(f"{1000 * statistics.median(s):8.1f}" for s in columns))
