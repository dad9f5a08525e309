from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, Scope, rule, skip_if_passed
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import Message
from turnguard_rules.model.shape import as_list, as_object, shown
from turnguard_rules.model.vocabulary import ROLES

_AS_CALL = "Send each call as a tool_use block, with id, name and input."
_AS_RESULT = "Send the result as a tool_result block in a user message."
_ROLES = {"tool": _AS_RESULT, "function": _AS_RESULT, "developer": "Use `system`."}
_BLOCKS = {
    "": 'Send an object with a `type`, such as {"type": "text", "text": ...}.',
    **dict.fromkeys(("image_url", "input_image"), "Send an image block, with a `source`."),
    **dict.fromkeys(("input_text", "output_text"), "Send a text block."),
    **dict.fromkeys(("tool-call", "function_call"), _AS_CALL),
    **dict.fromkeys(("tool-result", "function_call_output"), _AS_RESULT),
}


@rule("foreign-shape", Severity.ERROR, scope=Scope.ROUND, claude_only=True)
def foreign_shape(check: RuleContext) -> Iterator[Problem]:
    """A message, block or tool is not in the Messages API's form.

    ## Why it matters
    A history that began with another provider keeps that provider's shapes: the role `tool`,
    `tool_calls`, `image_url` blocks, `function` tools, a `tool_choice` that is a string. The API
    refuses them, as it does any unknown role, and content that is neither a string nor a list of
    blocks. A block type that is merely unknown is never a finding. Under a beta that turnguard does
    not know, an unknown role is a warning, and so is every error of its round.

    ## Bad
    ```json
    {"messages": [{"role": "user", "content": [
      {"type": "image_url", "image_url": {"url": "https://example.com/lamp.png"}}]}]}
    ```

    ## Good
    ```json
    {"messages": [{"role": "user", "content": [
      {"type": "image", "source": {"type": "url", "url": "https://example.com/lamp.png"}}]}]}
    ```

    ## Evidence
    - [The request types of the Python SDK](https://github.com/anthropics/anthropic-sdk-python)
    - [The invalid_message_format recording of crmne/ruby_llm](https://github.com/crmne/ruby_llm)
    """
    for message in check.round.messages:
        if problem := _of_message(message):
            yield problem
        for block in message.blocks:
            if hint := _BLOCKS.get(block.type):
                what = f"the type {block.type}" if block.type else "no type"
                yield Problem(block.path, f"The API takes no block with {what}.", hint)
    if check.round is check.request.last:
        yield from _in_tools(check)
        if isinstance(check.request.fields.get("tool_choice"), str):
            hint = 'Send {"type": "auto"}, "any" for "required", or "none".'
            yield Problem(("tool_choice",), "tool_choice is a string, not an object.", hint)


def _of_message(message: Message) -> Problem | None:
    if message.role not in ROLES:
        field, hint = "role", _ROLES.get(message.role, "Use user or assistant.")
        role = f"the role {shown(message.role)}" if message.role else "no role"
        what = f"The API takes no message with {role}."
    elif message.data.get("tool_calls"):
        field, what, hint = "tool_calls", "The API has no tool_calls field.", _AS_CALL
    elif message.role != "system" and not isinstance(message.data.get("content"), (str, list)):
        field, hint = "content", "Send text, or a list of blocks."
        what = "This message's content is neither a string nor a list."
    else:
        return None
    return Problem(("messages", message.index, field), what, hint)


@skip_if_passed
def _in_tools(check: RuleContext) -> Iterator[Problem]:
    for index, tool in enumerate(as_list(check.request.fields.get("tools"))):
        if as_object(tool).get("type") == "function":
            hint = "Send name, description and input_schema, with no `type`."
            yield Problem(("tools", index, "type"), "The API has no function tools.", hint)
