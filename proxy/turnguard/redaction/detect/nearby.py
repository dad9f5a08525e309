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
    Family,
    Range,
    Regex,
    lazy_pattern,
)
from turnguard.redaction.detect.layout import LINE_NUMBER, NEWLINE
from turnguard.redaction.detect.names import Hint
from turnguard.redaction.detect.values import Look, is_secret, look_of, look_of_password

# How many bytes before and after a keyword are searched for a password.
_BEFORE, _AFTER = 80, 320

_WORD = lazy_pattern(
    rb"""(?<=["'`])(?!\{)[^\s"'`\\]{6,200}+(?=\\*["'`])(?<![,:])|(?:(?<=\\[nrt])|(?<![\w\\]))"""
    rb"""[\w!@#$%^&+~](?:[\w!@#$%^*+~.?-]|&(?!\w++=)|\xc3.){5,200}+"""
)
_LINE_BREAK = lazy_pattern(f"{NEWLINE}{LINE_NUMBER}?".encode())
# The filler between a name and the value that it introduces, as in "the password is now".
_LINK = lazy_pattern(
    rb"""(?i:[\s"'`*:=>\\\x80-\xff]|\b(?:is|was|are|be|now|to|as|set|ist|lautet|est|es|er|jest|"""
    rb"""for \w+|value|val|default|string)\b|--?(?:body|value|b)\b)++"""
)
_VALUE_FIELD = lazy_pattern(rb"""(?i:value|default|result)\\*["']? *[:=>] *\\*["']?$""")
_SHOWN = lazy_pattern(rb""" is ["'`]|:?\*\*:? `""")
_UUID = lazy_pattern(rb"(?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})")
_NO_PASSWORD = lazy_pattern(
    # A commit, a user at a host, a constant or a member.
    rb"[0-9a-f-]+|[a-z]{3,}@[a-z.-]{4,}|@?[A-Z\d]+[_-][A-Z\d_+-]+|"
    rb"(?:[A-Za-z]{3,}|\*)\.[A-Za-z][\w.]*|"
    # A version, a file, a scheme, a format or a pattern.
    rb"[\w.+-]*\d\.\d[\w.+-]*|[\w-]+\.(?:[a-z]|so[.\d]*)|[a-z]+\+[a-z\d]+|[a-z-]+-\*|"
    rb".*(?:=%s|%\(|\(\?|[a0A]-[z9Z]).*"
)
_FLAG = lazy_pattern(rb"-[a-zA-Z]")


def _near_cues(regex: Regex, data: bytes) -> Iterator[Range]:
    windows: list[list[int]] = []
    for cue in regex.finditer(data):
        start, end = cue.span()
        if (hint := _hint(data, start, end)) is Hint.NONE:
            continue
        is_password = names.is_password(data[start:end].lstrip(b"_"))
        if introduced := _introduced(data, end, hint, is_password):
            yield introduced
        first, last = max(0, start - _BEFORE), end + _AFTER
        if hint is Hint.WEAK and not is_password:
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
            left, right = _trimmed(data, word)
            if (look := _look(data, left, right)) and look >= _needed(data, left):
                yield left, right


def _hint(data: bytes, start: int, end: int) -> Hint:
    if not _ENDING.fullmatch(data, start, end):
        return Hint.STRONG
    lead, name = names.split_name(data, end)
    is_statement = name == b"pass" and _LINE_BREAK.match(data, end)
    if is_statement or names.is_reference(lead) or data[end : end + 1].islower():
        return Hint.NONE
    # A keyword of several words, such as `API key`, is longer than the name that it ends in.
    return names.hint(max(name, data[start:end], key=len).decode(errors="replace"))


def _introduced(data: bytes, start: int, hint: Hint, is_password: bool) -> Range | None:
    """Returns the word directly after a name, which needs a lower score than other words."""
    link = _LINK.match(data, start, start + _BEFORE)
    if not (link and (word := _WORD.match(data, link.end()))):
        return None
    left, right = _trimmed(data, word)
    if _UUID.fullmatch(data, left, right):
        return left, right
    if not (is_password and hint is Hint.STRONG):
        return None
    is_shown = _SHOWN.fullmatch(link[0]) and is_secret(data[left:right], hint)
    needed = Look.WORDS if is_shown else Look.NUMBERED
    return (left, right) if _look(data, left, right) >= needed else None


def _trimmed(data: bytes, word: re.Match[bytes]) -> Range:
    start, end = word.span()
    if data[start - 1 : start] in (b'"', b"'", b"`") and data[end : end + 1] in b"\"'`\\":
        return start, end
    # A short flag may have its value attached.
    is_attached = _FLAG.match(data, max(start - 1, 0)) and data[start - 2 : start - 1] == b" "
    return start + bool(is_attached), start + len(word[0].rstrip(b".*?"))


def _look(data: bytes, start: int, end: int) -> Look:
    is_path = data[start - 1 : start] == b"/" and data[end : end + 1] == b"/"
    is_path = is_path or names.is_reference(data[max(0, start - _BEFORE) : start])
    if is_path or data.startswith(b"(", end) or _NO_PASSWORD.fullmatch(data, start, end):
        return Look.OTHER
    word = data[start:end]
    is_numbered_phrase = word.count(b"-") < 3 and word[-3:].isdigit()
    return look_of_password(word) if is_numbered_phrase else look_of(word)


def _needed(data: bytes, start: int) -> Look:
    if _VALUE_FIELD.search(data, max(0, start - 16), start):
        return Look.NUMBERED
    return Look.MIXED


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
DETECTOR = Detector(POSSIBLE, f"{names.IN_PROSE}|{names.ENDING}", _near_cues)
FAMILY = Family(_LOGIN, [Detector(POSSIBLE, _LOGIN, _near_cues)])
