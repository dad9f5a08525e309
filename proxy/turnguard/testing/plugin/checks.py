"""`pytest --turnguard`: fails each test that sent a broken turn.

Each request is sent unchanged, and the test fails only after it has run. So no `except` can swallow
the failure, and no fixture is left half set up.
"""

import os
import threading
from collections.abc import Generator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from turnguard.base.output import escape_controls
from turnguard.base.words import counted
from turnguard.config.settings import Settings, nearest
from turnguard.inprocess.watcher import Watcher, log_fault
from turnguard.pipeline.custom.errors import CustomRuleError
from turnguard.pipeline.custom.pages import KNOWN_RULES
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.response import header
from turnguard.testing.plugin.interception import intercept
from turnguard.testing.plugin.options import settings_of
from turnguard.testing.plugin.sender import sending_lines
from turnguard.testing.plugin.summary import SummaryPlugin, attach_counts
from turnguard.testing.replies import MOCK_HEADER
from turnguard_rules import Finding, Severity
from turnguard_rules.model.finding import Source

# A broken turn stays in the history, and one bug can break every turn.
MAX_FAULTS_SHOWN = 5
_BLAME = {
    Source.CLIENT: "",
    Source.UPSTREAM: " (the upstream's fault)",
    Source.MODEL: " (the model's fault)",
}


def install(config: pytest.Config) -> None:
    checks, patch = CheckPlugin(settings_of(config)), pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    intercept(patch, checks.watcher)
    config.pluginmanager.register(checks, "turnguard-checks")
    config.pluginmanager.register(
        SummaryPlugin(config.getoption("turnguard_require")), "turnguard-summary"
    )


@dataclass
class Observations:
    """What the requests since the last test report have shown."""

    requests: int = 0
    faults: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The rule and the source lines that first sent the request, by the finding's message."""
    remarks: dict[str, str] = field(default_factory=dict)
    """The rule of each warning or skipped check, by its line in the summary."""


class CheckPlugin:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._seen = Observations()
        self._watcher: Watcher | None = None
        self._test_thread = threading.get_ident()
        self._root = f"{Path.cwd()}{os.sep}"
        self._lock = threading.Lock()

    def watcher(self) -> Watcher:
        """Returns the test's own watcher, since mocks give the same ids to every test."""
        with self._lock:
            self._watcher = self._watcher or Watcher(self._settings, self._note, None, self._skip)
            return self._watcher

    def _note(self, exchange: Exchange, findings: Sequence[Finding]) -> None:
        seen = self._seen
        with self._lock:
            seen.requests += exchange.checked is not None and not exchange.is_response_checked
        if header(exchange.response.headers, MOCK_HEADER):
            return  # Whatever is wrong with the mock's own reply is on purpose.
        for finding in findings:
            blame = _BLAME[finding.source]
            if exchange.policy.blocks(finding):
                if (words := exchange.say(finding) + blame) not in seen.faults:
                    seen.faults[words] = finding.rule, exchange.redactor.text(self._sender())
            elif finding.severity is not Severity.NOTE:
                seen.remarks[f"{finding.rule}{blame} was found, but failed nothing,"] = finding.rule

    def _skip(self, part: str, fault: Exception) -> None:
        log_fault(part, fault)
        # pytest hides the log of a test that passes, and a skipped rule must not look like a pass.
        why = fault if isinstance(fault, CustomRuleError) else f"there was a fault in {part}"
        self._seen.remarks[f"{why}, so it was skipped"] = part

    def _sender(self) -> str:
        return "\n".join(
            f"  {line.filename.removeprefix(self._root)}:{line.lineno}: in {line.name}\n"
            f"    {line.line}"
            for line in sending_lines(self._test_thread)
        )

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        self._watcher, self._test_thread = None, threading.get_ident()
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]"
    ) -> Generator[None, object, object]:
        if fixturedef.scope == "function":
            return (yield)
        # A shared fixture gets its own watcher. Otherwise only the first test to use the fixture
        # would be checked against its responses.
        test_watcher, self._watcher = self._watcher, None
        try:
            return (yield)
        finally:
            self._watcher = test_watcher

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        if call.when == "setup" and call.excinfo is None:
            return (yield)  # What its fixtures sent is judged with the test.
        seen, self._seen = self._seen, Observations()
        allowed = _allowed(item)
        broken = _failure_text(seen, allowed)
        message = (_unknown_rule(allowed) if call.when == "call" else "") or broken
        failure = pytest.fail.Exception(message, pytrace=False)
        # Raise before the report is made, so that xfail and other plugins see an ordinary failure.
        if message and call.excinfo is None:
            with pytest.raises(pytest.fail.Exception) as call.excinfo:
                raise failure
        report = yield
        if message and call.excinfo and call.excinfo.value is not failure:
            report.sections.append(("turnguard", message))
        remarks = [words for words, rule in dict(seen.remarks).items() if rule not in allowed]
        attach_counts(report, seen.requests, bool(broken), remarks)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self,
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        """Checks the requests that a module sends while it is imported."""
        report = yield
        seen, self._seen, self._watcher = self._seen, Observations(), None
        if (message := _failure_text(seen, set())) and report.passed:
            report.outcome, report.longrepr = "failed", message
        attach_counts(report, seen.requests, bool(message), list(seen.remarks))
        return report


def _allowed(item: pytest.Item) -> set[str]:
    markers = item.iter_markers("turnguard_allow")
    return {str(rule) for marker in markers for rule in marker.args or KNOWN_RULES}


def _unknown_rule(allowed: set[str]) -> str:
    rule = min(allowed - KNOWN_RULES.keys(), default=None)
    return f"turnguard_allow: there is no rule {rule}{nearest(rule, KNOWN_RULES)}" if rule else ""


def _failure_text(seen: Observations, allowed: set[str]) -> str:
    # Copy the dict, since a thread that the test left running may add to it.
    faults = {words: f for words, f in dict(seen.faults).items() if f[0] not in allowed}
    messages = [f"turnguard: {words}\nSent by:\n{lines}" for words, (_, lines) in faults.items()]
    if rest := messages[MAX_FAULTS_SHOWN:]:
        messages[MAX_FAULTS_SHOWN:] = [f"And {counted(len(rest), 'more finding')}."]
    if faults:
        rules = ", ".join(f'"{rule}"' for rule in sorted({rule for rule, _ in faults.values()}))
        messages.append(f"If the test means to send this: @pytest.mark.turnguard_allow({rules})")
    return escape_controls("\n\n".join(messages))
