"""Finds the JSON schemas in a request, and walks their subschemas."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text, shown

# The API rejects a schema as too complex long before it has this many subschemas.
MAX_SUBSCHEMAS = 10_000


class Subschema(NamedTuple):
    path: Path
    keywords: Object
    is_cycle: bool = False
    """True for a `$ref` to an enclosing schema, whose keywords have already been yielded."""


class Schema(NamedTuple):
    path: Path
    root: Json
    tool: Object | None = None
    """The tool that owns the schema, or None for the output format."""

    @property
    def owner(self) -> str:
        if self.tool is None:
            return "the output format"
        name = as_text(self.tool.get("name"))
        return f"the tool {shown(name)}" if name else "this tool"

    def subschemas(self) -> Iterator[Subschema]:
        """Yields each reachable subschema once. Only a `$ref` within the root is followed."""
        return islice(self._walk(), MAX_SUBSCHEMAS)

    def _walk(self) -> Iterator[Subschema]:
        seen: set[int] = set()
        # An explicit stack, because a chain of references can exceed Python's recursion limit.
        stack = {0: (self.path, iter([(self.path, self.root)]))}
        while stack:
            parent, rest = stack[next(reversed(stack))]
            if (step := next(rest, None)) is None:
                stack.popitem()
                continue
            path, keywords = step
            if id(keywords) in stack:
                yield Subschema(parent, {}, is_cycle=True)
            elif isinstance(keywords, dict) and id(keywords) not in seen:
                seen.add(id(keywords))
                yield Subschema(path, keywords)
                stack[id(keywords)] = path, self._children(path, keywords)

    def _children(self, path: Path, keywords: Object) -> Iterator[tuple[Path, Json]]:
        for name, inner in as_object(keywords.get("properties")).items():
            yield (*path, "properties", name), inner
        for keyword in ("anyOf", "allOf", "oneOf", "prefixItems"):
            for index, inner in enumerate(as_list(keywords.get(keyword))):
                yield (*path, keyword, index), inner
        if "items" in keywords:
            yield (*path, "items"), keywords["items"]
        if (reference := as_text(keywords.get("$ref"))).partition("/")[0] == "#":
            steps = unquote(reference).split("/")[1:]
            target = tuple(step.replace("~1", "/").replace("~0", "~") for step in steps)
            yield (*self.path, *target), value_at(self.root, target)


def tool_schemas(body: Object) -> Iterator[Schema]:
    """Yields the input schemas of the client's own tools. The API defines those of other tools."""
    for index, tool in enumerate(as_list(body.get("tools"))):
        if isinstance(tool, dict) and tool.get("type") in (None, "custom"):
            yield Schema(("tools", index, "input_schema"), tool.get("input_schema"), tool)


def output_schemas(body: Object) -> list[Schema]:
    paths = (("output_config", "format", "schema"), ("output_format", "schema"))
    return [Schema(p, root) for p in paths if p[0] in body and (root := value_at(body, p))]


def strict_schemas(body: Object) -> list[Schema]:
    """Returns the schemas that the API compiles to a grammar."""
    tools = [s for s in tool_schemas(body) if as_object(s.tool).get("strict") is True]
    return tools + output_schemas(body)
