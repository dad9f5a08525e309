"""Reads the value after a secret's name, in any common syntax, and tells data from code."""

import re
from functools import cache
from typing import NamedTuple

from turnguard.redaction.detect.detector import Range, lazy_pattern
from turnguard.redaction.detect.names import Sensitivity
from turnguard.redaction.detect.values import (
    DIGIT_RUN,
    EXAMINED_BYTES,
    has_random_casing,
    is_placeholder,
    is_secret,
    looks_random,
)


class Binding(NamedTuple):
    """A name, and the text that joins it to a value."""

    name: bytes
    sensitivity: Sensitivity
    separator: bytes
    # The text before the name on the same line.
    line_prefix: bytes


_OPENING_QUOTE = lazy_pattern(
    rb"""(?:[brufLN@]|br|rb|<<|(?:Secret\w*|Some|\[\]byte|String)\()?(\\{0,7})("{3}|'{3}|["'`])"""
)
# In `"password=" + x` the quote closes a string, and what follows it is code.
_AFTER_A_STRING = lazy_pattern(rb"[\s)\]},;]|[+.%] |[+.]\$?[\w.]+[+.(\[)]|\\+n|/?>")
# As ODBC quotes a value. A template's variable has no digit.
_BRACED = lazy_pattern(rb"\{(?=[^{}\s]{0,200}\d)([^{}\s]{1,200}+)\}")
_SCHEME = lazy_pattern(rb"(?i:bearer|basic|token) +")

# Ends at a space, a quote, an escape, a tag, or the next pair of a query or connection string.
_BARE = lazy_pattern(
    rb"""(?: [^\x00-\x20"'`\\&;,<]++
           | [&;,](?![\w .-]{1,32}=|[\s"'\\]|$)
           | <(?!/|br)
           | \\(?![\\nrtux"'])
         )*+""",
    re.VERBOSE,
)
_IDENTIFIER = lazy_pattern(rb"[A-Za-z_]\w*")
_EXPRESSION = lazy_pattern(
    rb"[(\[{]|![01]\b|"
    rb"[-*&!@:]{0,2}[A-Za-z_$][\w$]*+(?:(?:\??\.|::|->)[A-Za-z_$][\w$]*+)*+(?:[!?]?[(\[<]|[,;)}]|$)"
)
# Dotted, but not a qualified type such as x25519.PrivateKey.
_DOTTED = lazy_pattern(rb"(?!.*(?:Key|Auth|Token|Secret|Credentials)$)[\w.$]+")
_SYNTAX = lazy_pattern(rb"[(\[{,;.]")
_PLAIN_WORD = lazy_pattern(rb"[A-Za-z][a-z]*(?:-[a-z]+)*")
_NAMES_A_SECRET = lazy_pattern(rb"(?i:pass|pwd|secret|token|key|cred|auth)")
_TYPE = lazy_pattern(rb"(?:[ui]|u?int|bytes|float|arg|param|var|val|str|[a-z])[0-9]{1,3}")
_LINE_END = lazy_pattern(rb"""[ \t]*(?:$|[\r\n#]|\\+[nr]|\\*["'])""")
# Indentation, line numbers and diff marks; or a curl flag, whose argument is a line of its own.
_INDENT = lazy_pattern(rb"""(?:[\s\d+>#:-]|\xe2\x86\x92)*|.*(?:-H|--header) ["']""")


@cache
def _quoted(escapes: bytes, quote: bytes) -> re.Pattern[bytes]:
    if escapes:
        # In JSON inside a string, only a quote with the same escaping closes the value.
        return re.compile(rb"(?:(?!(?<!\\)%s)[^\n])*+" % re.escape(escapes + quote))
    return re.compile(rb"(?:[^%s\\\n]|\\.)*+" % quote[:1])


def _head(body: re.Pattern[bytes], data: bytes, start: int) -> bytes:
    match = body.match(data, start, start + EXAMINED_BYTES)
    return match[0] if match else b""


