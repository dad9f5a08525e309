"""Access control: a browser needs the token, and must use a host name that the viewer knows."""

import hashlib
import hmac
from collections.abc import Iterable
from contextlib import suppress
from urllib.parse import unquote

from aiohttp import hdrs, web
from yarl import URL

from turnguard.base.hosts import is_loopback

TOKEN_PARAMETER = "token"


class AccessControl:
    def __init__(self, token: str, hosts: Iterable[str]) -> None:
        self._cookie = _cookie_value(token)
        self._hosts = {_host_name(host) or host.lower() for host in hosts} - {""}

    def knows_host(self, request: web.Request) -> bool:
        """Checks the Host header, since any web page could reach this machine by DNS rebinding."""
        name = _host_name(request.headers.get(hdrs.HOST, ""))
        # Ports are ignored, because Docker may map the viewer's port to any other.
        return name in self._hosts or is_loopback(name)

    def has_cookie(self, request: web.Request) -> bool:
        return self._accepts(request.cookies.get(_cookie_name(request), ""))

    def has_token(self, request: web.Request) -> bool:
        given = request.query.get(TOKEN_PARAMETER, "")
        # People paste the whole link, or the token with the spaces around it. And a base64 token
        # that is pasted into the address bar has its "+" read as a space.
        linked = unquote(given.rpartition(f"{TOKEN_PARAMETER}=")[2].partition("&")[0])
        candidates = (given, given.strip(), linked.strip(), given.replace(" ", "+"))
        return any(self._accepts(_cookie_value(token)) for token in candidates)

    def sign_in(self, request: web.Request) -> web.Response:
        """Sets the cookie, and redirects to the same URL without the token."""
        target = request.rel_url.without_query_params(TOKEN_PARAMETER)
        # Two leading slashes would name another site.
        location = "/" + str(target).lstrip("/\\")
        response = web.Response(status=303, headers={hdrs.LOCATION: location})
        # SameSite=Strict would break links from a chat or a bug tracker, and no page changes data.
        response.set_cookie(_cookie_name(request), self._cookie, httponly=True, samesite="Lax")
        return response

    def _accepts(self, given: str) -> bool:
        return given.isascii() and hmac.compare_digest(given, self._cookie)


def _cookie_value(token: str) -> str:
    """Returns a hash, because a token may contain characters that a cookie cannot."""
    return hashlib.sha256(token.encode(errors="surrogatepass")).hexdigest()


def _cookie_name(request: web.Request) -> str:
    # Cookies ignore ports, so two viewers on one machine would sign each other out.
    port = request.host.rpartition(":")[2]
    return f"turnguard_{port if port.isascii() and port.isdigit() else 'default'}"


def _host_name(authority: str) -> str:
    with suppress(ValueError):
        url = URL(f"//{authority}")
        if "@" not in authority and not (url.raw_path.strip("/") or url.query or url.fragment):
            return (url.host or "").rstrip(".")
    return ""
