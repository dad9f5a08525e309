"""Finds words that look like passwords near any mention of a secret or a login.

People choose passwords, so they are too short and too readable to count as random tokens. The
looser the tie to a secret's name, the more a word must look like a password.
"""

import re
from collections.abc import Iterator

from turnguard.redaction.detect import names
from turnguard.redaction.detect.detector import (
    POSSIBLE,
    Detector,
    DetectorGroup,
    Range,
    Regex,
    lazy_pattern,
)
from turnguard.redaction.detect.layout import LINE_NUMBER, NEWLINE
from turnguard.redaction.detect.names import Sensitivity
from turnguard.redaction.detect.random_tokens import UUID
from turnguard.redaction.detect.values import (
    PasswordScore,
    is_secret,
    passphrase_score,
    password_score,
)

# How many bytes before and after a keyword are searched for a password.
_BEFORE, _AFTER = 80, 320

_WORD = lazy_pattern(
    rb"""(?<=["'`])(?!\{)[^\s"'`\\]{6,200}+(?=\\*["'`])(?<![,:])|(?:(?<=\\[nrt])|(?<![\w\\]))"""
    rb"""[\w!@#$%^&+~](?:[\w!@#$%^*+~.?-]|&(?!\w++=)|\xc3.){5,200}+"""
)
_LINE_BREAK = lazy_pattern(f"{NEWLINE}{LINE_NUMBER}?".encode())
# The filler between a name and the value that it introduces, as in "the password is now".
_FILLER = lazy_pattern(
    rb"""(?i:[\s"'`*:=>\\\x80-\xff]|\b(?:is|was|are|be|now|to|as|set|ist|lautet|est|es|er|jest|"""
    rb"""for \w+|value|val|default|string)\b|--?(?:body|value|b)\b)++"""
)
_VALUE_FIELD = lazy_pattern(rb"""(?i:value|default|result)\\*["']? *[:=>] *\\*["']?$""")
_DISPLAYED = lazy_pattern(rb""" is ["'`]|:?\*\*:? `""")
_UUID = lazy_pattern(UUID)
_NO_PASSWORD = lazy_pattern(
    # A commit, a user at a host, a constant or a member.
    rb"[0-9a-f-]+|[a-z]{3,}@[a-z.-]{4,}|@?[A-Z\d]+[_-][A-Z\d_+-]+|"
    rb"(?:[A-Za-z]{3,}|\*)\.[A-Za-z][\w.]*|"
    # A version, a file, a scheme, a format or a pattern.
    rb"[\w.+-]*\d\.\d[\w.+-]*|[\w-]+\.(?:[a-z]|so[.\d]*)|[a-z]+\+[a-z\d]+|[a-z-]+-\*|"
    rb".*(?:=%s|%\(|\(\?|[a0A]-[z9Z]).*"
)
# A word with no digit, symbol or change of case cannot score enough, and most words have none.
_MAY_BE_PASSWORD = lazy_pattern(rb"[0-9!@#$%^&*+-]|[a-z][A-Z]")
_FLAG = lazy_pattern(rb"-[a-zA-Z]")


def _near_keywords(regex: Regex, data: bytes) -> Iterator[Range]:
    windows: list[list[int]] = []
    for keyword in regex.finditer(data):
        start, end = keyword.span()
        if (sensitivity := _sensitivity(data, start, end)) is Sensitivity.NONE:
            continue
        is_password = names.is_password(data[start:end].lstrip(b"_"))
        if introduced := _introduced(data, end, sensitivity, is_password):
            yield introduced
        first, last = max(0, start - _BEFORE), end + _AFTER
        if sensitivity is Sensitivity.WEAK and not is_password:
            # Code is full of tokens and keys, so a weak name applies only to its own line.
            line_end = data.find(b"\n", end, last)
            first, last = end, last if line_end < 0 else line_end
        if windows and first <= windows[-1][1]:
            windows[-1] = [min(first, windows[-1][0]), max(last, windows[-1][1])]
        else:
            windows.append([first, last])
    for first, last in windows:
        for word in _WORD.finditer(data, first, last + _AFTER):
            if word.start() >= last:
                break
            if not _MAY_BE_PASSWORD.search(word[0]):
                continue
            left, right = _trimmed(data, word)
            if (score := _score(data, left, right)) and score >= _min_score(data, left):
                yield left, right


