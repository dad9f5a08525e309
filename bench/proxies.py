"""turnguard beside a bare relay and two peers, in one interleaved run: `make bench`."""

import argparse
import asyncio
import io
import itertools
import statistics
import time
import timeit
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import aiohttp
import orjson

from bench.processes import PEERS, Server, install_peers, peer_version
from bench.traffic import PATHS, AgentSession, Conversation

Times = tuple[float, float]
"""Seconds to the first byte of a response's body, and to the last."""

seeds = itertools.count()


@dataclass(frozen=True)
class Workload:
    name: str
    conversations: int
    turns: int
    shape: dict[str, Any] = field(default_factory=dict)
    skips_first_sight: bool = False
    kind: type[Conversation] = Conversation
    pause_seconds: float = 0


LONG = {"rounds": 90, "result_bytes": 3400, "tools": 30}
HUGE = {"rounds": 1000, "result_bytes": 3400, "tools": 30}
WORKLOADS = [
    Workload("4 KB", 200, 6),
    Workload("400 KB", 4, 20, LONG, skips_first_sight=True),
    Workload("4 MB", 1, 20, HUGE, skips_first_sight=True),
    Workload("4 MB, with an old error", 1, 20, HUGE | {"old_error": True}, True),
    Workload("4 MB, an old result cleared", 1, 20, HUGE | {"clears_results": True}, True),
    Workload("500 events, in a burst", 20, 6, {"stream": "burst"}),
    Workload("500 events, a write each", 10, 6, {"stream": "trickle"}),
    Workload("400 KB, first seen", 20, 1, LONG | {"rounds": 100}),
    Workload("4 MB, first seen", 4, 1, HUGE),
    Workload("4 KB, a tenth of a second apart", 3, 6, pause_seconds=0.1),
    Workload("A coding agent", 2, 40, {"rounds": 30, "tools": 25}, True, AgentSession),
    Workload("The same with 1,000 tools", 1, 20, {"rounds": 30, "tools": 1000}, True, AgentSession),
    Workload("400 KB, a sliding window", 2, 20, LONG | {"slides": True}, True),
    Workload("A new 300 KB screenshot a turn", 3, 10, {"screenshot_bytes": 300_000}),
    Workload("4 KB, on Vertex", 60, 6, {"form": "vertex"}),
    Workload("500 events, on Bedrock", 10, 6, {"form": "bedrock", "stream": "frames"}),
]
FIRST_EVENT = Workload("First event of a stream", 20, 6, {"stream": "short"})


async def send(
    http: aiohttp.ClientSession,
    server: Server,
    body: bytes | io.BytesIO,
    headers: dict[str, str],
    path: str = PATHS["anthropic"],
) -> Times:
    started = time.perf_counter()
    async with http.post(server.url + path, data=body, headers=headers) as answer:
        await answer.content.readany()
        first = time.perf_counter()
        await answer.read()
        assert answer.status == 200, f"{server.name} answered {answer.status}"
    return first - started, time.perf_counter() - started


class Run(NamedTuple):
    cpu: float
    """The seconds of one request."""
    on_loop: float
    times: list[Times]


async def run(http: aiohttp.ClientSession, server: Server, workload: Workload) -> Run:
    talks = [workload.kind(next(seeds), **workload.shape) for _ in range(workload.conversations)]
    if workload.skips_first_sight:
        for talk in talks:
            await send(http, server, *talk.next_request(), talk.path)
    before, loop_before, times = server.cpu_seconds(), server.loop_seconds(), []
    for talk, _ in itertools.product(talks, range(workload.turns)):
        times.append(await send(http, server, *talk.next_request(), talk.path))
        await asyncio.sleep(workload.pause_seconds)
    cpu, on_loop = server.cpu_seconds() - before, server.loop_seconds() - loop_before
    return Run(cpu / len(times), on_loop / len(times), times)


async def stall(http: aiohttp.ClientSession, server: Server) -> float:
    """The longest silence of a stream that ticks every millisecond, during a new 4 MB request."""
    body, headers = Conversation(next(seeds), **HUGE).next_request()
    ticking, ticking_headers = Conversation(next(seeds), stream="pings").next_request()
    arrivals = []

    async def listen(stream: aiohttp.ClientResponse) -> None:
        async for _ in stream.content.iter_any():
            arrivals.append(time.perf_counter())

    async with http.post(
        f"{server.url}/v1/messages", data=ticking, headers=ticking_headers
    ) as stream:
        listening = asyncio.create_task(listen(stream))
        await asyncio.sleep(0.02)
        # As a file, so that this client sends it in pieces and goes on listening.
        await send(http, server, io.BytesIO(body), headers)
        await asyncio.sleep(0.4)  # The archive's work counts too.
        listening.cancel()
    return max(later - earlier for earlier, later in itertools.pairwise(arrivals))


