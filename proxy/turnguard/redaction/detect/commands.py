"""Finds passwords on command lines: after a short flag, in a fixed position, or piped in."""

from collections.abc import Iterator

from turnguard.redaction.detect.detector import (
    POSSIBLE,
    Detector,
    DetectorGroup,
    Range,
    Reader,
    Regex,
    Span,
    lazy_pattern,
    where,
)
from turnguard.redaction.detect.layout import GAP, NEWLINE, QUOTE
from turnguard.redaction.detect.names import Sensitivity
from turnguard.redaction.detect.transport import passwords
from turnguard.redaction.detect.values import (
    PasswordScore,
    is_secret,
    passphrase_score,
    password_score,
)

KIND = "command-password"

# How many bytes to search on each side of a match for the rest of its command.
_SEARCH_BYTES = 200

_WORD = r"""[^\s"'`\\]+"""
_ARGUMENT = rf"{QUOTE}?({_WORD})"
# Matches the gap between two arguments, on a command line or in a list.
_ARGUMENT_GAP = rf"(?: +|{QUOTE},{GAP}{QUOTE})"
_COMMAND_EDGE = lazy_pattern(rb"(?<![\\,])\n|(?<!\\)\\n| \|\|? |&&|; ")
_HEX = lazy_pattern(rb"[0-9a-f]+")

# The programs for which each flag takes a password. There, even a plain word counts.
_PROGRAMS = {
    b"-p": rb"mongo\w*|sshpass|(?:docker|podman|helm registry|az|oc|cf) login|cqlsh|cypher-shell|"
    rb"supabase|twine|rabbitmqadmin|unlock-keychain|create-keychain|useradd|evil-winrm",
    b"-P": rb"sqlcmd|[io]sql|bcp|ipmitool|mosquitto_\w+|(?:un)?zip",
    b"-w": rb"ldap\w+|add-\w+-password",
    b"-a": rb"(?:redis|valkey)-(?:cli|benchmark)",
    b"-A": rb"snmp\w+",
    b"-X": rb"snmp\w+",
    b"-k": rb"openssl|nuget",
    b"-N": rb"ssh-keygen",
    b"-pw": rb"plink|pscp|putty",
}
_TAKES_A_PASSWORD = {flag: lazy_pattern(rb"\b(?:%s)\b" % p) for flag, p in _PROGRAMS.items()}
# These programs take the password attached to -p. A word after a space is another argument.
_TAKES_ATTACHED_PASSWORD = lazy_pattern(rb"\b(?:mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar)\b")
_TAKES_A_PAIR = lazy_pattern(rb"\b(?:curl|https?|smbclient|rpcclient|lftp)\b")
_FILTER = lazy_pattern(rb"\s*(?:sudo )?(?:\w?grep|rg|tee|cat|sed|awk|cut|tr|jq|xargs)\b")
_READS_A_SECRET = lazy_pattern(
    rb"(?i:pass(?:w|ph)|secret|token|sudo -\w*S|login|kinit|cryptsetup|vault|keyring)"
)


def _command_around(data: bytes, start: int, end: int) -> tuple[bytes, bytes]:
    before = _COMMAND_EDGE.split(data[max(0, start - _SEARCH_BYTES) : start])[-1]
    return before, _COMMAND_EDGE.split(data[end : end + _SEARCH_BYTES], 1)[0]


def _after_short_flags(regex: Regex, data: bytes) -> Iterator[Range | Span]:
    for match in regex.finditer(data):
        flag, space, value = match.groups()
        if value.startswith(b"-") or not is_secret(value, Sensitivity.STRONG):
            continue
        before, _ = _command_around(data, *match.span())
        is_attached = flag == b"-p" and _TAKES_ATTACHED_PASSWORD.search(before)
        if is_attached or _TAKES_A_PASSWORD[flag].search(before):
            is_port = value.isdigit() and len(value) <= 5
            if not is_port and (not is_attached if space else flag.lower() == b"-p"):
                yield match.span(3)
        elif space and flag in (b"-p", b"-P", b"-w") and _could_be_a_password(value):
            yield Span(match.start(3), match.end(3), POSSIBLE)


def _could_be_a_password(value: bytes) -> bool:
    return password_score(value) >= PasswordScore.MIXED and not _HEX.fullmatch(value)


