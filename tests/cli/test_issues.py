"""`issues`, the gates, and the flags that choose a window."""

import time
from datetime import datetime

import orjson
import pytest

from tests.builders import STOCK, assistant, call, request, response, user
from tests.harness import json_lines
from turnguard.config.units import parse_moment
from turnguard.testing.api import error


async def send(proxy, tag, release, is_broken=False, number=0):
    asked = assistant(call(id=f"toolu_{number}"))
    turns = [asked, user("Go on")] if is_broken else []
    body = request(user(f"Question {number}"), *turns, tools=[STOCK])
    return await proxy.post(body, headers={"x-turnguard-tag": tag, "x-turnguard-release": release})


async def test_a_bad_release_is_one_new_issue_until_it_is_fixed(api, start_proxy, cli, store):
    flags = [f"--store={store['store']}"] if store else []
    api.otherwise = response("Hello.")
    proxy = await start_proxy(**store)
    await send(proxy, "search", "v1", is_broken=True, number=99)
    await send(proxy, "checkout", "v1")
    broken = [(await send(proxy, "checkout", "v2", True, n)).id for n in range(40)]
    await proxy.stop()

    gate = cli("issues", "--json", "--fail-on-new", *flags)
    new, other = json_lines(gate.stdout)
    assert gate.returncode == 1
    assert (new["tag"], new["rule"], new["state"]) == ("checkout", "tool-result-missing", "new")
    assert (new["requests"], new["releases"], new["example"]) == (40, ["v2"], broken[-1])
    assert (other["tag"], other["state"]) == ("search", "ongoing")
    assert cli("issues", "--fail-on-new", "--tag", "search", *flags).returncode == 0

    log = cli("log", *flags).stdout
    assert (log.count("[checkout]"), log.count("[search]")) == (3, 1)
    assert f"40 incidents like this: turnguard log --issue {new['id']}" in log
    listed = cli("log", "--json", "--issue", new["id"][:6], *flags).stdout
    assert [record["id"] for record in json_lines(listed)] == broken

    proxy = await start_proxy(**store)
    await send(proxy, "checkout", "v3")
    await proxy.stop()

    fixed = cli("issues", "--fail-on-new", "--tag", "checkout", *flags)
    assert fixed.returncode == 0
    assert fixed.stdout.split()[:2] == ["gone", new["id"]]


async def test_the_gates_fail_on_unsafe_traffic_no_traffic_and_a_mistyped_name(
    api, start_proxy, cli
):
    assert cli("report", "--check").returncode == 1
    api.otherwise = response("Hello.")
    proxy = await start_proxy(mode="log")
    await send(proxy, "checkout", "2027.1", is_broken=True)
    healthy = await send(proxy, "checkout", "2027.2")
    await proxy.stop()

    assert cli("report", "--check", "--release", "2027.2").returncode == 0
    unsafe = cli("report", "--check", "--json")
    assert unsafe.returncode == 1
    assert orjson.loads(unsafe.stdout)["tags"]["checkout"]["safe_to_block"] is False
    assert cli("report", "--check", "--release", "2027.2", "--until", "2020-01-01").returncode == 1
    tag = cli("issues", "--fail-on-new", "--tag", "chekout")
    release = cli("report", "--check", "--tag", "checkout", "--release", "2027.22")
    assert (tag.returncode, release.returncode) == (1, 1)
    assert "did you mean checkout?" in tag.stderr
    assert "did you mean 2027.2?" in release.stderr
    assert "This exchange: " in cli("show", healthy.id).stdout


async def test_an_outage_is_not_called_a_rejection(api, proxy, cli):
    api.will_answer(error(529, "Overloaded"))
    answer = await send(proxy, "checkout", "v1")
    await proxy.stop()

    for command in (["log"], ["show", answer.id], ["issues"]):
        text = cli(*command).stdout.lower()
        assert "overloaded" in text
        assert "rejected" not in text
        assert "refused" not in text


@pytest.mark.parametrize(
    ("text", "is_end", "expected"),
    [
        ("2h", False, 10_000 - 7200),
        ("90", True, 10_000 - 90),
        ("9999w", False, 0),
        ("1970-01-02T01:00+01:00", True, 86_400),
        ("2027-01-31", False, datetime(2027, 1, 31).astimezone().timestamp()),
        ("2027-01-31", True, datetime(2027, 2, 1).astimezone().timestamp()),
    ],
)
def test_a_moment_is_a_duration_or_an_iso_time(text, is_end, expected):
    assert parse_moment(text, 10_000, is_end) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("text", ["", "yesterday", "2027-13-01", "-5m"])
def test_anything_else_is_no_moment(text):
    with pytest.raises(ValueError, match="expected a duration"):
        parse_moment(text, time.time())
