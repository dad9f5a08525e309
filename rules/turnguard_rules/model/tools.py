"""A request's `tools` as digests, which show what changed without keeping any definition."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from turnguard_rules.model.cache import Cache
from turnguard_rules.model.digest import Digest, canonical_json
from turnguard_rules.model.message import significant
from turnguard_rules.model.shape import Json, as_list, as_object, as_text, listed, shown
from turnguard_rules.model.vocabulary import (
    CODE_PREFIX,
    DIRECT_CALLER,
    KNOWN_TOOL_PREFIXES,
    WEB_PREFIXES,
    WEB_RUNS_CODE_SINCE,
)

# The approximate memory that one cached `Tool` takes.
TOOL_BYTES = 600

_WHOLE_FLOAT = re.compile(rb"\.0(?<=\d\.0)(?=[,\]}]|$)")


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    """Empty for a toolset."""
    fields: dict[str, str]
    """A digest of each field."""
    type: str = ""
    """Empty for a custom tool."""
    mcp_server: str = ""
    deferred: bool = False
    runs_code: bool = False

    @classmethod
    def read(cls, value: Json, digest: Digest) -> "Tool":
        data = {k: v for k, v in significant(as_object(value)).items() if not _is_default(k, v)}
        kind = as_text(data.get("type"))
        return cls(
            name=as_text(data.get("name")),
            fields={
                key: digest_of_json(field, digest) for key, field in data.items() if key != "name"
            },
            type=kind,
            mcp_server=as_text(data.get("mcp_server_name")),
            deferred=data.get("defer_loading") is True,
            runs_code=_runs_code(kind, as_list(data.get("allowed_callers"))),
        )

    @property
    def label(self) -> str:
        return self.name or f"{self.type} {self.mcp_server}".strip()

    @property
    def is_unknown(self) -> bool:
        return bool(self.type) and not self.type.startswith(KNOWN_TOOL_PREFIXES)

    @property
    def may_run_code(self) -> bool:
        return self.runs_code or self.is_unknown

    @property
    def is_toolset(self) -> bool:
        return "toolset" in self.type


def _is_default(key: str, field: Json) -> bool:
    """Whether the field has its default value, so that sending it equals leaving it out."""
    is_empty = field is False or field in ("", [], {}, {"enabled": False})
    return is_empty or (key, field) == ("type", "custom")


def digest_of_json(field: Json, digest: Digest) -> str:
    # A round trip through JavaScript turns 1.0 into 1, which is not a change.
    return digest.of_bytes(_WHOLE_FLOAT.sub(b"", canonical_json(field) or b""))


def _runs_code(kind: str, callers: list[Json]) -> bool:
    if any(as_text(name).startswith(CODE_PREFIX) for name in (kind, *callers)):
        return True
    filters_in_code = kind.startswith(WEB_PREFIXES) and kind.split("_")[2] >= WEB_RUNS_CODE_SINCE
    return filters_in_code and callers != [DIRECT_CALLER]


@dataclass(frozen=True, slots=True)
class Tools:
    key: str
    """A digest of the whole list."""
    entries: tuple[Tool, ...]


def read_tools(key: str | None, sent: list[Json], digest: Digest, cache: Cache) -> Tools:
    """`key` is the digest of `sent`, or None if `sent` is nested too deeply to serialize."""

    def read() -> Tools:
        return Tools(key or digest.of_bytes(b""), tuple(Tool.read(tool, digest) for tool in sent))

    return cache.memo(("tools", key), read, TOOL_BYTES * len(sent)) if key else read()


class ToolChange(NamedTuple):
    tool: Tool
    verb: str
    fields: tuple[str, ...] = ()

    def __str__(self) -> str:
        fields = f" ({listed([shown(name) for name in self.fields])})" if self.fields else ""
        return f"{shown(self.tool.label)} was {self.verb}{fields}"


def changed_tools(before: Tools, after: Tools) -> list[ToolChange]:
    """Returns what changed, apart from the order and from added deferred tools.

    This works on the digests in a stored turn. `history.fields` diffs full definitions.
    """
    if before.key == after.key:
        return []
    old = {tool.label: tool for tool in before.entries}
    new = {tool.label: tool for tool in after.entries}
    found = []
    for label, tool in old.items():
        if label not in new:
            found.append(ToolChange(tool, "removed"))
        elif edited := _edited_fields(tool, new[label]):
            found.append(ToolChange(tool, "edited", tuple(sorted(edited))))
    added = (tool for label, tool in new.items() if label not in old and not tool.deferred)
    return found + [ToolChange(tool, "added") for tool in added]


def _edited_fields(old: Tool, new: Tool) -> set[str]:
    edited = {name for name, _ in old.fields.items() ^ new.fields.items()}
    # This field only changes how a call is streamed.
    edited.discard("eager_input_streaming")
    # The default callers differ by tool, so an absent list is compared by what it allows.
    if old.runs_code == new.runs_code and "allowed_callers" in old.fields.keys() ^ new.fields:
        edited.discard("allowed_callers")
    return edited