def _end(body: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = body.match(data, start)
    return match.end() if match else start


def _after_scheme(data: bytes, start: int) -> int:
    scheme = _SCHEME.match(data, start, start + EXAMINED_BYTES)
    return scheme.end() if scheme else start


def secret_at(data: bytes, start: int, binding: Binding) -> Range | None:
    if binding.line_prefix.endswith(b";") and (braced := _BRACED.match(data, start)):
        return braced.span(1) if is_secret(braced[1], Sensitivity.WEAK) else None
    if opening := _OPENING_QUOTE.match(data, start):
        return _quoted_secret(data, opening, binding)
    return _bare_secret(data, _after_scheme(data, start), binding)


def _quoted_secret(data: bytes, opening: re.Match[bytes], binding: Binding) -> Range | None:
    start = _after_scheme(data, opening.end())
    body = _quoted(opening[1], opening[2])
    value = _head(body, data, start)
    if _AFTER_A_STRING.match(value) and (_SYNTAX.search(value) or not has_random_casing(value)):
        return None
    if not is_secret(value, binding.sensitivity):
        return None
    if opening[0].startswith(b"f") and b"{" in value:
        return None
    end = _end(body, data, start)
    closed = data.startswith(opening[1] + opening[2], end)
    return (start, end) if closed or b" " not in value else None


def _bare_secret(data: bytes, start: int, binding: Binding) -> Range | None:
    head = _head(_BARE, data, start)
    value = head.rstrip(b".:)]}")
    if not is_secret(value, binding.sensitivity) or _is_code(
        value, data, start + len(value), binding
    ):
        return None
    # The punctuation may have been part of a placeholder, as in `abc...` or `%(name)`.
    if value != head and is_placeholder(head):
        return None
    return start, start + len(data[start : _end(_BARE, data, start)].rstrip(b".:)]}"))


def _is_code(value: bytes, data: bytes, end: int, binding: Binding) -> bool:
    """Tells code from data: `password = x` is a variable in a program, but a value in settings."""
    if _SYNTAX.search(value) is None and has_random_casing(value):
        return False
    if _is_shell(value, data, end, binding):
        return _is_keyword_argument(value, binding)
    if _stands_alone(data, end, binding):
        if _PLAIN_WORD.fullmatch(value):
            return _is_variable_or_type(value, binding)
        if value.isdigit():
            return False
        if binding.separator.startswith(b":") and not _IDENTIFIER.fullmatch(value):
            if _DOTTED.fullmatch(value) and _has_digits(value):
                return False
        elif binding.separator.startswith(b":"):
            # In YAML the value is a string, unless it looks like a type or a field name.
            is_name = value[:1].isupper() or _NAMES_A_SECRET.search(value)
            is_data = binding.name.isupper() or not is_name or _has_digits(value)
            return not (is_data or looks_random(value))
    if not _EXPRESSION.match(value):
        return value.isdigit() or _PLAIN_WORD.fullmatch(value) is not None
    if not _IDENTIFIER.fullmatch(value):
        return True
    if len(DIGIT_RUN.findall(value)) > 2:
        return False
    is_passed = data.startswith((b",", b")", b";"), end)
    if b"_" in value or (is_passed and _NAMES_A_SECRET.search(value)):
        return True
    return not (_has_digits(value) or looks_random(value))


def _has_digits(value: bytes) -> bool:
    return DIGIT_RUN.search(value) is not None and not _TYPE.fullmatch(value)


def _is_keyword_argument(value: bytes, binding: Binding) -> bool:
    """Recognises a keyword argument on its own line, which looks like a shell assignment."""
    expression = _EXPRESSION.match(value)
    if expression is None or len(DIGIT_RUN.findall(value)) > 2:
        return False
    if expression[0].endswith((b"(", b"[", b"{")):
        return b"." in expression[0] or not (binding.name.isupper() and _has_digits(value))
    if DIGIT_RUN.search(value):
        return False
    is_indented = binding.line_prefix.isspace() and not binding.name.isupper()
    if b"." in value or b"," in value:
        return is_indented or _NAMES_A_SECRET.search(value) is not None
    return value == binding.name or (is_indented and b"_" in value)


def _is_shell(value: bytes, data: bytes, end: int, binding: Binding) -> bool:
    """Recognises NAME=value in an env file, a flag or a query, as opposed to a call."""
    if binding.separator != b"=":
        return False
    if binding.name.startswith(b"-"):
        return True
    if binding.line_prefix.endswith((b"(", b", ")) or binding.name.startswith((b"self.", b"this.")):
        return False
    return b"(" in value or data[end : end + 1] not in (b",", b")")


def is_indentation(line_prefix: bytes) -> bool:
    return _INDENT.fullmatch(line_prefix) is not None


def _stands_alone(data: bytes, end: int, binding: Binding) -> bool:
    """Returns whether the name and value are alone on their line, as in YAML and INI files."""
    return (
        is_indentation(binding.line_prefix)
        and _LINE_END.match(data, end, end + EXAMINED_BYTES) is not None
    )


def _is_variable_or_type(word: bytes, binding: Binding) -> bool:
    if binding.separator.startswith(b":"):
        return word.istitle() and not binding.name.isupper()
    # Settings files do not indent their assignments; function bodies do.
    return binding.line_prefix.endswith(b" ") or b"." in binding.name
