"""The final summary of `pytest --turnguard`. Counts are attached to reports, as xdist needs."""

from collections import defaultdict
from collections.abc import Iterable

import pytest

from turnguard.base.words import counted

Report = pytest.TestReport | pytest.CollectReport

_NOTHING_SEEN = (
    "no request was seen, so nothing was checked. Requests must pass through httpx or httpx2 "
    "in this process, as the SDK's do: mock the transport, not the client or `messages.create`."
)


def attach_counts(report: Report, requests: int, broken: bool, remarks: Iterable[str]) -> None:
    vars(report)["turnguard"] = [requests, broken, sorted(remarks)]


class SummaryPlugin:
    def __init__(self, requires_requests: bool) -> None:
        self._requires_requests = requires_requests
        self._requests = 0
        self._broken: set[str] = set()
        self._remarks = defaultdict[str, set[str]](set)

    def pytest_runtest_logreport(self, report: Report) -> None:
        requests, broken, remarks = getattr(report, "turnguard", (0, False, ()))
        self._requests += requests
        if broken:
            self._broken.add(report.nodeid)
        for words in remarks:
            self._remarks[words].add(report.nodeid)

    pytest_collectreport = pytest_runtest_logreport

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # An xdist worker sees only some of the tests, and --collect-only runs none.
        config = session.config
        is_whole_run = not (hasattr(config, "workerinput") or config.getoption("collectonly"))
        if self._requires_requests and is_whole_run and not self._requests:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: "pytest.TerminalReporter") -> None:
        say = terminalreporter.write_line
        if not self._requests and self._requires_requests:
            return say(f"turnguard: --turnguard-require fails this run: {_NOTHING_SEEN}", red=True)
        if not self._requests:
            return say(f"turnguard: {_NOTHING_SEEN}", yellow=True)
        for words, tests in sorted(self._remarks.items()):
            where = f"{counted(len(tests), 'test')}, such as {min(tests)}"
            say(f"turnguard: {words} in {where}", yellow=True)
        checked = counted(self._requests, "request")
        broken = counted(len(self._broken), "test") if self._broken else "no test"
        return say(f"turnguard: {checked} checked; {broken} sent a broken turn.")
