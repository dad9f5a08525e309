"""How fast a full store is read while a proxy writes to it: `python -m bench.reading`."""

import argparse
import asyncio
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Any

import aiohttp

from turnguard.base.record import CallRecord, FindingRecord, Record, Timings, iso_time
from turnguard.redaction import Redactor
from turnguard.store.archive import Archive, Entry
from turnguard.store.database import Database, store_url
from turnguard.store.filter import Filter
from turnguard.store.parts import Contents, RequestParts, message_parts
from turnguard.store.reader import Reader
from turnguard.store.search.index import SearchIndex
from turnguard.testing.api import ScriptedAPI
from turnguard.testing.replies import MODEL, message, text, tool_use
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.message import Message

TURNGUARD = (sys.executable, "-m", "turnguard")
TOKEN = "bench"
GOAL_SECONDS = 1
LIVE_REQUESTS_A_SECOND = 20
USUAL_TURNS, LONG_TURNS = 20, 5000
# Within the default retention, or the proxy would prune them.
SPAN_SECONDS = 5 * 86400
# The share of flagged exchanges that the API accepted, which `report` groups.
CONTRADICTED = 0.02
TOOLS = [{"name": f"tool_{n}", "input_schema": {"type": "object"}} for n in range(10)]
RULES = ("tool-result-missing", "sibling-text", "tool-result-orphan", "tools-changed")


@dataclass
class Traffic:
    """Agent loops, written straight to the archive. Every fault is an incident of its own."""

    exchanges: int
    flagged: float
    random: Random = field(default_factory=lambda: Random(0))
    redactor: Redactor = field(default_factory=lambda: Redactor(b"bench"))
    cache: Cache = field(default_factory=Cache)
    numbers: Iterator[int] = field(default_factory=count)

    def entries(self) -> Iterator[Entry]:
        yield from self._conversation(min(LONG_TURNS, self.exchanges))
        while True:
            yield from self._conversation(USUAL_TURNS)

    def _conversation(self, turns: int) -> Iterator[Entry]:
        conversation, parent = self._id(), None
        parts = []
        messages = [Message(0, {"role": "user", "content": f"Fix bug {conversation}."})]
        for _ in range(turns):
            call = tool_use("tool_1", {"path": f"src/{self._id()}.py"})
            reply = message(text("I'll read that file."), call)
            record = self._record(conversation, parent, call, len(messages) - 1)
            request = {"model": MODEL, "max_tokens": 1024, "tools": TOOLS, "messages": []}
            new = range(len(parts), len(messages))
            parts = parts + message_parts(self.redactor, messages.__getitem__, new)
            split = RequestParts.of(request, self.redactor, self.cache, parts)
            yield Entry(record, Contents(self.redactor, [], split, [], reply))
            output = "\n".join(f"line {self._id()}" for _ in range(20))
            result = {"type": "tool_result", "tool_use_id": call["id"], "content": output}
            echo = Message(len(messages), {"role": "assistant", "content": reply["content"]})
            answer = Message(len(messages) + 1, {"role": "user", "content": [result]})
            messages, parent = [*messages, echo, answer], record["id"]

    def _record(self, conversation: str, parent: str | None, call: Any, last: int) -> Record:
        age = SPAN_SECONDS * (1 - next(self.numbers) / self.exchanges)
        is_flagged = self.random.random() < self.flagged
        is_accepted = not is_flagged or self.random.random() < CONTRADICTED
        finding = FindingRecord(
            rule=self.random.choice(RULES),
            severity="error",
            source="client",
            subject="tool_1",
            path=f"messages.{last}.content.0",
            message=f"The call to tool_1 ({call['id']}) has no tool_result in the next user turn.",
            hint="Send a tool_result for it in the user message right after the call.",
            incident=self._id(),
        )
        return Record(
            id=self._id(),
            time=iso_time(time.time() - age),
            conversation=conversation,
            method="POST",
            path="/v1/messages",
            model=MODEL,
            status=200 if is_accepted else 400,
            action="forwarded",
            outcome="answered" if is_accepted else "refused",
            tag=None,
            release=None,
            rejection=None,
            cache_miss=None,
            edits=[],
            incident=None,
            request_digest=None,
            verdict=("contradicted" if is_accepted else "confirmed") if is_flagged else None,
            findings=[finding] if is_flagged else [],
            would_block=is_flagged,
            link="exact" if parent else "first",
            link_reason="one stored response matches",
            parent=parent,
            api_version="2026-10-21",
            betas=[],
            sdk="Anthropic/Python 2.10.0",
            tool_versions=[],
            request_id=f"req_{self._id()}",
            stop_reason="tool_use",
            calls=[CallRecord(id=call["id"], name="tool_1", type="tool_use", caller="direct")],
            open_calls=[],
            container=None,
            usage={"input_tokens": 400, "output_tokens": 40},
            timings=Timings(check_ms=1, first_byte_ms=500, total_ms=2000),
            api_error=None if is_accepted else f"ids were found without results: {call['id']}",
            failure=None,
        )

    def _id(self) -> str:
        return self.random.randbytes(8).hex()


