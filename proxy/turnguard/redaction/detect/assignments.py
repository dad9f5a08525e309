"""Finds values assigned to a secret's name in env files, YAML, TOML, JSON, XML, code and flags."""

from collections.abc import Callable, Iterator
from functools import partial

from turnguard.redaction.detect import lists, names
from turnguard.redaction.detect.detector import (
    POSSIBLE,
    Detector,
    DetectorGroup,
    Range,
    Regex,
    Span,
    lazy_pattern,
)
from turnguard.redaction.detect.layout import GAP, LINE_NUMBER, NEWLINE, NEXT_LINE, QUOTE
from turnguard.redaction.detect.literals import Binding, is_indentation, secret_at
from turnguard.redaction.detect.names import NAMED_SECRET, Sensitivity
from turnguard.redaction.detect.values import is_certain, is_secret, looks_random

_NAME_END = lazy_pattern(rb"(?:\w|[ .-](?=(?i:key))|-(?=\w))*+")
_OPERATOR = lazy_pattern(rb"[ \t]*(?::=|=>|\?=|[:=])[ \t]*$")
# `password: str = ...`, a YAML block scalar or Markdown's bold: the value comes after.
_PREAMBLE = lazy_pattern(rb"[A-Za-z&][\w\[\]|.& ]{0,32} = |[|>][-+]?\r?\n[ \t]{1,64}|\*\* ")
_ELEMENT_TEXT = lazy_pattern(rb"\s{0,64}+(?:<!\[CDATA\[([^<>\]]++)\]\]>|([^<>]++))</")
_WORD = lazy_pattern(rb"""[^\s"'`\\]{1,200}""")
# Matches up to a YAML scalar that is alone on the next line. A dash and one space begin a list item
# instead.
_OWN_LINE = lazy_pattern(
    rf"{NEWLINE}({LINE_NUMBER}?(?:\+|-(?=  ))? {{1,64}}+)"
    rf"""(?=(?:{QUOTE}[^"'\n]{{1,2000}}+["'],?|[^\s"'\\#*&!-][^\s\\]{{0,2000}}+(?<!:))"""
    rf"(?:{NEWLINE}|$))".encode()
)
_IS_QUOTED = lazy_pattern(QUOTE.encode())
# The rest of a string that holds one word, or a scheme and one word, and what follows the string.
_STRING = lazy_pattern(rb"""((?:[\w-]{1,20} )?([^\s"'\\]{1,4096}+))\\{0,7}["']\s{0,64}+(.?)""")
_YAML_ITEM = lazy_pattern(
    rf"""{QUOTE}?([^\s"'\\]{{1,4096}}+)(?<!:){QUOTE}?(?:{NEWLINE}|$)""".encode()
)
_SETTER = lazy_pattern(rb"(?:.*\.)?(?i:set|with)")
_SET_COMMAND = r"(?:ENV|SetEnv|\bsetenv|\bsetx| set|\bset(?: -+\w+)+) "
_SETS = lazy_pattern(f"{_SET_COMMAND}$".encode())
_REDIS_DIRECTIVES = (b"requirepass", b"masterauth")

_Reader = Callable[[bytes, int, Binding], Range | None]


def _bindings(read: _Reader, regex: Regex, data: bytes) -> Iterator[Span]:
    """Yields the secret after each match. A match spans from a name's ending to its value."""
    position = 0
    for match in regex.finditer(data):
        start, end = match.span()
        if start < position or data.startswith(b"[redacted:", end):
            continue
        binding = _binding(data, start, end)
        if binding and (secret := read(data, end, binding)):
            is_sure = is_certain(binding.name.decode(), data[slice(*secret)], binding.line_prefix)
            yield Span(*secret, NAMED_SECRET if is_sure else POSSIBLE)
            position = secret[1]


def _binding(data: bytes, start: int, end: int) -> Binding | None:
    ending = _NAME_END.match(data, start, end)
    line_prefix, name = names.split_name(data, start)
    name += ending[0] if ending else b""
    sensitivity = names.sensitivity(name.decode())
    is_test_result = name == b"PASS" and not data.startswith(b"=", end - 1)
    if sensitivity is Sensitivity.NONE or is_test_result or names.is_reference(line_prefix):
        return None
    operator = _OPERATOR.search(data, max(start, end - 16), end)
    separator = operator[0] if operator else b"="
    # In a connection string PWD is a password, and in an env file X_TOKEN is a credential.
    if (line_prefix.endswith(b";") and name.lower() == b"pwd") or (
        name.endswith(b"_TOKEN") and not separator.startswith(b" ")
    ):
        sensitivity = Sensitivity.STRONG
    return Binding(name, sensitivity, separator, line_prefix)


