"""Where the checks cannot stop a request, they run while the upstream works on it."""

import asyncio
import gc
import weakref

import pytest

from tests import builders as b
from tests.harness import eventually
from tests.postgres import free_port
from tests.wire import raw_client, raw_upstream
from turnguard.server import recording
from turnguard.server.checking import Checking

BROKEN = b.request(b.user("Hi"), b.assistant(b.call()), b.user("Never mind."))
RULES = ["tool-result-missing"]


class Gate:
    """Holds the checks of each request until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()


@pytest.fixture
def gate(monkeypatch):
    gate, judge = Gate(), Checking.judge

    async def held(*arguments):
        gate.reached.set()
        await gate.opened.wait()
        return await judge(*arguments)

    monkeypatch.setattr(Checking, "judge", held)
    return gate


async def test_log_mode_sends_first_and_still_names_the_findings(api, start_proxy, gate):
    api.will_answer(b.response("Fine."))
    proxy = await start_proxy(mode="log")

    posting = asyncio.create_task(proxy.post(BROKEN))
    await eventually(lambda: api.received)
    gate.opened.set()

    assert (await posting).rules == RULES


@pytest.mark.parametrize(
    "settings",
    [
        {"mode": "block"},
        {"mode": "repair"},
        {"mode": "log", "rule": "sibling-text=block"},
        {"mode": "log", "redact_upstream": True},
    ],
)
async def test_nothing_is_sent_before_checks_that_may_stop_it(api, start_proxy, gate, settings):
    api.will_answer(b.response("Fine."))
    proxy = await start_proxy(**settings)

    posting = asyncio.create_task(proxy.post(b.request(b.user("Hi"))))
    await gate.reached.wait()
    await proxy.health()
    sent_early = list(api.received)
    gate.opened.set()

    assert (sent_early, (await posting).status) == ([], 200)


async def test_a_request_that_meets_no_upstream_is_still_checked(start_proxy):
    proxy = await start_proxy(mode="log", upstream=f"http://127.0.0.1:{free_port()}")

    answer = await proxy.post(BROKEN | {"system": "x" * 200_000})

    assert (answer.status, answer.rules) == (502, RULES)


async def test_what_came_before_a_break_is_relayed_after_slow_checks(start_proxy, gate):
    has_broken = asyncio.Event()

    async def breaking(_, reader, writer):
        await reader.readexactly(2)
        writer.write(b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n5\r\nearly\r\n")
        writer.write_eof()
        await reader.read()
        has_broken.set()

    async with raw_upstream(breaking) as url:
        proxy = await start_proxy(mode="log", upstream=url)
        sent = b"POST /v1/messages HTTP/1.1\r\nHost: proxy\r\nContent-Length: 2\r\n\r\n{}"
        async with raw_client(proxy.url, sent) as (reader, _):
            await has_broken.wait()
            gate.opened.set()

            assert (await reader.read()).endswith(b"\r\n\r\n5\r\nearly\r\n")


async def test_a_client_that_leaves_during_the_checks_is_recorded(api, start_proxy, gate):
    api.will_answer(b.response("Fine."))
    proxy = await start_proxy(mode="log")
    posting = asyncio.create_task(proxy.post(BROKEN))
    await eventually(lambda: api.received)

    posting.cancel()

    assert [r["outcome"] for r in await eventually(lambda: proxy.records)] == ["client_left"]


async def test_failed_requests_do_not_wait_for_the_collector(start_proxy, monkeypatch):
    monkeypatch.setattr(recording, "MOST_BROKEN_BYTES", 0)
    proxy = await start_proxy(mode="log", upstream=f"http://127.0.0.1:{free_port()}")
    gc.disable()
    try:
        cycle = Gate()
        cycle.itself, is_alive = cycle, weakref.ref(cycle)
        del cycle

        await proxy.post(BROKEN)

        assert await eventually(lambda: is_alive() is None)
    finally:
        gc.enable()
