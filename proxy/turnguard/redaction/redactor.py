"""The package's entry point."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

import orjson

from turnguard.redaction import headers as header_policy
from turnguard.redaction import outbound, records, urls
from turnguard.redaction.detect.scanner import Scanner
from turnguard.redaction.known import KnownSecrets, encoded_forms
from turnguard.redaction.masker import Masker, encodable, encode
from turnguard.redaction.records import Redacted
from turnguard.redaction.walk import to_json
from turnguard_rules.model.paths import Path

# Text that is nothing but secrets' names takes up to 5 ms a KB.
_MAX_BYTES_IF_HOSTILE = 4 << 10
# One pass takes 3 ms a MB.
_MAX_BYTES_IF_CLEAN = 512 << 10


class Redactor:
    """Replaces each secret with `[redacted:<kind>:<keyed digest>]`. Safe to share among threads.

    `patterns` are further secrets and `allow` are exceptions, both in RE2 syntax. One that is
    invalid, or matches the empty string, raises ValueError.
    """

    __slots__ = ("_headers", "caller", "fingerprints", "masker", "reusable_credentials")

    def __init__(self, key: bytes, patterns: Sequence[str] = (), allow: Sequence[str] = ()) -> None:
        # Masks are shown to people, so they get a key that no other digest uses.
        mask_key = hashlib.blake2s(key, person=b"masks").digest()
        self.masker = Masker(mask_key, Scanner(patterns, allow))
        self.reusable_credentials: tuple[bytes, ...] = ()
        """The credentials that later requests will repeat, unlike a request's signature."""
        self.fingerprints: Sequence[str] = ()
        """The fingerprints of the conversation's secrets so far. See `SecretMemory.learn`."""
        self.caller: tuple[str, ...] = ()
        """The credentials that identify the caller, whichever header or scheme carried them."""
        self._headers: header_policy.HeaderCache = {}

    def with_credentials(self, credentials: Iterable[str]) -> "Redactor":
        """Returns a copy that also masks these credentials, unless they are short dummies."""
        literals = _literals(credentials)
        copy = self._copy(self.masker._replace(credentials=self.masker.credentials + literals))
        copy.reusable_credentials += literals
        return copy

    def with_secrets(self, secrets: Iterable[bytes]) -> "Redactor":
        """Returns a copy that also masks a few secrets, without compiling a `KnownSecrets`."""
        literals = dict.fromkeys(form for secret in secrets for form in encoded_forms(secret))
        return self._copy(self.masker._replace(credentials=(*self.masker.credentials, *literals)))

    def for_request(self, headers: Iterable[tuple[str, str]]) -> "Redactor":
        """Returns a copy that also masks every credential in these headers."""
        return _for_caller(self, header_policy.credential_headers(headers))

    def with_known_secrets(self, known: KnownSecrets, fingerprints: Sequence[str]) -> "Redactor":
        copy = self._copy(self.masker._replace(known=known))
        copy.fingerprints = fingerprints
        return copy

    def _copy(self, masker: Masker) -> "Redactor":
        copy = object.__new__(Redactor)
        copy.masker, copy.reusable_credentials, copy.fingerprints = (
            masker,
            self.reusable_credentials,
            self.fingerprints,
        )
        copy.caller, copy._headers = self.caller, self._headers
        return copy

    def text(self, s: str) -> str:
        return self.masker.text(s)

    def id(self, s: str) -> str:
        """Redacts an id or a name, which is not masked merely because it looks random."""
        return self.masker.for_ids().text(s)

    def mask_known_secrets(self, s: str) -> str:
        """Masks newly known secrets in text that was redacted before."""
        return self.id(s) if self.masker.literals_in(encode(s)) else s

    def json(self, value: object) -> Redacted:
        """Removes secrets and base64 media, and cuts at MAX_DEPTH. Unchanged parts are shared."""
        return Redacted(records.redacted(self.masker, value))

    def is_quick_to_search(self, value: object) -> bool:
        """Returns whether `find` is sure to take under about 20 ms, at the cost of an RE2 pass."""
        json, masker = to_json(value), self.masker.certain()
        if json is None or len(json) > _MAX_BYTES_IF_CLEAN:
            return False
        return len(json) <= _MAX_BYTES_IF_HOSTILE or not (
            masker.may_find_literal_in(json) or masker.scanner.may_find_in(json)
        )

    def find(self, value: object) -> Iterator[tuple[Path, str]]:
        """Yields each certain secret's path and description: `named-secret in DB_PASSWORD`.

        A key that holds a secret is masked in the path.
        """
        return records.find(self.masker.certain(), value)

    def headers(self, headers: Iterable[tuple[str, str]]) -> dict[str, str]:
        """Scans known headers, masks credentials and cookies, and omits other values."""
        return header_policy.redact(self.masker, self._headers, headers)

    def url(self, s: str) -> str:
        return urls.redact(self.masker, s)

    def outbound(self, body: bytes) -> bytes | None:
        """Returns the request with the client's own text masked, or None if it has no secret.

        Raises ValueError if the body cannot be read, or if `hides_secret` is true.
        """
        return outbound.rewrite(self.masker.certain(), body)

    def hides_secret(self, body: bytes) -> bool:
        """Returns whether a secret is in a member that a repeated key hides from the parser."""
        return outbound.hides_secret(self.masker.certain(), body)


@lru_cache(maxsize=256)
def _for_caller(redactor: Redactor, headers: tuple[tuple[str, str], ...]) -> Redactor:
    copy = redactor.with_credentials(caller := header_policy.credentials(headers))
    copy.caller = caller
    if signing_secrets := tuple(header_policy.signing_secrets(headers)):
        copy.masker = copy.with_credentials(signing_secrets).masker
    return copy


def _literals(credentials: Iterable[str]) -> tuple[bytes, ...]:
    forms: list[bytes] = []
    for credential in credentials:
        # Removing a dummy such as "test" or "not-needed" everywhere would garble the record.
        if len(credential) >= 12 or (len(credential) >= 8 and any(map(str.isdigit, credential))):
            storable = encodable(credential)
            forms += (encode(credential), storable.encode(), orjson.dumps(storable)[1:-1])
    return tuple(dict.fromkeys(forms))
