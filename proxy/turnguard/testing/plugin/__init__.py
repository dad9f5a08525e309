"""The pytest plugin. Every pytest run loads this file, so the rest is imported only when used."""

# So that an older pytest, which lacks some of these names, still starts.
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
    """A strict stand-in for the API. A client made during the test goes to it, with no key."""
    from turnguard.testing.plugin.fixture import mock_for

    with mock_for(request) as mock:
        yield mock
