"""How fast a million counted exchanges are read: `python -m bench.counts [--store URL]`.

Three hours of traffic are counted, and their rows are then copied to fill a week. No record is
stored, as in a store whose size cap has left only the counts.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any, cast

from sqlalchemy import BigInteger, Text, literal, select

from turnguard.base.record import Record, iso_time
from turnguard.explain.issues import list_issues, with_examples
from turnguard.explain.report import build_report, traffic_by_tag
from turnguard.explain.trends import releases_by_tag, step_for, traffic_over_time
from turnguard.store.counts import COUNT_SPECS, LONG_PERIOD_SECONDS, Counts, period_of
from turnguard.store.database import Database, store_url
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader

SPAN, SPANS, PER_SPAN, TURNS = LONG_PERIOD_SECONDS, 56, 18_000, 10
MODELS = ("claude-sonnet-4-5", "claude-haiku-4-5")
RULES = ("tool-result-missing", "sibling-text", "tool-result-orphan", "tools-changed")
FLAGGED, CACHE_MISSES = 0.03, 0.05


def one_span(start: float, tags: int) -> Iterator[Record]:
    random = Random(0)
    for number in range(PER_SPAN):
        conversation, turn = divmod(number, TURNS)
        record: dict[str, Any] = dict.fromkeys(Record.__required_keys__) | {
            "time": iso_time(start + number * SPAN / PER_SPAN),
            "conversation": f"{conversation:08x}",
            "tag": f"service-{conversation % tags}",
            "release": f"v{number * 3 // PER_SPAN}",
            "model": random.choice(MODELS),
            "path": "/v1/messages",
            "link": "exact" if turn else "first",
            "usage": {"input_tokens": random.randrange(9000), "output_tokens": 300},
        }
        record |= {"status": 200, "action": "forwarded", "outcome": "answered"}
        record |= {"would_block": False, "findings": []}
        if random.random() < FLAGGED:
            finding = {"rule": random.choice(RULES), "subject": f"tool_{random.randrange(5)}"}
            record["findings"] = [finding | {"severity": "error", "source": "client"}]
            record |= {"would_block": True, "status": 400, "outcome": "refused"}
            record |= {"verdict": "confirmed", "usage": None}
        elif random.random() < CACHE_MISSES:
            record["cache_miss"] = {"cause": "tools reordered", "tokens": 1000}
        yield cast(Record, record)


def fill(database: Database, tags: int) -> None:
    start, counts = period_of(time.time(), SPAN) - SPANS * SPAN, Counts()
    for record in one_span(start, tags):
        counts.add(record)
    with database.writing() as connection:
        counts.write(connection)
        for table in (counted.table for counted in COUNT_SPECS if counted.seconds):
            for span in range(1, SPANS):
                later = literal(span * SPAN, BigInteger)
                copy = {name: table.c[name] + later for name in ("period", "first", "last")}
                if "conversation" in table.c:
                    copy["conversation"] = table.c.conversation + literal(f"{span:08x}", Text)
                rows = select(*(copy.get(column.name, column) for column in table.c))
                first_span = rows.where(table.c.period < start + SPAN)
                connection.execute(table.insert().from_select(list(table.c), first_span))
    database.release_space(fully=False, with_turns=False)


def timed(name: str, work: Callable[[], object]) -> None:
    runs = []
    for _ in range(3):
        began, cpu = time.perf_counter(), time.process_time()
        work()
        runs.append((time.perf_counter() - began, time.process_time() - cpu))
    wall, cpu = min(runs)
    print(f"  {name:<20}{wall * 1000:7,.0f} ms, {cpu * 1000:,.0f} of them this process's CPU")


def measure(reader: Reader) -> None:
    where = Filter(since=time.time() - SPANS * SPAN)

    def issues() -> object:
        return with_examples(reader, list_issues(reader, where)[:20], where)

    def overview() -> object:
        points = traffic_over_time(reader, where, step_for(SPANS * SPAN))
        return traffic_by_tag(reader, where), points, releases_by_tag(reader), issues()

    timed("issues", issues)
    timed("the overview's data", overview)
    timed("report", lambda: build_report(reader, where))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", metavar="URL", help="An empty PostgreSQL database.")
    parser.add_argument("--tags", type=int, default=10)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        database = Database(store_url(options.store, Path(folder)))
        fill(database, options.tags)
        size = database.size() / 1e6
        print(f"{SPANS * PER_SPAN:,} exchanges under {options.tags} tags take {size:.0f} MB.")
        measure(Reader(database))
        database.close()


if __name__ == "__main__":
    main()
