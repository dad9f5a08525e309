"""Reads the value after a secret's name, in any common syntax, and tells data from code."""

import re
from functools import cache
from typing import NamedTuple

from turnguard.redaction.detector import Range
from turnguard.redaction.names import Hint
from turnguard.redaction.values import HEAD, is_secret, looks_random


class Binding(NamedTuple):
    """A name, and the text that joins it to a value."""

    name: bytes
    hint: Hint
    separator: bytes
    # What precedes the name on its line.
    lead: bytes


_OPENING_QUOTE = re.compile(rb"""(?:[bruf@]|br|rb|Secret(?:Str)?\()?(\\{0,7})("{3}|'{3}|["'`])""")
# In `"password=" + x` the quote closes a string, and what follows it is code.
_AFTER_A_STRING = re.compile(rb"[\s)\]},;]|[+.%] |[+.]\$?[\w.]+[+.(\[)]|\\+n|/?>")
_SCHEME = re.compile(rb"(?i:bearer|basic|token) +")

# Ends at a space, a quote, an escape, a tag, or the next pair of a query or connection string.
_BARE = re.compile(
    rb"""(?:[^\x00-\x20"'`\\&;,<]|[&;,](?![\w .-]{1,32}=|[\s"'\\]|$)|<(?!/|br)|\\(?![\\nrtux"']))*+"""
)
_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
_EXPRESSION = re.compile(
    rb"[(\[{]|[-*&!@:]{0,2}[A-Za-z_$][\w$]*(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*)*[!?]?(?:[(\[<]|$)"
)
_PLAIN_WORD = re.compile(rb"[A-Za-z][a-z]*(?:-[a-z]+)*")
_NAMES_A_SECRET = re.compile(rb"(?i:pass|pwd|secret|token|key|cred|auth)")
_TYPE = re.compile(rb"(?:[ui]|u?int|bytes|float|arg|param|var|val|str|[a-z])[0-9]{1,3}")
_DIGIT_RUN = re.compile(rb"[0-9]+")
_LINE_END = re.compile(rb"""[ \t]*(?:$|[\r\n#]|\\+[nr]|\\*["'])""")
_INDENT = re.compile(rb"(?:[\s\d+>#:-]|\xe2\x86\x92)*")


@cache
def _quoted(escapes: bytes, quote: bytes) -> re.Pattern[bytes]:
    if escapes:
        # JSON inside a string: only a quote escaped just as deeply closes it.
        return re.compile(rb"(?:(?!(?<!\\)%s)[^\n])*+" % re.escape(escapes + quote))
    return re.compile(rb"(?:[^%s\\\n]|\\.)*+" % quote[:1])


def _head(body: re.Pattern[bytes], data: bytes, start: int) -> bytes:
    match = body.match(data, start, start + HEAD)
    return match[0] if match else b""


def _end(body: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = body.match(data, start)
    return match.end() if match else start


def _after_scheme(data: bytes, start: int) -> int:
    scheme = _SCHEME.match(data, start, start + HEAD)
    return scheme.end() if scheme else start


def secret_at(data: bytes, start: int, binding: Binding) -> Range | None:
    if opening := _OPENING_QUOTE.match(data, start):
        return _quoted_secret(data, opening, binding)
    return _bare_secret(data, _after_scheme(data, start), binding)


def _quoted_secret(data: bytes, opening: re.Match[bytes], binding: Binding) -> Range | None:
    start = _after_scheme(data, opening.end())
    body = _quoted(opening[1], opening[2])
    value = _head(body, data, start)
    if _AFTER_A_STRING.match(value) or not is_secret(value, binding.hint):
        return None
    if opening[0].startswith(b"f") and b"{" in value:
        return None
    end = _end(body, data, start)
    closed = data.startswith(opening[1] + opening[2], end)
    return (start, end) if closed or b" " not in value else None


def _bare_secret(data: bytes, start: int, binding: Binding) -> Range | None:
    head = _head(_BARE, data, start)
    value = head.rstrip(b".:)]}")
    if len(value) < 4 or _is_code(value, data, start + len(value), binding):
        return None
    if not is_secret(head, binding.hint) or not is_secret(value, binding.hint):
        return None
    # A head that nearly fills the window may have been cut inside an escape or a lookahead.
    return start, start + len(data[start : _end(_BARE, data, start)].rstrip(b".:)]}"))


def _is_code(value: bytes, data: bytes, end: int, binding: Binding) -> bool:
    """Without quotes, `password = x` is data in a settings file and a variable in a program."""
    expression = _EXPRESSION.match(value)
    if expression is None and not _PLAIN_WORD.fullmatch(value):
        return (
            value.isdigit() and binding.separator != b"=" and not _stands_alone(data, end, binding)
        )
    if expression and expression[0].endswith((b"(", b"[", b"{", b"<")):
        return not (_is_shell(data, end, binding) and looks_random(value) and b"." not in value)
    if _is_shell(data, end, binding):
        return b"." in value and _NAMES_A_SECRET.search(value) is not None
    if len(_DIGIT_RUN.findall(value)) > 2:
        return False
    if _PLAIN_WORD.fullmatch(value):
        return not _stands_alone(data, end, binding) or _is_variable_or_type(value, binding)
    if not _IDENTIFIER.fullmatch(value) or _TYPE.fullmatch(value):
        return True
    if _stands_alone(data, end, binding) and binding.separator.startswith(b":"):
        return not (looks_random(value) or _DIGIT_RUN.search(value) or binding.name.isupper())
    if b"_" in value or (_NAMES_A_SECRET.search(value) and data[end : end + 1] in b",)"):
        return True
    return not (looks_random(value) or _DIGIT_RUN.search(value))


def _is_shell(data: bytes, end: int, binding: Binding) -> bool:
    """NAME=value as in an env file, a flag or a query, rather than a keyword argument."""
    if binding.separator != b"=":
        return False
    if binding.name.startswith(b"-"):
        return True
    if binding.lead.endswith((b"(", b", ")) or binding.name.startswith((b"self.", b"this.")):
        return False
    return data[end : end + 1] not in (b",", b")")


def _stands_alone(data: bytes, end: int, binding: Binding) -> bool:
    """The only pair on its line, as in YAML and INI files."""
    return bool(_INDENT.fullmatch(binding.lead) and _LINE_END.match(data, end, end + HEAD))


def _is_variable_or_type(word: bytes, binding: Binding) -> bool:
    if binding.separator.startswith(b":"):
        return word.istitle() and not binding.name.isupper()
    # Settings files do not indent their assignments; function bodies do.
    return binding.lead.endswith(b" ") or b"." in binding.name
