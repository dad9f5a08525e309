"""Keys that changed places. That is no edit to a reader, but a schema or an input is put in the
prompt as it was written, so it voids the cache. Some languages shuffle a map's keys on each use.
"""

from collections.abc import Iterator

import orjson

from turnguard_rules.history.change import Change, Part
from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.message import Message
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import Json, Object, as_list, as_object

FREE_FORM = ("input_schema", "input")


def reordered_keys(before: Object, after: Object) -> list[Change]:
    old = dict(_free_form(before))
    return [
        Change(
            "moved",
            path,
            f"the keys of {dotted(path)} came in another order",
            Part.TOOLS if path[0] == "tools" else Part.CALL,
        )
        for path, value in _free_form(after)
        if _is_reordered(old.get(path), value)
    ]


def _free_form(body: Object) -> Iterator[tuple[Path, Json]]:
    for index, tool in enumerate(as_list(body.get("tools"))):
        yield ("tools", index, "input_schema"), as_object(tool).get("input_schema")
    for index, message in enumerate(as_list(body.get("messages"))):
        for block in Message(index, message).blocks:
            if block.is_call:
                yield (*block.path, "input"), block.data.get("input")


def _is_reordered(old: Json, new: Json) -> bool:
    if old is new or (written := canonical_json(old)) is None:
        return False
    return written == canonical_json(new) and orjson.dumps(old) != orjson.dumps(new)
