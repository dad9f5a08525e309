"""Finds the outbound proxy and the trusted certificates, in the same way as the SDK."""

import ssl
import sys
from pathlib import Path
from urllib.request import getproxies, proxy_bypass

import truststore
from yarl import URL

from turnguard.base.errors import UserError
from turnguard.base.hosts import is_loopback


def proxy_from_environment(url: URL) -> str | None:
    # By hand, because aiohttp's trust_env would also add a login from .netrc.
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or is_loopback(url.host) or proxy_bypass(url.host_port_subcomponent or ""):
        return None
    scheme, found, _ = proxy.partition("://")
    if found and scheme.lower() not in ("http", "https"):
        raise UserError(
            "the proxy that HTTPS_PROXY or ALL_PROXY names is not an HTTP one. "
            f"Give one as --outbound-proxy, or add {url.host} to NO_PROXY."
        )
    return proxy if found else f"http://{proxy}"


def trust(ca_file: Path | None) -> ssl.SSLContext:
    paths = ssl.get_default_verify_paths()
    # truststore reads every certificate again for each connection, so Linux does without it.
    if sys.platform == "linux" and (paths.cafile or paths.capath):
        context = ssl.create_default_context()
    else:
        context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        is_no_pem = isinstance(error, ssl.SSLError)
        reason = "it holds no PEM certificate" if is_no_pem else error.strerror
        raise UserError(f"cannot use the CA file {ca_file}: {reason}") from error
    return context
