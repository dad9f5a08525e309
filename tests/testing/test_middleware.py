import asyncio
import gzip
import logging
from concurrent.futures import ThreadPoolExecutor

import anthropic
import orjson
import pytest

from tests import builders as b
from tests.redaction.made_up import anthropic_key
from tests.sdk import IS_OLD, httpx
from tests.server.test_clouds import CLIENTS
from tests.testing.loops import client_of, converse
from tests.wire import EVENT_STREAM, bedrock_frames, streamed
from turnguard.middleware import Guard
from turnguard.testing.api import error
from turnguard.testing.background import scripted_api
from turnguard_rules.checker import Checker
from turnguard_rules.wire import bedrock

if IS_OLD:
    pytest.skip("Guard needs a newer SDK", allow_module_level=True)

TURN = b.mixed_turn()
# Only the response before it shows that this is wrong.
BROKEN = TURN.reply(tools=[b.WEB_SEARCH])
STREAM = b.sse(b.events(TURN.response))
DONE = b.response("Four.", id="msg_2")


def guarded(api, *middleware, kind=anthropic.Anthropic):
    return client_of(api, kind, middleware=middleware or [Guard("block")], max_retries=2)


def blocked(rule="tools-changed"):
    return pytest.raises(anthropic.BadRequestError, match=f"turnguard: {rule} at")


async def test_a_block_is_the_error_that_the_proxy_causes(api, proxy):
    errors = []
    for client in (
        guarded(api, kind=anthropic.AsyncAnthropic),
        client_of(proxy, anthropic.AsyncAnthropic),
    ):
        api.will_answer(TURN.response)
        await client.messages.create(**TURN.request)
        with blocked() as raised:
            await client.messages.create(**BROKEN)
        await client.close()
        error, names = raised.value, ("x-should-retry", "x-turnguard-action", "x-turnguard-rules")
        errors.append((str(error), error.body, [error.response.headers[name] for name in names]))

    assert errors[0] == errors[1]
    assert len(api.received) == 2


def read_with_streaming_response(messages, /, **request):
    with messages.with_streaming_response.create(**request) as response:
        return list(response.iter_lines())


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "read",
    [
        lambda messages, /, **request: list(messages.create(**request)),
        lambda messages, /, **request: list(messages.with_raw_response.create(**request).parse()),
        read_with_streaming_response,
    ],
    ids=["plain", "raw", "streaming response"],
)
def test_a_response_is_remembered_however_it_is_read(read, stream):
    with scripted_api(TURN.response, DONE) as api:
        messages = guarded(api).messages

        assert read(messages, **TURN.request, stream=stream)
        with blocked():
            messages.create(**BROKEN)
        assert messages.create(**TURN.reply()).id == DONE["id"]


async def test_a_stream_passes_as_it_arrives_and_counts_once_it_has_stopped(api):
    first, rest = STREAM.split(b"\n\n", 1)
    more, end = asyncio.Event(), asyncio.Event()
    api.will_answer(streamed(first + b"\n\n", more, rest, end))
    client = guarded(api, kind=anthropic.AsyncAnthropic)
    messages = client.messages

    async with client, await messages.create(**TURN.request, stream=True) as events:
        assert (await anext(events)).type == "message_start"
        more.set()
        while (await anext(events)).type != "message_stop":
            pass
        with blocked():
            await messages.create(**BROKEN)


def test_a_compressed_stream_is_read():
    step = streamed(gzip.compress(STREAM), headers=EVENT_STREAM | {"content-encoding": "gzip"})
    with scripted_api(step) as api:
        messages = guarded(api).messages
        list(messages.create(**TURN.request, stream=True))

        with blocked():
            messages.create(**BROKEN)


