"""A faulty gateway behind the running proxy: what is recorded, and who is blamed."""

import asyncio
import json

import pytest
from aiohttp import web

from tests.builders import (
    MODEL,
    QUESTION,
    Exchange,
    assistant,
    call,
    client_turn,
    events,
    opening,
    request,
    response,
    result,
    sse,
    text,
    thinking,
    user,
)
from tests.harness import eventually
from tests.redaction.made_up import anthropic_key
from tests.wire import streamed
from turnguard.base.record import incidents_of, is_outage
from turnguard.testing.api import error

ASKED = request(user(QUESTION), stream=True)
TURN = client_turn()
MISSING = "messages.1: `tool_use` ids were found without `tool_result` blocks: toolu_1."
BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"


@pytest.fixture
def send(api, proxy):
    async def send(body, answer, **options):
        api.will_answer(answer)
        return await proxy.record(await proxy.post(body, **options))

    return send


def blamed(record):
    return [(f["severity"], f["rule"], f["source"]) for f in record["findings"]]


async def test_a_cut_stream_passes_unchanged_and_what_arrived_is_kept(api, proxy):
    data = sse(list(events(response("Looking.", call(input={"item": "lamp"}))))[:-4])
    api.otherwise = streamed(data)

    answers = [await proxy.post(ASKED) for _ in range(5)]

    records = [await proxy.record(answer) for answer in answers]
    assert {answer.data for answer in answers} == {data}
    assert blamed(records[0]) == [("warning", "response-incomplete", "upstream")]
    assert (records[0]["outcome"], records[0]["would_block"]) == ("broke_off", False)
    assert [one["name"] for one in records[0]["calls"]] == ["stock"]
    assert len({(r["conversation"], *incidents_of(r)) for r in records}) == 1
    assert len(incidents_of(records[0])) == 1


async def test_a_broken_input_is_stored_as_its_text_without_its_secrets(api, proxy, cli):
    key, password = anthropic_key(), "correct-horse-9"
    written = f'{{"note": "first\\n{key}", "password": "{password}", "item": "la'
    start, opened, delta, *_ = events(response(call()))
    pieces = [delta | {"delta": delta["delta"] | {"partial_json": piece}} for piece in written]
    strays = [piece | {"index": 5} for piece in pieces]
    api.will_answer(streamed(sse([start, opened, *pieces, *strays])))

    answer = await proxy.post(ASKED)
    await proxy.stored(answer)
    await proxy.stop()

    shown = cli("show", "--json", answer.id).stdout
    assert json.loads(shown)["response"]["body"]["content"][0]["input"].endswith('"item": "la')
    assert (key[-12:] in shown, password in shown) == (False, False)


async def test_an_event_that_follows_message_stop_in_a_later_chunk(api, proxy):
    whole, has_read = list(events(response("Four."))), asyncio.Event()
    api.will_answer(streamed(sse(whole), has_read, sse(whole[1:2])))

    async with proxy.http.post(f"{proxy.url}/v1/messages", json=ASKED) as answer:
        await answer.content.readuntil(b'"message_stop"}')
        has_read.set()
        await answer.read()

    [record] = await eventually(lambda: proxy.records)
    assert "follows message_stop" in record["findings"][0]["message"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "is empty"),
        (b"<html>Sign in</html>", "a web page"),
        (b'{"choices": []}', "another API's format"),
        (b'{"content": [', "not valid JSON"),
        (b'{"content": [], "stop_reason": "end_turn"}', "asked for a stream"),
    ],
)
async def test_a_200_that_holds_no_reply(send, body, words):
    [finding] = (await send(ASKED, web.Response(body=body)))["findings"]
    assert (finding["rule"], words in finding["message"]) == ("response-malformed", True)


@pytest.mark.parametrize(
    ("blocks", "rule"),
    [
        ([thinking(signature=""), call()], "thinking-changed"),
        ([call("functions.stock:0")], "tool-use-malformed"),
    ],
)
async def test_a_faithful_echo_is_the_upstreams_fault_in_later_requests_too(send, blocks, rule):
    turn = opening(response(*blocks))
    await send(turn.request, turn.response)
    second = Exchange(turn.reply(), response(call("toolu_2"), id="msg_2"))

    records = [
        await send(second.request, second.response),
        await send(second.reply(), response("4")),
    ]

    assert [blamed(record) for record in records] == [[("warning", rule, "upstream")]] * 2