def _sensitivity(data: bytes, start: int, end: int) -> Sensitivity:
    if not _ENDING.fullmatch(data, start, end):
        return Sensitivity.STRONG
    line_prefix, name = names.split_name(data, end)
    is_statement = name == b"pass" and _LINE_BREAK.match(data, end)
    if is_statement or names.is_reference(line_prefix) or data[end : end + 1].islower():
        return Sensitivity.NONE
    # A keyword of several words, such as `API key`, is longer than the name that it ends in.
    return names.sensitivity(max(name, data[start:end], key=len).decode(errors="replace"))


def _introduced(
    data: bytes, start: int, sensitivity: Sensitivity, is_password: bool
) -> Range | None:
    """Returns the word directly after a name, which needs a lower score than other words."""
    filler = _FILLER.match(data, start, start + _BEFORE)
    if not (filler and (word := _WORD.match(data, filler.end()))):
        return None
    left, right = _trimmed(data, word)
    if _UUID.fullmatch(data, left, right):
        return left, right
    if not (is_password and sensitivity is Sensitivity.STRONG):
        return None
    is_displayed = _DISPLAYED.fullmatch(filler[0]) and is_secret(data[left:right], sensitivity)
    min_score = PasswordScore.WORDS if is_displayed else PasswordScore.NUMBERED
    return (left, right) if _score(data, left, right) >= min_score else None


def _trimmed(data: bytes, word: re.Match[bytes]) -> Range:
    start, end = word.span()
    if data[start - 1 : start] in (b'"', b"'", b"`") and data[end : end + 1] in b"\"'`\\":
        return start, end
    # A short flag may have its value attached.
    is_attached = _FLAG.match(data, max(start - 1, 0)) and data[start - 2 : start - 1] == b" "
    return start + bool(is_attached), start + len(word[0].rstrip(b".*?"))


def _score(data: bytes, start: int, end: int) -> PasswordScore:
    is_path = data[start - 1 : start] == b"/" and data[end : end + 1] == b"/"
    is_path = is_path or names.is_reference(data[max(0, start - _BEFORE) : start])
    if is_path or data.startswith(b"(", end) or _NO_PASSWORD.fullmatch(data, start, end):
        return PasswordScore.OTHER
    word = data[start:end]
    is_numbered_phrase = word.count(b"-") < 3 and word[-3:].isdigit()
    return passphrase_score(word) if is_numbered_phrase else password_score(word)


def _min_score(data: bytes, start: int) -> PasswordScore:
    if _VALUE_FIELD.search(data, max(0, start - 16), start):
        return PasswordScore.NUMBERED
    return PasswordScore.MIXED


_ENDING = lazy_pattern(names.ENDING.encode())
_LOGGING_IN = (
    r"(?i:log ?in|sign ?in|userlist|http-basic|bundle config|/user:|socks5 |connect to |"
    r"""cryptsetup|kinit|sudo -S)|[ "']-[uU][ "'\\]"""
)
_MARKED_SECRET = r"""/secrets/|bcrypt_hash|SecureString|CONCEALED|[Ss]ensitive\\*"?: ?true"""
# A call that connects, logs in, signs or hashes, and has a string among its arguments.
_CALL = (
    r"(?:[Cc]onnect|Auth|[Bb]ind|Client|\.begin|[Cc]redential|crypt\.|hashpw|jwt\.|mysqli|PDO|"
    r"""Sequelize|FTP)\w*\([^()\n]*["']"""
)
_USER = r"""(?:admin|root|postgres|ubuntu|@[a-z0-9.-]+\.[a-z]+)(?::| / |\\*["'], ?\\*["'])"""
_LOGIN = f"{_LOGGING_IN}|{_MARKED_SECRET}|{_CALL}|{_USER}"
DETECTOR = Detector(POSSIBLE, f"{names.IN_PROSE}|{names.ENDING}", _near_keywords)
GROUP = DetectorGroup(_LOGIN, [Detector(POSSIBLE, _LOGIN, _near_keywords)])
