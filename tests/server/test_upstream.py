import asyncio
import ssl

import pytest
import trustme
from aiohttp import web
from yarl import URL

from tests.builders import request, user
from tests.postgres import free_port
from tests.wire import raw_upstream
from turnguard.base.errors import UserError
from turnguard.server.http.outward import proxy_from_environment

HELLO = request(user("Hello"))


async def test_a_private_ca_is_trusted_only_when_named(aiohttp_server, start_proxy, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def answer(_):
        return web.json_response({})

    app = web.Application()
    app.router.add_post("/v1/messages", answer)
    upstream = str((await aiohttp_server(app, ssl=tls)).make_url(""))

    refused = await (await start_proxy(upstream=upstream)).post(HELLO)
    trusted = await (await start_proxy(upstream=upstream, ca_file=tmp_path / "ca.pem")).post(HELLO)

    assert (refused.status, trusted.status) == (502, 200)
    assert "--ca-file" in refused.json["error"]["message"]


async def test_a_ca_file_without_a_certificate_stops_the_start(start_proxy, tmp_path):
    (tmp_path / "ca.pem").write_text("not a certificate")

    with pytest.raises(UserError, match="no PEM certificate"):
        await start_proxy(ca_file=tmp_path / "ca.pem")


async def test_requests_go_through_the_outbound_proxy(api, start_proxy):
    heads = []

    async def outbound(head, _, writer):
        heads.append(head)
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")

    async with raw_upstream(outbound) as url:
        proxy = await start_proxy(outbound_proxy=url.replace("//", "//team:pass@"))
        answer = await proxy.post(HELLO, headers={"authorization": "Bearer dummy"})

    assert (answer.status, api.received) == (204, [])
    assert heads[0].startswith(f"POST {api.url}/v1/messages ".encode())
    assert b"Proxy-Authorization: Basic" in heads[0]
    assert b"Bearer dummy" in heads[0]


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
async def test_an_upstream_that_is_the_proxy_itself_stops_the_start(start_proxy, name):
    port = free_port()

    with pytest.raises(UserError, match="is this proxy itself"):
        await start_proxy(upstream=f"http://{name}:{port}/prefix", port=port)


async def test_it_serves_https_with_a_certificate(api, start_proxy, http, tmp_path):
    authority, trusting, pem = trustme.CA(), ssl.create_default_context(), tmp_path / "own.pem"
    authority.configure_trust(trusting)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    proxy, api.otherwise = await start_proxy(tls_cert=pem), {}

    answer = await http.post(f"{proxy.url}/v1/messages", json=HELLO, ssl=trusting)

    assert (answer.url.scheme, answer.status) == ("https", 200)
    with pytest.raises(UserError, match="a PEM certificate and its unencrypted key"):
        await start_proxy(tls_cert=__file__)


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"HTTPS_PROXY": "squid:3128"}, "http://squid:3128"),
        ({"ALL_PROXY": "http://all:1", "HTTP_PROXY": "http://plain:2"}, "http://all:1"),
        ({"ALL_PROXY": "socks5://all:1", "NO_PROXY": ".example.com"}, None),
    ],
)
def test_the_outbound_proxy_is_read_as_the_sdk_reads_it(monkeypatch, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)

    assert proxy_from_environment(URL("https://api.example.com")) == expected


async def test_one_stale_connection_costs_one_502_and_no_request_is_sent_twice(start_proxy):
    heads, all_open = [], asyncio.Barrier(8)

    async def answers_once(head, reader, writer):
        await reader.readexactly(2)
        heads.append(head)
        if len(heads) <= 8:
            await all_open.wait()
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")
        is_stale = len(heads) == 8
        while await reader.readuntil(b"{}") and not is_stale:
            heads.append(head)
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}")

    async with raw_upstream(answers_once) as url:
        proxy = await start_proxy(upstream=url)
        await asyncio.gather(*(proxy.post({}) for _ in range(8)))

        assert [(await proxy.post({})).status for _ in range(3)] == [502, 200, 200]
    assert len(heads) == 10


@pytest.mark.parametrize("path", ["/v1/messages", "/v1/files"])
@pytest.mark.parametrize("megabytes", [1, 12])
async def test_an_answer_that_comes_during_the_upload_is_relayed(serve, path, megabytes):
    async def refuses(_, __, writer):
        writer.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 4\r\n\r\nStop")

    async with raw_upstream(refuses) as url:
        proxy, body = await serve("--upstream", url), request(user("x" * (megabytes << 20)))
        answers = [await proxy.post(body, path) for _ in range(8)]

    assert {(answer.status, answer.data) for answer in answers} == {(413, b"Stop")}


@pytest.mark.parametrize("prefix", ["", "/v1"])
@pytest.mark.parametrize("path", ["/messages", "/v1/messages"])
async def test_paths_can_be_mended_to_suit_the_upstream(api, start_proxy, prefix, path):
    proxy = await start_proxy({"fixes_paths": True}, upstream=api.url + prefix)
    api.otherwise = {}

    answer = await proxy.post(HELLO, path)

    assert (answer.action, api.received[0].target) == ("forwarded", "/v1/messages")