def _assigned(data: bytes, start: int, binding: Binding) -> Range | None:
    if data.startswith((b"=", b":"), start):
        # This is a comparison, or a path such as Token::new.
        return None
    if binding.line_prefix.endswith((b"${", b"$")) and binding.separator == b":":
        # In ${NAME:-x} the default is a value. The other shell expansions hold messages.
        if not data.startswith(b"-", start):
            return None
        return secret_at(data, start + 1, binding._replace(separator=b"="))
    if binding.name == b"passwd" and binding.line_prefix.endswith(b"etc/"):
        # This is the file name /etc/passwd, which grep prints before each line.
        return None
    if binding.separator == b":" and (line := _OWN_LINE.match(data, start)):
        is_nested = is_indentation(binding.line_prefix) and len(line[1]) > len(binding.line_prefix)
        return secret_at(data, line.end(), binding) if is_nested else None
    if binding.separator != b"=" and (preamble := _PREAMBLE.match(data, start)):
        start = preamble.end()
        if preamble[0].endswith(b" = "):
            binding = binding._replace(separator=b" = ", line_prefix=b" ")
    return secret_at(data, start, binding)


def _paired(data: bytes, start: int, binding: Binding) -> Range | None:
    return secret_at(data, start, binding._replace(separator=b"=", line_prefix=b""))


def _literal(data: bytes, start: int, binding: Binding) -> Range | None:
    return _paired(data, start, binding) if _IS_QUOTED.match(data, start) else None


def _secure_strings(regex: Regex, data: bytes) -> Iterator[Range]:
    """Yields the values of AWS SSM's SecureString parameters, which are secret under any name."""
    binding = Binding(b"Value", Sensitivity.STRONG, b"=", b"")
    position = 0
    while match := regex.search(data, position):
        position = match.end()
        if secret := secret_at(data, position, binding):
            yield secret
            position = secret[1]


def _element(data: bytes, start: int, binding: Binding) -> Range | None:
    return (
        _element_text(data, start, binding) if binding.line_prefix.endswith((b"<", b":")) else None
    )


def _element_text(data: bytes, start: int, binding: Binding) -> Range | None:
    element = _ELEMENT_TEXT.match(data, start)
    if element is None:
        return None
    group = 1 if element[1] else 2
    start, text = element.start(group), element[group].rstrip()
    return (start, start + len(text)) if is_secret(text, binding.sensitivity) else None


def _argument(data: bytes, start: int, binding: Binding) -> Range | None:
    if not binding.line_prefix.rstrip(b"\\\"' ").endswith(b"("):
        return None
    if not binding.name.isupper():
        # The second argument is as often a label or another field's name as it is a value.
        binding = binding._replace(sensitivity=Sensitivity.WEAK)
    return secret_at(data, start - 1, binding)


def _list_item(data: bytes, start: int, binding: Binding) -> Range | None:
    """Reads the value in `["--password", "..."]`, or in a header given as `[name, value]`."""
    item = _STRING.match(data, start)
    if item is None:
        return None
    if binding.name.startswith(b"-"):
        return item.span(1) if lists.is_flag_value(binding.name, item[1]) else None
    opening = binding.line_prefix.rstrip(b"\\\"'").removesuffix(b"b")
    if not opening.strip():
        # With one item per line, only the closing bracket shows that the list is a pair.
        is_pair = item[3] == b"]" and (b"-" in binding.name or item[1] != item[2])
    else:
        is_pair = opening.endswith((b"[", b"(")) and item[3] in (b"]", b")")
    return item.span(2) if is_pair and lists.is_pair_value(binding.name, item[1]) else None


def _yaml_item(data: bytes, start: int, binding: Binding) -> Range | None:
    item = _YAML_ITEM.match(data, start)
    return item.span(1) if item and lists.is_flag_value(binding.name, item[1]) else None


def _setter(data: bytes, start: int, binding: Binding) -> Range | None:
    """Reads `setPassword("...")`. With more arguments, the first is a service or a user name."""
    argument = _STRING.match(data, start) if _SETTER.match(binding.name) else None
    if argument and argument[3] == b")" and is_secret(argument[1], binding.sensitivity):
        return argument.span(2)
    return None


def _fallback(data: bytes, start: int, binding: Binding) -> Range | None:
    """Reads `process.env.DB_PASSWORD || "..."`. Other variables' fallbacks are often labels."""
    if b"env" not in (binding.line_prefix[-16:] + binding.name).lower():
        return None
    return secret_at(data, start - 1, binding)


