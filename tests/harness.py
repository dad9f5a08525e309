"""The proxy as tests drive it: in this process, or as a process of its own."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from contextlib import AsyncExitStack
from dataclasses import dataclass

import orjson
import psutil
from multidict import CIMultiDictProxy
from prometheus_client.parser import text_string_to_metric_families

from turnguard.config.settings import Settings
from turnguard.recorder.process import record
from turnguard.server.app import running_proxy
from turnguard.store.database import Database
from turnguard.store.reader import Reader

TURNGUARD = (sys.executable, "-m", "turnguard")
DUMMY_KEY = "test-key"
# Only a hang takes this long. No test measures speed.
PATIENCE = 30


def run_cli(*arguments, env=None, **options):
    command = [*TURNGUARD, *map(str, arguments)]
    options = {"text": True, "timeout": 120} | options
    return subprocess.run(command, env=os.environ | (env or {}), capture_output=True, **options)


def json_lines(text):
    return [orjson.loads(line) for line in text.split("\n") if line]


async def eventually(probe):
    """The first true value of `probe()`, for state that gives no signal of its own."""
    async with asyncio.timeout(PATIENCE):
        while True:
            value = probe()
            if value := await value if asyncio.iscoroutine(value) else value:
                return value
            await asyncio.sleep(0.02)


def launch_thread(pipe):
    """A recorder in this process, which starts at once and which a test can patch."""
    threading.Thread(target=record, args=[pipe], daemon=True).start()
    return lambda: None


@dataclass
class Answer:
    status: int
    headers: CIMultiDictProxy
    data: bytes

    @property
    def json(self):
        return orjson.loads(self.data)

    @property
    def id(self):
        return self.headers["x-turnguard-exchange"]

    @property
    def action(self):
        return self.headers["x-turnguard-action"]

    @property
    def rules(self):
        return [rule for rule in self.headers.get("x-turnguard-rules", "").split(",") if rule]


class Client:
    def __init__(self, http, url=None):
        self.http = http
        self.url = url

    async def post(self, body, path="/v1/messages", key=DUMMY_KEY, headers=None):
        data = body if isinstance(body, bytes) else orjson.dumps(body)
        headers = {"x-api-key": key, "content-type": "application/json", **(headers or {})}
        async with self.http.post(self.url + path, data=data, headers=headers) as response:
            return Answer(response.status, response.headers, await response.read())

    async def health(self):
        async with self.http.get(f"{self.url}/_turnguard/health") as response:
            return await response.json()

    async def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        async with self.http.get(f"{self.url}/_turnguard/metrics") as response:
            families = text_string_to_metric_families(await response.text())
        samples = (sample for family in families for sample in family.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


class Proxy(Client):
    def __init__(self, http, settings, wiring=None):
        super().__init__(http)
        # One garbage collection of pytest's large heap would otherwise pass for a slow store.
        self._wiring = {"max_wait": PATIENCE, "launch": launch_thread} | (wiring or {})
        self.settings = Settings(**settings)
        self.records = []
        self._stack = AsyncExitStack()
        self.database = Database.of(self.settings)
        self.reader = Reader(self.database)

    async def __aenter__(self):
        self.url = await self._stack.enter_async_context(
            running_proxy(self.settings, self.records.append, **self._wiring)
        )
        return self

    async def __aexit__(self, *_):
        await self.stop()

    async def stop(self):
        """Afterwards every record is in the store."""
        await self._stack.aclose()
        self.database.close()

    async def record(self, answer):
        return await eventually(
            lambda: next((r for r in self.records if r["id"] == answer.id), None)
        )

    async def stored(self, answer):
        return await eventually(lambda: self.reader.get(answer.id))


class ServeProcess(Client):
    def __init__(self, http, flags, env=None):
        super().__init__(http)
        self.events = []
        self.reading = asyncio.Event()
        """Clear it to leave the process's stdout unread."""
        self._command = [*TURNGUARD, "serve", *map(str, flags)]
        self._env = os.environ | (env or {})

    async def __aenter__(self):
        self.process = await asyncio.create_subprocess_exec(
            *self._command, env=self._env, stdout=subprocess.PIPE, stderr=subprocess.PIPE
        )
        self.reading.set()
        self._reader = asyncio.create_task(self._read())
        await eventually(lambda: self.logged("listening") or self._reader.done())
        assert self.logged("listening"), (await self.process.stderr.read()).decode()
        self.url = self.logged("listening")[0]["url"]
        return self

    async def __aexit__(self, *_):
        if self.process.returncode is None:
            await self.stop(signal.SIGKILL)

    async def _read(self):
        unfinished = b""
        while await self.reading.wait() and (chunk := await self.process.stdout.read(1 << 16)):
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            self.events += map(orjson.loads, lines)

    @property
    def recorder(self):
        return next(iter(psutil.Process(self.process.pid).children()), None)

    def logged(self, event):
        return [line for line in self.events if line["event"] == event]

    async def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return await self.wait()

    async def wait(self):
        self.reading.set()
        async with asyncio.timeout(PATIENCE):
            await self._reader
            self.stderr = (await self.process.stderr.read()).decode()
            return await self.process.wait()
