"""What docs/clients.md says of the two example loops."""

import runpy
from contextlib import suppress
from pathlib import Path

import anthropic
import pytest

from tests import builders as b
from tests.sdk import needs_new_sdk
from tests.testing.loops import client_of

EXAMPLES = Path(__file__).parents[2] / "examples"
BOTH_SURVIVE = {"single-call": "survived", "parallel-calls": "survived"}


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / name))["converse"]


def played(mock):
    return {v.kind: v.outcome for v in mock.verdicts() if v.outcome != "not played"}


@needs_new_sdk
def test_the_server_loop_survives_all_that_it_can_meet(start_mock, load):
    mock = start_mock()

    assert load("server_tool_loop.py")(client_of(mock), b.MODEL)

    assert list(played(mock).values()) == 6 * ["survived"]


def test_the_plain_loop_takes_a_cut_reply_for_the_answer(start_mock, load):
    mock = start_mock()

    last = load("tool_loop.py")(client_of(mock), b.MODEL, b.QUESTION)

    assert last.stop_reason == "max_tokens"
    assert played(mock) == BOTH_SURVIVE | {"cut-call": "stopped"}


@pytest.mark.parametrize(
    ("added", "kind", "outcome"),
    [
        (b.WEB_SEARCH, "open-server-call", "survived"),
        (b.WEB_SEARCH, "pause-turn", "broke"),
        (b.CODE_EXECUTION, "open-server-call", "broke"),
        (b.STOCK_FROM_CODE, "call-from-code", "broke"),
    ],
)
@needs_new_sdk
def test_the_plain_loop_is_not_fit_for_server_tools(start_mock, load, added, kind, outcome):
    def add_tools(request, call_next):
        tools = [*request.json["tools"], added]
        return call_next(request.copy(body=request.json | {"tools": tools}))

    mock = start_mock(play=[kind])

    with suppress(anthropic.BadRequestError):
        load("tool_loop.py")(client_of(mock, middleware=[add_tools]), b.MODEL, b.QUESTION)

    assert played(mock) == {kind: outcome}
