"""The viewer's server."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler

from turnguard.listening import listen
from turnguard.store.database import Database
from turnguard.viewer.gate import Gate

HEALTH = "/_turnguard/health"


@asynccontextmanager
async def running_viewer(
    database: Database, token: str, host: str, port: int, allowed_hosts: Iterable[str] = ()
) -> AsyncIterator[str]:
    gate = Gate(token, [host, *allowed_hosts])

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if request.path == HEALTH:
            return web.Response(text="ok\n")
        if not gate.knows_host(request):
            return web.Response(status=403, text="Unknown host. See --allow-host.\n")
        if gate.has_token(request):
            return gate.admit(request)
        if not gate.has_cookie(request):
            return web.Response(status=401, text="Open the link that `turnguard view` printed.\n")
        return web.Response(text="turnguard\n")

    # No access log: it would hold the token.
    runner = web.AppRunner(web.Application(middlewares=[guard]), access_log=None)
    async with listen(runner, host, port) as url:
        yield url
