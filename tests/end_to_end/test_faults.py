"""A real `turnguard serve`, with things going wrong around it."""

import asyncio
import gzip
import re
import resource
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager

import aiohttp
import psutil
import psycopg
import pytest
from aiohttp import web

from tests.builders import events, mixed_turn, request, response, server_result, sse, user
from tests.harness import PATIENCE, eventually, json_lines
from tests.postgres import Postgres, frozen, stopped
from tests.redaction.made_up import noise
from tests.wire import EVENT_STREAM, raw_client, streamed
from turnguard.store.database import FILE_NAME
from turnguard.telemetry.logs import MAX_WAITING

TURN = mixed_turn()
NEEDS_THE_PRIOR = TURN.reply(tools=TURN.request["tools"][:1])
BROKEN_IN_ITSELF = TURN.reply("Never mind.")
HELLO = request(user("Hello"))


async def assert_survives(api, proxy, cli, fault, *store_flags):
    api.otherwise = response("Hi")
    await proxy.post(HELLO)
    with fault:
        during = [await proxy.post(request(user(noise(9000, seed=n)))) for n in range(3)]
        assert [answer.status for answer in during] == [200] * 3
        assert (await proxy.post(BROKEN_IN_ITSELF)).action == "blocked"
        assert (await proxy.health())["store"] == "failing"
        assert await proxy.metric("turnguard_store_failures_total") > 0

    async def is_healthy():
        return (await proxy.health())["status"] == "ok"

    await eventually(is_healthy)
    api.will_answer(TURN.response)
    await proxy.post(TURN.request)
    assert (await proxy.post(NEEDS_THE_PRIOR)).rules == ["tools-changed"]
    assert await proxy.stop() == 0
    assert (len(proxy.logged("store_failing")), len(proxy.logged("store_recovered"))) == (1, 1)
    stored = {
        record["id"] for record in json_lines(cli("log", "--all", "--json", *store_flags).stdout)
    }
    assert stored >= {answer.id for answer in during}


async def test_a_locked_store(api, serve, cli, data_dir):
    @contextmanager
    def locked():
        with closing(sqlite3.connect(data_dir / FILE_NAME)) as other:
            other.execute("BEGIN EXCLUSIVE")
            yield

    await assert_survives(api, await serve("--mode", "block"), cli, locked())


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
async def test_a_store_that_cannot_grow(api, serve, cli):
    proxy = await serve("--mode", "block")

    @contextmanager
    def full():
        before = resource.getrlimit(resource.RLIMIT_FSIZE)
        for limit in ((1, before[1]), before):
            for pid in (proxy.process.pid, proxy.recorder.pid):
                resource.prlimit(pid, resource.RLIMIT_FSIZE, limit)
            if limit is not before:
                yield

    await assert_survives(api, proxy, cli, full())


@pytest.mark.parametrize("fault", [stopped, frozen])
async def test_a_postgres_that_is_down_or_slow(api, serve, cli, fault):
    with Postgres() as server:
        flags = ("--store", server.new_database())
        proxy = await serve("--mode", "block", *flags, env={"TURNGUARD_SECRET": "shared"})
        await assert_survives(api, proxy, cli, fault(server), *flags)


async def test_a_postgres_that_is_down_at_the_start(api, serve, cli):
    with Postgres() as server:
        flags = ("--store", server.new_database())
        with stopped(server):
            proxy = await serve("--mode", "block", *flags, env={"TURNGUARD_SECRET": "shared"})
            answer = await proxy.post(BROKEN_IN_ITSELF)

        assert await eventually(lambda: answer.id in cli("log", "--json", *flags).stdout)


