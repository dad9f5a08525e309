from collections.abc import Iterator

from turnguard_rules.checks.response.wording import named
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.delivery import Truncation, ViolationKind
from turnguard_rules.model.finding import Problem, Severity, Source


@rule("response-incomplete", Severity.WARNING, Needs.REPLY | Needs.WIRE, source=Source.UPSTREAM)
def response_incomplete(check: RuleContext) -> Iterator[Problem]:
    """The response broke off before its end, with no error.

    ## Why it matters
    Only `message_stop` says that a stream is whole. If the body ends cleanly before it, the Python
    SDK returns what came as if it were the reply, and makes a shorter object of a call's half
    input. The record keeps what arrived. An `error` event is no finding: it is the API's own word,
    and the SDKs raise it.

    ## Bad
    The stream's events:
    ```json
    [{"type": "message_start", "message": {"content": [], "usage": {}}},
     {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "4"}}]
    ```

    ## Good
    ```json
    [{"type": "message_start", "message": {"content": [], "usage": {}}},
     {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "4"}},
     {"type": "content_block_stop", "index": 0},
     {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}},
     {"type": "message_stop"}]
    ```

    ## Evidence
    - [Streaming messages](https://platform.claude.com/docs/en/build-with-claude/streaming)
    """
    reply, delivery = check.reply, check.reply.delivery
    # A stream with no message_start can never be complete, and stream-malformed reports it.
    if not delivery.cut or any(v.kind is ViolationKind.NO_START for v in delivery.violations):
        return
    block = None if delivery.open_block is None else reply.blocks[delivery.open_block]
    if block:
        where = f"inside {named(block)}, with no message_stop"
    elif reply.blocks:
        where = f"after {named(reply.blocks[-1])}, with no message_stop"
    else:
        where = "before any content could be read"
    if delivery.cut is Truncation.CONNECTION_BROKE:
        what = f"The connection broke {where}. The SDKs raise a connection error."
    elif reply.message.keys() - {"content"}:
        what = (
            f"The stream ended {where}. The Python SDK returns what came as if it were whole, "
            "and the TypeScript SDK raises."
        )
    else:
        what = "The stream ended with no message in it. The SDKs fail."
    yield Problem(
        reply.path_of(block) if block else ("response",),
        what,
        "Do not store the reply or run its calls. Send the request again. If it recurs, look at "
        "the timeouts and the log of each gateway on the way.",
        subject="reply",
    )
