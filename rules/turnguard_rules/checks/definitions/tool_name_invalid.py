import re
from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.schemas import tool_schemas
from turnguard_rules.model.shape import as_object, as_text, shown

_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_PARAMETER = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


@rule("tool-name-invalid", Severity.ERROR, claude_only=True)
@skip_if_passed
def tool_name_invalid(check: RuleContext) -> Iterator[Problem]:
    """A tool or one of its parameters has a name that the API refuses.

    ## Why it matters
    A tool's name is 1 to 128 letters, digits, `_` and `-`. A parameter's name is 1 to 64 of
    those, or `.`; the keys of nested objects are free. Tools made from an OpenAPI file bring
    names such as `ids[]` and `$filter`, and one such tool fails every request.

    ## Bad
    ```json
    {"tools": [
      {"name": "stock", "input_schema": {"type": "object", "properties": {"ids[]": {}}}}],
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"name": "stock", "input_schema": {"type": "object", "properties": {"ids": {}}}}],
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Evidence
    - [erikmaday/unusual-whales-mcp#57](https://github.com/erikmaday/unusual-whales-mcp/pull/57)
    """
    for schema in tool_schemas(check.request.fields):
        name = as_text(as_object(schema.tool).get("name"))
        if not _NAME.fullmatch(name):
            yield Problem(
                (*schema.path[:-1], "name"),
                f"The tool name {shown(name)} is not 1 to 128 letters, digits, _ and -.",
                "Rename it, also in tool_choice and in earlier calls.",
                subject=name,
            )
        for key in map(str, as_object(as_object(schema.root).get("properties"))):
            if not _PARAMETER.fullmatch(key):
                yield Problem(
                    (*schema.path, "properties", key),
                    f"The parameter name {shown(key)} of {schema.owner} is not 1 to 64 letters, "
                    "digits, _, . and -.",
                    "Rename it in the schema, and map it back when the tool is called.",
                    subject=name,
                )
