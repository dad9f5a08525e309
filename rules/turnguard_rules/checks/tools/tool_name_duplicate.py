from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import as_list, as_object, as_text, shown


@rule("tool-name-duplicate", Severity.ERROR, Needs.TOOLS, claude_only=True)
@skip_if_passed
def tool_name_duplicate(check: RuleContext) -> Iterator[Problem]:
    """Two tools share a name.

    ## Why it matters
    The model calls tools by name, so the API refuses a list with two alike. It usually
    follows from joining the tools of two MCP servers.

    ## Bad
    ```json
    {"tools": [
      {"name": "stock", "input_schema": {"type": "object"}},
      {"name": "stock", "input_schema": {"type": "object"}}],
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Good
    ```json
    {"tools": [
      {"name": "stock", "input_schema": {"type": "object"}},
      {"name": "shop_stock", "input_schema": {"type": "object"}}],
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Evidence
    - [onyx-dot-app/onyx#9229](https://github.com/onyx-dot-app/onyx/issues/9229)
    """
    first: dict[str, int] = {}
    for index, tool in enumerate(as_list(check.request.fields.get("tools"))):
        name = as_text(as_object(tool).get("name"))
        if name and first.setdefault(name, index) != index:
            yield Problem(
                ("tools", index),
                f"The name {shown(name)} is already taken by tools.{first[name]}.",
                "Remove one, or prefix each name with its source.",
                subject=name,
            )
