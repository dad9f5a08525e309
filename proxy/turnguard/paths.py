"""A finding's dotted path, read back and followed."""

from turnguard_rules.shape import Json, Path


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
