import asyncio
import sqlite3
from contextlib import closing

import orjson
import pytest
from aiohttp import web

from tests.builders import (
    STOCK,
    WEB_SEARCH,
    Exchange,
    assistant,
    call,
    events,
    mixed_turn,
    opening,
    request,
    response,
    result,
    server_call,
    server_result,
    sse,
    user,
)
from tests.harness import DUMMY_KEY
from tests.wire import streamed
from turnguard.store.database import FILE_NAME
from turnguard.store.threads import TIMEOUT_SECONDS

EDITED = [WEB_SEARCH, STOCK | {"description": "New."}]


def numbered_turn(number):
    blocks = server_call(f"srvtoolu_{number}"), call(f"toolu_{number}")
    return opening(response(*blocks, id=f"msg_{number}"), tools=[WEB_SEARCH, STOCK])


async def test_a_follow_up_sent_the_instant_message_stop_arrives_is_linked(
    api, start_proxy, http, store
):
    proxy = await start_proxy(**store)
    for number in range(20):
        turn, never = numbered_turn(number), asyncio.Event()
        api.will_answer(streamed(sse(events(turn.response)), never))
        headers = {"x-api-key": DUMMY_KEY}
        async with http.post(
            f"{proxy.url}/v1/messages", json=turn.request, headers=headers
        ) as stream:
            await stream.content.readuntil(b'"message_stop"}')
            assert (await proxy.post(turn.reply(tools=EDITED))).action == "blocked"


async def test_conversations_that_open_alike_stay_apart(api, start_proxy, store):
    proxy = await start_proxy(**store)
    turns = [numbered_turn(number) for number in range(30)]
    api.will_answer(*(turn.response for turn in turns))
    firsts = await asyncio.gather(*(proxy.post(turn.request) for turn in turns))

    seconds = await asyncio.gather(*(proxy.post(turn.reply(tools=EDITED)) for turn in turns))

    opened = {first.json["id"]: first.id for first in firsts}
    for turn, second in zip(turns, seconds, strict=True):
        record = await proxy.record(second)
        assert record["parent"] == record["conversation"] == opened[turn.response["id"]]
        assert record["action"] == "blocked"


async def test_a_turn_outlives_a_restart_and_can_be_forked(api, start_proxy, store):
    turn, before = mixed_turn(), await start_proxy(**store)
    api.will_answer(turn.response, response(server_result(), "Four."), response("Five."))
    first = await before.post(turn.request)
    await before.stop()
    after = await start_proxy(**store)

    forks = [await after.post(turn.reply(result(content=count))) for count in "45"]

    assert [(await after.record(fork))["parent"] for fork in forks] == [first.id] * 2
    assert (await after.post(turn.reply(tools=EDITED))).rules == ["tools-changed"]


async def test_another_credential_is_never_blocked_and_learns_nothing(api, start_proxy):
    proxy, turn = await start_proxy(strict=True, rule={"tools-changed": "block"}), mixed_turn()
    api.will_answer(turn.response, response(server_result(), "Four."))
    await proxy.post(turn.request)

    answer = await proxy.post(turn.reply(tools=EDITED), key="another-key")

    assert (answer.action, answer.rules) == ("forwarded", [])
    record = await proxy.record(answer)
    assert (record["link"], record["would_block"]) == ("probable", False)
    assert [(f["rule"], f["severity"]) for f in record["findings"]] == [
        ("tools-changed", "warning")
    ]


async def test_one_key_is_one_credential_in_either_header(api, proxy, http):
    turn = mixed_turn()
    api.will_answer(turn.response)
    await proxy.post(turn.request)

    headers = {"authorization": f"Bearer {DUMMY_KEY}"}
    async with http.post(
        f"{proxy.url}/v1/messages", json=turn.reply(tools=EDITED), headers=headers
    ) as answer:
        assert answer.headers["x-turnguard-action"] == "blocked"


async def test_the_question_tells_apart_responses_that_reuse_an_id(api, start_proxy, store):
    proxy, reply = await start_proxy(**store), mixed_turn().response
    lamps = Exchange(request(user("Lamps?"), tools=[WEB_SEARCH, STOCK]), reply)
    chairs = Exchange(request(user("Chairs?"), tools=EDITED), reply)
    api.otherwise = reply
    for turn in (lamps, chairs, lamps):
        await proxy.post(turn.request)

    assert (await proxy.post(lamps.reply(tools=EDITED))).action == "blocked"
    api.otherwise = response(server_result(), "Four.")
    assert (await proxy.post(chairs.reply())).rules == []

    # Now two unequal turns fit, so neither may be used.
    api.will_answer(reply)
    await proxy.post(lamps.request | {"tools": EDITED})
    answer = await proxy.post(lamps.reply())
    assert (answer.rules, (await proxy.record(answer))["link"]) == ([], "none")


