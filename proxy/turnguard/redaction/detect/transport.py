"""Finds credentials for HTTP and other connections in URLs, headers and login files."""

from collections.abc import Iterator

from turnguard.redaction.detect.detector import (
    Detector,
    DetectorGroup,
    Range,
    Regex,
    lazy_pattern,
    where,
)
from turnguard.redaction.detect.layout import NEXT_LINE, QUOTE
from turnguard.redaction.detect.names import Sensitivity
from turnguard.redaction.detect.values import is_secret

_HEADER_JOINT = rf"{QUOTE}?\]? ?[:=,] ?{QUOTE}?"
_TOKEN = "[A-Za-z0-9._~+/=|:-]"
_IN_URL = r"""\x00-\x20/"`<>\\"""
_ARGUMENT = r"""([^\s"'`\\]+)"""
_SPACE = rf"(?:{NEXT_LINE}+|[ \t]+)"

_COOKIE = lazy_pattern(rb"(?:^|; ?)([\w.-]{1,128})=([^;\s]+)")
_SESSION = lazy_pattern(rb"(?i:sess|sid|auth|token|jwt)")

passwords = where(lambda value: is_secret(value, Sensitivity.STRONG))
_tokens = where(lambda value: is_secret(value, Sensitivity.WEAK))


def _cookies(regex: Regex, data: bytes) -> Iterator[Range]:
    for match in regex.finditer(data):
        offset = match.start(1)
        for cookie in _COOKIE.finditer(match.group(1)):
            if _SESSION.search(cookie[1]) and is_secret(cookie[2], Sensitivity.STRONG):
                yield offset + cookie.start(2), offset + cookie.end(2)


_DETECTORS = (
    # A base64 password with its slashes unescaped. After a port, a slash begins the path.
    Detector("url-password", r"://[\w.-]*:([0-9]*[A-Za-z+][A-Za-z0-9+/=]*)@", _tokens),
    # Matches up to the last @, since people leave @ unescaped in passwords.
    Detector("url-password", rf"://[^{_IN_URL}:?#]*:([^{_IN_URL},]+)@[\w\[$%{{-]", passwords),
    Detector("url-password", r"://([\w+=-]{20,})(?::x-oauth-basic|:)?@", _tokens, r"://[\w:+=-]+@"),
    # Go's MySQL driver, and Oracle's.
    Detector(
        "url-password", r"""\w:([^\s"'`\\:]+)@(?:tcp|unix)\(""", passwords, r"@(?:tcp|unix)\("
    ),
    Detector("url-password", rf"jdbc:oracle:\w+:[\w$#]+/{QUOTE}?{_ARGUMENT}{QUOTE}?@", passwords),
    Detector(
        "url-signature",
        r"(?:[?&;]|\\u0026)(?i:sig|signature|x-amz-signature|x-goog-signature)=([\w%+/=-]{16,})",
        _tokens,
        r"(?:[?&;-]|\\u0026)(?i:sig|signature)=",
    ),
    Detector(
        "authorization",
        rf"(?i:authorization{_HEADER_JOINT}(?:bearer|basic|token|bot|api-?key|negotiate|ntlm)) +"
        rf"({_TOKEN}{{6,}})",
        passwords,
        rf"(?i:authorization){_HEADER_JOINT}[A-Za-z-]+ ",
    ),
    # An unknown scheme may be a word of prose, so the value must look like a token.
    Detector(
        "authorization",
        rf"(?i:authorization)(?:{QUOTE}\]? ?[:=,]|:|=) ?b?{QUOTE}?[A-Za-z][\w-]* +"
        r"""([\w.~+/:-]{16,}=*)(?:$|[\s"'`\\,;)\]}])""",
        _tokens,
        rf"(?i:authorization){_HEADER_JOINT}(?:b{QUOTE})?[\w-]+ ",
    ),
    # auth=("me", "...") and HTTPBasicAuth("me", "...").
    Detector(
        "authorization",
        rf"(?:auth ?= ?|(?:Basic|Digest|Proxy)Auth)\((?:{QUOTE}[\w.@+-]*{QUOTE}|[\w.]+), ?"
        rf"{QUOTE}{_ARGUMENT}{QUOTE}\)",
        passwords,
        r"(?:auth ?= ?|(?:Basic|Digest|Proxy)Auth)\(",
    ),
    Detector("authorization", r"Bearer +([\w.~+/-]{15,}[\w=]=*)", _tokens, "Bearer "),
    Detector("cookie", rf"""(?i:cookie){_HEADER_JOINT}([\w.-]+=[^\r\n"'\\]+)""", _cookies),
    Detector("cookie", rf""" (?:-b|--cookie) {QUOTE}?([\w.-]+=[^\r\n"'\\]+)""", _cookies),
    Detector(
        "login-password",
        rf"""(?:(?:machine +[\w.-]+|default){_SPACE}login +[^\s\\]+{NEXT_LINE}|"""
        rf"""machine +[\w-]+\.[\w.-]+{_SPACE})password[ \t]+"?{_ARGUMENT}""",
        passwords,
        rf"(?:login|machine) +[^\s\\]+{_SPACE}password[ \t]",
    ),
    # A line of .pgpass.
    Detector(
        "login-password",
        r"""[\w.*-]:(?:[0-9]{4,5}|\*):[A-Za-z*][\w*-]*:[A-Za-z*][\w.@*-]*:"""
        r"""((?:[^\s"'\\:]|\\:)+)(?:$|[\s"'\\])""",
        passwords,
    ),
    # In the AWS console's CSV, the secret key has no name and follows the key id.
    Detector(
        "aws-secret-key",
        r"""A[KS]IA[A-Z0-9]{16}[\s,:"']{1,8}([A-Za-z0-9+/]{40})(?:$|[^A-Za-z0-9+/])""",
        passwords,
        "A[KS]IA",
    ),
)
_PREFILTER = (
    r":[^ ]*@|@(?:tcp|unix)\(|jdbc:oracle|(?:[?&;-]|u0026)(?i:sig|signature)=|"
    r"(?i:authorization|cookie)|auth ?= ?\(|Auth\(|Bearer | -b |password(?: |\t|\\t)|"
    r":(?:[0-9]{4,5}|\*):[A-Za-z*]|A[KS]IA"
)
GROUP = DetectorGroup(_PREFILTER, _DETECTORS)
