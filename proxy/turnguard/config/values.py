"""Parsers for the values of settings. Each also accepts a value that it has parsed before.

Their error messages never quote the value, which may be a secret.
"""

import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click

from turnguard_rules import RULES

Reader = Callable[[Any], Any]


def nearest(name: str, known: Iterable[str], cutoff: float = 0.5) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name, list(known), n=1, cutoff=cutoff)
    return f"; did you mean {close[0]}?" if close else ""


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("expected text")
    return value


def texts(value: Any) -> list[str]:
    """Takes a list, also one written in JSON, or else one value."""
    with suppress(ValueError, TypeError):
        value = parsed if isinstance(parsed := json.loads(value), list) else value
    return [text(item) for item in (value if isinstance(value, list | tuple) else [value])]


def switch(value: Any) -> bool:
    with suppress(click.BadParameter):
        return bool(click.BOOL(str(value)))
    raise ValueError("expected true or false")


def number(least: int, most: int) -> Reader:
    def read(value: Any) -> int:
        with suppress(ValueError):
            if least <= int(str(value)) <= most:
                return int(value)
        raise ValueError(f"expected a whole number from {least} to {most}")

    return read


def one_of(*choices: str) -> Reader:
    def read(value: Any) -> Any:
        if value not in choices:
            *others, last = map(repr, choices)
            raise ValueError(f"expected {', '.join(others)} or {last}")
        return value

    return read


def path(value: Any) -> Path:
    return (value if isinstance(value, Path) else Path(text(value))).expanduser()


def paths(value: Any) -> list[Path]:
    items = [value] if isinstance(value, Path) else value
    return list(map(path, items if isinstance(items, list | tuple) else texts(items)))


def http_url(value: Any) -> str:
    with suppress(ValueError):
        url = urlsplit(text(value))
        if url.scheme in ("http", "https") and url.hostname and url.port != 0:
            return text(value)
    raise ValueError("expected a URL that starts with http:// or https://")


def base_url(value: Any) -> str:
    url = urlsplit(http_url(value))
    if url.query or url.fragment or "@" in url.netloc:
        raise ValueError("the URL may have a path, but no user, password or query")
    return text(value).rstrip("/")


def rule_actions(value: Any) -> dict[str, str]:
    """Takes a table, also one written in JSON, a list of ID=ACTION, or those joined by commas."""
    if isinstance(value, str) and value.startswith("{"):
        value = json.loads(value)
    if not isinstance(value, dict):
        pairs = (part.partition("=") for item in texts(value) for part in item.split(","))
        value = {id.strip(): action.strip() for id, _, action in pairs if id.strip()}
    for id in value:
        # A custom rule's id is checked when its file is loaded, which few commands do.
        if id not in RULES and "/" not in id:
            raise ValueError(f"there is no rule {id}{nearest(id, RULES)}")
    return {id: one_of("off", "log", "block")(action) for id, action in value.items()}
