"""Where the proxy's CPU goes on a request: `python -m bench.stages [WORKLOAD]`.

It times a few stages inside a real proxy, by their thread's CPU clock. A profiler that traces
every call would double the total, and misplace it.
"""

import asyncio
import atexit
import sys
import time
from collections import Counter
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import aiohttp

from bench.processes import Server
from bench.proxies import WORKLOADS, run

ROUNDS = 5
STAGES = {
    "turnguard.server.handler:Handler._arrival": "Reading the headers",
    "turnguard_rules.checker:Checker.trail": "Reading the anchors",
    "turnguard_rules.checker:Checker.check": "Reading the request, and every rule",
    "turnguard.server.response_copy:ResponseCopy.feed": "Reading the response",
    "turnguard_rules.checker:Checker.answer": "The facts of the response",
    "turnguard.store.turn_secrets:TurnSecrets.without": "Searching them for secrets",
    "turnguard.store.threads:_Session.run": "Saving the turn",
    "turnguard.server.recording:Recording._record_all": "Secrets, the record, metrics and the log",
    "turnguard.store.archive:Archive.write": "Redacting, compressing and archiving",
}


def serve_timed() -> None:
    from turnguard.cli import main

    seconds, calls = dict.fromkeys(STAGES.values(), 0.0), Counter()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            started = time.thread_time()
            result = function(*arguments)
            seconds[stage] += time.thread_time() - started
            calls[stage] += 1
            return result

        return call

    def report() -> None:
        requests = calls["Reading the headers"]
        for stage in STAGES.values():
            print(f"{1000 * seconds[stage] / requests:5.2f} ms  {stage}", file=sys.stderr)

    for target, stage in STAGES.items():
        owner, _, name = target.rpartition("." if "." in target.partition(":")[2] else ":")
        setattr(resolve_name(owner), name, timed(stage, resolve_name(target)))
    atexit.register(report)
    main()


async def measure(wanted: str = "4 KB") -> None:
    workload = next(each for each in WORKLOADS if each.name == wanted)
    with Server("upstream") as upstream:
        for name in ("bare", "timed"):
            with Server(name, upstream.url) as server:
                async with aiohttp.ClientSession() as http:
                    costs = [(await run(http, server, workload))[0] for _ in range(ROUNDS)]
                print(f"{1000 * sum(costs) / ROUNDS:5.2f} ms  In all, {name}", flush=True)


if __name__ == "__main__":
    serve_timed() if sys.argv[1:2] == ["serve"] else asyncio.run(measure(*sys.argv[1:]))