@pytest.mark.parametrize("ending", [[], [{"type": "error", "error": {"message": "Overloaded"}}]])
async def test_a_stream_that_does_not_finish_is_not_compared_with(api, proxy, ending):
    turn = mixed_turn()
    api.will_answer(
        streamed(sse([*list(events(turn.response))[:-1], *ending])),
        response(server_result(), "Four."),
    )
    first = await proxy.record(await proxy.post(turn.request))

    second = await proxy.record(await proxy.post(turn.reply(tools=EDITED)))

    assert (
        first["api_error"] == "Overloaded" if ending else "before message_stop" in first["failure"]
    )
    assert (second["link"], second["findings"]) == ("none" if ending else "probable", [])


async def test_a_long_history_is_still_checked_where_it_was_edited(api, proxy):
    turn = opening(response(call("toolu_0")), tools=[STOCK])
    for number in range(1, 12):
        api.will_answer(turn.response)
        await proxy.post(turn.request)
        answered = turn.reply(result(f"toolu_{number - 1}", "x" * 9000))
        previous, turn = turn, Exchange(answered, response(call(f"toolu_{number}")))
    edited = orjson.loads(orjson.dumps(previous.reply()))
    edited["messages"][4] = user("Never mind.")

    answer = await proxy.post(edited)

    assert [f["path"] for f in (await proxy.record(answer))["findings"]] == ["messages.3.content.0"]


async def test_retries_and_later_turns_of_one_fault_are_one_incident(api, start_proxy):
    proxy, turn = await start_proxy(mode="log"), opening(response(call()), tools=[STOCK])
    broken = Exchange(turn.reply("Never mind."), response("Fine.", id="msg_2"))
    api.will_answer(turn.response, web.Response(status=400), broken.response, response("Bye."))
    await proxy.post(turn.request)

    answers = [
        await proxy.post(body) for body in (broken.request, broken.request, broken.reply("Bye."))
    ]

    records = [await proxy.record(answer) for answer in answers]
    assert len({finding["incident"] for record in records for finding in record["findings"]}) == 1
    assert all(record["findings"] for record in records)


async def test_a_turn_that_the_store_has_yet_to_take_still_prevents_a_false_block(
    api, start_proxy, data_dir
):
    proxy = await start_proxy({"max_wait": TIMEOUT_SECONDS})
    first, second = mixed_turn(), mixed_turn(tools=EDITED)
    api.will_answer(first.response, second.response)
    api.otherwise = response(server_result(), "Four.")
    await proxy.post(first.request)

    with closing(sqlite3.connect(data_dir / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        await proxy.post(second.request)
        assert [(await proxy.post(turn.reply())).rules for turn in (first, second)] == [[], []]


@pytest.mark.parametrize("restart", [False, True])
async def test_chats_that_end_in_the_same_pleasantry_stay_apart(api, start_proxy, restart):
    proxy, api.otherwise = await start_proxy(), response("You're welcome!")
    chats = [
        [user(f"Count the {item}s."), assistant(f"Four {item}s."), user("Thanks")]
        for item in ("lamp", "chair")
    ]
    firsts = [await proxy.post(request(*chat)) for chat in chats]
    if restart:
        await proxy.stop()
        proxy = await start_proxy()

    seconds = [
        await proxy.post(request(*chat, assistant("You're welcome!"), user("Bye")))
        for chat in chats
    ]

    assert [(await proxy.record(second))["parent"] for second in seconds] == [f.id for f in firsts]


async def test_chats_that_cannot_be_told_apart_are_forks_of_the_later_one(api, proxy):
    api.otherwise = response("Hi!")
    firsts = [await proxy.post(request(user("Hello"))) for _ in range(2)]

    seconds = [
        await proxy.post(request(user("Hello"), assistant("Hi!"), user(ask)))
        for ask in ("Lamps?", "Chairs?")
    ]

    assert {(await proxy.record(second))["parent"] for second in seconds} == {firsts[1].id}


async def test_a_users_pattern_never_meets_our_own_digests(api, start_proxy):
    proxy, turn = await start_proxy(secret_patterns=["[0-9a-f]{16,}"]), mixed_turn()
    api.will_answer(turn.response)
    await proxy.post(turn.request)

    record = await proxy.record(await proxy.post(turn.reply(tools=EDITED)))

    assert [finding["rule"] for finding in record["findings"]] == ["tools-changed"]
    assert "redacted" not in repr(record)


async def test_a_turn_that_is_not_saved_is_counted(api, start_proxy):
    proxy, turn = await start_proxy(secret_patterns=["srvtoolu_[0-9]"]), mixed_turn()
    api.will_answer(turn.response)

    await proxy.post(turn.request)

    health = await proxy.health()
    assert (health["status"], health["turns_not_saved"]) == ("degraded", 1)
    assert await proxy.metric("turnguard_dropped_total", what="turn") == 1


async def test_a_follow_up_is_checked_while_its_turn_waits_for_the_store(
    api, start_proxy, data_dir
):
    proxy, turn = await start_proxy({"max_wait": TIMEOUT_SECONDS}), mixed_turn()
    api.will_answer(turn.response)

    with closing(sqlite3.connect(data_dir / FILE_NAME)) as other:
        other.execute("BEGIN EXCLUSIVE")
        await proxy.post(turn.request)
        assert (await proxy.post(turn.reply(tools=EDITED))).rules == ["tools-changed"]
