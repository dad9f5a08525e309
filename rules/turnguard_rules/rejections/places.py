"""The API's paths, as paths into the request that was sent.

The API counts messages after it has merged neighbours of one role, and names the member of
each union on the way: its `messages.2.content.1.image.source.base64.data` can be the sender's
`messages.3.content.0.source.data`.
"""

import re
from collections.abc import Iterator

from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_text
from turnguard_rules.rejections.request import RejectedRequest

# Matches a path written as `a.0.b`, `a[0].b` or, by Bedrock, `#/a/0/b`.
_PATH = re.compile(
    r"(?<![\w./-])(?:#/|\$\.|body\.)?([a-zA-Z_]\w*)((?:[./][\w$@-]+|\[\d+\])*)(:?)", re.ASCII
)
_STEP = re.compile(r"[\w$@-]+", re.ASCII)
# A validator names a union's member by its Python type where it has no tag: `.list[union[…]]`.
_PYTHON_TYPE = re.compile(r"\.(?:str\b|[a-z-]+\[[a-zA-Z][^\s:]*\])")
# The union members whose names differ from the `type` that was sent.
_OTHER_TAGS = {"custom": "", "pdf": "document"}
# An error can name these fields even if the request lacks them.
_REQUIRED = frozenset({"messages", "model", "max_tokens", "anthropic_version"})
_MAX_INDEX_LENGTH = 9

BLOCK_DEPTH = len(("messages", 1, "content", 0))


def path_in(message: str, body: Object) -> Path:
    """Returns the first path in an error message, as the API wrote it."""
    for root, steps, colon in _PATH.findall(_PYTHON_TYPE.sub("", message)):
        if (root in body or root in _REQUIRED) and (steps or colon):
            return root, *map(_step, _STEP.findall(steps))
    return ()


def candidate_paths(path: Path, sent: RejectedRequest) -> list[Path]:
    """Returns the request paths that best fit the API's path, trying merged numbering first."""
    walks = [_walk(sent.body, start, rest) for start, rest in _starts(path, sent)]
    fewest = min(misses for _, misses in walks)
    return list(dict.fromkeys(place or path[:1] for place, misses in walks if misses == fewest))


def field_of(path: Path, place: Path, sent: RejectedRequest) -> str:
    """Returns the key that the API's path ends on, or an empty string if it means a whole block."""
    key = path[-1]
    # In `text.text` the first step is the tag, so the second is a field, even if it is missing.
    is_tag = key not in (place[-1], *path[-2:-1]) and _is_tag(key, value_at(sent.body, place))
    is_whole = is_tag or path[-2:] == ("base64", "data") or path == ("messages",)
    return key if isinstance(key, str) and not is_whole else ""


def overlap(one: Path, other: Path) -> bool:
    """Whether either path contains the other."""
    return one[: len(other)] == other[: len(one)]


def _step(text: str) -> str | int:
    return int(text) if text.isdecimal() and len(text) <= _MAX_INDEX_LENGTH else text


def _starts(path: Path, sent: RejectedRequest) -> Iterator[tuple[Path, Path]]:
    """Yields each possible starting path in the request, with the steps that remain."""
    match path:
        case ("messages", int(number), "content", int(nth), *rest) if number < len(
            sent.merged_messages
        ):
            blocks = [
                block for index in sent.merged_messages[number] for block in sent.blocks_of(index)
            ]
            yield from ((block.path, tuple(rest)) for block in blocks[nth : nth + 1])
        case ("messages", int(number), *rest) if number < len(sent.merged_messages):
            yield from (
                (("messages", index), tuple(rest)) for index in sent.merged_messages[number]
            )
    # A gateway, or a check that runs before the merge, counts messages as they were sent.
    yield (), path


def _walk(body: Object, place: Path, steps: Path) -> tuple[Path, int]:
    """Returns the deepest existing path along `steps`, and the number of steps not matched."""
    value, is_tagged = value_at(body, place), False
    for done, step in enumerate(steps):
        left = steps[done + 1 :]
        if isinstance(value, str) and {step, *left} <= {0, "text"}:
            break  # The API reads a string as one text block.
        # In `text.text` the first step is the tag. A lone `text` is more useful as the field.
        if not is_tagged and _is_tag(step, value) and (left or not _has(value, step)):
            is_tagged = True
        elif _has(value, step):
            place, value, is_tagged = (*place, step), value[step], False
        elif not is_tagged and left and _has(value, left[0]) and place[:1] != ("messages",):
            is_tagged = True  # The step is a union member's class name, such as `ContainerParams`.
        else:
            return place, 1 + len(left)
    return place, 0


def _has(value: Json, step: str | int) -> bool:
    if isinstance(value, list):
        return isinstance(step, int) and step < len(value)
    return isinstance(value, dict) and step in value


def _is_tag(step: str | int, value: Json) -> bool:
    if not isinstance(value, dict) or not isinstance(step, str):
        return False
    return as_text(value.get("type")) in (step, _OTHER_TAGS.get(step))
