"""Starts each proxy on loopback, and reads what it costs. Linux only."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import psutil

from tests.postgres import free_port

PEERS = {"mitmproxy": "mitmdump", "claude-tap": "claude-tap"}
PEER_FOLDER = Path(".bench").resolve()


def install_peers(packages: Iterable[str] = PEERS) -> None:
    """Each in an environment of its own. On this same Python, whose build moves the figures."""
    for package in packages:
        home = PEER_FOLDER / package
        if not (home / "bin" / PEERS[package]).exists():
            subprocess.run([sys.executable, "-m", "venv", home], check=True)
            subprocess.run([home / "bin" / "pip", "install", "--quiet", package], check=True)


def peer_version(package: str) -> str:
    [found] = PEER_FOLDER.glob(f"{package}/lib/*/site-packages/{package.replace('-', '_')}-*-info")
    return found.stem.partition("-")[2]


def _command(name: str, port: int, upstream: str, folder: str) -> list[object]:
    program = PEER_FOLDER / name / "bin" / PEERS.get(name, "")
    match name:
        case "upstream":
            return [sys.executable, "-m", "bench.upstream", port]
        case "bare":
            return [sys.executable, Path(__file__).with_name("bare.py"), port, upstream]
        case "turnguard":
            flags = ["--port", port, "--upstream", upstream, "--data-dir", folder]
            return [sys.executable, "-m", name, "serve", *flags]
        case "mitmproxy":
            flags = ["--listen-host", "127.0.0.1", "-p", port, "--set", f"confdir={folder}"]
            return [program, "--mode", f"reverse:{upstream}", "-w", f"{folder}/flows", *flags]
    flags = ["--tap-no-launch", "--tap-no-live", "--tap-no-open", "--tap-no-update-check"]
    flags += ["--tap-host", "127.0.0.1", "--tap-port", port, "--tap-output-dir", folder]
    return [program, "--tap-proxy-mode", "reverse", "--tap-target", upstream, *flags]


class Server:
    def __init__(self, name: str, upstream: str = "", *flags: str) -> None:
        self.name, self.port = name, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self._folder = tempfile.TemporaryDirectory()
        self.folder = self._folder.name
        self._command = [*map(str, _command(name, self.port, upstream, self.folder)), *flags]

    def __enter__(self) -> "Server":
        # An environment of its own: no key, no settings and no outbound proxy.
        env = {"PATH": os.environ["PATH"], "HOME": self.folder, "TURNGUARD_SECRET": "benchmark"}
        env["PYTHONPATH"] = "" if self.name in PEERS else os.environ.get("PYTHONPATH", "")
        chatter = subprocess.DEVNULL if self.name in PEERS else None
        started = time.perf_counter()
        self.process = psutil.Popen(
            self._command, env=env, stdout=subprocess.DEVNULL, stderr=chatter
        )
        while not self._is_listening():
            if self.process.poll() is not None:
                raise SystemExit(f"{self.name} did not start")
            time.sleep(0.005)
        self.seconds_to_listen = time.perf_counter() - started
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        self._folder.cleanup()

    def stop(self) -> None:
        if self.process.poll() is None:
            self.process.terminate()
            self.process.wait(60)

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def processes(self) -> list[psutil.Process]:
        return [self.process, *self.process.children()]

    @property
    def megabytes(self) -> float:
        return sum(process.memory_info().rss for process in self.processes) / 1e6

    @property
    def peak_megabytes(self) -> float:
        statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in self.processes)
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) * 1024e-6

    def loop_seconds(self) -> float:
        """The CPU of its first thread, which runs the event loop."""
        pid = self.process.pid
        return int(Path(f"/proc/{pid}/task/{pid}/schedstat").read_text().split()[0]) / 1e9

    def cpu_seconds(self, quiet_seconds: float = 0.3) -> float:
        """Of all its processes and threads, once its background work has died down."""
        # Each process's CPU clock, as clock_getcpuclockid(3) names it. psutil's ticks are 10 ms.
        clocks = [(~process.pid << 3) | 2 for process in self.processes]
        used = sum(map(time.clock_gettime, clocks))
        while True:
            time.sleep(quiet_seconds)
            before, used = used, sum(map(time.clock_gettime, clocks))
            if used - before < quiet_seconds / 60:
                return used