def _in_pairs(regex: Regex, data: bytes) -> Iterator[Range]:
    """Reads `-u name:password`, but only for known programs: others take `-u user:group`."""
    for match in regex.finditer(data):
        if not is_secret(match.group(1), Sensitivity.STRONG):
            continue
        before, _ = _command_around(data, *match.span())
        if _TAKES_A_PAIR.search(before):
            yield match.span(1)


def _piped(regex: Regex, data: bytes) -> Iterator[Range | Span]:
    for match in regex.finditer(data):
        if not is_secret(value := match.group(1), Sensitivity.STRONG):
            continue
        before, after = _command_around(data, *match.span())
        reader = before if b"<<" in match.group(0) else after
        is_read = _READS_A_SECRET.search(reader) and not _FILTER.match(reader)
        # Text that is redirected to a file is as likely to be a log line or a setting.
        if is_read and b">" not in match.group(0)[-3:]:
            yield match.span(1)
        elif passphrase_score(value) >= PasswordScore.MIXED:
            yield Span(match.start(1), match.end(1), POSSIBLE)


# For positions where prose or code could put any word, the value must look like a password.
_password_like = where(lambda value: passphrase_score(value) >= PasswordScore.NUMBERED)


def _group(prefilter: str, rest: str, read: Reader = passwords, kind: str = KIND) -> DetectorGroup:
    return DetectorGroup(prefilter, [Detector(kind, f"(?:{prefilter}){rest}", read)])


_FLAG = "-(?:pw|[pPwaAXkN])"
_PAIR_FLAG = "(?:-[a-zA-Z]*[uU]|-a|--(?:proxy-)?user|--auth|--(?:\\w+-)?creds)"
_USER = r"[\w.@$\\/-]*"
GROUPS = (
    DetectorGroup(
        r"""[ "']-(?:[pP]|[waAXkN][ "'\\])""",
        [Detector(KIND, rf"""[ "']({_FLAG})({_ARGUMENT_GAP}?){_ARGUMENT}""", _after_short_flags)],
    ),
    DetectorGroup(
        rf"""[ "']{_PAIR_FLAG}""",
        [
            Detector(
                KIND,
                rf"""[ "']{_PAIR_FLAG}(?:{_ARGUMENT_GAP}|=)?{QUOTE}?{_USER}[:%]({_WORD})""",
                _in_pairs,
            )
        ],
    ),
    _group(
        "echo |printf ",
        rf"(?:-\w+ |{QUOTE}%s(?:\\+n)?{QUOTE} )?"
        rf"{QUOTE}?(?:\w+:)?({_WORD})(?:\\+n[^\s|]*)?{QUOTE}? ?(?:\||>>?) ?",
        _piped,
    ),
    _group("<<<", rf" ?{QUOTE}?(?:\w+:)?({_WORD})", _piped),
    _group(rf" <<-? ?{QUOTE}?EO[A-Z]", rf"{QUOTE}?{NEWLINE}({_WORD}){NEWLINE}EO", _piped),
    _group(" pass:|encrypt_string |::add-mask::", _ARGUMENT, _password_like),
    _group("(?i:identified (?:with \\w+ )?by) ", rf"{QUOTE}({_WORD}){QUOTE}"),
    _group(
        "(?i:identified by) | /p[: ]|rootpw (?:--plaintext )?",
        r"""([^\s;"'`\\]+)""",
        _password_like,
        POSSIBLE,
    ),
    _group("ConvertTo-SecureString ", rf"(?:-\w+ )*{QUOTE}({_WORD})"),
    _group(r"htpasswd -\w*b\w* ", rf"(?:-\w+ )*(?:\S*[./]\S* )?{_WORD} {_ARGUMENT}"),
    _group(
        "(?:add_user|change_password|net user|wpa_passphrase) ", rf"\S+ {_ARGUMENT}", _password_like
    ),
    _group("(?:sqlplus|expdp|impdp|rman target) ", rf"(?:-\w+ )*\w+/{QUOTE}?([^\s\"'@]+)"),
    _group("AUTH ", rf"(?:[a-z]+ )?{_ARGUMENT}", _password_like, POSSIBLE),
    # Redis's ACL, as a command or in its settings.
    _group(r"(?i:user) [\w-]+ on ", rf"(?:[^>\s]+ )*>({_WORD})"),
    _group("mc (?:alias set|config host add) ", rf"(?:\S+ ){{3}}{_ARGUMENT}", _password_like),
)
