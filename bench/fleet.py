"""Many long conversations that take turns, through each proxy: `python -m bench.fleet`."""

import argparse
import asyncio
import itertools
import random
import statistics
import time
from collections import defaultdict
from contextlib import ExitStack
from typing import NamedTuple

import aiohttp

from bench.processes import Server, install_peers, peer_version
from bench.proxies import send, table
from bench.traffic import Conversation
from tests.postgres import Postgres

MAX_PAUSE_SECONDS = 2
# The recorder rests for a second between two spells of indexing, and those count too.
QUIET_SECONDS = 1.5
RESULT_BYTES = 3400
# A call, its result and the JSON around them.
ROUND_BYTES = 3950


class Run(NamedTuple):
    first_sights: list[float]
    follow_ups: list[float]
    cpu: float
    peak_megabytes: float
    dropped: float

    def percentile(self, share: float, follow_ups_only: bool = False) -> float:
        seconds = sorted(self.follow_ups + ([] if follow_ups_only else self.first_sights))
        return seconds[int(share * (len(seconds) - 1))]


async def follow(
    http: aiohttp.ClientSession, server: Server, talk: Conversation, seed: int, turns: int
) -> list[float]:
    pauses, seconds = random.Random(seed), []
    for _ in range(turns + 1):
        await asyncio.sleep(pauses.uniform(0, MAX_PAUSE_SECONDS))
        seconds.append((await send(http, server, *talk.next_request()))[1])
    return seconds


async def run(server: Server, options: argparse.Namespace, number: int) -> Run:
    rounds = options.kilobytes * 1000 // ROUND_BYTES
    seeds = range(number * options.agents, (number + 1) * options.agents)
    talks = {seed: Conversation(seed, rounds, RESULT_BYTES, 20, "paced") for seed in seeds}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await follow(http, server, Conversation(-1, 30, RESULT_BYTES, 20, "paced"), 1, 1)
        before = server.cpu_seconds()
        agents = (follow(http, server, talk, seed, options.turns) for seed, talk in talks.items())
        times = await asyncio.gather(*agents)
        dropped = await _dropped(http, server) if server.name == "turnguard" else 0
    cpu = (server.cpu_seconds(QUIET_SECONDS) - before) / sum(map(len, times))
    follow_ups = [seconds for agent in times for seconds in agent[1:]]
    return Run([agent[0] for agent in times], follow_ups, cpu, server.peak_megabytes, dropped)


async def _dropped(http: aiohttp.ClientSession, server: Server) -> float:
    """Records and bodies, which would make the other figures look better than they are."""
    async with http.get(f"{server.url}/_turnguard/metrics") as answer:
        lines = (await answer.text()).splitlines()
    return sum(
        float(line.split()[1]) for line in lines if line.startswith("turnguard_dropped_total")
    )


def row(runs: list[Run], direct: list[Run]) -> list[str]:
    def added(share: float, follow_ups_only: bool = False) -> list[float]:
        return [
            1000
            * (run.percentile(share, follow_ups_only) - bare.percentile(share, follow_ups_only))
            for run, bare in zip(runs, direct, strict=True)
        ]

    columns = [added(0.5), added(0.99), added(0.99, follow_ups_only=True)]
    columns += [[1000 * run.cpu for run in runs], [run.peak_megabytes for run in runs]]
    columns.append([run.dropped for run in runs])
    return [f"{statistics.median(column):.1f}" for column in columns]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=69)
    parser.add_argument("--kilobytes", type=int, default=1200, help="of each history")
    parser.add_argument("--turns", type=int, default=12)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--proxies", default="log,block,bare,mitmproxy")
    parser.add_argument("flags", nargs="*", help="for turnguard serve, after --")
    options = parser.parse_args()
    names = options.proxies.split(",")
    if "mitmproxy" in names:
        install_peers(["mitmproxy"])
        print(f"mitmproxy {peer_version('mitmproxy')}")
    runs = defaultdict(list)
    with ExitStack() as stack:
        upstream = stack.enter_context(Server("upstream"))
        postgres = stack.enter_context(Postgres()) if options.postgres else None
        for number, name in itertools.product(range(options.rounds), ["direct", *names]):
            if name == "direct":
                runs[name].append(asyncio.run(run(upstream, options, number)))
                continue
            flags = ["--mode", name, *options.flags] if name in ("log", "block") else []
            flags += ["--store", postgres.new_database()] if flags and postgres else []
            with Server("turnguard" if flags else name, upstream.url, *flags) as server:
                time.sleep(1)
                runs[name].append(asyncio.run(run(server, options, number)))
    columns = ["Added ms, median", "p99", "p99 of follow-ups", "CPU ms a request", "Peak MB"]
    columns.append("Dropped")
    title = f"{options.agents} agents, {options.kilobytes:,} KB"
    table(title, columns, {name: row(runs[name], runs["direct"]) for name in names})


if __name__ == "__main__":
    main()
