import gc
import gzip
import zlib

import brotli
import orjson
import pytest
import zstandard
from aiohttp import web

from tests.builders import events, mixed_turn, request, response, sse, user
from tests.wire import raw_client, streamed
from turnguard.server.handler import MESSAGES_LIMIT

CODINGS = {
    "gzip": gzip.compress,
    "deflate": zlib.compress,
    "br": brotli.compress,
    "zstd": zstandard.compress,
    "gzip, br": lambda data: brotli.compress(gzip.compress(data)),
}


@pytest.mark.parametrize("coding", CODINGS)
@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
async def test_every_coding_is_read_in_both_directions(api, proxy, coding, kind):
    turn, encode = mixed_turn(), CODINGS[coding]
    plain = orjson.dumps(turn.response) if kind.endswith("json") else sse(events(turn.response))
    packed = encode(plain)
    headers = {"content-encoding": coding, "content-type": kind}
    api.will_answer(streamed(packed[:20], packed[20:], headers=headers))

    first = await proxy.post(turn.request)
    edited = orjson.dumps(turn.reply(tools=turn.request["tools"][:1]))
    second = await proxy.post(encode(edited), headers={"content-encoding": coding})

    assert first.data == packed
    assert (second.action, second.rules) == ("blocked", ["tools-changed"])


@pytest.mark.parametrize(
    ("body", "coding", "reason"),
    [
        (b'{"messages": [', "identity", "line 1, column"),
        (b"", "identity", "not JSON"),
        (b"[]", "identity", "not a JSON object"),
        (b"[" * 5000 + b"]" * 5000, "identity", "not JSON"),
        (b"{}", "gzip", "not valid gzip"),
        (b"{}", "compress", "Content-Encoding"),
    ],
    ids=range(6),
)
async def test_an_unreadable_body_is_forwarded_as_it_came(api, proxy, body, coding, reason):
    api.will_answer(web.Response(status=400))

    answer = await proxy.post(body, headers={"content-encoding": coding})

    assert (api.received[0].data, answer.rules) == (body, ["body-unreadable"])
    assert reason in (await proxy.stored(answer))["findings"][0]["message"]


@pytest.mark.parametrize(
    "body",
    [
        b"{}",
        b'{"messages": 5, "tools": "x", "system": 1, "container": [], "model": {}, "thread": 0}',
        b'{"messages": [1, null, [], {"role": [], "content": {"type": []}}], "system": [1]}',
        b'{"messages": [{"role": "user", "content": %s}]}' % (b"[" * 900 + b"]" * 900),
    ],
    ids=range(4),
)
async def test_json_of_a_strange_shape_is_forwarded_and_recorded(api, start_proxy, body):
    proxy = await start_proxy(mode="log")
    api.will_answer(response("Hi"))

    answer = await proxy.post(body)

    assert (await proxy.stored(answer))["status"] == 200
    assert proxy.reader.bodies(answer.id)["request"]["body"].keys() == orjson.loads(body).keys()
    assert await proxy.metric("turnguard_faults_total") == 0


@pytest.mark.parametrize(("end", "rules"), [(None, []), (-1, ["body-unreadable"])])
async def test_a_long_parse_leaves_the_garbage_collector_running(api, proxy, end, rules):
    body = orjson.dumps(request(user("a " * (2 << 20))))[:end]
    api.will_answer(response("Hi"))

    answer = await proxy.post(body)

    assert (api.received[0].data, answer.rules) == (body, rules)
    assert gc.isenabled()


async def test_a_body_declared_too_large_is_refused_before_it_is_sent(api, proxy):
    head = b"POST /v1/messages HTTP/1.1\r\nHost: p\r\nContent-Length: %d\r\n\r\n"

    async with raw_client(proxy.url, head % (MESSAGES_LIMIT + 1)) as (reader, _):
        answered = await reader.readuntil(b"null}")

    assert answered.startswith(b"HTTP/1.1 413")
    assert b"request_too_large" in answered
    assert api.received == []


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
async def test_a_body_too_large_once_decoded_is_refused(api, proxy, coding):
    bomb = CODINGS[coding](bytes(1 << 20)) * 1000

    answer = await proxy.post(bomb, headers={"content-encoding": coding})

    assert (answer.status, answer.action, api.received) == (413, "blocked", [])


@pytest.mark.parametrize(
    ("path", "status"),
    [("/v1/messages", 413), ("/v1/files", 200), ("/v1/messages/count_tokens", 200)],
)
async def test_only_checked_paths_have_a_limit(api, proxy, http, path, status):
    async def upload():
        for _ in range(129):
            yield bytes(1 << 20)

    api.will_answer(web.Response())

    async with http.post(proxy.url + path, data=upload()) as answer:
        assert answer.status == status
    assert [len(seen.data) for seen in api.received] == ([129 << 20] if status == 200 else [])


async def test_a_response_that_cannot_be_read_is_still_relayed(api, proxy):
    api.will_answer(web.Response(body=b"not gzip", headers={"content-encoding": "gzip"}))

    answer = await proxy.post(request(user("Hello")))

    assert answer.data == b"not gzip"
    assert "not valid gzip" in (await proxy.record(answer))["failure"]
