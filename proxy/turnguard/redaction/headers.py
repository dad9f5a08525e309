"""Finds the caller's credentials in HTTP headers, and redacts headers for records."""

from collections.abc import Iterable, Iterator

from turnguard.redaction.detect.detector import lazy_pattern
from turnguard.redaction.detect.names import Sensitivity, sensitivity
from turnguard.redaction.detect.scanner import CACHE_ENTRIES
from turnguard.redaction.detect.values import vocabulary
from turnguard.redaction.masker import Masker, encode

OMITTED = "[omitted]"

_IDENTITY = vocabulary(
    """
    authorization x-api-key api-key apikey anthropic-api-key x-goog-api-key x-auth-token
    x-access-token ocp-apim-subscription-key cf-aig-authorization helicone-auth x-litellm-api-key
    x-portkey-api-key
    """
)
# This token is renewed while the caller stays the same, so it is not part of the identity.
_SESSION_TOKEN = "x-amz-security-token"
_CREDENTIAL_HEADERS = _IDENTITY | {_SESSION_TOKEN}
_SIGNED = "AWS4-"
_COOKIES = frozenset({"cookie", "set-cookie"})
_KEPT_FAMILY = lazy_pattern(
    r"(?:anthropic|content|turnguard|x-(?:stainless|ratelimit|amzn-bedrock|b3|turnguard))-"
)
_KEPT = vocabulary(
    """
    accept accept-encoding cache-control cf-ray connection date host idempotency-key request-id
    retry-after retry-after-ms server traceparent tracestate transfer-encoding user-agent vary via
    x-amz-date x-amzn-errortype x-amzn-requestid x-amzn-trace-id x-app x-claude-code-session-id
    x-cloud-trace-context x-correlation-id x-envoy-upstream-service-time x-request-id x-should-retry
    """
)
# These differ on every exchange, and would only push the others out of the cache.
_UNIQUE = frozenset({"request-id", "x-request-id", "cf-ray", "traceparent", "idempotency-key"})
_MAX_CACHED_LENGTH = 512

_SCHEME = lazy_pattern(r"(?i:bearer|basic|token|api-?key)(?:\s+|$)")
# The rest of a SigV4 header changes with every request.
_SIGV4_KEY_ID = lazy_pattern(r"AWS4-\S+\s+Credential=([^/,\s]+)")
_SIGV4_SIGNATURE = lazy_pattern(r"Signature=(\w+)")

HeaderCache = dict[tuple[str, str], tuple[str, str]]


def credential_headers(headers: Iterable[tuple[str, str]]) -> tuple[tuple[str, str], ...]:
    """Returns the headers that `credentials` and `signing_secrets` read."""
    return tuple([h for h in headers if h[0].lower() in _CREDENTIAL_HEADERS or h[1][:5] == _SIGNED])


def credentials(headers: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Returns the caller's credentials, without the header name or scheme that carried them."""
    found = {_bare(value) for name, value in headers if name.lower() in _IDENTITY}
    found.discard("")
    return tuple(sorted(found))


def signing_secrets(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yields the signature and session token of an AWS SigV4 request."""
    for name, value in headers:
        if value.startswith(_SIGNED):
            yield from _SIGV4_SIGNATURE.findall(value)
        elif name.lower() == _SESSION_TOKEN:
            yield value.strip()


def _bare(value: str) -> str:
    value = value.strip()
    if scheme := _SCHEME.match(value):
        return value[scheme.end() :]
    signed = _SIGV4_KEY_ID.match(value)
    return signed[1] if signed else value


def redact(
    masker: Masker, cache: HeaderCache, headers: Iterable[tuple[str, str]]
) -> dict[str, str]:
    # All callers share the cache, so its entries must not depend on this caller's secrets.
    plain, headers = masker.plain(), list(headers)
    entries = [cache.get(header) or _remember(plain, cache, header) for header in headers]
    names = [name for name, _ in headers]
    if masker.literals_in(encode(" ".join([*names, *(shown for _, shown in entries)]))):
        entries = [_shown(masker, *header) for header in headers]
    record: dict[str, str] = {}
    for name, shown in entries:
        record[name] = f"{record[name]}, {shown}" if name in record else shown
    return record


def _remember(masker: Masker, cache: HeaderCache, header: tuple[str, str]) -> tuple[str, str]:
    entry = _shown(masker, *header)
    if entry[0] not in _UNIQUE and sum(map(len, header)) <= _MAX_CACHED_LENGTH:
        if len(cache) >= CACHE_ENTRIES:
            cache.clear()
        cache[header] = entry
    return entry


def _is_kept(name: str) -> bool:
    return name in _KEPT or bool(_KEPT_FAMILY.match(name) and sensitivity(name) is Sensitivity.NONE)


def _shown(masker: Masker, name: str, value: str) -> tuple[str, str]:
    # Scan first: a key no longer has its shape in lower case.
    name = masker.text(name).lower()
    if _is_kept(name):
        return name, masker.for_ids().text(value)
    if name in _IDENTITY or name in _COOKIES or sensitivity(name) is not Sensitivity.NONE:
        return name, masker.mask(_bare(value))
    return name, OMITTED
