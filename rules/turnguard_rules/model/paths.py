"""Paths into a JSON document, as tuples and as dotted text."""

from turnguard_rules.model.shape import Json

Path = tuple[str | int, ...]


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def field_at(path: Path) -> str:
    """Returns the path without list indexes, and without any client-chosen keys inside a block."""
    return ".".join([step for step in path[:5] if isinstance(step, str)]) or "body"


def parse_path(dotted: str) -> Path:
    return tuple(int(step) if step.isdecimal() else step for step in dotted.split("."))


def value_at(value: Json, path: Path) -> Json:
    """Returns the value at `path`, or None if the path does not exist."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
