"""The commands that need no store, and the library: `python -m bench.files`. All in CPU time."""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import orjson

from bench.traffic import AgentSession, Conversation, reply
from turnguard_rules import check, repair

TURNGUARD = Path(sys.executable).with_name("turnguard")
RESULT_BYTES, ROUNDS_IN_A_MEGABYTE = 3400, 220


def broken(talk: Conversation) -> dict:
    body = orjson.loads(talk.next_request()[0])
    body["messages"][-3] = {"role": "user", "content": "Never mind."}
    return body


def request(rounds: int) -> dict:
    return broken(Conversation(0, rounds, RESULT_BYTES if rounds > 3 else 200, tools=3))


def session(megabytes: int) -> Iterator[bytes]:
    """As Claude Code writes one: a line to a block, each with its envelope."""
    parent = None
    for index, message in enumerate(request(megabytes * ROUNDS_IN_A_MEGABYTE)["messages"]):
        content = message["content"]
        for part in [content] if isinstance(content, str) else [[block] for block in content]:
            line = {"parentUuid": parent, "uuid": (parent := os.urandom(16).hex())}
            line |= {"type": message["role"], "version": "2.1.100", "cwd": "/project"}
            line["message"] = {"id": f"msg_{index}", "role": message["role"], "content": part}
            yield orjson.dumps(line) + b"\n"


def log(turns: int) -> Iterator[bytes]:
    """Every request of a growing conversation."""
    talk = AgentSession(0, rounds=1, tools=25)
    return (talk.next_request()[0] + b"\n" for _ in range(turns))


FILES: dict[str, Callable[[], bytes]] = {
    "A 4 KB request": lambda: orjson.dumps(request(3)),
    "A request with 1,000 tools": lambda: orjson.dumps(broken(AgentSession(0, 30, 1000))),
    "A 10 MB session": lambda: b"".join(session(10)),
    "A 100 MB session": lambda: b"".join(session(100)),
    "A 10 MB log of requests": lambda: b"".join(log(55)),
    "A 100 MB log of requests": lambda: b"".join(log(210)),
}


def write(name: str, file: Path) -> None:
    file.write_bytes(FILES[name]())


def cost(*command: object) -> tuple[float, float]:
    """CPU in ms, and the most memory in MB."""
    # An environment of its own, in which bytecode is cached.
    process = subprocess.Popen(
        list(map(str, command)), env={}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, used = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), command
    return 1000 * (used.ru_utime + used.ru_stime), used.ru_maxrss / 1000


def start_up(small: Path) -> None:
    commands = {"--help": ["--help"], "rules": ["rules"], "check": ["check", small]}
    for name, arguments in commands.items():
        # By turns, since the machine's speed drifts.
        pairs = [
            (cost(TURNGUARD, *arguments), cost(sys.executable, "-c", "pass")) for _ in range(21)
        ]
        ratio = statistics.median(ours[0] / bare[0] for ours, bare in pairs)
        print(f"{name:30}{ratio:6.1f} times python -c pass")


def commands(folder: Path) -> None:
    print(f"\n{'':30}{'check':>18}{'fix --unsafe':>20}")
    for name in FILES:
        # Apart, since a child's peak memory starts at its parent's.
        with ProcessPoolExecutor(1) as apart:
            apart.submit(write, name, file := folder / "file.jsonl").result()
        runs = ([TURNGUARD, "check", file], [TURNGUARD, "fix", "--unsafe", file])
        costs = [sorted(cost(*run) for _ in range(3))[1] for run in runs]
        print(f"{name:30}", *(f"{ms:8,.0f} ms {mb:4.0f} MB" for ms, mb in costs), flush=True)


def library() -> None:
    def milliseconds(call: Callable[[], object]) -> float:
        started = time.process_time()
        call()
        return 1000 * (time.process_time() - started)

    print(f"\n{'ms':30}{'check':>9}{'with prior':>12}{'repair':>9}")
    talks = {
        "4 KB": Conversation(0, 3),
        "400 KB": Conversation(0, 100, RESULT_BYTES, 30),
        "4 MB": Conversation(0, 1000, RESULT_BYTES, 30),
        "1,000 tools": AgentSession(0, 30, 1000),
    }
    for name, talk in talks.items():
        sent, headers = talk.next_request()
        prior, body = (orjson.loads(sent), reply(headers["x-turn"])), broken(talk)
        calls = (
            partial(check, body),
            partial(check, body, *prior),
            partial(repair, body, unsafe=True),
        )
        times = [statistics.median(milliseconds(call) for _ in range(9)) for call in calls]
        print(f"{name:30}{times[0]:9.1f}{times[1]:12.1f}{times[2]:9.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        (small := Path(name, "request.json")).write_bytes(orjson.dumps(request(3)))
        start_up(small)
        commands(Path(name))
    library()
