"""Formats any JSON value for a reader: on one line, as an outline, or as JSON."""

from collections.abc import Iterator, Sequence

import orjson

from turnguard_rules.model.shape import Json

PREVIEW_CHARACTERS = 400
# JSON up to this long reads well on one line.
SHORT_JSON = 100


def common_prefix_length(first: Sequence[object], second: Sequence[object]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(first), len(second)))


def compact(value: Json) -> str:
    return orjson.dumps(value).decode()


def pretty(value: Json) -> str:
    return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()


def preview(value: Json, most: int = PREVIEW_CHARACTERS) -> str:
    """Returns the start of a value on one line. The value must already be redacted."""
    text = value if isinstance(value, str) else compact(value)
    cut = "…" if len(text) > most else ""
    return " ".join(text[:most].split()) + cut


def readable(value: Json) -> str:
    if isinstance(value, str):
        return value
    line = compact(value)
    is_short = len(line) <= SHORT_JSON and "\\n" not in line
    return line if is_short else "\n".join(outline(value))


def outline(value: Json, indent: str = "", label: str = "") -> Iterator[str]:
    """Yields an outline with sorted keys and unescaped text, which diffs better than JSON does."""
    if isinstance(value, dict | list) and value:
        if label:
            yield indent + label.rstrip()
            indent += "  "
        if isinstance(value, dict):
            for key in sorted(value, key=lambda key: (key != "type", key)):
                yield from outline(value[key], indent, f"{key}: ")
        else:
            for item in value:
                lines = outline(item, indent + "  ")
                yield f"{indent}• {next(lines).removeprefix(indent + '  ')}"
                yield from lines
    elif isinstance(value, str) and "\n" in value:
        yield indent + label + "|"
        yield from (f"{indent}  {line}" for line in value.split("\n"))
    else:
        yield f"{indent}{label}{compact(value)}"
