import asyncio
import gzip
import random
import socket
import struct

import aiohttp
import pytest
from aiohttp import web
from yarl import URL

from tests.builders import events, request, response, sse, user
from tests.harness import eventually
from tests.postgres import free_port
from tests.wire import raw_client, raw_request, raw_upstream, streamed

HELLO = request(user("Hello"))
NO_CONTENT = b"HTTP/1.1 204 No Content\r\n\r\n"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
async def test_any_method_path_and_body_pass_both_ways(api, proxy, http, method):
    sent, answered = random.Random(1).randbytes(3 << 20), random.Random(2).randbytes(3 << 20)
    target = "/v1/a%2Fb//../c%0a?x=%7e+1&x=%2f&y"
    api.will_answer(web.Response(status=418, body=answered))

    async with http.request(method, URL(proxy.url + target, encoded=True), data=sent) as answer:
        assert (answer.status, await answer.read()) == (418, answered)
        assert "x-turnguard-exchange" not in answer.headers

    [seen] = api.received
    assert (seen.method, seen.target, seen.data) == (method, target, sent)


async def test_a_checked_body_keeps_its_spelling(api, proxy):
    sent = b'{ "messages":[{"content":"\\u00e9","role":"user"}], "n":1.50, "big":1%s }' % (
        b"0" * 30
    )
    api.will_answer(response("Hi"))

    await proxy.post(sent, "/v1/messages?beta=true")

    assert (api.received[0].target, api.received[0].data) == ("/v1/messages?beta=true", sent)


async def test_headers_pass_and_none_is_added(start_proxy):
    heads = []
    theirs = b"Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nX-Name: caf\xc3\xa9\r\nContent-Length: 2"

    async def answer(head, _, writer):
        heads.append(head)
        writer.write(b"HTTP/1.1 200 Fine\r\n" + theirs + b"\r\nKeep-Alive: timeout=5\r\n\r\nok")

    ours = [
        b"anthropic-beta: a",
        b"Anthropic-Beta: b",
        b"X-Long: " + b"x" * 20_000,
        b"X-Name: \xc3\xa9",
    ]
    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        for _ in range(2):
            answered = await raw_request(
                proxy.url, b"\r\n".join([b"GET /v1/models HTTP/1.1", *ours])
            )

    host = b"host: " + upstream.removeprefix("http://").encode()
    for head in heads:  # The second shows that the first's cookies were not kept.
        assert head.lower().strip().split(b"\r\n")[1:] == [host, *map(bytes.lower, ours)]
    assert answered == b"HTTP/1.1 200 Fine\r\n" + theirs + b"\r\nConnection: close\r\n\r\nok"


async def test_a_header_that_is_not_utf8_does_not_fail_the_request(api, proxy):
    api.will_answer(response("Hi"))

    answered = await raw_request(proxy.url, b"GET / HTTP/1.1\r\nX-Title: caf\xe9 noir")

    assert answered.startswith(b"HTTP/1.1 200")
    assert api.received[0].headers["X-Title"].startswith("caf")


async def test_head_keeps_its_length_and_has_no_body(api, proxy):
    api.will_answer(web.Response(body=b"hello"))

    answered = await raw_request(proxy.url, b"HEAD /api/hello HTTP/1.1")

    assert b"Content-Length: 5\r\n" in answered
    assert answered.endswith(b"\r\n\r\n")


async def test_compressed_bodies_stay_compressed(api, proxy):
    sent, answered = gzip.compress(b'{"messages": []}'), gzip.compress(b"{}")
    api.will_answer(web.Response(body=answered, headers={"content-encoding": "gzip"}))

    answer = await proxy.post(
        sent, "/v1/messages/count_tokens", headers={"content-encoding": "gzip"}
    )

    assert (api.received[0].data, api.received[0].headers["content-encoding"]) == (sent, "gzip")
    assert (answer.data, answer.headers["content-encoding"]) == (answered, "gzip")


async def test_a_redirect_is_relayed_not_followed(api, proxy, http):
    api.will_answer(web.Response(status=307, headers={"location": f"{api.url}/elsewhere"}))

    async with http.post(f"{proxy.url}/v1/files", allow_redirects=False) as answer:
        assert answer.status == 307
    assert len(api.received) == 1


@pytest.mark.parametrize("form", ["http://{}/v1/models", "//{}/v1/models", "/@{}/v1/models"])
async def test_no_request_can_choose_another_host(api, proxy, form):
    reached = []

    async def other(head, _, writer):
        reached.append(head)

    api.will_answer(web.Response())
    async with raw_upstream(other) as url:
        target = form.format(url.removeprefix("http://"))
        await raw_request(proxy.url, f"GET {target} HTTP/1.1".encode())

    assert (len(api.received), reached) == (1, [])


async def test_the_upstreams_path_prefix_comes_first(api, start_proxy):
    proxy = await start_proxy(upstream=f"{api.url}/gateway/anthropic/")
    api.will_answer(response("Hi"))

    answer = await proxy.post(HELLO)

    assert (api.received[0].target, answer.action) == (
        "/gateway/anthropic/v1/messages",
        "forwarded",
    )


