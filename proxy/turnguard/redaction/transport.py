"""Credentials in text about HTTP and other connections: URLs, headers and command lines."""

import re
from collections.abc import Iterator

from turnguard.redaction.detector import Detector, Range, Regex
from turnguard.redaction.names import Hint
from turnguard.redaction.values import HEAD, is_placeholder, is_secret, looks_random

_QUOTE = r"""(?:\\*["'])"""
_HEADER_JOINT = rf"{_QUOTE}?\]? ?[:=,] ?{_QUOTE}?"
_TOKEN = "[A-Za-z0-9._~+/=|:-]"
_IN_URL = r"""\x00-\x20/"`<>\\"""

_COOKIE = re.compile(rb"(?:^|; ?)([\w.-]{1,128})=([^;\s]+)")
_COOKIE_ATTRIBUTES = frozenset({b"path", b"domain", b"expires", b"max-age", b"samesite"})


def _secrets(hint: Hint, regex: Regex, data: bytes) -> Iterator[Range]:
    for match in regex.finditer(data):
        if is_secret(match.group(1), hint):
            yield match.span(1)


def _passwords(regex: Regex, data: bytes) -> Iterator[Range]:
    return _secrets(Hint.STRONG, regex, data)


def _tokens(regex: Regex, data: bytes) -> Iterator[Range]:
    return _secrets(Hint.WEAK, regex, data)


def _cookies(regex: Regex, data: bytes) -> Iterator[Range]:
    for match in regex.finditer(data):
        offset = match.start(1)
        for cookie in _COOKIE.finditer(match.group(1)):
            name, value = cookie[1].lower(), cookie[2][:HEAD]
            if name in _COOKIE_ATTRIBUTES or is_placeholder(value):
                continue
            is_session = any(word in name for word in (b"sess", b"sid", b"auth", b"token"))
            if looks_random(value) or (is_session and is_secret(value, Hint.STRONG)):
                yield offset + cookie.start(2), offset + cookie.end(2)


DETECTORS = (
    # A base64 password with its slashes unescaped. After a port, a slash begins the path.
    Detector("url-password", r"://[\w.-]*:([0-9]*[A-Za-z+][A-Za-z0-9+/=]*)@", _tokens),
    # Up to the last @, as people leave one unescaped in a password.
    Detector("url-password", rf"://[^{_IN_URL}:?#]*:([^{_IN_URL},]+)@[\w\[$%{{-]", _passwords),
    Detector("url-password", r"://([\w-]{20,})(?::x-oauth-basic|:)?@", _tokens, r"://[\w:-]+@"),
    Detector(
        "url-signature",
        r"(?:[?&;]|\\u0026)(?i:sig|signature|x-amz-signature|x-goog-signature|key)=([\w%+/=-]{16,})",
        _tokens,
        r"(?:[?&;-]|\\u0026)(?i:sig|signature|key)=",
    ),
    Detector(
        "authorization",
        rf"(?i:authorization{_HEADER_JOINT}(?:bearer|basic|token|bot|api-?key|negotiate|ntlm)) +"
        rf"({_TOKEN}{{6,}})",
        _passwords,
        rf"(?i:authorization){_HEADER_JOINT}[A-Za-z-]+ ",
    ),
    Detector("authorization", r"Bearer +([\w.~+/-]{15,}[\w=]=*)", _tokens, "Bearer "),
    Detector("cookie", rf"""(?i:cookie){_HEADER_JOINT}([\w.-]+=[^\r\n"'\\]+)""", _cookies),
    Detector("cookie", rf""" (?:-b|--cookie) {_QUOTE}?([\w.-]+=[^\r\n"'\\]+)""", _cookies),
    Detector(
        "command-password",
        rf"""curl\s(?:[^\n]|\\\r?\n)*?(?:-[a-zA-Z]*[uU] ?|--(?:proxy-)?user[ =]){_QUOTE}?"""
        r"""[\w.@$-]*:([^\s"'`\\]+)""",
        _passwords,
        r"curl\s",
    ),
    Detector(
        "command-password",
        rf"""(?:(?:mysql|mysqldump|mariadb) (?:[^\n]*? )??-p|(?:sshpass|docker login"""
        rf"""(?: [^\n]*?)??) -p ?){_QUOTE}?([^\s"'`\\]+)""",
        _passwords,
        "mysql |mysqldump |mariadb |sshpass |docker login ",
    ),
    Detector("command-password", r"(?i:identified by) '([^'\n]+)'", _passwords),
    # The console's CSV gives the secret key no name, only a place after its id.
    Detector(
        "aws-secret-key",
        r"""A[KS]IA[A-Z0-9]{16}[\s,:"']{1,8}([A-Za-z0-9+/]{40})(?:$|[^A-Za-z0-9+/])""",
        _passwords,
        "A[KS]IA",
    ),
)
