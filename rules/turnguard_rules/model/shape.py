"""Tolerant access to JSON: a value of the wrong shape reads as an empty one."""

from typing import Any

Json = Any
Object = dict[str, Json]

# This is far longer than any real id or tool name.
MAX_NAME_LENGTH = 200


def as_object(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def as_list(value: Json) -> list[Json]:
    return value if isinstance(value, list) else []


def as_text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def shown(name: str) -> str:
    """Returns an id or a name from the client in a form that is safe in a one-line message."""
    if len(name) > MAX_NAME_LENGTH:
        # Truncating could leave half of a secret, which redaction would not recognise.
        return f"<{len(name)} characters>"
    if not name.isprintable():
        name = "".join(char if char.isprintable() else " " for char in name)
    return name or '""'


def listed(names: list[str], most: int = 5) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
