"""Holds values that were recognised as secrets, so that they can be masked elsewhere too."""

import base64
import binascii
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from urllib.parse import quote_from_bytes, unquote_to_bytes

import orjson
import re2

from turnguard.redaction.detect.detector import PatternSet, lazy_pattern
from turnguard.redaction.detect.values import is_generic
from turnguard_rules.model.vocabulary import BLOCK_TYPES

# The limit for one caller or request. Compiling this many takes tens of milliseconds.
MAX_VALUES = 1000
# Longer secrets are keys and certificates, which are recognised by their shape each time.
MAX_LENGTH = 1024
# Values are first searched for by a substring of this length, to keep the automaton small.
_SEARCH_KEY_BYTES = 12

_UNESCAPED = lazy_pattern(rb'[^"\\\x00-\x1f]+')
_PRINTABLE = lazy_pattern(rb"[!-~]+")
_DISTINCTIVE = lazy_pattern(
    # Letters with digits or symbols, but not a lone term such as sha256 or python3.
    rb"(?!(?i:sha|base|utf|aes|rsa|u?int|float|python|oauth|http|ipv|pkcs|test|user|x)-?\d+$)"
    rb"(?=.*[A-Za-z\x80-\xff])(?=.*[0-9!@#$%^&*+?~]).{6}|"
    # A number too long to be a port, a year or a size.
    rb"\d{8}|"
    # Letters whose case no word has.
    rb"(?=.*[a-z][A-Z]).{8}|"
    # More letters than nearly any word has, without the endings of those that do.
    rb"(?!.*(?:tions?|tors?|ments?|ing|ity|ally|able|ness|ance|ence|ture|ial|nal|ed)$).{12}"
)


def encoded_forms(secret: bytes) -> Iterator[bytes]:
    """Yields the ways a secret may be encoded, or nothing if it could be an ordinary word."""
    if len(secret) > MAX_LENGTH:
        return
    plain = [secret, unquote_to_bytes(secret)]
    with suppress(binascii.Error):
        decoded = base64.b64decode(secret, validate=True).strip()
        if _PRINTABLE.fullmatch(decoded):
            # Basic authentication encodes `user:password`.
            plain += (decoded, decoded.partition(b":")[2])
    with suppress(orjson.JSONDecodeError):
        plain.append(orjson.loads(b'"%s"' % secret).encode())
    for value in dict.fromkeys(plain):
        text = value.decode(errors="replace")
        if _DISTINCTIVE.match(value) and not is_generic(value) and text not in BLOCK_TYPES:
            yield value
            yield orjson.dumps(text)[1:-1]
            yield quote_from_bytes(value, safe="").encode()
            yield base64.b64encode(value)


def _search_key(value: bytes) -> bytes:
    """Returns a substring that JSON does not escape, so that unparsed JSON can be searched."""
    return max(_UNESCAPED.findall(value), key=len, default=b"")[-_SEARCH_KEY_BYTES:]


class KnownSecrets:
    """An immutable set of secrets, which threads may share. Past the limit, the oldest go."""

    def __init__(self, secrets: Iterable[bytes] = ()) -> None:
        self.secrets = dict.fromkeys(list(dict.fromkeys(secrets))[-MAX_VALUES:])

    def adding(self, secrets: Iterable[bytes]) -> "KnownSecrets":
        needed = dict.fromkeys(secrets)
        if needed.keys() <= self.secrets.keys():
            return self
        return KnownSecrets([*(old for old in self.secrets if old not in needed), *needed])

    def candidates(self, data: bytes, known_limit: int) -> Sequence[bytes]:
        """Returns those of the first `known_limit` secrets that may occur in this text or JSON."""
        groups = _pattern_set(self).triggered(data)
        return [value for group in groups for rank, value in group if rank < known_limit]


# An automaton can grow to megabytes, so only those in use are kept.
@lru_cache(maxsize=32)
def _pattern_set(known: KnownSecrets) -> PatternSet[Sequence[tuple[int, bytes]]]:
    groups: dict[bytes, list[tuple[int, bytes]]] = {}
    for rank, secret in enumerate(known.secrets):
        for value in dict.fromkeys(encoded_forms(secret)):
            groups.setdefault(_search_key(value), []).append((rank, value))
    return PatternSet([(re2.escape(key), group) for key, group in groups.items()])


NO_SECRETS = KnownSecrets()