@pytest.mark.parametrize(
    ("echo", "rule"),
    [
        ([thinking(signature=""), call()], "thinking-changed"),
        ([thinking(), call(), call()], "tool-use-id-duplicate"),
    ],
)
async def test_the_same_fault_in_the_echo_of_a_sound_reply_is_the_clients(send, proxy, echo, rule):
    turn = opening(response(thinking(), call()))
    await send(turn.request, turn.response)

    record = await proxy.record(await proxy.post(turn.reply(echo=echo)))

    assert (record["action"], blamed(record)[0]) == ("blocked", ("error", rule, "client"))


async def test_a_call_that_the_stop_reason_hid_is_the_upstreams_fault(send, proxy):
    turn = opening(response(call(), stop_reason="end_turn"))
    await send(turn.request, turn.response)

    record = await proxy.record(await proxy.post(turn.reply("Well?")))

    assert blamed(record) == [("error", "tool-result-missing", "upstream")]


@pytest.mark.parametrize(
    ("body", "message", "source"),
    [
        (TURN.reply(), MISSING, "upstream"),
        (TURN.reply(echo=[call(), text()]), MISSING, "client"),
        (TURN.reply(), MISSING.replace("toolu_1", "toolu_01Other"), "upstream"),
        (
            TURN.reply(),
            "unexpected `tool_use_id` found in `tool_result` blocks: toolu_1",
            "upstream",
        ),
        (TURN.reply(), "A maximum of 4 blocks with cache_control may be provided.", "upstream"),
        (TURN.reply(), "messages: text content blocks must be non-empty", "upstream"),
        (TURN.reply(), "tools.0.custom.vendor: Extra inputs are not permitted", "upstream"),
        (TURN.reply(vendor=1), "vendor: Extra inputs are not permitted", "client"),
        (
            TURN.reply(echo=[thinking(), call()]),
            "messages.1.content.0.thinking.signature: Field required",
            "upstream",
        ),
    ],
)
async def test_a_refusal_that_cannot_be_true_of_the_forwarded_request(send, body, message, source):
    rejection = (await send(body, error(400, message)))["rejection"]
    assert rejection["source"] == source
    assert ("behind the proxy changed it" in rejection["cause"]) == (source == "upstream")


@pytest.mark.parametrize(
    ("asked", "served", "fields", "source", "words"),
    [
        (MODEL, MODEL, {}, "upstream", "just as it came"),
        (MODEL, MODEL, {"system": "It is 10:01."}, "client", "`system` changed"),
        (MODEL, "glm-5", {}, "upstream", "with glm-5"),
        ("glm-5", "glm-5", {"model": MODEL}, "client", "Another model, glm-5"),
    ],
)
async def test_a_signature_that_fails_unchanged(send, asked, served, fields, source, words):
    turn = opening(response(thinking(), call(), model=served), model=asked)
    await send(turn.request, turn.response)

    rejection = (await send(turn.reply(**fields), error(400, BAD_SIGNATURE)))["rejection"]

    assert (rejection["source"], words in rejection["cause"]) == (source, True)
    assert "was changed" not in rejection["cause"]


@pytest.mark.parametrize(
    ("kind", "verdict"), [("invalid_request_error", "confirmed"), ("overloaded_error", None)]
)
async def test_an_error_inside_a_200_is_no_acceptance(api, start_proxy, kind, verdict):
    proxy = await start_proxy(mode="log")
    api.will_answer(streamed(sse([{"type": "error", "error": {"type": kind, "message": MISSING}}])))

    record = await proxy.record(await proxy.post(TURN.reply("Never mind.", stream=True)))

    assert (record["outcome"], record["verdict"]) == ("stream_error", verdict)
    assert is_outage(record) == (verdict is None)


async def test_each_tag_has_its_own_outage(send):
    records = [
        await send(ASKED, error(529, "Busy."), headers={"x-turnguard-tag": t}) for t in "aab"
    ]
    assert records[0]["incident"] == records[1]["incident"] != records[2]["incident"]


async def test_a_loop_can_trip_a_breaker(api, start_proxy):
    proxy, messages, statuses = await start_proxy(rule={"tool-loop": "block"}), [user(QUESTION)], []
    api.otherwise = response("Four.")
    for n in range(4):
        messages += [assistant(call(f"id_{n}")), user(result(f"id_{n}", "No.", is_error=True))]
        statuses.append((await proxy.post(request(*messages))).status)
    assert statuses == [200, 200, 200, 400]
