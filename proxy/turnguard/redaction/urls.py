"""Redacts a request target or a whole URL, including percent-encoded secrets."""

from functools import lru_cache
from urllib.parse import unquote

from turnguard.redaction.detect.detector import lazy_pattern
from turnguard.redaction.detect.names import Sensitivity, sensitivity
from turnguard.redaction.masker import Masker, encode

_USERINFO = lazy_pattern(r"((?:[A-Za-z][A-Za-z0-9+.-]*:)?//)([^/?#]*)@")
_QUERY_START = lazy_pattern(r"[?#]")
_PARAMETER = lazy_pattern(r"[^?#&;][^#&;]*")
_SEGMENT = lazy_pattern(r"[^/]+")
# These names are too common to suggest a secret anywhere but in a query.
_SECRET_PARAMETERS = frozenset(
    {"key", "sig", "signature", "code", "jwt", "session", "x-amz-signature", "x-goog-signature"}
)

# A longer URL is seldom sent twice.
_MAX_CACHED_LENGTH = 200


def redact(masker: Masker, url: str) -> str:
    if len(url) > _MAX_CACHED_LENGTH or "%" in url or masker.literals_in(encode(url)):
        return _redacted(masker, url)
    return _cached(masker.plain(), url)


def _redacted(masker: Masker, url: str) -> str:
    origin = ""
    if userinfo := _USERINFO.match(url):
        user, colon, password = userinfo[2].partition(":")
        if masker.mask(userinfo[2]) == userinfo[2] or not password:
            # With no password, the user name is the credential.
            shown = masker.mask(unquote(userinfo[2].removesuffix(":")))
        else:
            shown = _encoded(masker, user) + colon + masker.mask(unquote(password))
        origin, url = f"{userinfo[1]}{shown}@", url[userinfo.end() :]
    split = query.start() if (query := _QUERY_START.search(url)) else len(url)
    # A secret may span segments, as a webhook's does, so the path is scanned whole as well.
    path = _SEGMENT.sub(
        lambda segment: _encoded(masker, segment[0]), masker.for_ids().text(url[:split])
    )
    parameters = _PARAMETER.sub(lambda pair: _parameter(masker, pair[0]), url[split:])
    return masker.text(origin + path + parameters)


_cached = lru_cache(maxsize=256)(_redacted)


def _parameter(masker: Masker, pair: str) -> str:
    name, equals, value = pair.partition("=")
    plain_name, plain_value = unquote(name), unquote(value)
    if sensitivity(plain_name) is not Sensitivity.NONE or plain_name.lower() in _SECRET_PARAMETERS:
        if masker.literals_in(data := encode(plain_value)) or not masker.scanner.allows(data):
            value = masker.mask(plain_value)
    else:
        value = _encoded(masker, value)
    return _encoded(masker, name) + equals + value


def _encoded(masker: Masker, part: str) -> str:
    """Returns a URL component unchanged, unless percent-decoding it reveals a secret."""
    if "%" not in part:
        return part
    plain = unquote(part)
    masked = masker.text(plain)
    # Decoding must not put a line break or a terminal escape into a log.
    return part if masked == plain else "".join(c if c.isprintable() else "\ufffd" for c in masked)
