"""Where the checks cannot stop a request, they run while the upstream works on it."""

import asyncio

import pytest

from tests import builders as b
from tests.harness import eventually
from tests.postgres import free_port
from tests.wire import raw_client, raw_upstream
from turnguard.server.checks import Checks

BROKEN = b.request(b.user("Hi"), b.assistant(b.call()), b.user("Never mind."))
RULES = ["tool-result-missing"]


class Gate:
    """Holds the checks of each request until it is opened."""

    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()


@pytest.fixture
def gate(monkeypatch):
    gate, judge = Gate(), Checks.of_request

    async def held(*arguments):
        gate.reached.set()
        await gate.opened.wait()
        return await judge(*arguments)

    monkeypatch.setattr(Checks, "of_request", held)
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


async def test_a_client_that_leaves_during_the_checks_keeps_its_findings(api, start_proxy, gate):
    api.will_answer(b.response("Fine."))
    proxy = await start_proxy(mode="log")
    posting = asyncio.create_task(proxy.post(BROKEN))
    await eventually(lambda: api.received)

    posting.cancel()

    async def has_left():
        return not await proxy.metric("turnguard_open_requests")

    await eventually(has_left)
    gate.opened.set()
    [record] = await eventually(lambda: proxy.records)
    assert (record["outcome"], [f["rule"] for f in record["findings"]]) == ("client_left", RULES)


async def test_a_late_check_holds_no_response_and_still_reaches_the_record(api, start_proxy, gate):
    turn = b.mixed_turn()
    api.will_answer(turn.response, b.response("Fine."))
    proxy = await start_proxy({"max_wait": 0.01}, mode="log")

    first, broken = await proxy.post(turn.request), await proxy.post(BROKEN)
    gate.opened.set()

    assert (broken.status, broken.rules) == (200, [])
    assert [f["rule"] for f in (await proxy.record(broken))["findings"]][:1] == RULES
    assert (await proxy.record(first))["open_calls"]
