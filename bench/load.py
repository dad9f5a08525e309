"""The proxy under load, on loopback: `python -m bench.load`. It exits with 1 if a claim fails."""

import asyncio
import itertools
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

import aiohttp
import orjson

from bench.processes import Server
from bench.traffic import HEADERS, Conversation
from bench.upstream import stream_of
from tests.postgres import Postgres
from turnguard.store.database import Database, store_url
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

STREAMS = 5000
REPLICA_CONVERSATIONS, REPLICA_TURNS = 50, 20
REQUESTS, CLIENTS, SAMPLES = 100_000, 8, 10
# The default cache would still be filling at the end of the run.
SMALL_CACHE = ("--cache-size", "16MB")
# Over the second half of the run.
MAX_GROWTH = 1.1


def stored(server: Server, store: str | None = None) -> Counter[str]:
    """How many exchanges have each link and action."""
    server.stop()
    with closing(Database(store_url(store, Path(server.folder)))) as database:
        records = Reader(database).every(Filter())
        return Counter(f"{record['link']} {record['action']}" for record in records)


async def post(
    http: aiohttp.ClientSession, server: Server, body: bytes, headers: dict[str, str]
) -> aiohttp.ClientResponse:
    async with http.post(f"{server.url}/v1/messages", data=body, headers=headers) as answer:
        await answer.read()
        return answer


async def concurrent_streams(http: aiohttp.ClientSession, upstream: Server) -> bool:
    talks = [Conversation(seed, stream="held") for seed in range(STREAMS)]
    with Server("turnguard", upstream.url) as proxy:

        async def open_stream(
            body: bytes, headers: dict[str, str]
        ) -> tuple[aiohttp.ClientResponse, bytes]:
            answer = await http.post(f"{proxy.url}/v1/messages", data=body, headers=headers)
            return answer, b"".join(stream_of(headers["x-turn"]))

        async def finish(
            talk: Conversation, answer: aiohttp.ClientResponse, expected: bytes
        ) -> bool:
            is_intact = await answer.read() == expected
            await post(http, proxy, *talk.next_request())
            return is_intact

        streams = await asyncio.gather(*(open_stream(*talk.next_request()) for talk in talks))
        megabytes = proxy.megabytes
        await http.post(f"{upstream.url}/release")
        ends = (finish(talk, *stream) for talk, stream in zip(talks, streams, strict=True))
        intact = sum(await asyncio.gather(*ends))
        counts = stored(proxy)
    print(f"{STREAMS} streams open at once, in {megabytes:.0f} MB: {intact} intact.")
    print(f"  Stored, with the follow-up that each sent at once: {dict(counts)}")
    return intact == STREAMS and counts == {"first forwarded": STREAMS, "exact forwarded": STREAMS}


async def alternating_replicas(http: aiohttp.ClientSession, upstream: Server) -> bool:
    async def converse(seed: int, replicas: tuple[Server, Server]) -> int:
        talk, caught = Conversation(seed), 0
        await post(http, replicas[1], *talk.next_request())
        for replica in itertools.islice(itertools.cycle(replicas), REPLICA_TURNS):
            body, headers = talk.next_request()
            # Only the turn that the other replica relayed can show that the tools changed.
            broken = orjson.dumps(orjson.loads(body) | {"tools": []})
            caught += (await post(http, replica, broken, headers)).status == 400
            assert (await post(http, replica, body, headers)).status == 200
        return caught

    with Postgres() as postgres:
        store = postgres.new_database()
        flags = ("--store", store, "--rule", "tools-changed=block")
        with (
            Server("turnguard", upstream.url, *flags) as a,
            Server("turnguard", upstream.url, *flags) as b,
        ):
            talks = (converse(seed, (a, b)) for seed in range(REPLICA_CONVERSATIONS))
            caught = sum(await asyncio.gather(*talks))
            a.stop()
            counts = stored(b, store)
    sent = REPLICA_CONVERSATIONS * REPLICA_TURNS
    print(f"Two replicas on PostgreSQL, taking alternate turns: {caught} of {sent} faults caught.")
    print(f"  Stored: {dict(counts)}")
    return caught == sent


async def flat_memory(http: aiohttp.ClientSession, upstream: Server) -> bool:
    seeds = itertools.count()

    async def client(proxy: Server, conversations: int) -> None:
        for seed in itertools.islice(seeds, conversations):
            talk = Conversation(seed, stream="short" if seed % 10 == 0 else None)
            for _ in range(5):
                body, headers = talk.next_request()
                # A new credential for each conversation, so that nothing may grow with them.
                key = {"authorization": f"{HEADERS['authorization']}-{seed}"}
                await post(http, proxy, body, headers | key)

    with Server("turnguard", upstream.url, *SMALL_CACHE) as proxy:
        started, samples = time.perf_counter(), []
        for _ in range(SAMPLES):
            share = REQUESTS // SAMPLES // CLIENTS // 5
            await asyncio.gather(*(client(proxy, share) for _ in range(CLIENTS)))
            samples.append(proxy.megabytes)
        rate, counts = REQUESTS / (time.perf_counter() - started), stored(proxy)
    print(f"{REQUESTS:,} requests at {rate:.0f} a second. MB after each tenth:")
    print(f"  {', '.join(f'{sample:.0f}' for sample in samples)}\n  Stored: {dict(counts)}")
    return samples[-1] <= samples[SAMPLES // 2 - 1] * MAX_GROWTH and counts.total() == REQUESTS


async def main() -> bool:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        with Server("upstream") as upstream:
            claims = (concurrent_streams, alternating_replicas, flat_memory)
            return all([await claim(http, upstream) for claim in claims])


if __name__ == "__main__":
    raise SystemExit(0 if asyncio.run(main()) else 1)
