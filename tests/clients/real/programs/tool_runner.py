"""The SDK's tool runner. argv may name: stream, search, careful."""

import sys

from anthropic import Anthropic, beta_tool


@beta_tool
def stock(item: str) -> str:
    """Counts an item."""
    return "4"


@beta_tool
def today() -> str:
    """Gives the date."""
    return "Monday"


search = [{"type": "web_search_20250305", "name": "web_search"}] if "search" in sys.argv else []
runner = Anthropic().beta.messages.tool_runner(
    model="claude-sonnet-4-6",
    max_tokens=1024,
    tools=[stock, today, *search],
    messages=[{"role": "user", "content": "How many lamps are left?"}],
    stream="stream" in sys.argv,
)
reply = runner.until_done()
if "careful" in sys.argv and reply.stop_reason != "end_turn":
    sys.exit(f"The reply is unfinished: {reply.stop_reason}")
print(*(block.text for block in reply.content if block.type == "text"))
