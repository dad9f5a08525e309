"""The viewer's server, with its routes and middleware."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware
from sqlalchemy.exc import DBAPIError

from turnguard.base.errors import UserError
from turnguard.base.listening import listen
from turnguard.render.html.templating import ASSETS
from turnguard.store.database import Database, reason_of
from turnguard.viewer import conversation, downloads, exchange, issues, lists, overview, rules
from turnguard.viewer.access import TOKEN_PARAMETER, AccessControl
from turnguard.viewer.visit import NotFoundError, ReaderFactory, Visit, notice, page

HEALTH = "/_turnguard/health"
# Shutdown does not wait long for a page that is still being rendered.
SHUTDOWN_SECONDS = 1

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
}

View = Callable[[Visit], web.Response]
VIEWS: dict[str, View] = {
    "/": overview.home,
    "/overview": overview.overview,
    "/issues": issues.index,
    "/issues/{id}": issues.detail,
    "/incidents": lists.incidents,
    "/exchanges": lists.exchanges,
    "/news": lists.news,
    "/exchanges/{id}": exchange.summary,
    "/exchanges/{id}/request": exchange.every_block,
    "/exchanges/{id}/json": downloads.raw_json,
    "/exchanges/{id}/text": downloads.whole_text,
    "/exchanges/{id}/diff": downloads.whole_diff,
    "/conversations": lists.conversations,
    "/conversations/{id}": conversation.timeline,
    "/rules": rules.index,
    # A custom rule's id holds a slash.
    "/rules/{id:.+}": rules.manual,
}


@asynccontextmanager
async def running_viewer(
    database: Database, token: str, host: str, port: int, allowed_hosts: Iterable[str] = ()
) -> AsyncIterator[str]:
    readers = ReaderFactory(database)
    access = AccessControl(token, [host, *allowed_hosts])
    app = web.Application(
        middlewares=[_access_middleware(access), _error_page_middleware(database.name)]
    )
    app.on_response_prepare.append(_add_headers)
    app.router.add_get(HEALTH, _health)
    app.router.add_get("/static/{name}", _asset)
    app.router.add_get("/exchanges/{id}/export", downloads.exporter(readers))
    for path, view in VIEWS.items():
        app.router.add_get(path, _in_thread(view, readers))
    # No access log: it would hold the token.
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    async with listen(runner, host, port) as url:
        yield url


def _in_thread(view: View, readers: ReaderFactory) -> Handler:
    async def handle(request: web.Request) -> web.Response:
        return await asyncio.to_thread(lambda: view(Visit(request, readers)))

    return handle


def _access_middleware(access: AccessControl) -> Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # The health check reveals nothing, and an orchestrator may call it by any host name.
        if request.path == HEALTH:
            return await handler(request)
        if not access.knows_host(request):
            reason = "The viewer does not answer to this host name. Add it with --allow-host.\n"
            return web.Response(status=403, text=reason)
        if access.has_token(request):
            return access.sign_in(request)
        if TOKEN_PARAMETER not in request.query and access.has_cookie(request):
            return await handler(request)
        # The page that asks for the token needs its styles.
        if request.path.removeprefix("/static/") in ASSETS:
            return await handler(request)
        kept = [(name, value) for name, value in request.query.items() if name != TOKEN_PARAMETER]
        return page("token.html", 401, is_wrong=TOKEN_PARAMETER in request.query, kept=kept)

    return guard


def _error_page_middleware(store: str) -> Middleware:
    @web.middleware
    async def error_page(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            return await handler(request)
        except web.HTTPNotFound:
            return notice(404, "Not found", "There is no page at this address.")
        except NotFoundError as error:
            return notice(404, "Not found", str(error))
        except UserError as error:
            return notice(503, "The store cannot be read", str(error))
        except DBAPIError as error:
            reason = f"cannot use the store {store}: {reason_of(error)}"
            return notice(503, "The store does not answer", reason, "Reload to try again.")

    return error_page


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)
    # Records must not outlive their retention in a browser's cache.
    response.headers.setdefault("Cache-Control", "no-store")


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok\n")


async def _asset(request: web.Request) -> web.Response:
    if (asset := ASSETS.get(request.match_info["name"])) is None:
        raise web.HTTPNotFound
    # An asset's URL changes with its content, so the browser may cache it for good.
    cache_forever = {"Cache-Control": "max-age=31536000, immutable"}
    return web.Response(text=asset.text, content_type=asset.content_type, headers=cache_forever)
