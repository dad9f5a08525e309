from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Problem, Severity

_LEFT_BY = {"index": "a stream", "partial_json": "a stream", "parsed_output": "an SDK's parser"}


@rule("stray-field", Severity.WARNING, claude_only=True)
def stray_field(check: RuleContext) -> Iterator[Problem]:
    """An echoed block still has a field that a stream or an SDK put there.

    ## Why it matters
    The API refuses fields that it does not know, with "Extra inputs are not permitted". Code
    that assembles a stream often leaves `index` or `partial_json` on a block, and the SDK's
    parser adds `parsed_output`. This is a warning, and no other field is judged, because the
    API gains fields.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [{"type": "text", "text": "Four.", "index": 0}]},
      {"role": "user", "content": "And desks?"}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [{"type": "text", "text": "Four."}]},
      {"role": "user", "content": "And desks?"}]}
    ```

    ## Fix
    - Safe: the field is removed.
    - Unsafe: the same, where `partial_json` holds the only copy of the input.

    ## Evidence
    - [langchain-ai/langchain#31208](https://github.com/langchain-ai/langchain/issues/31208)
    """
    for block in check.round.assistant:
        for field, source in _LEFT_BY.items():
            if field in block.data and block.is_known:
                path = (*block.path, field)
                is_only_input = field == "partial_json" and not block.data.get("input")
                safety = Safety.UNSAFE if is_only_input else Safety.SAFE
                yield Problem(
                    path,
                    f"This {block.type} block has `{field}`, a leftover of {source}.",
                    "Send back only the fields of the API's own response.",
                    subject=field,
                    fix=Fix(
                        safety, f"Removed the stray `{field}`.", [Remove(path)], repeatable=False
                    ),
                )
