"""Builds a complete message from a reply's plan, and the event stream for that message."""

from dataclasses import dataclass

from turnguard.testing.mock.kinds import ReplyPlan
from turnguard.testing.mock.reply_options import CITATION, SERVER_TOOLS, ReplyOptions
from turnguard.testing.replies import event, events, message, server_result
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.model.vocabulary import CODE_CALLS, TOOL_USE
from turnguard_rules.wire.errors import envelope

OVERLOADED = envelope(529, "Overloaded")

# An unfinished stream has short deltas and lacks the last few, so it ends inside a value.
_SHORT_DELTA, _LOST_DELTAS = 3, 2
_DELTA = b"event: content_block_delta"
# The last content_block_stop comes before message_delta and message_stop.
_LAST_BLOCK_STOP = -3


@dataclass(frozen=True, slots=True)
class MockResponse:
    message: Object
    breaks_off: bool = False
    cuts_call: bool = False
    """The last block is a call whose input does not arrive whole."""
    repeats_usage: bool = True

    @property
    def received(self) -> Object:
        """The message that a client assembles from the stream."""
        if not self.cuts_call:
            return self.message
        *before, call = self.message["content"]
        return self.message | {"content": [*before, call | {"input": {}}]}

    def chunks(self) -> list[bytes]:
        if not (self.breaks_off or self.cuts_call):
            return list(events(self.message, repeats_usage=self.repeats_usage))
        chunks = list(events(self.message, _SHORT_DELTA))
        sent, closing = chunks[:_LAST_BLOCK_STOP] or chunks[:1], chunks[_LAST_BLOCK_STOP:]
        for _ in range(_LOST_DELTAS):
            if all(chunk.startswith(_DELTA) for chunk in sent[-2:]):
                sent.pop()
        return sent + ([event("error", error=OVERLOADED["error"])] if self.breaks_off else closing)


def build_response(
    plan: ReplyPlan, options: ReplyOptions, request: Conversation, breaks_off: bool
) -> MockResponse:
    """Adds what any reply to the request needs: server results, thinking and a container."""
    waiting = [call for call in request.waiting if call.name in SERVER_TOOLS]
    results = [
        server_result({"id": call.id, "name": call.name}, SERVER_TOOLS[call.name].result)
        for call in waiting
    ]
    blocks = [*results, *_thinking(options, request), *plan.blocks]
    if any(call.name == "web_search" for call in waiting):
        blocks = [b | {"citations": [CITATION]} if b.get("text") else b for b in blocks]
    called = {block["name"] for block in blocks if block["type"] == "server_tool_use"}
    container = None
    if CODE_CALLS & (called | {call.name for call in waiting}):
        container = request.container_id or options.new_id("container")
    reply = message(*blocks, stop_reason=plan.stop_reason, container=container)
    reply |= {"id": options.new_id("msg"), "model": request.model}

    cuts_call = plan.stop_reason == "max_tokens"
    if request.resumption == "enabled" and plan.stop_reason in ("max_tokens", "pause_turn"):
        token = {"type": "available", "token": options.new_id("resume")}
        reply["stop_details"] = {"type": plan.stop_reason, "resumption": token}
        # The API withholds an unfinished block, and sends it whole when the turn is resumed.
        reply["content"], cuts_call = [b for b in blocks if b["type"] != TOOL_USE], False
    return MockResponse(reply, breaks_off, cuts_call, repeats_usage=options.turn % 2 == 0)


def _thinking(options: ReplyOptions, request: Conversation) -> list[Object]:
    setting = as_object(options.body.get("thinking"))
    is_on = setting.get("type") in ("enabled", "adaptive")
    if not is_on or options.is_forced or request.waiting or not request.last.user_messages:
        return []
    thought = "" if setting.get("display") == "omitted" else "What next?"
    return [{"type": "thinking", "thinking": thought, "signature": options.new_id("sig")}]
