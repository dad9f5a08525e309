from collections.abc import Iterator

from turnguard_rules.checks.response.wording import RETRY
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import as_list, as_object
from turnguard_rules.model.vocabulary import CUT_OFF, INTERRUPTED, REFUSED
from turnguard_rules.wire.body import json_or_none


@rule("tool-input-invalid", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def tool_input_invalid(check: RuleContext) -> Iterator[Problem]:
    """The input of a call in the response is not a JSON object.

    ## Why it matters
    A gateway that loses, repeats or mixes up fragments leaves an input that does not parse. The
    SDKs raise, or silently make a shorter object of it, and the tool runs on that. The record
    keeps the text that arrived. The API itself can send such input in a reply that was cut off,
    and for a tool with `eager_input_streaming`. There it is a note.

    ## Bad
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": "item: lamp}"}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [Fine-grained tool streaming](https://platform.claude.com/docs/en/agents-and-tools/tool-use/fine-grained-tool-streaming)
    """
    reply = check.reply
    for call in reply.final_blocks:
        given, path = call.data.get("input"), reply.path_of(call)
        if not call.is_call or isinstance(given, dict):
            continue
        is_last = call is reply.blocks[-1]
        if is_last and reply.delivery.cut:
            continue
        what = f"The input of the call to {call.label}"
        if is_last and reply.stop_reason in CUT_OFF | REFUSED | INTERRUPTED:
            yield Problem(
                path,
                f"{what} was cut off by {reply.stop_reason}. The SDKs silently keep a part of it.",
                "Do not run the call. If the limit was max_tokens, raise it and ask again.",
                Severity.NOTE,
                call.id,
                source=Source.MODEL,
            )
        elif isinstance(given, str) and _is_streamed_eagerly(call, reply.request):
            yield Problem(
                path,
                f"{what} is not JSON. The API does not validate input that it streams eagerly.",
                "Answer the call with is_error: true, or turn eager_input_streaming off.",
                Severity.NOTE,
                call.id,
                source=Source.MODEL,
            )
        elif isinstance(given, str) and json_or_none(given.encode(errors="replace")) is None:
            message = (
                f"{what} is not JSON, though the reply was not cut off by max_tokens. The SDKs "
                "raise a JSON error, or silently keep only a part of it."
            )
            yield Problem(path, message, RETRY, subject=call.id)
        else:
            form = "JSON inside a string" if isinstance(given, str) else "missing or no object"
            message = f"{what} is {form}. The SDKs pass it on, and the API refuses it as an echo."
            yield Problem(path, message, RETRY, subject=call.id)


def _is_streamed_eagerly(call: Block, request: Conversation) -> bool:
    by_default = "fine-grained-tool-streaming" in request.betas
    for tool in map(as_object, as_list(request.fields.get("tools"))):
        if tool.get("name") == call.name and tool.get("eager_input_streaming") is not None:
            return tool["eager_input_streaming"] is True
    # A thread's tools are known only by their digests, which leave out a false value.
    named = (tool for tool in request.available_tools if tool.name == call.name)
    return by_default or any("eager_input_streaming" in tool.fields for tool in named)