def test_a_stream_that_broke_off_is_no_evidence():
    with scripted_api(streamed(STREAM[: STREAM.index(b"event: message_stop")]), DONE) as api:
        messages = guarded(api).messages
        assert list(messages.create(**TURN.request, stream=True))[-1].type == "message_delta"

        assert messages.create(**BROKEN).id == DONE["id"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("platform", CLIENTS)
async def test_the_cloud_clients_are_guarded(api, platform, stream):
    binary = streamed(
        bedrock_frames(b.events(TURN.response)), headers={"content-type": bedrock.CONTENT_TYPE}
    )
    api.will_answer(binary if stream and platform == "bedrock" else TURN.response)

    async with CLIENTS[platform](api.url).with_options(middleware=[Guard("block")]) as client:
        response = await client.messages.create(**TURN.request, stream=stream)
        if stream:
            assert [event.type async for event in response][-1] == "message_stop"

        with blocked():
            await client.messages.create(**BROKEN)


@pytest.mark.parametrize("platform", ["bedrock", "vertex"])
@pytest.mark.parametrize("given", ["by the call", "by the client"])
async def test_a_cloud_clients_betas_count(api, platform, given):
    api.will_answer(DONE)
    beta = {"anthropic-beta": "interleaved-thinking-2025-05-14"}
    body = b.request(b.user("Hi"), thinking={"type": "enabled", "budget_tokens": 4096})
    options = {"default_headers": beta} if given == "by the client" else {}

    async with CLIENTS[platform](api.url).with_options(middleware=[Guard("block")], **options) as c:
        await c.messages.create(**body, extra_headers=None if options else beta)

    assert len(api.received) == 1


async def test_guard_and_the_proxy_make_the_same_record(api, start_proxy):
    proxy, records = await start_proxy(mode="log"), []
    batch = [{"custom_id": "a", "params": TURN.reply("Never mind.")}]
    api.will_answer(TURN.response, error(400, "Not so."), {"id": "msgbatch_1"})

    guard = Guard(on_record=records.append)
    async with client_of(proxy, anthropic.AsyncAnthropic, middleware=[guard]) as client:
        await client.messages.create(**TURN.request)
        with pytest.raises(anthropic.BadRequestError):
            await client.messages.create(**BROKEN)
        await client.messages.batches.create(requests=batch)
    await proxy.stop()

    def gist(record):
        same = (
            "status",
            "outcome",
            "verdict",
            "link",
            "would_block",
            "calls",
            "rejection",
            "usage",
        )
        return (
            sorted(record.keys() - {"fingerprints"}),
            [record[name] for name in same],
            [f["rule"] for f in record["findings"]],
        )

    assert list(map(gist, records)) == list(map(gist, proxy.records))
    assert [bool(record["findings"]) for record in records] == [False, True, True]


def test_a_thread_is_checked_against_what_the_server_holds():
    with scripted_api(TURN.response) as api:
        messages = guarded(api).beta.messages
        messages.create(**TURN.request, thread={"type": "create"})

        with blocked("sibling-text"):
            messages.create(**TURN.reply_on_thread(b.result(), "Be brief."))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("place", [0, 1])
def test_auto_resume_is_not_disturbed_wherever_the_guard_stands(start_mock, stream, place, caplog):
    middleware = [anthropic.BetaAutoResumeMiddleware(max_resumes=3)]
    middleware.insert(place, Guard("block", strict=True))
    mock = start_mock()

    converse(guarded(mock, *middleware).beta.messages, stream)

    assert {verdict.outcome for verdict in mock.verdicts()[:-1]} == {"survived"}
    assert caplog.messages == []


@pytest.mark.parametrize("stream", [False, True])
def test_the_fallback_models_response_is_the_one_remembered(stream):
    refusal = b.response(stop_reason="refusal", id="msg_0", stop_details={"type": "refusal"})
    fallback = anthropic.BetaRefusalFallbackMiddleware([{"model": "claude-other"}])
    with scripted_api(refusal, TURN.response) as api, anthropic.BetaFallbackState():
        messages = guarded(api, fallback, Guard("block")).beta.messages
        list(messages.create(**TURN.request, stream=stream))

        with blocked():
            messages.create(**BROKEN)


def test_a_body_that_is_edited_afterwards_is_checked_anew():
    def edit_and_resend(request, call_next):
        call_next(request)
        request.json["messages"][2]["content"][0]["tool_use_id"] = "toolu_other"
        return call_next(request)

    history = [*b.client_turn().reply()["messages"], b.assistant("Four."), b.user("Thanks.")]
    with scripted_api(DONE) as api, blocked("tool-result-missing"):
        guarded(api, edit_and_resend, Guard("block")).messages.create(**b.request(*history))


def test_threads_that_share_a_guard_get_their_own_verdicts():
    def answer(request):
        asked = orjson.loads(request.content)["messages"][0]["content"]
        return httpx.Response(
            200, json=b.response(b.server_call(f"srvtoolu_{asked}"), b.call(asked))
        )

    http = httpx.Client(transport=httpx.MockTransport(answer))
    options = {"api_key": "made-up", "base_url": "http://127.0.0.1", "http_client": http}
    messages = anthropic.Anthropic(**options, middleware=[Guard("block")]).messages

    def is_blocked(number):
        request = TURN.request | {"messages": [b.user(f"t{number}")]}
        turn = b.Exchange(request, messages.create(**request).to_dict())
        try:
            messages.create(**turn.reply(**{"tools": [b.WEB_SEARCH]} if number % 2 else {}))
        except anthropic.BadRequestError:
            return True
        return False

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(is_blocked, range(60))) == [False, True] * 30


