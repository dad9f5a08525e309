"""pydantic-ai's standard agent. argv may name: stream, search, output."""

import sys

from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.capabilities import WebSearch


class Answer(BaseModel):
    count: int


def stock(item: str) -> str:
    """Counts an item."""
    return "4"


def today() -> str:
    """Gives the date."""
    return "Monday"


async def drain(context, events):
    async for _ in events:
        pass


agent = Agent(
    "anthropic:claude-sonnet-4-6",
    tools=[stock, today],
    output_type=Answer if "output" in sys.argv else str,
    capabilities=[WebSearch()] if "search" in sys.argv else [],
)
handler = drain if "stream" in sys.argv else None
print(agent.run_sync("How many lamps are left?", event_stream_handler=handler).output)
