"""The pytest plugin. Every pytest run loads this file, so the rest is imported only when used."""

# This lets an older pytest start, though it lacks some of the names in the annotations.
from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from turnguard.testing.mock.server import MockAPI

_MARKERS = (
    "turnguard_allow(*rules): with --turnguard, let this test break these rules, or any.",
    "turnguard_mock(script=None, seed=0, play=()): set up this test's turnguard_mock fixture.",
)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("turnguard")
    group.addoption(
        "--turnguard",
        action="store_true",
        help="Fail each test that sends a broken turn to the Messages API.",
    )
    group.addoption(
        "--turnguard-require",
        action="store_true",
        help="As --turnguard, and fail the run if no request was seen.",
    )
    group.addoption("--turnguard-strict", action="store_true", help="Fail on warnings too.")
    group.addoption(
        "--turnguard-rule",
        action="append",
        metavar="ID=off|log|block",
        help="Turn one rule off, or never or always fail on it. Repeatable.",
    )
    group.addoption(
        "--turnguard-rule-file",
        action="append",
        dest="turnguard_rule_files",
        metavar="FILE",
        help="Also run the rules in this Python file. Repeatable.",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in _MARKERS:
        config.addinivalue_line("markers", marker)
    if config.getoption("turnguard") or config.getoption("turnguard_require"):
        from turnguard.testing.plugin.checks import install

        install(config)


@pytest.fixture
def turnguard_mock(request: pytest.FixtureRequest) -> Iterator[MockAPI]:
    """A fake API that rejects broken turns. Clients made during the test use it, with no key."""
    from turnguard.testing.plugin.fixture import mock_for

    with mock_for(request) as mock:
        yield mock
