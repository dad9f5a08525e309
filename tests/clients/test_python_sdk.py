"""The real Python SDK, through the proxy in block mode, to the scripted API."""

import anthropic
import orjson
import pytest
from aiohttp import web

from tests import builders as b
from tests.clients import turns
from tests.clients.outcomes import healthy, outcomes
from tests.clients.python_sdk import Async, Sync
from tests.harness import DUMMY_KEY
from tests.sdk import needs_new_sdk
from turnguard.testing.replies import message, text

TOOLS = [b.WEB_SEARCH, b.CODE_EXECUTION, b.tool(allowed_callers=["direct", b.CODE_VERSION])]
OPENING = b.request(b.user(b.QUESTION), tools=TOOLS)
BROKEN = b.client_turn("toolu_1", "toolu_2").reply(b.result("toolu_1"))


@pytest.fixture(params=[Sync, Async])
async def sdk(request, proxy):
    sdk = request.param(proxy.url)
    yield sdk
    await sdk.call(sdk.client.close)


@pytest.mark.parametrize("script", turns.EVERY_KIND)
@pytest.mark.parametrize("method", ["create", "stream"])
@needs_new_sdk
async def test_a_hand_written_loop_passes(sdk, api, proxy, method, script):
    api.will_answer(*(steps := script()))
    request = dict(OPENING)

    while (reply := await getattr(sdk, method)(**request)).stop_reason == "tool_use":
        results = [b.result(block.id) for block in reply.content if block.type == "tool_use"]
        echo = {"role": "assistant", "content": reply.content}
        request["messages"] = [*request["messages"], echo, b.user(*results)]
        if reply.container:
            request["container"] = reply.container.id

    assert reply.content[-1].text == turns.ANSWER
    assert await outcomes(proxy) == healthy(len(steps))
    assert api.received[0].headers["authorization"] == f"Bearer {DUMMY_KEY}"


@pytest.mark.parametrize("method", ["create", "stream"])
async def test_a_block_is_a_bad_request_error_and_is_not_retried(sdk, api, proxy, method):
    with pytest.raises(anthropic.BadRequestError, match="turnguard: tool-result-missing at"):
        await getattr(sdk, method)(**BROKEN)

    assert await outcomes(proxy) == [(400, "none", ["tool-result-missing"])]
    assert api.received == []


@pytest.mark.parametrize("script", turns.EVERY_KIND)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("threads", [True, False], ids=["threads", "history"])
@needs_new_sdk
async def test_the_tool_runner_passes(sdk, api, proxy, threads, stream, script):
    api.will_answer(*(steps := script()))

    reply = await sdk.run_tools(stream=stream, **({} if threads else {"thread": False}))

    assert reply.content[-1].text == turns.ANSWER
    assert await outcomes(proxy) == healthy(len(steps))
    last = api.received[-1].body
    assert ("thread" in last, "tools" in last) == (threads, not threads)


@pytest.mark.parametrize("script", turns.EVERY_KIND)
@needs_new_sdk
async def test_the_tool_runner_recovers_from_a_lost_thread(sdk, api, proxy, script):
    first, *rest = script()
    api.will_answer(first, turns.thread_not_found(), *rest)

    reply = await sdk.run_tools()

    assert reply.content[-1].text == turns.ANSWER
    opening, *later = healthy(1 + len(rest))
    assert await outcomes(proxy) == [opening, (404, "exact", []), *later]
    replay = api.received[2].body
    assert (replay["thread"], len(replay["messages"])) == ({"type": "create"}, 3)


@pytest.mark.parametrize("method", ["create", "stream"])
async def test_retries_on_429_and_529_reach_the_api_unchanged(sdk, api, proxy, method):
    api.will_answer(turns.busy(429), turns.busy(529), message(text(turns.ANSWER)))

    reply = await getattr(sdk, method)(**OPENING)

    assert reply.content[0].text == turns.ANSWER
    assert [r.headers["x-stainless-retry-count"] for r in api.received] == ["0", "1", "2"]
    assert len({r.data for r in api.received}) == 1
    assert await outcomes(proxy) == [(status, "first", []) for status in (429, 529, 200)]


async def test_count_tokens_is_relayed_unchecked(sdk, api, proxy):
    api.will_answer({"input_tokens": 42})

    count = await sdk.call(
        sdk.client.messages.count_tokens, model=b.MODEL, messages=BROKEN["messages"]
    )

    assert count.input_tokens == 42
    assert await outcomes(proxy) == [(200, None, [])]


async def test_a_batch_is_not_blocked_for_one_broken_item(sdk, api, proxy):
    path = "/v1/messages/batches/msgbatch_1/results"
    batch = {"id": "msgbatch_1", "type": "message_batch", "processing_status": "ended"}
    line = {"custom_id": "good", "result": {"type": "succeeded", "message": message(text("Hi."))}}
    lines = web.Response(body=orjson.dumps(line) + b"\n", content_type="application/x-jsonl")
    api.will_answer(batch, batch | {"results_url": proxy.url + path}, lines)
    items = [{"custom_id": "good", "params": OPENING}, {"custom_id": "bad", "params": BROKEN}]
    batches = sdk.client.messages.batches

    created = await sdk.call(batches.create, requests=items)
    (result,) = await sdk.every(await sdk.call(batches.results, created.id))

    assert api.received[0].body == {"requests": items}
    assert api.received[-1].target == path
    assert result.result.message.content[0].text == "Hi."
    assert await outcomes(proxy) == [(200, None, ["tool-result-missing"]), *[(200, None, [])] * 2]


@needs_new_sdk
async def test_a_file_upload_arrives_whole(sdk, api, proxy):
    api.will_answer({"id": "file_1", "type": "file"})
    data = bytes(range(256)) * 8192

    uploaded = await sdk.call(sdk.client.files.upload, file=("lamps.bin", data))

    assert uploaded.id == "file_1"
    (received,) = api.received
    assert received.headers["content-type"].startswith("multipart/form-data")
    assert data in received.data
    assert await outcomes(proxy) == [(200, None, [])]
