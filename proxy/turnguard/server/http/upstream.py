"""The one upstream: where it is, and a client that changes nothing on the way there."""

import inspect
import socket
from ipaddress import ip_address
from typing import Any

import aiohttp
from aiohttp import hdrs, web
from multidict import CIMultiDict
from yarl import URL

from turnguard.base.errors import UserError, release_frames
from turnguard.config.settings import Settings
from turnguard.server.http.aws_signer import UNSIGNED, AwsSigner, is_signed
from turnguard.server.http.errors import ProxyError
from turnguard.server.http.outward import proxy_from_environment, trust
from turnguard.server.http.request_body import Payload
from turnguard.server.http.upload import Upload
from turnguard.server.http.upstream_body import UpstreamResponse, reason_of

# aiohttp's default of 8 KB refuses long tokens and cookies that the API takes.
MAX_HEADER_LENGTH = 256 << 10
MAX_HEADERS = 1024
# Enough for a slow TLS handshake through a proxy, and far below the SDKs' timeout.
CONNECT_SECONDS = 10
IDLE_SECONDS = 15

# An older aiohttp has no such limit, and no argument for it.
_HAS_LIMIT = "max_headers" in inspect.signature(aiohttp.ClientSession).parameters
_MORE_HEADERS: dict[str, Any] = {"max_headers": MAX_HEADERS} if _HAS_LIMIT else {}
_ADDED_BY_AIOHTTP = (hdrs.ACCEPT, hdrs.ACCEPT_ENCODING, hdrs.USER_AGENT, hdrs.CONTENT_TYPE)
_AFTER_VERSION = ("/messages", "/projects/")
_VERSION_ADVICE = {
    0: "The path lacks /v1. This client, like the Vercel AI SDK, takes its base URL to end in /v1: "
    "add that to the proxy's URL.",
    2: "The client's path and --upstream both hold /v1. Take it off --upstream.",
}


class _DroppedError(aiohttp.ClientError):
    """Stands in for an error after which aiohttp would send a GET, PUT or DELETE again."""


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise _DroppedError(reason_of(error)) from error


class Upstream:
    def __init__(self, settings: Settings, fixes_paths: bool = False) -> None:
        self.url = URL(settings.upstream)
        self._origin, self._prefix = str(self.url.origin()), self.url.raw_path.rstrip("/")
        self._proxy = settings.outbound_proxy or proxy_from_environment(self.url)
        silence = settings.upstream_timeout
        self._connector = aiohttp.TCPConnector(
            limit=0,
            ssl=trust(settings.ca_file) if self.url.scheme == "https" or settings.ca_file else True,
            # An idle connection can keep a stale read timer, so it must go before that fires.
            keepalive_timeout=min(IDLE_SECONDS, silence / 2),
        )
        self._session = aiohttp.ClientSession(
            connector=self._connector,
            # No total: a healthy stream can run for an hour.
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=silence),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=_ADDED_BY_AIOHTTP,
            auto_decompress=False,
            max_line_size=MAX_HEADER_LENGTH,
            max_field_size=MAX_HEADER_LENGTH,
            middlewares=[_send_once],
            **_MORE_HEADERS,
        )
        self._fixes_paths = fixes_paths
        self._signer = AwsSigner(settings.host, self.url) if settings.sign_aws else None

    def target(self, request: web.Request) -> str:
        """The path and query that the upstream is asked for."""
        target = target_of(request)
        if self._fixes_paths:
            versions = self._versions(target)
            target = {0: "/v1" + target, 2: target.removeprefix("/v1")}.get(versions, target)
        return self._prefix + target

    def _versions(self, target: str) -> int:
        """How often /v1 would stand in the path: some clients expect it in their base URL."""
        if not target.startswith(("/v1/", *_AFTER_VERSION)):
            return 1
        return self._prefix.endswith("/v1") + target.startswith("/v1/")

    async def send(
        self, request: web.Request, headers: CIMultiDict[str], body: Payload
    ) -> UpstreamResponse:
        """Raises ProxyError if there is no answer. A request is never sent twice."""
        url = URL(self._origin + self.target(request), encoded=True)
        if self._signer:
            body = await self._signer.sign(request, url, headers, body)
        try:
            response = await self._session.request(
                request.method,
                url,
                headers=headers,
                data=body if body is None or isinstance(body, bytes) else Upload(body),
                proxy=self._proxy,
                # Following one would hand the client's key to another origin.
                allow_redirects=False,
            )
        except aiohttp.SocketTimeoutError as error:
            release_frames(error)
            raise ProxyError(504, f"{self._origin} did not answer in time.") from None
        except (aiohttp.ClientError, OSError) as error:
            self._drop_idle_connections()
            release_frames(error)
            why = str(error) if isinstance(error, _DroppedError) else reason_of(error)
            reason = f"no answer from {self._origin}: {why}."
            raise ProxyError(502, reason) from None
        return UpstreamResponse(response)

    def explain(self, request: web.Request, status: int | None) -> str | None:
        """Returns advice if the upstream's refusal is probably caused by the use of a proxy."""
        if status == 403 and self._signer is None and is_signed(request.headers):
            return UNSIGNED
        if status != 404 or self._fixes_paths:
            return None
        return _VERSION_ADVICE.get(self._versions(target_of(request)))

    def _drop_idle_connections(self) -> None:
        """When one pooled connection is dead, the others often are, and each would cost a retry."""
        # aiohttp has no public way to close only these.
        for pool in getattr(self._connector, "_conns", {}).values():
            for connection, _ in pool:
                connection.close()

    async def close(self) -> None:
        await self._session.close()

    def refuse_loop(self, listening: list[tuple[str, int]]) -> None:
        """Raise if the upstream is this proxy itself."""
        own = [host for host, port in listening if port == self.url.port]
        if not own:
            return
        try:
            found = socket.getaddrinfo(self.url.host, self.url.port, type=socket.SOCK_STREAM)
        except OSError:
            return
        listens_everywhere = any(ip_address(host).is_unspecified for host in own)
        for family, _, _, _, address in found:
            host = str(address[0])
            is_us = host in own or ip_address(host).is_unspecified
            if is_us or (listens_everywhere and _is_this_machine(family, host)):
                raise UserError(
                    f"the upstream {self.url} is this proxy itself. Point --upstream at the API, "
                    "and the client's base URL at the proxy."
                )


def target_of(request: web.Request) -> str:
    """The path and query, as sent. Any host in the request line is dropped."""
    raw = request.raw_path
    return raw if raw.startswith("/") else "/" + request.rel_url.raw_path_qs.lstrip("/")


def _is_this_machine(family: int, host: str) -> bool:
    with socket.socket(family) as probe:
        try:
            probe.bind((host, 0))
        except OSError:
            return False
    return True