def _after_space(data: bytes, start: int, binding: Binding) -> Range | None:
    """Reads `name value` in a flag, a Dockerfile, .netrc, redis.conf, `aws configure` or SQL."""
    start -= 1
    is_flag = binding.name.startswith(b"-") and not binding.name.startswith(b"--no-")
    is_sql = binding.name == b"PASSWORD" and data.startswith(b"'", start)
    if not (is_flag or is_sql or _SETS.search(binding.line_prefix)):
        is_netrc = binding.name == b"password" and b"login " in binding.line_prefix
        is_redis = binding.name in _REDIS_DIRECTIVES and (
            is_indentation(binding.line_prefix) or binding.line_prefix.endswith((b"SET ", b":"))
        )
        if not (is_netrc or is_redis):
            return None
    word = _WORD.match(data, start)
    if word and _reads_as_help(word[0], data[word.end() : word.end() + 2]):
        return None
    return secret_at(data, start, binding)


def _reads_as_help(word: bytes, after: bytes) -> bool:
    """Recognises help text, such as `--password PASSWORD` or "use the --password flag to"."""
    word = word.rstrip(b".,:;)]")
    if looks_random(word) or not word.replace(b"_", b"").isalpha():
        return False
    return word.isupper() or len(word) < 8 or (after[:1] == b" " and after[1:].isalpha())


def _detector(separator: str, read: _Reader, name: str = names.ENDING) -> Detector:
    return Detector(NAMED_SECRET, name + separator, partial(_bindings, read))


# The fields that SSM and Terraform print between a name and its value.
_DESCRIPTION = (
    rf"(?:{QUOTE}?(?i:type|sensitive|nullable|description|noecho){QUOTE}? *[:=] *"
    rf"""(?:{QUOTE}[^"\\\n]*{QUOTE}|\w+),?{GAP})*"""
)
_VALUE_FIELD = rf"{QUOTE}?(?:Parameter)?[Vv]alue{QUOTE}? ?[:=] ?"

DETECTORS = (
    _detector(rf"{QUOTE}?(?:\[[0-9]*)?\]?[ \t]*(?::=|=>|\?=|[:=])[ \t]*", _assigned),
    # {"name": "DB_PASSWORD", "value": ...}, and the same in YAML and XML.
    _detector(rf"(?:{QUOTE},?{GAP}|{NEXT_LINE}+){_DESCRIPTION}{_VALUE_FIELD}", _paired),
    # A parameter of CloudFormation, Helm or Ansible.
    _detector(rf":{NEXT_LINE}+{_DESCRIPTION}[Dd]efault: ", _paired),
    # PHP's var_dump.
    _detector(rf"{QUOTE}(?::[\w:\"]+)?\] ?=>{GAP}string\([0-9]+\) ", _literal),
    _detector(",ParameterValue=", _paired),
    # The new value, where a diff changes one.
    _detector(rf"{QUOTE}?{NEXT_LINE}value: [^\n]*\n\+ *value: ", _paired),
    # Terraform's outputs, variables and plans.
    _detector(
        rf"{QUOTE}:? ?\{{{GAP}{_DESCRIPTION}(?:{QUOTE}value{QUOTE}: ?|default *= )", _literal
    ),
    _detector(rf"""{QUOTE}? += {QUOTE}[^"\n]*" -> """, _literal),
    _detector(rf"""(?: \w+={QUOTE}[\w-]*{QUOTE})*>""", _element),
    _detector(rf"(?:</(?:[Nn]ame|[Kk]ey))?>{GAP}<(?:[Vv]alue|string)>", _element_text),
    # define('DB_PASSWORD', '...'), setenv and setRequestHeader.
    _detector(r"""["'] ?, *["']""", _argument),
    _detector(rf"{QUOTE},{GAP}b?{QUOTE}", _list_item),
    Detector(
        NAMED_SECRET,
        rf"{names.ENDING}{QUOTE}?{NEWLINE}{LINE_NUMBER}?[ +-]*- +",
        partial(_bindings, _yaml_item),
        trigger=rf"--[\w.-]*{names.ENDING}{QUOTE}?{NEWLINE}",
    ),
    _detector(rf"\({QUOTE}", _setter),
    _detector(rf"(?:{QUOTE}[\])])? (?:\|\||\?\?|or) {QUOTE}", _fallback),
    Detector(
        NAMED_SECRET,
        names.ENDING + r" +[^\s=:<\[(|-]",
        partial(_bindings, _after_space),
        # Prose is full of "token " and "password ".
        trigger=rf"(?:--|\W-|{_SET_COMMAND})[\w.-]*{names.ENDING} |PASSWORD '|login \S+ +password |"
        "requirepass |masterauth ",
    ),
)
SECURE_STRINGS = DetectorGroup(
    "SecureString",
    [Detector(NAMED_SECRET, rf"SecureString{QUOTE}?,?{GAP}{_VALUE_FIELD}", _secure_strings)],
)
