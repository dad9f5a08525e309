"""The edit that voided the prompt cache, through the real proxy."""

import pytest
from anthropic import AsyncAnthropic

from tests.builders import (
    CACHE,
    assistant,
    events,
    request,
    response,
    result,
    server_call,
    server_result,
    sse,
    text,
    tool,
    user,
)
from tests.sdk import IS_OLD
from tests.testing.loops import client_of
from tests.wire import streamed
from turnguard.base.record import is_flagged
from turnguard.middleware import Guard
from turnguard_rules.history.cache_losses import cached_until
from turnguard_rules.history.prompt import Prompt


def usage(read, written):
    return {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}


def clock(minute):
    return [text(f"It is 2027-01-02 10:{minute:02}. Count.", cache_control=CACHE)]


WARM, COLD = usage(4000, 1000), usage(1000, 4500)
TOOLS = [tool("a"), tool("b")]


@pytest.mark.parametrize(
    ("fields", "path", "cause"),
    [
        ({"system": clock(1)}, "system.0", "a timestamp in the system prompt"),
        ({"system": clock(1), "tools": TOOLS[::-1]}, "tools.0", "tools reordered"),
        ({"sent": lambda m: m[:1] + m[3:]}, "messages.1", "old messages dropped"),
        ({"model": "claude-other"}, "model", "`model` changed"),
    ],
)
async def test_the_first_change_in_the_prefix_is_the_cause(agent, fields, path, cause):
    usual = {"system": clock(0), "tools": TOOLS, "cache_control": CACHE}
    await agent.step(3, usage=WARM, **usual)

    miss = (await agent.step(usage=COLD, **usual | fields))["cache_miss"]

    assert (miss["path"], miss["cause"], miss["tokens"]) == (path, cause, 4000)


async def test_keys_that_change_places_are_a_cause(agent):
    def tools(*names):
        return [tool(input_schema={"type": "object", "properties": {n: {} for n in names}})]

    await agent.step(2, usage=WARM, tools=tools("a", "b"), cache_control=CACHE)

    miss = (await agent.step(usage=COLD, tools=tools("b", "a"), cache_control=CACHE))["cache_miss"]

    assert (miss["path"], miss["cause"]) == ("tools.0.input_schema", "keys reordered in a tool")


async def test_a_miss_is_no_incident(agent):
    await agent.step(usage=WARM, system=clock(0))

    record = await agent.step(usage=COLD, system=clock(1))

    assert record["cache_miss"]
    assert not is_flagged(record)


async def test_it_takes_both_an_edit_in_the_prefix_and_a_loss(agent):
    await agent.step(2, usage=WARM, system=clock(0))
    unedited = await agent.step(usage=COLD, system=clock(0))
    agent.messages[2] = user(result("toolu_1", "[cut]"))
    past_the_marker = await agent.step(usage=COLD, system=clock(0))
    no_loss = await agent.step(usage=usage(5500, 100), system=clock(1))

    assert [r["cache_miss"] for r in (unedited, past_the_marker, no_loss)] == [None] * 3


@pytest.mark.parametrize(("ttl", "is_blamed"), [("5m", False), ("1h", True)])
def test_an_expired_cache_is_not_the_clients_edit(ttl, is_blamed):
    before = Prompt.of(request(cache_control=CACHE | {"ttl": ttl}))

    assert bool(cached_until(before, age=600)) == is_blamed


async def test_after_a_restart_the_store_is_asked_and_a_mask_is_no_edit(agent, start_proxy):
    fields = {"system": "Use " + "ghp_" + "a1B2" * 9, "cache_control": CACHE}
    await agent.step(3, usage=WARM, **fields)
    await agent.proxy.stop()
    agent.proxy = await start_proxy(mode="log")
    agent.messages[2] = user(result("toolu_1", "[cut]"))

    miss = (await agent.step(usage=COLD, **fields))["cache_miss"]

    assert (miss["path"], miss["cause"]) == ("messages.2.content.0", "an old tool result edited")


async def test_between_conversations_only_an_accident_counts(agent):
    async def opening(system):
        body = request(user(f"Question {len(agent.ids)}"), system=system)
        return (await agent.send(body, response(usage=usage(0, 3000))))["cache_miss"]

    assert await opening(clock(0)) is None
    assert (await opening(clock(1)))["tokens"] == 3000
    assert await opening([text("Another job.", cache_control=CACHE)]) is None


async def test_keys_that_change_places_in_an_old_call_are_a_cause(agent):
    await agent.step(usage=WARM, cache_control=CACHE)
    agent.messages[1]["content"][1]["input"] = {"a": 1, "b": 2}
    await agent.step(2, usage=WARM, cache_control=CACHE)
    agent.messages[1]["content"][1]["input"] = {"b": 2, "a": 1}

    miss = (await agent.step(usage=COLD, cache_control=CACHE))["cache_miss"]

    assert miss["cause"] == "keys reordered in an old tool call"


async def test_a_marker_that_stays_on_the_first_question_is_recorded(agent):
    agent.messages[0] = user(text("Read every file.", cache_control=CACHE))
    await agent.step(usage=usage(0, 5000))

    miss = (await agent.step(usage=usage(5000, 0) | {"input_tokens": 4000}))["cache_miss"]

    assert (miss["path"], miss["tokens"]) == ("messages.0.content.0", 4000)
    assert miss["cause"] == "a marker that never moves"


@pytest.mark.skipif(IS_OLD, reason="Guard needs a newer SDK")
async def test_guard_sees_a_loss_that_a_streams_summed_reads_would_hide(api):
    records, messages = [], [user("Count.")]
    client = client_of(api, AsyncAnthropic, middleware=[Guard(on_record=records.append)])

    for minute, first, summed in ((0, WARM, WARM), (1, COLD, usage(30_000, 5500))):
        search = [server_call(f"srvtoolu_{minute}"), server_result(f"srvtoolu_{minute}"), "Four."]
        stream = list(events(response(*search, usage=summed)))
        stream[0]["message"]["usage"], stream[-2]["usage"] = first, summed | {"output_tokens": 9}
        api.will_answer(streamed(sse(stream)))
        body = request(*messages, system=clock(minute))
        [event async for event in await client.messages.create(**body, stream=True)]
        messages += [assistant(*search), user("Again.")]

    miss = records[-1]["cache_miss"]
    assert (miss["cause"], miss["tokens"]) == ("a timestamp in the system prompt", 4000)
