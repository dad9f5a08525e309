"""LangGraph's standard agent. argv may name: stream, search, output."""

import sys

from langchain.agents import create_agent
from langchain.agents.structured_output import ToolStrategy
from langchain_anthropic import ChatAnthropic
from pydantic import BaseModel


class Answer(BaseModel):
    count: int


def stock(item: str) -> str:
    """Counts an item."""
    return "4"


def today() -> str:
    """Gives the date."""
    return "Monday"


search = [{"type": "web_search_20250305", "name": "web_search"}] if "search" in sys.argv else []
agent = create_agent(
    ChatAnthropic(model="claude-sonnet-4-6", streaming="stream" in sys.argv),
    tools=[stock, today, *search],
    response_format=ToolStrategy(Answer) if "output" in sys.argv else None,
)
state = agent.invoke({"messages": [("user", "How many lamps are left?")]})
print(state.get("structured_response") or state["messages"][-1].text)
