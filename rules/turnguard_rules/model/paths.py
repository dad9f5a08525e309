"""A place in a JSON document: as steps, and as dotted text."""

from turnguard_rules.model.shape import Json

Path = tuple[str | int, ...]


def dotted(path: Path) -> str:
    return ".".join(map(str, path))


def field_at(path: Path) -> str:
    """The path without its indexes, and without the client's own keys inside a block."""
    return ".".join([step for step in path[:5] if isinstance(step, str)]) or "body"


def parse_path(dotted: str) -> Path:
    return tuple(int(step) if step.isdecimal() else step for step in dotted.split("."))


def value_at(value: Json, path: Path) -> Json:
    """None if there is no such place."""
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value
