"""Finds secrets that only the rest of the conversation identifies, such as a bare password."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Set
from itertools import islice

import re2

from turnguard.redaction.detect.detector import lazy_pattern, options
from turnguard.redaction.detect.names import mentions_secret
from turnguard.redaction.detect.values import PasswordScore, password_score
from turnguard.redaction.known import MAX_LENGTH
from turnguard.redaction.masker import Masker, encode
from turnguard.redaction.walk import to_json
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.model.vocabulary import TOOL_RESULT

# A longer input is a script or a file, which may mention a secret without printing it.
_MAX_INPUT_LENGTH = 500
_SEARCH_BYTES, _MAX_PLACES, MAX_WORDS = 120, 8, 64
_ID_FIELDS = (b'name":"', b'name": "', b'id":"', b'id": "')

_ESCAPE = lazy_pattern(rb"\\(?:u[0-9a-f]{4}|.)")
# Several ways to split text into words, from the widest to the narrowest.
_WORDS = [
    lazy_pattern(word)
    for word in (
        rb"""[^\s"'`]{6,}""",
        rb"""[^\s"'`,;:()\[\]{}<>|\x80-\xff]{6,}""",
        rb"(?<=[=:])[^\s\"'`&]{6,}",
        rb"(?<=:)[^\s:]{6,200}(?=@)",
        rb"(?<= -[a-zA-Z])[^\s\"']{6,}",
        rb"[\w-]{6,}",
    )
]


def printed_secrets(
    masker: Masker, message_at: Callable[[int], Message], indices: Iterable[int]
) -> Iterator[tuple[int, bytes]]:
    """Yields each one-word tool result whose call asked for a secret: `printenv DB_PASSWORD`."""
    for index in filter(None, indices):
        for block in message_at(index).blocks:
            if block.type == TOOL_RESULT and (word := _lone_password(block.data.get("content"))):
                call = next((c for c in message_at(index - 1).blocks if c.id == block.id), None)
                asked = (call and to_json(call.data.get("input"))) or b""
                is_asked_for = len(asked) <= _MAX_INPUT_LENGTH and mentions_secret(asked)
                if is_asked_for and masker.needs_remembering(word):
                    yield index, word


def _lone_password(content: Json) -> bytes | None:
    text = as_object(content[0]).get("text") if isinstance(content, list) and content else content
    if not isinstance(text, str) or len(text) > MAX_LENGTH or len(text.split(None, 1)) != 1:
        return None
    return word if password_score(word := encode(text.strip())) >= PasswordScore.NUMBERED else None


def words_with_fingerprints(masker: Masker, value: Json, fingerprints: Set[str]) -> Iterator[bytes]:
    """Yields the words in `value` that match the fingerprint of a secret seen earlier."""
    return (word for word in _words(value) if masker.fingerprint(word) in fingerprints)


def password_candidates(value: Json) -> set[bytes]:
    """Returns the words in `value` that look like passwords, without regard to context."""
    return {word for word in _words(value) if password_score(word) >= PasswordScore.NUMBERED}


def confirmed_secrets(masker: Masker, request: bytes, words: Iterable[bytes]) -> list[bytes]:
    """Returns those `words` that the request assigns to a secret's name: `DB_PASSWORD=word`.

    This is fast enough for the request path: one pass finds all of the words, and the scanner then
    looks only around a few occurrences of each.
    """
    longest_first = sorted(islice(words, MAX_WORDS), key=len, reverse=True)
    if not longest_first:
        return []
    pattern = re2.compile(b"|".join(map(re2.escape, longest_first)), options(utf8=False))
    seen, confirmed = Counter[bytes](), set[bytes]()
    for match in pattern.finditer(request):
        start, end = match.span()
        if request.endswith(_ID_FIELDS, 0, start):
            continue
        if seen[word := request[start:end]] < _MAX_PLACES:
            seen[word] += 1
            around = request[max(0, start - _SEARCH_BYTES) : end + _SEARCH_BYTES]
            if any(word == around[a:b] for a, b, _ in masker.scanner.certain.scan(around)):
                confirmed.add(word)
    return list(confirmed)


def _words(value: Json) -> set[bytes]:
    text = _ESCAPE.sub(b" ", to_json(value) or b"")
    words = {word for pattern in _WORDS for word in pattern.findall(text)}
    return words | {word.strip(b"*").rstrip(b".,;:?)") for word in words}
