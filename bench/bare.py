"""The baseline: an aiohttp relay that looks at nothing. `python bare.py PORT UPSTREAM`."""

import sys
from collections.abc import AsyncIterator
from contextlib import suppress

import aiohttp
from aiohttp import web

PER_HOP = {"host", "connection", "transfer-encoding"}
SESSION = web.AppKey("session", aiohttp.ClientSession)


async def relay(request: web.Request) -> web.StreamResponse:
    headers = {k: v for k, v in request.headers.items() if k.lower() not in PER_HOP}
    url, data = sys.argv[2] + request.raw_path, await request.read()
    async with request.app[SESSION].request(request.method, url, headers=headers, data=data) as up:
        headers = {k: v for k, v in up.headers.items() if k.lower() not in PER_HOP}
        response = web.StreamResponse(status=up.status, headers=headers)
        await response.prepare(request)
        with suppress(ConnectionError):
            async for chunk in up.content.iter_any():
                await response.write(chunk)
        return response


async def session(app: web.Application) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(auto_decompress=False) as app[SESSION]:
        yield


app = web.Application(client_max_size=1 << 30)
app.cleanup_ctx.append(session)
app.router.add_route("*", "/{path:.*}", relay)
web.run_app(
    app,
    host="127.0.0.1",
    port=int(sys.argv[1]),
    access_log=None,
    handler_cancellation=True,
    print=None,
)
