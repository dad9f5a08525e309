"""Tells secrets from the references, placeholders and prose that often take their place.

Callers pass at most `EXAMINED_BYTES` bytes to the functions that backtrack.
"""

import re
from enum import IntEnum
from functools import lru_cache
from typing import AnyStr

from turnguard.redaction.detect.detector import lazy_pattern
from turnguard.redaction.detect.names import (
    Sensitivity,
    is_prose_name,
    may_be_public,
    mentions_secret,
    sensitivity,
)
from turnguard.redaction.detect.random_tokens import PUBLIC_ID, is_random

# Only this many bytes of a value are examined, so that a long value costs no more.
EXAMINED_BYTES = 200

_PLACEHOLDER = lazy_pattern(
    rb"""
      \$[{(] | \$[A-Z_][A-Z0-9_]*$ | \$[a-z_]+$ | \$[a-z]+[A-Z][A-Za-z]+$ | \$env: | \$\w+(?:->|\[)
    | \{\{ | \{% | [#%]\{ | \{[\w.\[\]'"()!:]*\} | %\(\w+\) | %[sdrvq](?:\W|$) | %\w+%$
    | <[^<>]*> | <[A-Za-z_-]+$ | <[%?] | &lt; | &\#x3C;
    | \[[\w\ :-]*\]$ | __\w+__$ | @\w+@$
    | [\W_]*$ | .*(?:\.\.\.|\xe2\x80\xa6|\*\*\*|\$\{|\{\{)
    | [\^~<>=]+\ ?v?\d+(?:\.[\dx*]+)*(?:$|[-\ ,|]) | v?\d+\.\d+\.[\dx]+(?:$|-) | (?:npm|workspace):
    | (?:op|vault|secretref|arn|env|file|os\.environ)[:/]
    | (?i: (?:.*[^a-z])?(?:your|insert|replace|enter)[-_\ ]
         | your[a-z]+$ | .*[-_\ ]here$ | .*(?:xxxx|placeholder|redacted) | x+$ )
    """,
    re.VERBOSE | re.DOTALL,
)
_NAME_OF_A_SECRET = lazy_pattern(
    rb"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)*_(?:KEY|TOKEN|SECRET|PASSWORD|PASS|ID)|"
    rb"[a-z]+(?:[_.][a-z]+){2,}_(?:key|token|id)|[A-Z]{2,}(?:[A-Z][a-z]+)+Key(?:Id)?"
)
_PATH_OR_URL = lazy_pattern(
    rb"(?:~|\.\.?)?(?:/[a-z_.][\w.-]*){2,}/?$|[~.]{1,2}/|[a-z]+://|[A-Z]:\\|"
    rb"[\w./-]+\.(?:pem|key|json|txt|ya?ml|env|py|js|crt|p12)$"
)
_WORD = lazy_pattern(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+|[^\W_]|[\x80-\xff]+")
_NOT_IN_A_TOKEN = lazy_pattern(rb"[ \[\]{}\x80-\xff]")
DIGIT_RUN = lazy_pattern(rb"[0-9]+")
_LETTER = lazy_pattern(rb"[A-Za-z]")
_CASE_CHANGE = lazy_pattern(rb"[a-z][A-Z]")
_SAMPLE_KEY = lazy_pattern(rb"(?i:x{8}|[-_]your[-_]|[-_]here$|placeholder|redacted)|EXAMPLE")


def vocabulary(words: AnyStr) -> frozenset[AnyStr]:
    return frozenset(words.split())


# A value made only of these words describes a secret or is a placeholder.
_GENERIC_WORDS = vocabulary(
    b"""
    none null nil true false undefined yes no on off empty unset not set required optional default
    str string bytes int integer number bool boolean any object text char varchar type value val
    password passwd pass pwd pw passphrase secret secrets token tokens key keys api apikey access
    auth authorization oauth bearer basic credential credentials private client session refresh id
    x my the a some new old current user username name test testing dummy fake mock example sample
    demo foo bar baz foobared todo tbd changeme change me hidden masked invalid missing unknown
    needed include omit same origin inherit read write await lambda function self this sk ant
    """
)
_SENTENCE_WORDS = vocabulary(
    b"""
    the a an is are was be to of for in or and not no must should if with your you this that it
    please enter password passphrase secret token key api
    """
)


def is_placeholder(value: bytes) -> bool:
    return bool(_PLACEHOLDER.match(value) or _NAME_OF_A_SECRET.fullmatch(value))


def is_sample_key(key: bytes) -> bool:
    """Recognises a documentation example, which has a real prefix but a made-up body."""
    return _SAMPLE_KEY.search(key) is not None


def looks_random(value: bytes) -> bool:
    """Returns whether a value looks generated, unlike words joined into an identifier."""
    if len(value) < 8 or _NOT_IN_A_TOKEN.search(value):
        return False
    if DIGIT_RUN.search(value):
        return _LETTER.search(value) is not None or (len(value) >= 16 and value.isdigit())
    return has_random_casing(value)


def has_random_casing(value: bytes) -> bool:
    """Returns whether case and digits alternate too often for a name or a path."""
    if not _CASE_CHANGE.search(value):
        return False
    words = _WORD.findall(value)
    letters = sum(map(len, words))
    return 10 <= letters < 2.6 * len(words)


def is_generic(value: bytes) -> bool:
    return all(word.lower() in _GENERIC_WORDS for word in _WORD.findall(value))


def is_location(value: bytes) -> bool:
    return _PATH_OR_URL.match(value) is not None and (
        b"://" in value or not has_random_casing(value)
    )


def _is_prose(value: bytes) -> bool:
    if b" " not in value:
        return False
    words = value.lower().split()
    return value.endswith((b".", b":", b"?", b" ")) or not _SENTENCE_WORDS.isdisjoint(words)


def is_secret(value: bytes, named: Sensitivity) -> bool:
    """Returns whether a literal in text is a secret, given the sensitivity of its name."""
    value = value[:EXAMINED_BYTES]
    if len(value) < 4 or (named is Sensitivity.WEAK and not looks_random(value)):
        return False
    return not (
        is_generic(value)
        or is_placeholder(value)
        or is_location(value)
        or is_sample_key(value)
        or _is_prose(value)
    )


def is_secret_field(value: bytes, named: Sensitivity) -> bool:
    """Returns whether a JSON field is a secret. It cannot be code, so it has fewer exceptions."""
    value = value[:EXAMINED_BYTES]
    if is_placeholder(value):
        return False
    if named is Sensitivity.STRONG:
        return True
    return len(value) >= 8 and b" " not in value and not (is_generic(value) or is_location(value))


# Matches a label, a translation key, a validation rule, or the name of a stored secret.
_LABEL = lazy_pattern(rb"[A-Za-z]+(?:[-_./:|]+[A-Za-z]+)+")
_CAPTION = lazy_pattern(rb"[A-Z\x80-\xff][a-z\x80-\xff]+(?: [A-Za-z\x80-\xff]+)+|required\b.*")
_SEPARATOR = lazy_pattern(rb"[-_./:|]")


def is_certain(name: str, value: bytes, line_prefix: bytes = b"") -> bool:
    """Returns whether a value that passed `is_secret` under this name is beyond doubt."""
    value = value[:EXAMINED_BYTES]
    # In a connection string, PWD is a password.
    if sensitivity(name) is Sensitivity.STRONG or (
        line_prefix.endswith(b";") and name.lower() == "pwd"
    ):
        is_label = _LABEL.fullmatch(value) and mentions_secret(
            _SEPARATOR.sub(b" ", value) + b" " + value
        )
        return not (is_label or _CAPTION.fullmatch(value) or is_prose_name(value))
    if may_be_public(name) or value.startswith(b"0x"):
        return False
    is_human_password = (
        name.isupper() and password_score(value) is PasswordScore.MIXED and not value.isalnum()
    )
    return is_human_password or any(map(is_random, (value, *value.split(b"_"))))


class PasswordScore(IntEnum):
    """How much a word looks like a password by itself, from least to most."""

    OTHER = 0
    # correcthorse
    WORDS = 1
    # hunter2, correct-horse-battery
    NUMBERED = 2
    # Summer2024!, Xk9mPq2vLw8z
    MIXED = 3


_NOT_A_PASSWORD = lazy_pattern(
    rb"""
      # Dates, times, addresses, quantities, and the numbers of tickets and standards.
      [\d.:/TZ+_-]+$ | \d[\d.]*-?[A-Za-z]{1,7}$ | (?:\d+[hms])+$ | 0[xob][\dA-Fa-f_]{1,16}$
    | [\w.+-]+@[\w.-]+\.[a-z]{2,}$ | @?[\w./-]+@[\^~v]?\d+\. | \#[\da-f]+$ | [A-Z]{2,8}-\d[A-Z\d-]*$
      # Code.
    | [@$&*%!#][A-Za-z_]+(?:$|[.(\[-]) | [,;)\[\]}] | \w*_\w*Key\w*$
    | .*(?:::|->|\(\)|://|&\w+;|&[lg]t|&&|="|\w-\w\d-\d) | [\w.]+\(
    | _*[a-z]+(?:_[a-z]+\d?)+$ | [A-Z][A-Z\d]*(?:_[A-Z\d]+)+$ | \w+(?:Key|Types?|![rs])$
    | [A-Z]+\#\d+$ | [A-Z]+_[a-z]\w+(?:$|,) | \w+\[-?\d*\] | [A-Z]?[a-z]+[!@]$
      # Members, host names and paths.
    | [a-z_][a-z_-]*\d*\.[A-Za-z_]{2} | [A-Za-z_][\w.-]*\.[a-z_][A-Za-z_]+\d{0,2}(?:$|[:/(\[])
    | /[/^-] | [$\#]\w+/ | .*(?:\?\w+=|\#[a-z]{4})
    | [\w.@-]*/[a-z][a-z_.-]{2,}\d?\b
    """,
    re.VERBOSE,
)
_PUBLIC_ID = lazy_pattern(PUBLIC_ID + rb"|(?:sha\d+|pk)[_-]")
# Names of algorithms, standards and versions, whose digits are no sign of a password.
_TERM = lazy_pattern(
    rb"(?i:sha|md|base|utf|ucs|aes|des|rsa|rc|[hre]s|pkcs|pbkdf|argon|blake|chacha|poly|ed|x|"
    rb"curve|secp|oauth|tls|ssl|http|ipv|socks|wpa|krb|rfc|pep|iso|cp|latin|u?int|float|win|"
    rb"python|py|sqlite|ec|s|k|i|gpt|ntlm|crc|[a-z]*[-_.]v|(?<=[A-Z])v|b)[-_#]?"
    rb"(?:[1-5]|8|1[0-2]|16|32|64|86|128|192|224|256|384|509|512|25519|1305|8859|\d{4}(?<=[pc]\d{4}))"
    rb"(?:\.\d)?(?![\da-z])|2FA"
)
_SYMBOL = lazy_pattern(rb"[!@#$%^&*+]")
_PHRASE = lazy_pattern(rb"[A-Za-z][a-z]{2,}(?:-[A-Za-z][a-z]{2,}){2,}")
# Matches a resource name: a word with a suffix that a scheduler or a build generated.
_RESOURCE = lazy_pattern(rb"(?=.*(?:^|-)[a-z]*[g-z][a-z]{2,}(?:-|$))[a-z\d]+(?:-[a-z\d]+)+")
_CAMEL_CASE = lazy_pattern(rb"(?:[A-Z]*[a-z]{2,}+_?)++[A-Z]*\d?")
# Runs of letters that could be words. They make up a third of a random string, and most of a name.
_READABLE = lazy_pattern(
    rb"(?=[A-Z]?[a-z]*[aeiouy])[A-Z]?[a-z]{3,}|_?(?<![A-Za-z])[A-Z]{3,}(?![a-z])|_"
)
_MAX_READABLE = 0.65


# The windows around neighbouring names overlap, so the same words are scored repeatedly.
@lru_cache(maxsize=64)
def password_score(word: bytes) -> PasswordScore:
    word = word[:EXAMINED_BYTES]
    if len(word) < 6 or word.isdigit():
        return PasswordScore.WORDS if len(word) >= 6 else PasswordScore.OTHER
    if word.isalpha() and (word.islower() or word.istitle() or word.isupper()):
        is_joined = len(word) >= 10 and word.islower() and not is_generic(word)
        return PasswordScore.WORDS if is_joined else PasswordScore.OTHER
    is_mixed_case = has_random_casing(word)
    if _NOT_A_PASSWORD.match(word) and not (is_mixed_case and len(word) >= 24 and b"." not in word):
        return PasswordScore.OTHER
    if not is_secret(word, Sensitivity.STRONG) or _PUBLIC_ID.match(word):
        return PasswordScore.OTHER
    bare = word if is_mixed_case and len(word) >= 12 else _TERM.sub(b"", word)
    numbers, has_symbol = len(DIGIT_RUN.findall(bare)), _SYMBOL.search(word) is not None
    if not (numbers or has_symbol or is_mixed_case):
        return PasswordScore.NUMBERED if _PHRASE.fullmatch(word) else PasswordScore.OTHER
    if not _LETTER.search(word) or is_generic(word.rstrip(b"12")):
        return PasswordScore.OTHER
    if _RESOURCE.fullmatch(word):
        return PasswordScore.NUMBERED
    alternates_often = (
        numbers >= 2 and len(word) >= 8 and len(word) < 3.3 * len(_WORD.findall(word))
    )
    is_readable = sum(map(len, _READABLE.findall(word))) > _MAX_READABLE * len(word)
    if (is_mixed_case or alternates_often) and not (is_readable and len(word) < 40):
        return PasswordScore.MIXED
    if not (numbers or has_symbol):
        return PasswordScore.OTHER
    is_name = word.islower() or word.isupper() or b"_" in word or _CAMEL_CASE.fullmatch(word)
    return PasswordScore.NUMBERED if is_name and not has_symbol else PasswordScore.MIXED


def passphrase_score(word: bytes) -> PasswordScore:
    """Scores a word where no resource name is expected, so that a long passphrase scores high."""
    score = password_score(word)
    is_phrase = len(word) > 14 and b"-" in word and b"pass" not in word
    return PasswordScore.MIXED if score is PasswordScore.NUMBERED and is_phrase else score
