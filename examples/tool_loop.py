"""The plain tool loop: call until the model stops asking for tools, and answer every call."""

import sys
from datetime import datetime

from anthropic import Anthropic
from anthropic.types import Message, MessageParam, ToolParam, ToolResultBlockParam, ToolUseBlock
from stand_in import TIME_SCRIPT, connect

QUESTION = "What time is it in hours and minutes? Once you know that, look up the seconds too."
CURRENT_TIME: ToolParam = {
    "name": "current_time",
    "description": "The current local time.",
    "input_schema": {
        "type": "object",
        "properties": {"format": {"type": "string", "description": "A strftime format"}},
        "required": ["format"],
    },
}


def run_tool(call: ToolUseBlock) -> str:
    if call.name != CURRENT_TIME["name"]:
        raise ValueError(f"there is no tool {call.name}")
    if not (pattern := call.input.get("format")):
        raise ValueError("format must not be empty")
    return datetime.now().astimezone().strftime(str(pattern))


def answer(call: ToolUseBlock) -> ToolResultBlockParam:
    try:
        content, failed = run_tool(call), False
    except Exception as error:  # noqa: BLE001 - a call with no result breaks the conversation
        content, failed = f"{type(error).__name__}: {error}", True
    print(f"{call.name}({call.input}) -> {content}")
    return {"type": "tool_result", "tool_use_id": call.id, "content": content, "is_error": failed}


def converse(client: Anthropic, model: str, question: str) -> Message:
    messages: list[MessageParam] = [{"role": "user", "content": question}]
    while True:
        response = client.messages.create(
            model=model, max_tokens=2048, tools=[CURRENT_TIME], messages=messages
        )
        if response.stop_reason != "tool_use":
            return response
        # The whole reply goes back, and then all its results in one message.
        results = [answer(block) for block in response.content if block.type == "tool_use"]
        messages.append({"role": "assistant", "content": response.content})
        messages.append({"role": "user", "content": results})


if __name__ == "__main__":
    with connect(__doc__, TIME_SCRIPT) as (client, model):
        final = converse(client, model, QUESTION)
    if final.stop_reason != "end_turn":
        sys.exit(f"The reply is unfinished: {final.stop_reason}")
    print(*(block.text for block in final.content if block.type == "text"), sep="")
