"""The environment variables that point a command's clients at the proxy."""

from collections.abc import Mapping

from yarl import URL

from turnguard.config.gateway import BASE_URL
from turnguard.run.clouds import CLOUDS, base_paths

# A proxy can listen on these, but not every client can connect to them.
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}
_KEYS = ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN")
_HTTP_PROXIES = ("http_proxy", "https_proxy", "all_proxy")


def pointed_at(proxy_url: str, upstream: str, environment: Mapping[str, str]) -> dict[str, str]:
    url = URL(proxy_url)
    host = _LOOPBACK_FOR.get(url.host or "", url.host or "")
    base_url = str(url.with_host(host))
    changed = {**environment, BASE_URL: base_url}
    for cloud, path in base_paths(upstream, environment).items():
        changed[cloud.variable] = base_url + path
        for name in cloud.excludes:
            changed.pop(name, None)
    if any(value and name.lower() in _HTTP_PROXIES for name, value in environment.items()):
        # Clients differ in which spelling they read first, and fall back to the other.
        for name, other in (("no_proxy", "NO_PROXY"), ("NO_PROXY", "no_proxy")):
            changed[name] = _with_host(environment.get(name) or environment.get(other), host)
    return changed


def for_a_mock(environment: Mapping[str, str], key: str) -> dict[str, str]:
    """Removes every client's own endpoint, and sets a dummy key if there is none."""
    endpoints = {BASE_URL, *(cloud.variable for cloud in CLOUDS)}
    changed = {name: value for name, value in environment.items() if name not in endpoints}
    if not any(map(environment.get, _KEYS)):
        changed[_KEYS[0]] = key
    return changed


def _with_host(exempt: str | None, host: str) -> str:
    # A star means every host only when it stands alone.
    return exempt if exempt == "*" else f"{exempt},{host}" if exempt else host
