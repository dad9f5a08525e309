"""The examples: as a user runs them, and with the API's side gone wrong."""

import asyncio
import re
import runpy
import sys
from pathlib import Path

import pytest

from tests.clients import turns
from tests.clients.outcomes import healthy, outcomes
from tests.clients.python_sdk import Sync
from tests.sdk import needs_new_sdk
from turnguard.testing.replies import MODEL, message, server_tool_use, text, tool_use

pytestmark = needs_new_sdk

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return lambda name: runpy.run_path(str(EXAMPLES / name))


@pytest.fixture
def converse(load, proxy):
    async def run(name, *arguments, **options):
        with Sync(proxy.url).client as client:
            function = load(name)["converse"]
            return await asyncio.to_thread(function, client, MODEL, *arguments, **options)

    return run


async def test_the_plain_loop_takes_two_tool_turns_and_ignores_the_users_api(run_client, proxy):
    done = await run_client(sys.executable, EXAMPLES / "tool_loop.py")

    assert (done.returncode, done.stderr) == (0, "")
    minutes, seconds, answer = done.stdout.splitlines()
    assert re.fullmatch(r"current_time\(.*%H:%M.*\) -> \d\d:\d\d", minutes)
    assert answer == f"It is {minutes[-5:]} and {seconds[-2:]} seconds."
    assert await outcomes(proxy) == []


async def test_the_server_loop_needs_no_key(run_client):
    no_key = {"ANTHROPIC_API_KEY": ""}

    done = await run_client(sys.executable, EXAMPLES / "server_tool_loop.py", env=no_key)

    assert done.returncode == 0
    assert done.stderr == "server error in web_search_tool_result: unavailable\n"
    assert "15 chairs and desks" in done.stdout


async def test_live_uses_the_environments_api(run_client, load, api, proxy):
    api.will_answer(*load("stand_in.py")["TIME_SCRIPT"])

    done = await run_client(sys.executable, EXAMPLES / "tool_loop.py", "--live", "--model", "mine")

    assert done.returncode == 0, done.stderr
    assert await outcomes(proxy) == healthy(3)
    assert {received.body["model"] for received in api.received} == {"mine"}


async def test_the_plain_loop_answers_failed_calls_as_errors(converse, api, proxy):
    calls = [tool_use("current_time", {"format": "%S"}), tool_use("current_time"), tool_use("x")]
    api.will_answer(message(*calls), message(text("Done.")))

    await converse("tool_loop.py", "What time is it?")

    results = api.received[1].body["messages"][-1]["content"]
    assert [r["tool_use_id"] for r in results] == [call["id"] for call in calls]
    assert [r["is_error"] for r in results] == [False, True, True]
    assert await outcomes(proxy) == [(200, "first", ["tool-not-offered"]), (200, "exact", [])]


async def test_the_server_loop_breaks_no_rule(converse, load, api, proxy):
    api.will_answer(*load("stand_in.py")["STOCK_SCRIPT"])

    assert await converse("server_tool_loop.py")

    assert [rules for _, _, rules in await outcomes(proxy)] == [[], ["server-tool-error"], [], []]


async def test_the_server_loop_resumes_a_pause_and_reports_an_unresolved_call(
    converse, api, capsys
):
    search = server_tool_use("web_search")
    api.will_answer(message(search, stop_reason="pause_turn"), message(text("Done.")))

    assert not await converse("server_tool_loop.py")

    assert capsys.readouterr().err == f"unresolved server call: web_search ({search['id']})\n"


async def test_the_server_loop_keeps_to_its_round_trips(converse, api, capsys):
    api.will_answer(*turns.programmatic())

    assert not await converse("server_tool_loop.py", round_trips=2)

    assert len(api.received) == 2
    assert re.match(r"stopped early: .*\nunresolved .* code_execution", capsys.readouterr().err)


async def test_the_server_loop_gives_up_on_a_silent_api(converse, api, capsys):
    api.otherwise = lambda _: asyncio.Event().wait()

    assert not await converse("server_tool_loop.py", seconds=0.2)

    assert "ran out" in capsys.readouterr().err
