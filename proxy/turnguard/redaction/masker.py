"""Replaces the secrets in one string with masks."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from turnguard.redaction.detect import private_keys
from turnguard.redaction.detect.detector import Span, lazy_pattern
from turnguard.redaction.detect.scanner import CUSTOM, MASK, MEDIA, SHORT, Scanner
from turnguard.redaction.known import MAX_VALUES, NO_SECRETS, KnownSecrets, encoded_forms

# A mask can put a boundary before text that had none, and so reveal another secret.
_PASSES = 4

_SURROGATE = lazy_pattern("[\ud800-\udfff]")
_MEDIA_NOTE = lazy_pattern(rb"\[media:\d+ bytes:[0-9a-f]{12}\]")


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decode(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def encodable(text: str) -> str:
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


class Masker(NamedTuple):
    """Masks what the scanner recognises, and every occurrence of a credential or known secret."""

    key: bytes
    scanner: Scanner
    credentials: tuple[bytes, ...] = ()
    """The request's own credentials, in each of their encodings."""
    known: KnownSecrets = NO_SECRETS
    known_limit: int = MAX_VALUES
    """Only the first N known secrets are masked, so that earlier messages keep their bytes."""

    def plain(self) -> "Masker":
        """Returns a masker with no credentials or known secrets, which is alike for all callers."""
        return Masker(self.key, self.scanner)

    def certain(self) -> "Masker":
        """Returns a masker for findings and forwarded bytes: no guesses, no earlier requests."""
        return Masker(self.key, self.scanner.certain, self.credentials)

    def for_ids(self) -> "Masker":
        """Returns a masker for ids, which look random by design: only certain or known secrets."""
        return self._replace(scanner=self.scanner.certain)

    def literals_in(self, data: bytes) -> Sequence[bytes]:
        candidates: Sequence[bytes] = self.credentials
        if self.known.secrets:
            candidates = (*candidates, *self.known.candidates(data, self.known_limit))
        return [literal for literal in candidates if literal in data]

    def may_find_literal_in(self, json: bytes) -> bool:
        for credential in self.credentials:
            if credential in json:
                return True
        return bool(self.known.secrets and self.known.candidates(json, self.known_limit))

    def needs_remembering(self, secret: bytes) -> bool:
        return any(encoded_forms(secret)) and not self.scanner.shape(secret)

    def spans(self, text: str) -> Sequence[Span]:
        data = encode(text)
        literals = self.literals_in(data) if self.credentials or self.known.secrets else ()
        if len(text) >= SHORT or literals:
            return self.scanner.scan(data, literals)
        return () if text in self.scanner.clean else self.scanner.scan_short(text, data)

    def text(self, text: str) -> str:
        """Returns the text for a record, without secrets, media or lone surrogates."""
        text = encodable(text)
        spans = self.spans(text)
        return self.rewritten(text.encode(), spans, keep_media=False) if spans else text

    def mask(self, secret: str) -> str:
        data = encode(secret)
        return secret if not data or MASK.fullmatch(data) else self._mask(data).decode()

    def fingerprint(self, secret: bytes) -> str:
        """Returns a longer form of the mask's digest, to find the secret in a long history."""
        return self._digest(secret)[:8]

    def rewritten(self, data: bytes, spans: Sequence[Span], keep_media: bool) -> str:
        for _ in range(_PASSES):
            if keep_media:
                spans = [span for span in spans if span.kind != MEDIA]
            if not spans:
                break
            data = self._replaced(data, spans)
            spans = self.scanner.scan(data, self.literals_in(data))
        return decode(data)

    def _replaced(self, data: bytes, spans: Sequence[Span]) -> bytes:
        chunks: list[bytes] = []
        replacements: dict[bytes, bytes] = {}
        position = 0
        for start, end, kind in spans:
            if (found := data[start:end]) not in replacements:
                is_media = kind == MEDIA
                replacements[found] = (
                    self._media_note(found) if is_media else self._mask(found, kind)
                )
            chunks += (data[position:start], replacements[found])
            position = end
        chunks.append(data[position:])
        return b"".join(chunks)

    def _mask(self, secret: bytes, found_as: str = "") -> bytes:
        # The kind comes from the secret alone, so that a secret has the same mask in any context.
        kind = self.scanner.shape(secret) or (CUSTOM if found_as == CUSTOM else "secret")
        if kind == private_keys.KIND:
            secret = private_keys.material(secret)
        return f"[redacted:{kind}:{self._digest(secret)[:6]}]".encode()

    def _media_note(self, base64: bytes) -> bytes:
        if _MEDIA_NOTE.fullmatch(base64):
            return base64
        size = len(base64) * 3 // 4 - base64[-2:].count(b"=")
        # SHA-256 has hardware support, and media runs to megabytes.
        digest = self._digest(hashlib.sha256(base64).digest())
        return f"[media:{max(size, 0)} bytes:{digest[:12]}]".encode()

    def _digest(self, data: bytes) -> str:
        return hashlib.blake2s(data, key=self.key).hexdigest()
