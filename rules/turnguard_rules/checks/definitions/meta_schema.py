"""Validates a schema against JSON Schema 2020-12.

The schema is read as data, so none of its patterns is compiled and no `$ref` is fetched.
"""

from collections.abc import Callable, Iterator
from functools import cache

from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, Object, as_list, as_object

# Each level revalidates everything below it, so a deeper fault is reported at this depth.
MAX_LEVELS = 12

_META_SCHEMA = {"$ref": "https://json-schema.org/draft/2020-12/schema"}


def invalid_keyword_path(schema: Object) -> Path:
    """Returns the path of the first invalid keyword. Empty if the schema is valid or too deep."""
    # The validator recurses on the native stack. What orjson can serialize is shallow enough.
    if canonical_json(schema) is None or _is_valid(schema):
        return ()
    return _invalid_path(schema, MAX_LEVELS)


def _invalid_path(schema: Json, levels: int) -> Path:
    # The validator's own error reports are not used: for a large schema they take many seconds.
    for keyword, value in as_object(schema).items() if levels else ():
        if not _is_valid({keyword: value}):
            for steps, inner in _schemas_in(keyword, value):
                if not _is_valid(inner):
                    return (keyword, *steps, *_invalid_path(inner, levels - 1))
            return (keyword,)
    return ()


def _schemas_in(keyword: str, value: Json) -> Iterator[tuple[Path, Json]]:
    match keyword:
        case "properties" | "patternProperties" | "$defs" | "definitions":
            yield from (((name,), inner) for name, inner in as_object(value).items())
        case "anyOf" | "allOf" | "oneOf" | "prefixItems":
            yield from (((index,), inner) for index, inner in enumerate(as_list(value)))
        case "items" | "additionalProperties" | "not" | "if" | "then" | "else":
            yield (), value


def _is_valid(schema: Json) -> bool:
    try:
        return _validator()(schema)
    except ValueError:
        return True  # The schema has a non-JSON Python value, which the client has yet to encode.


@cache
def _validator() -> Callable[[Json], bool]:
    import jsonschema_rs  # Imported late, so that a run with no tools does not wait for it.

    meta = jsonschema_rs.Draft202012Validator(_META_SCHEMA, validate_formats=False)
    return meta.is_valid