def fill(database: Database, traffic: Traffic) -> None:
    def fail(fault: Exception) -> None:
        raise fault

    archive = Archive(database, fail)
    entries = islice(traffic.entries(), traffic.exchanges)
    while batch := list(islice(entries, 200)):
        archive.write(batch)
    began = time.process_time()
    sum(SearchIndex(database).catch_up())
    print(f"  Indexing them took {time.process_time() - began:.1f} s of CPU.")


@asynccontextmanager
async def running(*arguments: str) -> AsyncIterator[str]:
    """Gives the URL that the command prints."""
    process = await asyncio.create_subprocess_exec(
        *TURNGUARD, *arguments, "--port", "0", stdout=asyncio.subprocess.PIPE
    )
    assert process.stdout
    try:
        async for line in process.stdout:
            if url := re.search(r"http://127\.0\.0\.1:\d+", line.decode()):
                break
        else:
            raise SystemExit(f"turnguard {arguments[0]} did not start")
        draining = asyncio.create_task(process.stdout.read())
        yield url[0]
        draining.cancel()
    finally:
        if process.returncode is None:
            process.terminate()
        await process.wait()


async def keep_asking(http: aiohttp.ClientSession, proxy: str, waits: list[float]) -> None:
    body = {"model": MODEL, "max_tokens": 16, "messages": [{"role": "user", "content": "Hello."}]}
    while True:
        began = time.perf_counter()
        async with http.post(f"{proxy}/v1/messages", json=body, headers={"x-api-key": "dummy"}):
            waits.append(time.perf_counter() - began)
        await asyncio.sleep(1 / LIVE_REQUESTS_A_SECOND)


async def command(*arguments: str) -> None:
    quiet = asyncio.subprocess.DEVNULL
    process = await asyncio.create_subprocess_exec(
        *TURNGUARD, *arguments, stdout=quiet, stderr=quiet
    )
    assert await process.wait() == 0, arguments


async def fetch(http: aiohttp.ClientSession, url: str) -> None:
    async with http.get(url) as response:
        await response.read()


