"""The fleet under a small size cap, on both engines: `python -m bench.soak`.

It exits with 1 if a flagged record is lost, a count is wrong, or the store is 25% over its cap.
"""

import argparse
import asyncio
from contextlib import closing

import aiohttp

from bench.fleet import RESULT_BYTES, ROUND_BYTES, follow
from bench.processes import Server
from bench.traffic import Conversation
from tests.postgres import Postgres
from turnguard.config.settings import Settings
from turnguard.explain.report import build_report
from turnguard.store.database import Database
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

# One conversation in this many has an error, which the benchmark's upstream accepts.
BROKEN_EVERY = 20


async def soak(proxy: Server, database: Database, options: argparse.Namespace) -> int:
    """Returns the largest size that the store had."""
    rounds, sizes = options.kilobytes * 1000 // ROUND_BYTES, [0]

    async def agent(number: int) -> None:
        for seed in range(number, options.conversations, options.agents):
            is_broken = seed % BROKEN_EVERY == 0
            talk = Conversation(seed, rounds, RESULT_BYTES, 20, "paced", old_error=is_broken)
            await follow(http, proxy, talk, seed, options.turns)

    async with aiohttp.ClientSession() as http:
        agents = asyncio.gather(*map(agent, range(options.agents)))
        while not (await asyncio.wait([agents], timeout=0.2))[0]:
            sizes.append(await asyncio.to_thread(database.size))
        await agents
    return max(sizes)


def is_sound(upstream: Server, store: str | None, options: argparse.Namespace) -> bool:
    flags = ["--max-size", f"{options.megabytes}MB", *(["--store", store] if store else [])]
    with (
        Server("turnguard", upstream.url, *flags) as proxy,
        closing(Database.of(Settings(data_dir=proxy.folder, store=store))) as database,
    ):
        largest = asyncio.run(soak(proxy, database, options)) / 1e6
        proxy.stop()
        report, last = build_report(Reader(database), Filter()), database.size() / 1e6
    sent = options.conversations * (options.turns + 1)
    broken = len(range(0, options.conversations, BROKEN_EVERY)) * (options.turns + 1)
    print(
        f"{'PostgreSQL' if store else 'SQLite'}: {largest:.0f} MB at most and {last:.0f} MB at the "
        f"end, under a cap of {options.megabytes}. Counted {report.requests} of {sent} requests, "
        f"and kept {len(report.contradicted)} of {broken} flagged records."
    )
    is_exact = (report.requests, len(report.contradicted)) == (sent, broken)
    return is_exact and largest <= 1.25 * options.megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=30)
    parser.add_argument("--conversations", type=int, default=170)
    parser.add_argument("--kilobytes", type=int, default=1500, help="of each history")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--megabytes", type=int, default=40, help="the cap")
    options = parser.parse_args()
    with Server("upstream") as upstream, Postgres() as postgres:
        results = [is_sound(upstream, store, options) for store in (None, postgres.new_database())]
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