async def test_expect_continue_is_answered_here(api, proxy, http):
    api.will_answer(response("Hi"))

    async with http.post(f"{proxy.url}/v1/messages", json=HELLO, expect100=True) as answer:
        assert answer.status == 200
    assert "expect" not in api.received[0].headers


async def test_an_upload_flows_before_it_has_ended(start_proxy, http):
    arrived = asyncio.Event()

    async def answer(_, reader, writer):
        await reader.readuntil(b"first")
        arrived.set()
        await reader.readuntil(b"0\r\n\r\n")
        writer.write(NO_CONTENT)

    async def upload():
        yield b"first"
        await arrived.wait()
        yield b"second"

    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        async with http.post(f"{proxy.url}/v1/files", data=upload()) as answered:
            assert answered.status == 204


async def test_each_chunk_arrives_before_the_next_is_sent(api, proxy, http):
    whole = sse(events(response("Four are left.")))
    chunks = [whole[at : at + 97] for at in range(0, len(whole), 97)]
    gates = [asyncio.Event() for _ in chunks]
    api.will_answer(streamed(*(step for pair in zip(chunks, gates, strict=True) for step in pair)))

    async with http.post(f"{proxy.url}/v1/messages", json=HELLO) as answer:
        for chunk, gate in zip(chunks, gates, strict=True):
            assert await answer.content.readexactly(len(chunk)) == chunk
            gate.set()
        assert await answer.read() == b""


@pytest.mark.parametrize("answer_starts", [False, True])
async def test_a_client_that_leaves_closes_the_upstream(start_proxy, answer_starts):
    asked, closed = asyncio.Event(), asyncio.Event()

    async def answer(_, reader, writer):
        if answer_starts:
            writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nx\r\n")
        asked.set()
        await reader.read()
        closed.set()

    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        sent = b"POST /v1/messages HTTP/1.1\r\nHost: p\r\nContent-Length: 2\r\n\r\n{}"
        async with raw_client(proxy.url, sent) as (reader, _):
            await (reader.readuntil(b"x\r\n") if answer_starts else asked.wait())
        await closed.wait()

    [record] = await eventually(lambda: proxy.records)
    assert "the client left" in record["failure"]


async def assert_breaks_after_hello(http, proxy, seen):
    async with http.post(f"{proxy.url}/v1/messages", json=HELLO) as answered:
        assert await answered.content.readexactly(5) == b"hello"
        seen.set()
        with pytest.raises(aiohttp.ClientPayloadError):
            await answered.read()


@pytest.mark.parametrize(
    "framing",
    [b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n", b"Content-Length: 99\r\n\r\nhello"],
)
async def test_an_upstream_that_dies_breaks_the_response(start_proxy, http, framing):
    seen = asyncio.Event()

    async def answer(_, __, writer):
        writer.write(b"HTTP/1.1 200 OK\r\n" + framing)
        await seen.wait()

    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        await assert_breaks_after_hello(http, proxy, seen)

    [record] = await eventually(lambda: proxy.records)
    assert "the upstream broke off" in record["failure"]


async def test_bytes_sent_just_before_the_upstream_dies_still_arrive(start_proxy):
    async def answer(_, __, writer):
        writer.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n")

    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        for _ in range(20):
            assert (await raw_request(proxy.url, b"GET / HTTP/1.1")).endswith(b"\r\n5\r\nhello\r\n")


async def test_an_unreachable_upstream_is_a_502(start_proxy):
    proxy = await start_proxy(upstream=f"http://127.0.0.1:{free_port()}")

    answer = await proxy.post(HELLO)

    assert (answer.status, answer.json["error"]["type"]) == (502, "api_error")
    assert "connection refused" in answer.json["error"]["message"]
    assert "x-should-retry" not in answer.headers


async def test_a_silent_upstream_is_a_504(api, start_proxy):
    proxy = await start_proxy(upstream_timeout="50ms")
    api.will_answer(lambda _: asyncio.Event().wait())

    answer = await proxy.post(HELLO)

    assert (answer.status, answer.json["error"]["type"]) == (504, "timeout_error")


@pytest.mark.parametrize("method", ["GET", "POST"])
async def test_a_request_is_never_sent_twice(start_proxy, http, method):
    heads = []

    async def hang_up(head, *_):
        heads.append(head)

    async with raw_upstream(hang_up) as upstream:
        proxy = await start_proxy(upstream=upstream)
        async with http.request(method, f"{proxy.url}/v1/messages") as answer:
            assert (answer.status, len(heads)) == (502, 1)


@pytest.mark.parametrize("ending", ["bytes that are no chunk", "a reset"])
async def test_a_break_that_looks_like_silence_or_an_end_is_still_a_break(
    start_proxy, http, ending
):
    seen = asyncio.Event()

    async def answer(_, __, writer):
        framing = (
            b"\r\nhello"
            if ending == "a reset"
            else b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n"
        )
        writer.write(b"HTTP/1.1 200 OK\r\n" + framing)
        await seen.wait()
        if ending == "a reset":
            no_linger = struct.pack("ii", 1, 0)
            writer.get_extra_info("socket").setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, no_linger
            )
        else:
            writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")

    async with raw_upstream(answer) as upstream:
        proxy = await start_proxy(upstream=upstream)
        await assert_breaks_after_hello(http, proxy, seen)