def subjects(reader: Reader) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The commands and the pages to time."""
    usual = reader.newest(Filter(flagged=True), 1)[0]
    first = next(reader.every(Filter()))
    long = reader.ids(Filter(conversation=first["conversation"]))
    last = reader.bodies(long[-1])
    # Timings of a history that was never stored would flatter.
    assert last
    assert len(last["request"]["body"]["messages"]) == 2 * len(long) - 1
    commands = {
        "log": ["log"],
        "log --all": ["log", "--all"],
        "log --rule": ["log", "--rule", RULES[0]],
        "log --search, common": ["log", "--search", "read file"],
        "log --search, rare": ["log", "--search", usual["request_id"] or ""],
        "show": ["show", usual["id"]],
        f"show, turn {len(long):,}": ["show", long[-1]],
        "report": ["report"],
        "issues": ["issues"],
        f"export, turn {len(long):,}": ["export", long[-1]],
    }
    timeline = f"/conversations/{first['conversation']}"
    pages = {
        "overview": "/",
        "incidents": "/incidents",
        "incidents, page 40": f"/incidents?page=40&until={reader.latest_sequence()}",
        "incidents of a rule": f"/incidents?rule={RULES[0]}",
        "incidents by verdict": "/incidents?verdict=confirmed",
        "incidents, searched": "/incidents?q=tool_1",
        "exchanges": "/exchanges",
        "exchanges, last page": f"/exchanges?page={reader.count(Filter()) // 50}",
        "exchanges of a rule": f"/exchanges?rule={RULES[0]}",
        "exchanges, searched in vain": "/exchanges?q=nowhere",
        "news": f"/news?flagged=1&after={reader.latest_sequence()}",
        "exchange": f"/exchanges/{usual['id']}",
        f"exchange, turn {len(long):,}": f"/exchanges/{long[-1]}",
        f"whole request, turn {len(long):,}": f"/exchanges/{long[-1]}/request",
        "conversation": f"/conversations/{usual['conversation']}",
        "long conversation, start": timeline,
        "long conversation, middle": f"{timeline}?at={long[len(long) // 2]}",
        "long conversation, end": f"{timeline}?before=end",
        "rule": f"/rules/{RULES[0]}",
    }
    return commands, pages


async def timed(name: str, work: Callable[[], Awaitable[None]], runs: int) -> bool:
    seconds = []
    for _ in range(runs):
        began = time.perf_counter()
        await work()
        seconds.append(time.perf_counter() - began)
    median = statistics.median(seconds)
    remark = "" if median < GOAL_SECONDS else "  over the goal"
    print(f"  {name:<32}{median * 1000:7,.0f}{max(seconds) * 1000:7,.0f}{remark}", flush=True)
    return median < GOAL_SECONDS


async def measure(reader: Reader, runs: int) -> bool:
    commands, pages = subjects(reader)
    waits: list[float] = []
    jar = aiohttp.CookieJar(unsafe=True)
    async with (
        ScriptedAPI().running() as api,
        running("serve", "--upstream", api.url, "--log-format", "console") as proxy,
        running("view") as viewer,
        aiohttp.ClientSession(cookie_jar=jar, raise_for_status=True) as http,
    ):
        api.otherwise = message(text("Hello."))
        await fetch(http, f"{viewer}/rules?token={TOKEN}")
        asking = asyncio.create_task(keep_asking(http, proxy, waits))
        work = {name: partial(command, *arguments) for name, arguments in commands.items()}
        work |= {f"page: {name}": partial(fetch, http, viewer + to) for name, to in pages.items()}
        print(f"  {'ms':<32} median  worst")
        await timed("(start-up alone: log --help)", partial(command, "log", "--help"), runs)
        met = [await timed(name, one, runs) for name, one in work.items()]
        assert not asking.done(), asking.exception()
        asking.cancel()
    median, worst = statistics.median(waits) * 1000, max(waits) * 1000
    print(
        f"  The proxy answered {len(waits):,} requests: median {median:.0f} ms, worst {worst:.0f}."
    )
    return all(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--exchanges", type=int, default=100_000)
    parser.add_argument("--flagged", type=float, nargs="+", default=[0.03, 1], metavar="SHARE")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    for name in list(os.environ):
        if name.startswith(("TURNGUARD_", "ANTHROPIC_")) or name.lower().endswith("_proxy"):
            del os.environ[name]
    met = []
    for share in options.flagged:
        with tempfile.TemporaryDirectory() as folder:
            os.environ.update(TURNGUARD_DATA_DIR=folder, TURNGUARD_VIEW_TOKEN=TOKEN)
            print(f"{options.exchanges:,} exchanges, {share:.0%} of them flagged", flush=True)
            database = Database(store_url(None, Path(folder)))
            fill(database, Traffic(options.exchanges, share))
            met.append(asyncio.run(measure(Reader(database), options.runs)))
            database.close()
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
