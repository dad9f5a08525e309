"""Moves bytes between the client and the upstream. It knows nothing of JSON."""

from collections.abc import Mapping, Sequence
from typing import Protocol
from weakref import WeakKeyDictionary

from aiohttp import hdrs, web
from multidict import CIMultiDict, MultiMapping

from turnguard.server.http.upstream_body import UpstreamBrokeError, UpstreamResponse

# These describe one connection, not the message. We have already answered any Expect,
# and the tag and the release are meant for us.
_PER_HOP = frozenset(
    {
        "connection",
        "expect",
        "host",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
        "x-turnguard-release",
        "x-turnguard-tag",
    }
)

_NOT_FROM_UPSTREAM = WeakKeyDictionary[web.StreamResponse, Sequence[str]]()
_RESPONSE_DEFAULTS = (hdrs.SERVER, hdrs.CONTENT_TYPE, hdrs.DATE)


class Observer(Protocol):
    """Sees a copy of the response. It must not raise."""

    async def see(self, chunk: bytes, last: bool) -> None:
        """The chunk is released to the client once this returns."""

    def upstream_broke(self, reason: str) -> None: ...

    def client_left(self) -> None: ...


def end_to_end(headers: MultiMapping[str]) -> CIMultiDict[str]:
    kept, names = CIMultiDict(headers), set(map(str.lower, headers))
    if len(names) < len(kept):
        # aiohttp keeps only the last of repeated headers that differ in case.
        spelling: dict[str, str] = {}
        kept = CIMultiDict((spelling.setdefault(n.lower(), n), v) for n, v in headers.items())
    named = ",".join(headers.getall(hdrs.CONNECTION, ())).split(",")
    for name in (*(names & _PER_HOP), *filter(None, map(str.strip, named))):
        kept.popall(name, None)
    return kept


async def drop_default_headers(_: web.Request, response: web.StreamResponse) -> None:
    """For `on_response_prepare`, the first moment that aiohttp's additions can be undone."""
    for name in _NOT_FROM_UPSTREAM.pop(response, ()):
        response.headers.pop(name, None)


async def relay(
    answer: UpstreamResponse, request: web.Request, added: Mapping[str, str], observer: Observer
) -> web.StreamResponse:
    status, reason = answer.head.status, answer.head.reason
    headers = end_to_end(answer.head.headers)
    headers.update(added)
    absent = [name for name in _RESPONSE_DEFAULTS if name not in headers]
    if body := answer.whole():
        await observer.see(body, last=True)
        whole = web.Response(status=status, reason=reason, headers=headers, body=body)
        _NOT_FROM_UPSTREAM[whole] = absent
        return whole
    response = web.StreamResponse(status=status, reason=reason, headers=headers)
    _NOT_FROM_UPSTREAM[response] = absent
    try:
        await response.prepare(request)
        last = False
        while not last:
            chunk, last = await answer.read()
            await observer.see(chunk, last)
            await (response.write_eof(chunk) if last else response.write(chunk))
    except UpstreamBrokeError as error:
        observer.upstream_broke(str(error))
        # Ending the response properly would tell the client that it is whole.
        if request.transport is not None:
            request.transport.close()
    except ConnectionError:
        observer.client_left()
    return response
