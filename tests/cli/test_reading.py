"""`log`, `show` and `report`."""

import asyncio
import os
import pty
import subprocess
from contextlib import suppress

import orjson
import pytest
from aiohttp import web

from tests.builders import (
    STOCK,
    WEB_SEARCH,
    assistant,
    call,
    mixed_turn,
    request,
    response,
    result,
    user,
)
from tests.harness import TURNGUARD, json_lines
from turnguard.store.database import FILE_NAME
from turnguard.testing.api import error

TURN = mixed_turn()
RECORD_FIELDS = {
    "id",
    "time",
    "conversation",
    "method",
    "path",
    "model",
    "status",
    "action",
    "verdict",
    "findings",
}


@pytest.fixture
async def session(api, start_proxy):
    """A healthy turn, one fault tried three times, an accepted error and an unexplained 400."""
    proxy = await start_proxy(mode="log")
    refused = [error(400, "tool_use ids were found without tool_result") for _ in range(3)]
    api.will_answer(
        TURN.response,
        *refused,
        response("Hi", stop_reason="max_tokens"),
        error(400, "prompt is too long"),
    )
    edited = TURN.reply(tools=[WEB_SEARCH, STOCK | {"description": "Counts."}])
    bodies = [TURN.request, *[TURN.reply(result(), "Be brief.")] * 3, edited, request(user("Hi"))]
    ids = [(await proxy.post(body)).id for body in bodies]
    await proxy.stop()
    return ids


def test_log_json_lists_what_went_wrong_oldest_first(session, cli):
    def ids(*flags):
        return [record["id"] for record in json_lines(cli("log", "--json", *flags).stdout)]

    assert ids() == session[1:]
    assert ids("--all", "--since", "1h") == session
    assert ids("--limit", "2") == session[-2:]
    assert ids("--rule", "tools-changed") == [session[4]]
    assert ids("--since", "0s") == []
    assert json_lines(cli("log", "--json").stdout)[0].keys() >= RECORD_FIELDS


def test_log_reads_retries_as_one_incident_beside_the_apis_words(session, cli):
    text = cli("log").stdout

    assert text.count("sibling-text") == 1
    assert "3 times since" in text
    assert "API: tool_use ids were found without tool_result" in text


def test_show_opens_on_the_block_and_gives_the_diff(session, cli):
    sibling, edited = cli("show", session[1][:6]).stdout, cli("show", session[4]).stdout

    assert '>   1 text "Be brief."' in sibling
    assert "Open server calls\n    web_search srvtoolu_1" in sibling
    assert "+ Counts." in edited
    whole = orjson.loads(cli("show", session[0], "--json").stdout)
    assert (whole["request"]["body"], whole["response"]["body"]) == (TURN.request, TURN.response)


def test_report_says_whether_blocking_is_safe(session, cli):
    report = orjson.loads(cli("report", "--json").stdout)

    assert report["verdicts"] == {"confirmed": 3, "contradicted": 1, "unexplained": 1}
    assert (report["requests"], report["would_block"], report["safe_to_block"]) == (6, 4, False)
    assert [record["id"] for record in report["contradicted"] + report["unexplained"]] == session[
        4:
    ]
    assert "Not yet safe to block" in cli("report").stdout


async def test_show_fits_two_screens_however_long_the_history(proxy, cli):
    calls = [call(f"toolu_{number}") for number in range(300)]
    talk = [assistant("Words. " * 500), user("More.\n" * 500)] * 500
    answer = await proxy.post(request(user("Hi"), *talk, assistant(*calls), user("Stop."), *talk))
    await proxy.stop()

    lines = cli("show", answer.id).stdout.splitlines()

    assert len(lines) < 50
    assert max(map(len, lines)) < 200
    assert any(line.startswith("  >   0 tool_use stock toolu_0") for line in lines)


def on_a_terminal(*arguments, env):
    ours, theirs = pty.openpty()
    process = subprocess.Popen([*TURNGUARD, *arguments], stdout=theirs, env=os.environ | env)
    os.close(theirs)
    output = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            output += chunk
    os.close(ours)
    process.wait()
    return output.decode()


