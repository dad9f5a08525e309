"""Troubles of the proxy's own that must cost nothing else."""

import os
import random

from aiohttp import web

from tests.builders import client_turn, response
from turnguard.server.http.byte_budget import FREE_BYTES, Budget, Lease
from turnguard.store.filter import Filter
from turnguard_rules.wire.body import MAX_VALUES

REQUEST = client_turn().request


async def test_a_data_folder_whose_name_is_not_utf_8_is_logged(api, serve, tmp_path):
    api.otherwise = response("Four.")
    proxy = await serve("--data-dir", tmp_path / os.fsdecode(b"caf\xe9"))

    answer = await proxy.post(REQUEST)
    await proxy.stop()

    assert [line["id"] for line in proxy.logged("exchange")] == [answer.id]


def test_a_thread_that_outlives_its_client_takes_nothing_from_the_budget():
    budget = Budget(100)
    with Lease(budget) as lease:
        assert lease.covers(FREE_BYTES + 60)
        assert not Lease(budget).covers(FREE_BYTES + 60)

    assert not lease.covers(FREE_BYTES + 80)
    assert budget.left == 100


async def test_seeding_the_process_loses_no_record(api, proxy):
    api.otherwise = response("Four.")
    for _ in range(3):
        random.seed(1)
        await proxy.post(REQUEST)
    await proxy.stop()

    assert len(list(proxy.reader.every(Filter()))) == 3


async def test_a_body_of_too_many_values_is_forwarded_and_said_to_be_unchecked(api, start_proxy):
    proxy = await start_proxy(strict=True)
    api.will_answer(web.Response())
    body = b'{"messages": [%b{}]}' % (b'{"x":1,"y":2},' * MAX_VALUES)

    answer = await proxy.post(body)

    assert (answer.action, api.received[0].data == body) == ("forwarded", True)
    assert (
        "more than 1,000,000 JSON values" in (await proxy.record(answer))["findings"][0]["message"]
    )
    assert (await proxy.health())["requests_not_checked"] == 1
    assert await proxy.metric("turnguard_dropped_total", what="check") == 1


async def test_a_tag_and_a_release_are_recorded_and_not_forwarded(api, proxy):
    api.will_answer(response("Four."))

    answer = await proxy.post(
        REQUEST, headers={"x-turnguard-tag": "checkout", "x-turnguard-release": "7"}
    )

    record = await proxy.record(answer)
    assert (record["tag"], record["release"]) == ("checkout", "7")
    assert not [name for name in api.received[0].headers if "turnguard" in name.lower()]
