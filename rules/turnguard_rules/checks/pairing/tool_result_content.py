from collections.abc import Iterator

from turnguard_rules.checks.fixes import COMMON_CONTENT, json_text, text
from turnguard_rules.checks.rule import Needs, RuleContext, Scope, rule
from turnguard_rules.model.digest import canonical_json
from turnguard_rules.model.edit import Fix, Original, Replace, Safety
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.paths import Path
from turnguard_rules.model.shape import Json, as_list, as_object, as_text
from turnguard_rules.model.vocabulary import NON_TEXT_RESULT_CONTENT
from turnguard_rules.wire.integers import may_be_rounded

NO_MESSAGE = "The tool failed and gave no message."


@rule("tool-result-content", Severity.ERROR, Needs.HISTORY, Scope.ROUND)
def tool_result_content(check: RuleContext) -> Iterator[Problem]:
    """A result holds content that the API refuses in its place.

    ## Why it matters
    A result holds a string or a list of blocks, and not the tool's own return value. A failed
    result must say what failed, in text. A result for a call made from code is handed to that
    code as a string, so it must be text too. An empty successful result is legal.

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "", "is_error": true}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "No network.",
         "is_error": true}]}]}
    ```

    ## Fix
    - Safe: a value that is no block becomes text, as JSON, and a lone block is put in a list.
    - Unsafe: an empty failure says that the tool gave no message, and refused content is
      replaced with a note.

    ## Evidence
    - [Programmatic tool calling](https://platform.claude.com/docs/en/agents-and-tools/tool-use/programmatic-tool-calling)
    - [jlevy/markform#153](https://github.com/jlevy/markform/issues/153)
    """
    round = check.round
    for result in round.results:
        if (content := result.data.get("content")) and isinstance(content, str):
            continue
        call, failed = round.calls.get(result.id, result), result.is_failed
        if raw := _raw_values(result):
            yield Problem(
                next(iter(raw)),
                f"The result for {call.label} is neither a string nor a list of blocks.",
                "Serialize what the tool returns, as json.dumps or JSON.stringify does.",
                subject=result.id,
                fix=_as_blocks(raw),
                claude_only=True,
            )
        elif failed and content in ("", []):
            yield Problem(
                result.path,
                f"The result for {call.label} is marked as an error but is empty.",
                "Put a line of text in `content` that says what went wrong.",
                subject=result.id,
                fix=Fix(
                    Safety.UNSAFE,
                    "Said in the result that the tool gave no message.",
                    [Replace((*result.path, "content"), NO_MESSAGE)],
                ),
            )
        elif (failed or (round is check.request.last and call.from_code)) and (
            kind := _media(result)
        ):
            why = "it is marked as an error" if failed else "code made the call"
            yield Problem(
                result.path,
                f"The result for {call.label} holds {kind} content, but {why}, so it may hold "
                "only text.",
                "Describe that content in text instead.",
                subject=result.id,
                fix=_without_media(result),
            )


def _raw_values(result: Block) -> dict[Path, Json]:
    path, content = (*result.path, "content"), result.data.get("content")
    if not isinstance(content, str | list | None):
        return {path: content}
    return {(*path, n): v for n, v in enumerate(as_list(content)) if "type" not in as_object(v)}


def _as_blocks(raw: dict[Path, Json]) -> Fix | None:
    edits = []
    for path, value in raw.items():
        # The value is too deep to serialize, or has an integer that the parser has rounded.
        if not (data := canonical_json([value])) or may_be_rounded(data):
            return None
        is_block = as_text(as_object(value).get("type")) in COMMON_CONTENT
        words = Original(path) if isinstance(value, str) else json_text(value)
        block = Original(path) if is_block else text(words)
        edits.append(Replace(path, [block] if path[-1] == "content" else block))
    return Fix(Safety.SAFE, "Wrote the result's content as blocks.", edits)


def _media(result: Block) -> str | None:
    kinds = (as_text(item.get("type")) for item in result.inner)
    return next((kind for kind in kinds if kind in NON_TEXT_RESULT_CONTENT), None)


def _without_media(result: Block) -> Fix:
    notes = [
        Replace(block.path, text(f"[Content of the type {block.type} was left out here.]"))
        for block in read_blocks((*result.path, "content"), result.data.get("content"))
        if block.type in NON_TEXT_RESULT_CONTENT
    ]
    # Results for calls from code are checked only in the last turn, so that fix is not repeatable.
    return Fix(Safety.UNSAFE, "Replaced the content with a note.", notes, result.is_failed)