async def test_content_cannot_act_on_a_terminal(api, start_proxy, cli, data_dir):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b2J\r\u202e[link=x][red]"
    proxy = await start_proxy(mode="log")
    api.will_answer(error(400, hostile))
    answer = await proxy.post(
        request(user("Hi"), assistant(call(hostile, hostile)), user(hostile), model=hostile)
    )
    await proxy.stop()
    env = {"TURNGUARD_DATA_DIR": str(data_dir), "TERM": "xterm-256color", "COLUMNS": "200"}

    for command in (["log"], ["show", answer.id], ["show", answer.id, "--json"]):
        plain = on_a_terminal(*command, env=env | {"NO_COLOR": "1"}).replace("\r\n", "\n")
        assert not set(plain + cli(*command).stdout) & set("\x1b\x07\x9b\r\u202e")
        assert "[link=x][red]" in plain
    coloured = on_a_terminal("log", env=env)
    assert "\x1b[1;31merror" in coloured
    assert "\x1b[2J" not in coloured


async def test_follow_prints_new_exchanges_even_from_a_store_made_later(start_proxy, data_dir):
    command = [*TURNGUARD, "log", "--follow", "--json", "--data-dir", data_dir]
    follower = await asyncio.create_subprocess_exec(
        *command, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )
    try:
        assert b"No exchanges" in await follower.stderr.readline()
        proxy = await start_proxy()
        for _ in range(2):
            answer = await proxy.post(request())
            assert orjson.loads(await follower.stdout.readline())["id"] == answer.id
    finally:
        follower.kill()
        await follower.wait()


def test_an_empty_store_gets_a_helpful_line_and_is_not_created(cli, data_dir):
    assert "turnguard demo" in cli("log").stderr
    assert "turnguard demo" in cli("report").stdout
    assert (cli("show", "abc").returncode, data_dir.exists()) == (2, False)


def test_a_file_that_is_no_store_gets_one_line(cli, data_dir):
    data_dir.mkdir()
    (data_dir / FILE_NAME).write_text("These are my notes. " * 100)

    listed = cli("log")

    assert (listed.returncode, listed.stderr.count("\n")) == (2, 1)
    assert "not a database" in listed.stderr


async def test_a_diff_shows_a_change_at_the_end_of_a_long_line(api, proxy, cli):
    def tools(time):
        return [WEB_SEARCH, STOCK | {"description": f"{'Counts lamps. ' * 30}As of {time}."}]

    turn = mixed_turn(tools=tools("10:00"))
    api.will_answer(turn.response)
    await proxy.post(turn.request)
    answer = await proxy.post(turn.reply(tools=tools("10:01")))
    await proxy.stop()

    shown = cli("show", answer.id).stdout

    assert "As of 10:00" in shown
    assert "As of 10:01" in shown


async def test_one_request_with_many_faults_hides_no_other(api, proxy, cli):
    api.will_answer(web.json_response({"message": "Over budget"}, status=400))
    await proxy.post(request(user("Hi")))
    await proxy.post(request(user("Hi"), assistant(*(call(f"toolu_{n}") for n in range(80)))))
    await proxy.stop()

    assert "API: Over budget" in cli("log").stdout


async def test_log_searches_and_filters_by_tag_and_conversation(api, proxy, cli):
    api.will_answer(TURN.response, response("Seven zebrafish."), response("Hello."))
    first = await proxy.post(TURN.request, headers={"x-turnguard-tag": "billing"})
    second = await proxy.post(TURN.reply())
    await proxy.post(request(user("Hi")))
    await proxy.stop()

    def ids(*flags):
        return [record["id"] for record in json_lines(cli("log", "--json", *flags).stdout)]

    assert ids("--all", "--tag", "billing") == [first.id]
    assert ids("--all", "--conversation", first.id[:8]) == [first.id, second.id]
    summary, *_, excerpt = cli("log", "--search", "ZEBRA").stdout.splitlines()
    assert f"{second.id[:8]} in {first.id[:8]} 200" in summary
    assert excerpt == "  Seven zebrafish."


async def test_log_leads_with_the_failure_and_folds_an_outage(api, start_proxy, cli):
    proxy = await start_proxy(mode="log")
    api.will_answer(error(400, "tools.0.custom.name: Not a name that we like"))
    await proxy.post(request(user("Hi"), tools=[STOCK]))
    for number in range(3):
        api.will_answer(error(529, "Overloaded"))
        await proxy.post(request(user(f"Question {number}")))
    await proxy.stop()

    text = cli("log").stdout

    assert text.splitlines()[1].startswith("  rejected at tools.0")
    assert (text.count("Overloaded"), text.count("3 times since")) == (1, 1)


async def test_log_lists_the_edits_of_a_repaired_request(api, start_proxy, cli):
    proxy, api.otherwise = await start_proxy(mode="repair"), response("Hello.")
    answer = await proxy.post(request(user("Hi"), assistant(call()), user("First.", result())))
    (edit,) = (await proxy.record(answer))["edits"]
    await proxy.stop()

    assert f"safe edit at {edit['path']}: {edit['summary']}" in cli("log").stdout
