"""The kinds of turn that the probe asks a model for."""

from dataclasses import dataclass

from turnguard.probe import mistakes
from turnguard.probe.mistakes import Mistake
from turnguard_rules import pending_server_calls
from turnguard_rules.model.message import Block, read_blocks
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.model.vocabulary import TOOL_USE

# Room for a model that thinks before it calls.
MAX_TOKENS = 2048

# This version runs no code, so that a mixed turn is not also a programmatic turn.
_SEARCH: Object = {"type": "web_search_20250305", "name": "web_search", "max_uses": 1}
_CODE: Object = {"type": "code_execution_20260120", "name": "code_execution"}
_ITEM = {"type": "object", "properties": {"item": {"type": "string"}}, "required": ["item"]}
_PRICE: Object = {"name": "check_price", "description": "Price an item.", "input_schema": _ITEM}
_STOCK: Object = {
    "name": "check_stock",
    "description": "Count the units of one item in the warehouse. Returns a number.",
    "input_schema": _ITEM,
}


@dataclass(frozen=True, slots=True)
class TurnKind:
    name: str
    prompt: str
    tools: tuple[Object, Object]
    """TOOL_REMOVED removes the first tool, and TOOL_EDITED changes the last."""
    mistakes: tuple[Mistake, ...]
    leaves_call_open: bool = True
    """Whether a continuation may consume an open server call, so that each needs a new turn."""

    @property
    def most_requests(self) -> int:
        continuations = 1 + len(self.mistakes)
        return continuations + (continuations if self.leaves_call_open else 1)

    def opening(self, model: str) -> Object:
        messages = [{"role": "user", "content": self.prompt}]
        return {
            "model": model,
            "max_tokens": MAX_TOKENS,
            "tools": list(self.tools),
            "messages": messages,
        }


_ANYWHERE = (
    mistakes.MISSING_RESULT,
    mistakes.TEXT_AFTER,
    mistakes.TOOL_REMOVED,
    mistakes.TOOL_EDITED,
)
CLIENT_ONLY = TurnKind(
    "client-only",
    "Call check_stock for 'lamp' and for 'chair', both at once. Then give the total.",
    (_PRICE, _STOCK),
    (*_ANYWHERE, mistakes.TEXT_BEFORE),
    leaves_call_open=False,
)
MIXED = TurnKind(
    "mixed",
    "Make three tool calls at once, in parallel, without waiting for any result: web_search for "
    "'desk lamp price', check_stock for 'lamp' and check_stock for 'chair'. Then sum up in a line.",
    (_SEARCH, _STOCK),
    _ANYWHERE,
)
PROGRAMMATIC = TurnKind(
    "programmatic",
    "Run code that calls check_stock for 'lamp' and for 'chair' with asyncio.gather, and prints "
    "the total.",
    (_CODE, _STOCK | {"allowed_callers": [_CODE["type"]]}),
    (*_ANYWHERE, mistakes.NO_CONTAINER),
)
KINDS = {kind.name: kind for kind in (CLIENT_ONLY, MIXED, PROGRAMMATIC)}


def client_calls(response: Object) -> list[Block]:
    return [block for block in read_blocks((), response.get("content")) if block.type == TOOL_USE]


def kind_of(response: Object) -> TurnKind | None:
    calls = client_calls(response)
    if response.get("stop_reason") != TOOL_USE or not calls:
        return None
    if any(call.from_code for call in calls):
        return PROGRAMMATIC if as_object(response.get("container")).get("id") else None
    return MIXED if pending_server_calls(response) else CLIENT_ONLY