async def test_records_beyond_the_queue_lose_their_bodies_first(api, serve, cli, data_dir):
    proxy, api.otherwise = await serve(), response("Hi")
    words = " ".join(re.findall("....", noise(2 << 20).lower()))

    with closing(sqlite3.connect(data_dir / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        answers = []
        while not await proxy.metric("turnguard_dropped_total", what="body"):
            answers.append(await proxy.post(request(user(f"{len(answers)} {words}"))))
    # A stop gives the store only a few seconds, which a slow machine would need for this much.
    with closing(sqlite3.connect(data_dir / FILE_NAME, PATIENCE)) as reading:
        count = "SELECT count(*) FROM exchanges"
        await eventually(lambda: reading.execute(count).fetchone() == (len(answers),))
    await proxy.stop()

    assert {event["what"] for event in proxy.logged("dropping")} == {"body"}
    stored = json_lines(cli("log", "--all", "--json").stdout)
    assert [record["id"] for record in stored] == [answer.id for answer in answers]
    assert [record.get("contents_lost") for record in (stored[0], stored[-1])] == [None, "dropped"]


async def test_a_blocked_stdout(serve):
    proxy = await serve("--mode", "block")
    proxy.reading.clear()

    for _ in range(MAX_WAITING // 50 + 20):
        answers = await asyncio.gather(*(proxy.post(request()) for _ in range(50)))
        assert {answer.action for answer in answers} == {"blocked"}

    dropped = await proxy.metric("turnguard_dropped_total", what="log_line")
    proxy.reading.set()
    [said] = await eventually(lambda: proxy.logged("log_lines_dropped"))
    assert said["count"] == dropped > 0


async def test_a_killed_proxy_leaves_a_store_that_opens_with_its_turns(api, serve):
    first = await serve("--mode", "block")
    api.will_answer(TURN.response)
    await first.post(TURN.request)
    await first.stop(signal.SIGKILL)

    second = await serve("--mode", "block")

    assert (await second.post(NEEDS_THE_PRIOR)).rules == ["tools-changed"]


async def test_sigterm_lets_a_stream_finish_and_stores_its_record(api, serve, http, cli):
    proxy, go_on, whole = await serve(), asyncio.Event(), sse(events(response("Hi")))
    api.will_answer(streamed(whole[:50], go_on, whole[50:]))

    async with http.post(f"{proxy.url}/v1/messages", json=HELLO) as answer:
        proxy.process.terminate()
        await eventually(lambda: proxy.logged("stopping"))
        go_on.set()
        assert await answer.read() == whole

    assert (await proxy.wait(), proxy.stderr) == (0, "")
    assert [r["stop_reason"] for r in json_lines(cli("log", "--all", "--json").stdout)] == [
        "end_turn"
    ]


async def test_a_stream_that_outlasts_the_grace_is_broken_off_and_recorded(api, serve, http, cli):
    proxy = await serve("--grace", "200ms")
    api.will_answer(streamed(b": hello\n\n", asyncio.Event()))

    async with http.post(f"{proxy.url}/v1/messages", json=HELLO) as answer:
        proxy.process.terminate()
        with pytest.raises(aiohttp.ClientPayloadError):
            await answer.read()

    assert await proxy.wait() == 0
    assert "stopped" in json_lines(cli("log", "--all", "--json").stdout)[0]["failure"]


def peak_megabytes(proxy):
    status = psutil.Process(proxy.process.pid)
    with open(f"/proc/{status.pid}/status") as lines:  # noqa: PTH123
        return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) >> 10


needs_proc = pytest.mark.skipif(not psutil.LINUX, reason="reads peak memory from /proc")
DELTA = sse(
    [
        {
            "type": "content_block_delta",
            "index": 0,
            "delta": {"type": "text_delta", "text": "x" * 999},
        }
    ]
)
OPENING = sse(list(events(response("Hi")))[:2])


@needs_proc
@pytest.mark.parametrize("filler", [DELTA * 1000, b"x" * (1 << 20)], ids=["deltas", "one line"])
async def test_an_endless_stream_is_relayed_in_bounded_memory(api, serve, http, filler):
    proxy = await serve()
    api.will_answer(streamed(OPENING, *[filler] * 400))

    async with http.post(f"{proxy.url}/v1/messages", json=HELLO) as answer:
        size = sum([len(chunk) async for chunk in answer.content.iter_any()])

    assert size == len(OPENING) + 400 * len(filler)
    assert peak_megabytes(proxy) < 200


@needs_proc
async def test_a_client_that_does_not_read_holds_back_the_upstream(api, serve):
    proxy, held_back = await serve(), asyncio.Event()

    async def endless(request):
        response = web.StreamResponse(headers=EVENT_STREAM)
        await response.prepare(request)
        for _ in range(400):
            try:
                await asyncio.wait_for(response.write(bytes(1 << 20)), 1)
            except TimeoutError:
                break
        held_back.set()
        await asyncio.Event().wait()

    api.will_answer(endless)
    async with raw_client(proxy.url, b"GET /v1/files/f/content HTTP/1.1\r\nHost: p\r\n\r\n"):
        await held_back.wait()
        assert peak_megabytes(proxy) < 120


@needs_proc
async def test_uploads_and_compression_bombs_take_bounded_memory(api, serve, http):
    proxy, bomb = await serve(), gzip.compress(bytes(1 << 20)) * 4000
    api.will_answer(web.Response(), web.Response(body=bomb, headers={"content-encoding": "gzip"}))

    await proxy.post(bytes(300 << 20), "/v1/files")
    assert (await proxy.post(HELLO)).data == bomb
    assert peak_megabytes(proxy) < 140

    api.otherwise = response(server_result())
    await asyncio.gather(
        *(proxy.post(bomb, headers={"content-encoding": "gzip"}) for _ in range(12))
    )
    assert peak_megabytes(proxy) < 1000


async def test_sigterm_lets_an_upload_finish(api, serve, http):
    proxy = await serve()
    api.will_answer(response("Hi"))

    async def upload():
        yield b'{"messages": '
        await eventually(lambda: proxy.metric("turnguard_open_requests"))
        proxy.process.terminate()
        await eventually(lambda: proxy.logged("stopping"))
        yield b'[{"role": "user", "content": "Hi"}]}'

    async with http.post(f"{proxy.url}/v1/messages", data=upload()) as answer:
        assert (answer.status, answer.headers["connection"]) == (200, "close")
    assert await proxy.wait() == 0


async def test_a_store_that_is_wiped_is_begun_again(api, serve, cli, data_dir, store):
    flags = ("--store", store["store"]) if store else ()
    proxy = await serve("--mode", "block", *flags, env={"TURNGUARD_SECRET": "shared"})
    api.otherwise = TURN.response
    before = await proxy.post(TURN.request)
    await eventually(lambda: before.id in cli("log", "--all", "--json", *flags).stdout)

    if store:
        with psycopg.connect(store["store"]) as connection:
            connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    else:
        shutil.rmtree(data_dir)
        await eventually(lambda: proxy.logged("store_replaced"))

    async def caught():
        await proxy.post(TURN.request)
        answer = await proxy.post(NEEDS_THE_PRIOR)
        return answer if answer.rules == ["tools-changed"] else None

    after = await eventually(caught)
    await proxy.stop()
    assert after.id in cli("log", "--json", *flags).stdout
