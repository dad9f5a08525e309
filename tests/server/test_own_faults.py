"""Troubles of the proxy's own that must cost nothing else."""

import asyncio
import os
import random
import sqlite3
import threading
from contextlib import closing
from time import sleep
from types import SimpleNamespace

import pytest
from aiohttp import web

from tests.builders import client_turn, response
from tests.harness import PATIENCE, eventually
from turnguard.base import batch_worker
from turnguard.server import recording
from turnguard.server.http.byte_budget import FREE_BYTES, Budget, Lease
from turnguard.store import archive_queue
from turnguard.store.archive import Entry
from turnguard.store.archive_queue import ArchiveQueue
from turnguard.store.database import FILE_NAME
from turnguard.store.filter import Filter
from turnguard.telemetry.faults import Trouble
from turnguard.telemetry.metrics import Metrics
from turnguard_rules.wire.body import MOST_VALUES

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


async def test_one_bad_record_leaves_the_rest_of_its_batch(api, proxy):
    api.will_answer(response("Four."))
    record = await proxy.stored(await proxy.post(REQUEST))
    trouble = Trouble(Metrics(), proxy.settings.redactor(b""))
    archive = ArchiveQueue(proxy.database, 1 << 30, trouble)

    for id, time in (("a", record["time"]), ("b", "no time"), ("c", record["time"])):
        archive.submit(Entry(record | {"id": id, "time": time}, None))
    archive.close(30)

    assert [id for id in "abc" if proxy.reader.get(id)] == ["a", "c"]


async def test_a_body_of_too_many_values_is_forwarded_and_said_to_be_unchecked(api, start_proxy):
    proxy = await start_proxy(strict=True)
    api.will_answer(web.Response())
    body = b'{"messages": [%b{}]}' % (b'{"x":1,"y":2},' * MOST_VALUES)

    answer = await proxy.post(body)

    assert (answer.action, api.received[0].data == body) == ("forwarded", True)
    assert (
        "more than 1,000,000 JSON values" in (await proxy.record(answer))["findings"][0]["message"]
    )
    assert (await proxy.health())["requests_not_checked"] == 1
    assert await proxy.metric("turnguard_dropped_total", what="check") == 1


async def test_records_that_wait_for_a_stalled_store_are_no_reason_to_slow_traffic(
    api, proxy, data_dir, monkeypatch
):
    api.will_answer(response("Four."))
    record = await proxy.stored(await proxy.post(REQUEST))
    archive = ArchiveQueue(
        proxy.database, 1 << 30, Trouble(Metrics(), proxy.settings.redactor(b""))
    )
    monkeypatch.setattr(batch_worker, "MOST_ITEMS", 1)
    now = 0
    monkeypatch.setattr(archive_queue, "time", SimpleNamespace(monotonic=lambda: now, sleep=sleep))

    with closing(sqlite3.connect(data_dir / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        archive.submit(Entry(record | {"id": "a"}, None))
        assert archive.is_hurried
        async with asyncio.timeout(PATIENCE):
            while archive.is_hurried:
                now += archive_queue.STALLED_SECONDS
                await asyncio.sleep(0.01)
        assert proxy.reader.get("a") is None
    assert await eventually(lambda: proxy.reader.get("a"))
    archive.close(PATIENCE)


@pytest.mark.parametrize("longest_pause", [PATIENCE, 0.01], ids=["in full", "up to the limit"])
async def test_a_new_request_makes_way_for_a_full_batch(api, proxy, monkeypatch, longest_pause):
    monkeypatch.setattr(batch_worker, "MOST_ITEMS", 1)
    monkeypatch.setattr(recording, "LONGEST_PAUSE_SECONDS", longest_pause)
    may_record = threading.Event()
    monkeypatch.setattr(Metrics, "count", lambda *_: may_record.wait(PATIENCE))
    api.otherwise = response("Four.")
    await proxy.post(REQUEST)

    second = asyncio.create_task(proxy.post(REQUEST))
    if longest_pause == PATIENCE:
        await asyncio.wait([second], timeout=0.1)
        assert len(api.received) == 1
        may_record.set()

    assert (await second).status == 200
    assert len(proxy.records) >= may_record.is_set()
    may_record.set()


async def test_a_tag_is_recorded_and_not_forwarded(api, proxy):
    api.will_answer(response("Four."))

    answer = await proxy.post(REQUEST, headers={"x-turnguard-tag": "checkout"})

    assert (await proxy.record(answer))["tag"] == "checkout"
    assert "x-turnguard-tag" not in api.received[0].headers
