"""Decides whether the name of a variable, field, flag or header suggests a secret."""

import string
from enum import Enum
from functools import cache, lru_cache

from turnguard.redaction.detect.detector import PatternSet, lazy_pattern

NAMED_SECRET = "named-secret"


class Sensitivity(Enum):
    NONE = 0
    # The name has harmless meanings too (a parser's token, PWD), so the value must look secret.
    WEAK = 1
    STRONG = 2


_KEY_USES = (
    "api|access|secret|private|signing|encryption|master|account|auth|license|subscription|"
    "client|app|admin|service|role|shared|hmac|aes|jwt"
)
_TOKEN_USES = (
    "access|auth|authorization|refresh|bearer|session|security|api|bot|oauth|secret|private|"
    "personal|credit|admin|github|gitlab|slack|npm|vault|hf"
)
_VARIANTS = (
    "[0-9]{1,2}|base|value|data|prod|production|dev|staging|test|live|old|new|confirmation|b64"
)

# How every secret's name ends. It is written for both RE2 and `re`.
_NOUNS = (
    "(?i:pass(?:word|wd|phrase|code)s?|pwd|secrets?|token|credentials?|auth|authorization|"
    f"(?:{_KEY_USES})[_. -]?keys?|(?:{_TOKEN_USES})[_-]?tokens|psk|dockerconfigjson)"
    "|_KEY|_PAT|_PW|[Ss]ecret[_-]?[Ss]tring|BW_SESSION"
)
_SUFFIX = f"(?i:[_-]?(?:{_VARIANTS}))?"
ENDING = f"(?:{_NOUNS}|(?i:pass)){_SUFFIX}"

_FOREIGN_PASSWORDS = (
    "passwort|kennwort|contrase(?:ñ|Ñ|n)a|clave|mot de passe|senha|wachtwoord|has(?:ł|l)o|"
    "lösenord(?:et)?|salasana|heslo|jelszó|adgangskode|passord(?:et)?|(?:ş|Ş)ifre(?:si)?|parola|"
    "mật khẩu|(?:п|П)ароль|密码|密碼|口令|密钥|令牌|パスワード|トークン|비밀번호|암호|पासवर्ड|"
    "kata sandi|كلمة (?:المرور|السر)|πρόσβασης|סיסמה"
)
_LOGGING_IN = r"(?:log(?:ged)? ?in|sign(?:ed)? in) (?:with|using|as)"
# Words that introduce a secret in prose, but are not used as variable names.
IN_PROSE = rf"(?i:{_FOREIGN_PASSWORDS}|{_LOGGING_IN}|\bpw|creds|key content)"
# Every text or JSON document with a secret's name in it matches this.
PREFILTER = (
    rf"(?:(?:{_NOUNS}|(?i:[^ ]pass)|PASS|Pass){_SUFFIX}|{IN_PROSE}|[a-z]Pat|"
    r"(?i:pass[_. -](?:word|phrase|code)|[a-z_.-]pw|[_.-]pat|bw.session))(?:[^a-z]|$)|"
    # A bare `pass` at the end of a line is Python's statement, which is very common.
    rf"pass{_SUFFIX}(?:[^a-z\r\n\\]|\\[^rn]|$)"
)

_VARIANT = f"(?:_?(?:{_VARIANTS}))?$"
_STRONG = lazy_pattern(
    "(?:pass_?(?:word|wd|phrase|code)s?|secret|secret_key_base|"
    "(?:db|pg|mysql|smtp|mail|ftp|redis|user|admin|root|store|key|auth)_?(?:pass|pwd|pw)|"
    "(?:api|access|secret|private|signing|encryption|master|account|auth|subscription)_?keys?|"
    "requirepass|masterauth|secret_string|^(?:wifi_|vpn_|ipsec_)?psk$|"
    f"(?:{_TOKEN_USES})_?token){_VARIANT}"
)
_WEAK = lazy_pattern(
    "(?:token|secrets|credentials?|(?:^|_)(?:pass|pwd|o?auth|authorization)|_pw|_pat|"
    "_psk|bw_session|dockerconfigjson|"
    f"(?:{_KEY_USES})_?keys?|(?:{_TOKEN_USES})_?tokens){_VARIANT}"
)
_HARMLESS = lazy_pattern(
    # Switches and counts, such as has_password.
    "(?:^|_)(?:is|has|use|uses|require|requires|show|hide|allow|enable|need|needs|ask|num|max|min)_|"
    # A Helm chart's name for a Kubernetes Secret.
    "(?:^|_)existing_(?:[a-z]+_)?secret$|"
    # Cursors, and the tokens of parsers and language models.
    "(?:page|paging|pagination|next|prev|continuation|sync|cancel|cancellation|idempotency|request|"
    "change|action|"
    "eos|bos|pad|unk|sep|cls|mask|stop|start|end|first|last|per)_?token$|"
    "(?:public|pub|publishable|cache|primary|foreign|sort|partition|idempotency|object|s3)_?key$"
)
# These names are used for public values as often as for secrets.
_OFTEN_PUBLIC = lazy_pattern(
    "(?:public|csrf|xsrf|device|push|resume|fencing|lock|design|client|verification)_?\\w*token|"
    f"^(?!.*(?:{_KEY_USES})_?key).*_key$|(?:app|client|license)_?key$|^next_public_"
)
_PROSE_NAME = lazy_pattern(IN_PROSE.encode())
_PASSWORD = lazy_pattern(b"(?i:pass|pw|psk)")
_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_NAME = lazy_pattern(rb"(?<![\w\\])-{0,2}[A-Za-z_][\w.-]*+")
_ASSIGNED_NAME = lazy_pattern(rb"""\b([A-Za-z_][\w.]*+)["']? ?[:=] ?["']?(?:\w++://\S*+)?$""")
_WORD_BREAK = lazy_pattern(r"(?<=[a-z0-9])(?=[A-Z])|[^A-Za-z0-9]+")