SECRET = anthropic_key()
WITH_WARNING = b.client_turn().reply(b.result(), "Be brief.")
WITH_ERROR = b.request(b.user(b.result(SECRET)))


@pytest.mark.parametrize(
    ("guard", "body", "is_sent"),
    [
        (Guard(), WITH_ERROR, True),
        (Guard(rules={"tool-result-orphan": "block"}), WITH_ERROR, False),
        (Guard("block", rules={"tool-result-orphan": "log"}), WITH_ERROR, True),
        (Guard("block"), WITH_WARNING, True),
        (Guard("block", strict=True), WITH_WARNING, False),
    ],
)
def test_the_proxys_settings_decide_and_no_secret_is_said(guard, body, is_sent, caplog):
    with scripted_api(DONE) as api:
        try:
            said = guarded(api, guard).messages.create(**body).to_json()
        except anthropic.BadRequestError as error:
            said = str(error)

    assert bool(api.received) == is_sent
    record = caplog.records[0]
    assert record.finding["rule"] in ("tool-result-orphan", "sibling-text")
    assert record.levelname.lower() == record.finding["severity"]
    assert SECRET not in f"{said} {[vars(record) for record in caplog.records]}"


def test_a_blocked_secret_leaves_by_no_endpoint():
    body = b.request(b.user(f"My key is {SECRET}"))
    with scripted_api() as api:
        messages = guarded(api, Guard(rules={"secret-in-request": "block"})).messages

        with blocked("secret-in-request"):
            messages.count_tokens(model=b.MODEL, messages=body["messages"])
        with blocked("secret-in-request"):
            messages.batches.create(requests=[{"custom_id": "1", "params": body}])


def test_half_a_character_is_explained():
    with scripted_api() as api, blocked("lone-surrogate"):
        guarded(api).messages.create(**b.request(b.user("Cut \ud83d")))


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("step", ["check", "answer"])
def test_a_fault_of_ours_is_logged_and_the_call_goes_on(monkeypatch, caplog, step, stream):
    monkeypatch.setattr(Checker, step, lambda *_: {}[SECRET])
    with scripted_api(DONE) as api:
        response = guarded(api).messages.create(**TURN.request, stream=stream)
        assert list(response)

    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert "KeyError" in caplog.text
    assert SECRET not in caplog.text


def test_a_failed_search_for_secrets_sends_nothing_where_they_are_blocked(monkeypatch):
    monkeypatch.setattr(Checker, "check", lambda *_: 1 / 0)
    with scripted_api(DONE) as api:
        client = client_of(api, middleware=[Guard(rules={"secret-in-request": "block"})])
        with pytest.raises(anthropic.InternalServerError, match="nothing was sent"):
            client.messages.create(**TURN.request)

    assert api.received == []


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [({"mode": "repair"}, "'log' or 'block'"), ({"rules": {"sibling": "off"}}, "sibling-text?")],
)
def test_a_bad_setting_is_named(settings, complaint):
    with pytest.raises(ValueError, match=complaint):
        Guard(**settings)
