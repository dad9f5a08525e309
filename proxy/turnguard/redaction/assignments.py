"""Secrets that only a name gives away: env files, YAML, TOML, JSON, XML, code and flags."""

import re
import string
from collections.abc import Callable, Iterator
from functools import partial

from turnguard.redaction import names
from turnguard.redaction.detector import Detector, Range, Regex
from turnguard.redaction.literals import Binding, secret_at
from turnguard.redaction.names import Hint
from turnguard.redaction.values import is_secret, looks_random

KIND = "named-secret"

_QUOTE = r"""(?:\\*["'])"""
_COLOUR = r"(?:\x1b\[[0-9;]*m)*"
_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()

_NAME_END = re.compile(rb"(?:\w|[ .-](?=(?i:key))|-(?=\w))*+")
_OPERATOR = re.compile(rb"[ \t]*(?::=|=>|\?=|[:=])[ \t]*$")
# `password: str = ...`, a YAML block scalar, a colour or Markdown's bold: the value comes after.
_PREAMBLE = re.compile(
    rb"[A-Za-z&][\w\[\]|.& ]{0,32} = |[|>][-+]?\r?\n[ \t]{1,64}|(?:\x1b\[[0-9;]{0,16}m ?){1,4}|"
    rb"\*\* "
)
_ELEMENT_TEXT = re.compile(rb"\s{0,64}+(?:<!\[CDATA\[([^<>\]]++)\]\]>|([^<>]++))</")
_WORD = re.compile(rb"""[^\s"'`\\]{1,200}""")

_Reader = Callable[[bytes, int, Binding], Range | None]


def _bindings(read: _Reader, regex: Regex, data: bytes) -> Iterator[Range]:
    """Every match runs from the end of a name to the start of its value."""
    position = 0
    while match := regex.search(data, position):
        start, position = match.span()
        binding = _binding(data, start, position)
        if binding and (secret := read(data, position, binding)):
            yield secret
            position = secret[1]


def _binding(data: bytes, start: int, end: int) -> Binding | None:
    before = data[max(0, start - names.LONGEST) : start]
    lead = before.rstrip(_NAME_BYTES)
    if lead.endswith(b"[redacted:"):
        # The kind in a mask, which often ends like a secret's name.
        return None
    ending = _NAME_END.match(data, start, end)
    name = before[len(lead) :] + (ending[0] if ending else b"")
    if lead.endswith(b"\\") and name.startswith((b"n", b"r", b"t")):
        lead, name = b"", name[1:]
    hint = names.hint(name.decode())
    if hint is Hint.NONE:
        return None
    lead = lead.rpartition(b"\n")[2].rpartition(b"\\n")[2]
    operator = _OPERATOR.search(data, max(start, end - 16), end)
    separator = operator[0] if operator else b"="
    # In a connection string PWD is no directory, and in an env file X_TOKEN is no parser's.
    if (lead.endswith(b";") and name.lower() == b"pwd") or (
        name.endswith(b"_TOKEN") and not separator.startswith(b" ")
    ):
        hint = Hint.STRONG
    return Binding(name, hint, separator, lead)


def _assigned(data: bytes, start: int, binding: Binding) -> Range | None:
    if data.startswith((b"=", b":"), start):
        # A comparison, or a path such as Token::new.
        return None
    if binding.lead.endswith((b"${", b"$")) and binding.separator == b":":
        # A shell default is a value; the other expansions are messages.
        if not data.startswith(b"-", start):
            return None
        return secret_at(data, start + 1, binding._replace(separator=b"="))
    if binding.separator != b"=" and (preamble := _PREAMBLE.match(data, start)):
        start = preamble.end()
        if preamble[0].endswith(b" = "):
            binding = binding._replace(separator=b" = ", lead=b" ")
    return secret_at(data, start, binding)


def _paired(data: bytes, start: int, binding: Binding) -> Range | None:
    return secret_at(data, start, binding._replace(separator=b"=", lead=b""))


def _element(data: bytes, start: int, binding: Binding) -> Range | None:
    if not binding.lead.endswith((b"<", b":")):
        return None
    element = _ELEMENT_TEXT.match(data, start)
    if element is None:
        return None
    group = 1 if element[1] else 2
    start, text = element.start(group), element[group].rstrip()
    return (start, start + len(text)) if is_secret(text, binding.hint) else None


def _argument(data: bytes, start: int, binding: Binding) -> Range | None:
    if not binding.lead.rstrip(b"\\\"'").endswith(b"("):
        return None
    if not binding.name.isupper():
        # The second argument is as often a label or another field's name as it is a value.
        binding = binding._replace(hint=Hint.WEAK)
    return secret_at(data, start - 1, binding)


def _after_space(data: bytes, start: int, binding: Binding) -> Range | None:
    """A flag, a Dockerfile's ENV, .netrc, `aws configure set` or SQL; anything else is prose."""
    start -= 1
    is_flag = binding.name.startswith(b"--") and not binding.name.startswith(b"--no-")
    is_sql = binding.name == b"PASSWORD" and data.startswith(b"'", start)
    if not (is_flag or is_sql or binding.lead.endswith((b"ENV ", b" set "))):
        is_netrc = binding.name == b"password" and b"login " in binding.lead
        if not is_netrc:
            return None
    word = _WORD.match(data, start)
    if word and _reads_as_help(word[0], data[word.end() : word.end() + 2]):
        return None
    return secret_at(data, start, binding)


def _reads_as_help(word: bytes, after: bytes) -> bool:
    """As in `--password PASSWORD`, or "use the --password flag to"."""
    word = word.rstrip(b".,:;)]")
    if looks_random(word) or not word.replace(b"_", b"").isalpha():
        return False
    return word.isupper() or len(word) < 8 or (after[:1] == b" " and after[1:].isalpha())


def _detector(joint: str, read: _Reader, name: str = names.ENDING) -> Detector:
    return Detector(KIND, name + joint, partial(_bindings, read))


DETECTORS = (
    _detector(rf"{_QUOTE}?\]?{_COLOUR}[ \t]*(?::=|=>|\?=|[:=])[ \t]*", _assigned),
    # {"name": "DB_PASSWORD", "value": ...}, and the same in YAML and XML.
    _detector(rf"(?:{_QUOTE},?|\r?\n|\\+n)(?:\s|\\+n)*{_QUOTE}?[Vv]alue{_QUOTE}? ?[:=] ?", _paired),
    _detector(">", _element),
    # define('DB_PASSWORD', '...'), setenv and setRequestHeader.
    _detector(r"""["'], ?["']""", _argument),
    Detector(
        KIND,
        names.ENDING + r" +[^\s=:<\[(|-]",
        partial(_bindings, _after_space),
        # Prose is full of "token " and "password ".
        trigger=rf"(?:--|ENV | set )[\w.-]*{names.ENDING} |PASSWORD '|login \S+ +password ",
    ),
)