# Only the end of a name matters, and cutting names to this length bounds the cache.
_MAX_NAME_LENGTH = 64
# Enough to hold an ARN up to its last part.
_MAX_PREFIX_LENGTH = 32


@cache
def _prefilter() -> PatternSet[bool]:
    return PatternSet([(PREFILTER.encode(), True)])


def sensitivity(name: str) -> Sensitivity:
    return _sensitivity(name[-_MAX_NAME_LENGTH:])


@lru_cache(maxsize=4096)
def _sensitivity(name: str) -> Sensitivity:
    if not _prefilter().triggered(data := name.encode(errors="replace")):
        return Sensitivity.NONE
    words = _WORD_BREAK.sub("_", name).lower().strip("_")
    if _HARMLESS.search(words):
        return Sensitivity.NONE
    # In lower case, sshpass is the program.
    if _STRONG.search(words) or name.endswith("SSHPASS"):
        return Sensitivity.STRONG
    if _WEAK.search(words) or (name.isupper() and "_KEY" in name[-4:]):
        return Sensitivity.WEAK
    return Sensitivity.WEAK if is_prose_name(data.rpartition(b"_")[2]) else Sensitivity.NONE


def may_be_public(name: str) -> bool:
    return _OFTEN_PUBLIC.search(_WORD_BREAK.sub("_", name[-_MAX_NAME_LENGTH:]).lower()) is not None


def is_prose_name(word: bytes) -> bool:
    return _PROSE_NAME.fullmatch(word) is not None


def is_password(word: bytes) -> bool:
    return _PASSWORD.match(word) is not None or is_prose_name(word)


def split_name(data: bytes, end: int) -> tuple[bytes, bytes]:
    """Returns the text before a name on its line, and the name, given the offset of its end."""
    before = data[max(0, end - _MAX_NAME_LENGTH - _MAX_PREFIX_LENGTH) : end]
    line_prefix = before.rstrip(_NAME_BYTES)
    name = before[len(line_prefix) :]
    if line_prefix.endswith(b"\\") and name.startswith((b"n", b"r", b"t")):
        return b"", name[1:]
    return line_prefix.rpartition(b"\n")[2].rpartition(b"\\n")[2], name


def is_reference(line_prefix: bytes) -> bool:
    """Returns whether the name that follows this text is part of a mask, an ARN or a URN."""
    word = line_prefix.rpartition(b" ")[2]
    return word.endswith(b":") and (
        b"arn:" in word or b"urn:" in word or b"[redacted:" in word[-10:]
    )


def name_before(data: bytes, floor: int, start: int, given: str) -> str:
    """Returns the name of the secret at `start`, from the text after `floor` or else `given`."""
    line_prefix = data[max(floor, start - 2 * _MAX_NAME_LENGTH) : start]
    assigned = _ASSIGNED_NAME.search(line_prefix.rpartition(b"\n")[2].rpartition(b"\\n")[2])
    if assigned and assigned[1].lower() not in (b"value", b"default"):
        return assigned[1].decode()
    words = [given, *(word.decode() for word in _NAME.findall(line_prefix))]
    return next(
        (word for word in reversed(words) if sensitivity(word) is not Sensitivity.NONE), ""
    )[-_MAX_NAME_LENGTH:]


def mentions_secret(data: bytes) -> bool:
    return any(sensitivity(word.decode()) is not Sensitivity.NONE for word in _NAME.findall(data))