@dataclass
class Results:
    """`runs` go by workload and server."""

    names: list[str]
    runs: dict[tuple[str, str], list[Run]] = field(default_factory=lambda: defaultdict(list))
    stalls: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))

    def cpu_row(self, workload: Workload) -> list[str]:
        ours, *theirs = (self.runs[workload.name, name] for name in self.names)
        costs = ([1000 * each.cpu for each in runs] for runs in (ours, *theirs))
        # Round by round, since the machine's speed drifts.
        ratios = ([a.cpu / b.cpu for a, b in zip(ours, runs, strict=True)] for runs in theirs)
        columns = ([1000 * each.on_loop for each in ours], *costs, *ratios)
        return [f"{statistics.median(column):.2f}" for column in columns]

    def latency_row(self, workload: Workload) -> list[str]:
        def percentile(name: str, share: float) -> float:
            times = (pair for each in self.runs[workload.name, name] for pair in each.times)
            seconds = sorted(first if workload is FIRST_EVENT else last for first, last in times)
            return 1000 * seconds[int(share * (len(seconds) - 1))]

        def added(name: str, share: float) -> float:
            return percentile(name, share) - percentile("upstream", share)

        return [f"{added(name, 0.5):.2f} / {added(name, 0.99):.1f}" for name in self.names]


async def measure(
    upstream: Server, servers: list[Server], workloads: list[Workload], rounds: int
) -> Results:
    results = Results([server.name for server in servers])
    async with aiohttp.ClientSession() as http:
        for server in servers:
            await run(http, server, WORKLOADS[0])
        for _, workload, server in itertools.product(
            range(rounds), workloads, [upstream, *servers]
        ):
            results.runs[workload.name, server.name].append(await run(http, server, workload))
        # The peers would hold an endless stream's events back, or keep them all.
        for _, server in itertools.product(range(3 * rounds), servers[:2]):
            results.stalls[server.name].append(await stall(http, server))
    return results


def table(title: str, columns: list[str], rows: dict[str, list[str]]) -> None:
    print(f"\n| {title} | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(cells)} |")


def compare(
    upstream: Server, servers: list[Server], workloads: list[Workload], rounds: int
) -> None:
    time.sleep(1.5)
    idle = [server.megabytes for server in servers]
    results = asyncio.run(measure(upstream, servers, [*workloads, FIRST_EVENT], rounds))

    names = results.names
    ratios = [f"÷ {name}" for name in names[1:]]
    columns = ["on the loop", *names, *ratios]
    table("CPU per request, ms", columns, {w.name: results.cpu_row(w) for w in workloads})
    latencies = {w.name: results.latency_row(w) for w in (*workloads, FIRST_EVENT)}
    table("Added latency, ms: median / p99", names, latencies)
    footprint = {
        "Idle memory, MB": [f"{megabytes:.0f}" for megabytes in idle],
        "Memory after the run, MB": [f"{server.megabytes:.0f}" for server in servers],
        "Time to listen, s": [f"{server.seconds_to_listen:.2f}" for server in servers],
    }
    table("Footprint", names, footprint)
    huge, _ = Conversation(0, **HUGE).next_request()
    parse = statistics.median(timeit.repeat(lambda: orjson.loads(huge), number=1, repeat=15))
    print(f"\nParsing {len(huge) / 1e6:.1f} MB takes {1000 * parse:.1f} ms.")
    print("Its first sight silences a live stream for:")
    for name, silences in results.stalls.items():
        print(f"- {name}: {1000 * statistics.median(silences):.1f} ms (median of {len(silences)})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--only", default="", help="workloads whose name holds this")
    parser.add_argument("--mode", default="log", help="turnguard's")
    options = parser.parse_args()
    peers = [] if options.no_peers else list(PEERS)
    if peers:
        install_peers()
        print(", ".join(f"{name} {peer_version(name)}" for name in peers))
    with ExitStack() as stack:
        upstream = stack.enter_context(Server("upstream"))
        servers = [stack.enter_context(Server("turnguard", upstream.url, "--mode", options.mode))]
        servers += [stack.enter_context(Server(name, upstream.url)) for name in ("bare", *peers)]
        workloads = [workload for workload in WORKLOADS if options.only in workload.name]
        compare(upstream, servers, workloads, options.rounds)


if __name__ == "__main__":
    main()
