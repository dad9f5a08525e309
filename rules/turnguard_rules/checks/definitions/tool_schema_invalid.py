from collections.abc import Iterator

from turnguard_rules.checks.definitions.meta_schema import invalid_keyword_path
from turnguard_rules.checks.rule import RuleContext, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.schemas import tool_schemas
from turnguard_rules.model.shape import Json, as_object, as_text, shown

_BOUND_HINT = "Give the bound itself as a number. The true or false of draft 4 is no longer valid."
_HINTS: dict[str | int, str] = {
    "exclusiveMinimum": _BOUND_HINT,
    "exclusiveMaximum": _BOUND_HINT,
    "required": "List the required names, once each, in an array beside `properties`.",
    "items": "Give one schema for all items. A list of schemas belongs in `prefixItems`.",
    "type": "Use object, array, string, number, integer, boolean or null, in lower case.",
    "$id": "Remove it. A name that starts with # belongs in `$anchor`.",
}


@rule("tool-schema-invalid", Severity.ERROR, claude_only=True)
@skip_if_passed
def tool_schema_invalid(check: RuleContext) -> Iterator[Problem]:
    """A tool's input schema is missing, or is not one that the API accepts.

    ## Why it matters
    The schema must be valid JSON Schema 2020-12, whatever its `$schema` says. Its root must
    have `"type": "object"`, and no `oneOf`, `anyOf` or `allOf`. Unions below the root and
    unknown keywords are fine. The API names only the tool's index; the finding names the tool
    and the keyword.

    ## Bad
    ```json
    {"tools": [{"name": "order", "input_schema": {"type": "object", "properties": {
       "count": {"type": "integer", "minimum": 0, "exclusiveMinimum": true}}}}],
     "messages": [{"role": "user", "content": "Order two lamps."}]}
    ```

    ## Good
    ```json
    {"tools": [{"name": "order", "input_schema": {"type": "object", "properties": {
       "count": {"type": "integer", "exclusiveMinimum": 0}}}}],
     "messages": [{"role": "user", "content": "Order two lamps."}]}
    ```

    ## Evidence
    - [Dokploy/mcp#74](https://github.com/Dokploy/mcp/issues/74)
    - [cloudflare/agents#1322](https://github.com/cloudflare/agents/issues/1322)
    """
    for schema in tool_schemas(check.request.fields):
        if fault := _fault(schema.root):
            path, what, hint = fault
            yield Problem(
                (*schema.path, *path),
                f"The input_schema of {schema.owner} {what}.",
                hint,
                subject=as_text(as_object(schema.tool).get("name")),
            )


def _fault(root: Json) -> tuple[Path, str, str] | None:
    """Returns the path, a description and a hint for the schema's first fault."""
    if not isinstance(root, dict):
        return (
            (),
            "is missing" if root is None else "is not a JSON object",
            'Send the schema under that name, or {"type": "object"} if it has no parameters.',
        )
    for union in ("oneOf", "anyOf", "allOf"):
        if root.get(union):
            hint = "Merge the branches into one object, or move the union into a property."
            return (union,), f"has {union} at its root", hint
    if root.get("type") != "object":
        return (
            ("type",) if "type" in root else (),
            'does not have "type": "object" at its root',
            "Set it, and put any other type of input into a property.",
        )
    # At the root, the API treats a null as an absent keyword.
    stated = {key: value for key, value in root.items() if value is not None}
    if path := invalid_keyword_path(stated):
        keyword = next(step for step in reversed(path) if isinstance(step, str))
        hint = _HINTS.get(keyword, "Correct that value, or remove it.")
        return path, f"is not valid JSON Schema 2020-12 at {shown(dotted(path))}", hint
    return None
