"""The demo's scenes: an agent loop that works, and six ways to break one."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from anthropic import AsyncAnthropic
from anthropic.types import Message

from turnguard.testing.api import ScriptedAPI, error, stream
from turnguard.testing.replies import (
    CODE_TOOL,
    MODEL,
    events,
    message,
    new_id,
    server_tool_use,
    text,
    tool_use,
)
from turnguard_rules.model.shape import Object

SEARCH = {"type": "web_search_20250305", "name": "web_search"}
STOCK = {
    "name": "check_stock",
    "description": "Count the units of an item in the warehouse.",
    "input_schema": {"type": "object", "properties": {"item": {"type": "string"}}},
}


class Agent:
    def __init__(self, client: AsyncAnthropic, question: str, *tools: Object) -> None:
        self.tools: list[Any] = list(tools)
        self._client = client
        self.messages: list[Any] = [{"role": "user", "content": question}]

    async def ask(self) -> Message:
        async with self._client.messages.stream(
            model=MODEL, max_tokens=1024, tools=self.tools, messages=self.messages
        ) as stream:
            reply = await stream.get_final_message()
        self.messages.append({"role": "assistant", "content": reply.content})
        return reply

    async def answer(self, *blocks: Object) -> None:
        self.messages.append({"role": "user", "content": list(blocks)})
        await self.ask()


def _results(reply: Message, content: str = "4") -> list[Object]:
    calls = (block for block in reply.content if block.type == "tool_use")
    return [{"type": "tool_result", "tool_use_id": call.id, "content": content} for call in calls]


def _stock(item: str, code: Object | None = None) -> Object:
    return tool_use("check_stock", {"item": item}, code)


def _search_and_stock() -> Object:
    return message(server_tool_use("web_search", {"query": "desk lamp prices"}), _stock("lamp"))


async def healthy(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """A healthy tool loop passes untouched."""
    api.will_answer(message(text("I'll check."), _stock("lamp")), message(text("Four are left.")))
    agent = Agent(client, "How many lamps are left?", STOCK)
    await agent.answer(*_results(await agent.ask()))


async def dropped_result(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """The model calls two tools, and the loop answers only the first."""
    api.will_answer(message(text("I'll check both."), _stock("lamp"), _stock("chair")))
    agent = Agent(client, "How many lamps and chairs are left?", STOCK)
    await agent.answer(_results(await agent.ask())[0])


async def sibling_text(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """A hook adds a reminder beside the result while a web search waits."""
    api.will_answer(_search_and_stock())
    agent = Agent(client, "Should we reorder lamps at today's prices?", SEARCH, STOCK)
    await agent.answer(*_results(await agent.ask()), text("Keep the answer short."))


async def changed_tools(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """A tool is redefined while a web search waits."""
    api.will_answer(_search_and_stock())
    agent = Agent(client, "Are our lamps priced too high?", SEARCH, STOCK)
    results = _results(await agent.ask())
    agent.tools = [SEARCH, {**STOCK, "description": "Count the units of an item in the shop."}]
    await agent.answer(*results)


async def lost_container(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """Code calls a tool, and the answer leaves out the code's container."""
    code = server_tool_use("code_execution", {"code": "print(await check_stock(item='lamp'))"})
    api.will_answer(message(code, _stock("lamp", code), container=new_id("container")))
    stock = {**STOCK, "allowed_callers": [CODE_TOOL["type"]]}
    agent = Agent(client, "Chart our stock.", CODE_TOOL, stock)
    await agent.answer(*_results(await agent.ask()))


async def faulty_gateway(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """A gateway loses the signature of a thinking block, and the client's faithful echo fails."""
    thought = {"type": "thinking", "thinking": "Lamps first.", "signature": new_id("sig")}
    passed_on = [e for e in events(message(thought, _stock("lamp"))) if b"signature_delta" not in e]
    api.will_answer(
        partial(stream, chunks=passed_on),
        error(400, "messages.1.content.0: Invalid `signature` in `thinking` block."),
    )
    agent = Agent(client, "Do we have enough lamps?", STOCK)
    await agent.answer(*_results(await agent.ask()))


async def edited_history(api: ScriptedAPI, client: AsyncAnthropic) -> None:
    """Deep in a loop, an old result is shortened. The API refuses only four requests later."""
    edited_in, refused_in = 8, 12
    for number in range(1, refused_in):
        thought = {"type": "thinking", "thinking": "Next shelf.", "signature": new_id("sig")}
        read = 0 if number in (1, edited_in) else (number - 1) * 1500
        usage = {
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": number * 1500 - read,
        }
        reply = message(thought, _stock(f"shelf {number}"))
        api.will_answer(reply | {"usage": reply["usage"] | usage})
    api.will_answer(error(400, "messages.5.content.0: Invalid `signature` in `thinking` block."))

    listing = "\n".join(f"bin {bin}: 4 lamps" for bin in range(1, 41))
    agent = Agent(client, "Count the lamps on every shelf.", STOCK)
    for number in range(1, refused_in + 1):
        if number == edited_in:
            agent.messages[4]["content"][0]["content"] = "bin 1: 4 lamps\n[truncated]"
        results = _results(await agent.ask(), listing)
        agent.messages.append({"role": "user", "content": results})


Scene = Callable[[ScriptedAPI, AsyncAnthropic], Awaitable[None]]
SCENES: tuple[Scene, ...] = (
    healthy,
    dropped_result,
    sibling_text,
    changed_tools,
    lost_container,
    faulty_gateway,
    edited_history,
)
