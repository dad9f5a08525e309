"""The recorder is a process of its own, and whatever happens to it, traffic flows."""

import asyncio
import signal
from contextlib import closing

import orjson
import psutil
import psycopg
import pytest
from structlog.testing import capture_logs

from tests import builders as b
from tests.harness import eventually, json_lines, launch_thread
from tests.postgres import Postgres, free_port, frozen, stopped
from tests.redaction.made_up import noise
from turnguard.config.settings import Settings
from turnguard.store.database import Database

HELLO = b.request(b.user("Hello"))
BROKEN = b.request(b.user("Hi"), b.assistant(b.call()), b.user("Never mind."))
SHARED = {"TURNGUARD_SECRET": "shared"}


def says(proxy, **wanted):
    async def probe():
        return wanted.items() <= (await proxy.health()).items()

    return eventually(probe)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def stored(cli, *flags):
    return json_lines(cli("log", "--all", "--json", *flags).stdout)


def megabytes(proxy):
    processes = psutil.Process(proxy.process.pid), proxy.recorder
    return sum(process.memory_info().rss for process in processes) >> 20


class Agent:
    def __init__(self, name, history_bytes=100):
        self.name, self.messages = name, [b.user(f"{name} " + "lamp " * (history_bytes // 5))]

    async def turn(self, api, proxy):
        id = f"toolu_{self.name}_{len(self.messages)}"
        api.otherwise = b.response(b.call(id), id=f"msg_{id}")
        answer = await proxy.post(b.request(*self.messages))
        self.messages += [b.assistant(b.call(id)), b.user(b.result(id))]
        api.received.clear()
        return answer


async def test_a_killed_recorder_is_replaced_and_later_exchanges_are_stored_whole(api, serve, cli):
    proxy, agent = await serve("--mode", "block"), Agent("a")
    await agent.turn(api, proxy)
    await eventually(lambda: stored(cli))

    proxy.recorder.kill()
    await eventually(lambda: proxy.logged("recorder_ended"))
    during = await proxy.post(BROKEN)
    await says(proxy, recorder="ok", status="degraded")
    after = await agent.turn(api, proxy)
    await proxy.stop()

    assert during.action == "blocked"
    assert [record["id"] for record in stored(cli)][1:] == [during.id, after.id]
    shown = orjson.loads(cli("show", "--json", after.id).stdout)
    assert shown["request"]["body"]["messages"] == agent.messages[:3]


async def test_a_hung_recorder_holds_up_neither_traffic_nor_a_scrape(api, serve, cli):
    proxy, api.otherwise = await serve(), b.response("Hi")
    proxy.recorder.suspend()

    first = await proxy.post(b.request(b.user("lamp " * 1_000_000)))
    scraping = asyncio.create_task(proxy.metric("turnguard_open_requests"))
    second = await proxy.post(HELLO)

    assert (first.status, second.status, await scraping) == (200, 200, 0)
    await says(proxy, recorder="stalled", status="degraded")
    proxy.recorder.resume()
    await says(proxy, recorder="ok", status="ok")
    await proxy.stop()
    assert [record["id"] for record in stored(cli)] == [first.id, second.id]


async def test_a_recorder_that_dies_during_the_stop_is_replaced_once_more(api, serve, cli):
    proxy, api.otherwise = await serve(), b.response("Hi")
    (recorder := proxy.recorder).suspend()
    answer = await proxy.post(HELLO)

    proxy.process.terminate()
    await eventually(lambda: proxy.logged("stopping"))
    await asyncio.sleep(1)
    recorder.kill()

    assert await proxy.wait() == 0
    assert [record["id"] for record in stored(cli)] == [answer.id]


async def test_a_recorder_that_cannot_start_is_said_and_loses_no_record(api, start_proxy):
    is_mended, api.otherwise = False, b.response("Hi")

    def launch(pipe):
        if is_mended:
            return launch_thread(pipe)
        pipe.close()
        return lambda: None

    with capture_logs() as logs:
        proxy = await start_proxy({"launch": launch})
        answers = [await proxy.post(body) for body in (HELLO, BROKEN)]
        await eventually(lambda: any(log["event"] == "recorder_cannot_start" for log in logs))
    assert (await proxy.health())["recorder"] == "restarting"
    is_mended = True

    assert [(await proxy.stored(answer))["status"] for answer in answers] == [200, 400]
    assert (await proxy.health())["records_lost"] == 0


async def test_a_locked_table_of_turns_holds_up_neither_traffic_nor_records(api, serve, cli):
    with Postgres() as server:
        flags = ("--store", url := server.new_database())
        proxy, agent = await serve(*flags, env=SHARED), Agent("a")
        await agent.turn(api, proxy)
        await eventually(lambda: stored(cli, *flags))

        with psycopg.connect(url) as connection:
            connection.execute("LOCK TABLE turns IN ACCESS EXCLUSIVE MODE")
            assert {(await agent.turn(api, proxy)).status for _ in range(8)} == {200}
            await eventually(lambda: len(proxy.logged("exchange")) == 9)
            await says(proxy, status="degraded")
        await says(proxy, store="ok")
        await agent.turn(api, proxy)
        await proxy.stop()

        records = stored(cli, *flags)
        assert (len(records), len({record["conversation"] for record in records})) == (10, 1)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
async def test_the_recorder_stores_what_it_has_and_ends_with_the_proxy(api, serve, cli, number):
    proxy, api.otherwise = await serve(), b.response("Hi")
    recorder, answer = proxy.recorder, await proxy.post(HELLO)
    await eventually(lambda: proxy.logged("exchange"))

    await proxy.stop(number)

    await eventually(lambda: is_gone(recorder))
    assert [record["id"] for record in stored(cli)] == [answer.id]


async def test_under_a_frozen_store_memory_levels_off_and_the_loss_is_said(api, serve, cli):
    with Postgres() as server:
        flags = ("--store", server.new_database())
        proxy, agent = await serve(*flags, env=SHARED), Agent("a", history_bytes=2_000_000)
        await agent.turn(api, proxy)
        await eventually(lambda: stored(cli, *flags))

        with frozen(server):
            sizes = []
            for _ in range(150):
                await agent.turn(api, proxy)
                sizes.append(megabytes(proxy))
            await eventually(lambda: len(proxy.logged("exchange")) == 151)
            assert await proxy.metric("turnguard_requests_total") == 151
            await proxy.stop()

        assert sizes[-1] - sizes[30] < 40
        assert [event["count"] for event in proxy.logged("records_lost")] == [150]
        report = orjson.loads(cli("report", "--json", *flags).stdout)
        assert (report["complete"], report["safe_to_block"]) == (False, None)


async def test_an_outage_of_the_store_splits_no_conversation(api, serve, cli):
    with Postgres() as server:
        flags = ("--store", server.new_database())
        replicas = [await serve(*flags, env=SHARED) for _ in range(2)]
        agents = [Agent(f"a{number}") for number in range(4)]

        async def take_turns(count):
            for number in range(count):
                for agent in agents:
                    await agent.turn(api, replicas[number % 2])

        await take_turns(2)
        with stopped(server):
            await take_turns(6)
        await take_turns(4)
        for replica in replicas:
            await replica.stop()

        records = stored(cli, *flags)
        assert (len(records), len({record["conversation"] for record in records})) == (48, 4)


async def test_requests_that_meet_no_upstream_are_not_kept_in_memory(serve):
    proxy = await serve("--upstream", f"http://127.0.0.1:{free_port()}")
    body, sizes = orjson.dumps(b.request(b.user("lamp " * 1_000_000))), []

    for _ in range(80):
        assert (await proxy.post(body)).status == 502
        sizes.append(megabytes(proxy))

    assert max(sizes) - sizes[5] < 100


async def test_a_small_cap_keeps_every_flagged_record_and_exact_counts(
    api, serve, cli, store, data_dir
):
    flags, cap = ("--store", store["store"]) if store else (), 4_000_000
    proxy, flagged = await serve("--max-size", cap, *flags, env=SHARED), []
    api.otherwise = b.response("Fine.")

    for number in range(200):
        words = " ".join(noise(7, seed=f"{number} {n}").lower() for n in range(4000))
        await proxy.post(b.request(b.user(words)))
        if number % 10 == 0:
            flagged.append((await proxy.post(BROKEN | {"system": words})).id)
    await eventually(lambda: proxy.logged("pruned"))
    history = (await proxy.health())["history_since"]
    await proxy.stop()

    report = orjson.loads(cli("report", "--json", *flags).stdout)
    assert (report["requests"], report["safe_to_block"]) == (220, False)
    assert [record["id"] for record in report["contradicted"]] == flagged
    assert history["counts"]
    with closing(Database.of(Settings(data_dir=data_dir, **store))) as database:
        assert database.size() < 1.25 * cap
