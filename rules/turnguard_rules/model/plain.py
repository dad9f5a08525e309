"""Converts the SDK's objects to plain JSON values."""

from collections.abc import Iterable, Mapping

from turnguard_rules.model.shape import Json

# Conversion stops at this depth to protect Python's stack. No rule looks deeper.
MAX_DEPTH = 200
# The SDK's markers for an argument that was not given.
_ABSENT = ("NotGiven", "Omit")
_SCALARS = (str, bytes, int, float)


def plain(value: object, depth: int = 0) -> Json:
    """Returns `value` as plain JSON that shares no list or dict with it."""
    if value is None or isinstance(value, _SCALARS) or depth > MAX_DEPTH:
        return value
    if type(value) is dict:
        return _plain_fields(value, depth)
    if type(value) is list:
        return [plain(item, depth + 1) for item in value]
    if hasattr(value, "read"):
        return value  # The SDK encodes an open file itself, and iterating would consume it.
    if dump := getattr(value, "model_dump", None):
        # Match what the SDK sends: the fields that the API set, and none that the SDK added.
        added = getattr(value, "__api_exclude__", None)
        fields = dump(mode="json", by_alias=True, exclude_unset=True, exclude=added, warnings=False)
        if isinstance(content := getattr(value, "content", None), list):
            fields["content"] = plain(content, depth + 1)
        return fields
    if as_dict := getattr(value, "to_dict", None):
        return plain(as_dict(), depth + 1)
    if isinstance(value, Mapping):
        return _plain_fields(value, depth)
    if isinstance(value, Iterable):
        return [plain(item, depth + 1) for item in value]
    return value


def _plain_fields(fields: Mapping[Json, object], depth: int) -> Json:
    return {
        key: item if type(item) is str else plain(item, depth + 1)
        for key, item in fields.items()
        if type(item) is str or type(item).__name__ not in _ABSENT
    }
