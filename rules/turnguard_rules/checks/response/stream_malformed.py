from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT, RETRY, named
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.delivery import Violation, ViolationKind
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.message import Block
from turnguard_rules.model.shape import as_list, as_object, shown
from turnguard_rules.turns.reply import Reply

# For each violation: what the event does wrong, and how the Python and TypeScript SDKs react.
_DESCRIPTIONS = {
    ViolationKind.DAMAGED_FRAME: ("is followed by a damaged frame", "Clients cannot read past it."),
    ViolationKind.NOT_JSON: ("is not JSON", "The SDKs raise a JSON error."),
    ViolationKind.FOREIGN_EVENT: (
        "is in another API's format",
        "The SDKs ignore it, and lose its content.",
    ),
    ViolationKind.NO_NAME: (
        "has no `event:` line",
        "The SDKs skip such events, and fail if all are so.",
    ),
    ViolationKind.WRONG_NAME: (
        "has an `event:` line that differs from its type",
        "The SDKs choose events by that line, and may skip it.",
    ),
    ViolationKind.NO_START: ("comes before any message_start", "The SDKs fail without a message."),
    ViolationKind.SECOND_START: (
        "starts a second message",
        "The Python SDK silently joins the two, and the TypeScript SDK raises.",
    ),
    ViolationKind.NO_CONTENT_LIST: (
        "has no `content` list",
        "The Python SDK raises at the first block.",
    ),
    ViolationKind.NO_USAGE: ("has no `usage`", "The SDKs raise an AttributeError or a TypeError."),
    ViolationKind.NO_INDEX: ("has no `index`", "Clients cannot tell which block it belongs to."),
    ViolationKind.INDEX_SKIPPED: (
        "starts {block} out of order",
        "The Python SDK raises an IndexError, and the TypeScript SDK loses its content.",
    ),
    ViolationKind.INDEX_REUSED: (
        "starts {block} under an index that is already used",
        "The SDKs silently lose its deltas, so a call gets no input.",
    ),
    ViolationKind.START_WITHOUT_TEXT: (
        "starts {block} without its empty text field",
        "The Python SDK raises a TypeError at the first delta.",
    ),
    ViolationKind.DELTA_WITHOUT_BLOCK: (
        "names {block}, which never started",
        "The client will fail or lose that content: the Python SDK raises an IndexError.",
    ),
    ViolationKind.DELTA_AFTER_STOP: (
        "adds to {block}, which has already stopped",
        "A client that acts on content_block_stop misses it.",
    ),
    ViolationKind.DELTA_OF_WRONG_TYPE: (
        "has a type of delta that {block} does not take",
        "The SDKs silently drop it.",
    ),
    ViolationKind.DELTA_WITHOUT_TEXT: (
        "has no string to add to {block}",
        "Clients fail, or lose that piece.",
    ),
    ViolationKind.SECOND_SIGNATURE: (
        "gives {block} a second signature",
        "The SDKs keep only the last, which may not verify.",
    ),
    ViolationKind.STOP_WITHOUT_BLOCK: (
        "stops {block}, which is not open",
        "The Python SDK raises if it never started, and other clients may act on it twice.",
    ),
    ViolationKind.NOT_CLOSED: (
        "comes while {block} has had no content_block_stop",
        "The SDKs cope, but a client that waits for the stop loses the block.",
    ),
    ViolationKind.BLOCK_AFTER_REASON: (
        "starts {block} after the stop reason was given",
        "A client that ends at the stop reason loses it.",
    ),
    ViolationKind.REASON_ERASED: (
        "has no stop reason, after one that had",
        "The SDKs silently end with a null stop_reason.",
    ),
    ViolationKind.AFTER_THE_END: (
        "follows message_stop",
        "The Python SDK adds it to the message, and the TypeScript SDK leaves it out.",
    ),
    ViolationKind.NO_BLANK_LINE: (
        "is not ended by a blank line",
        "The Python SDK accepts that, and the TypeScript SDK finds no message.",
    ),
}


@rule("stream-malformed", Severity.WARNING, Needs.REPLY | Needs.WIRE, source=Source.UPSTREAM)
def stream_malformed(check: RuleContext) -> Iterator[Problem]:
    """The response's stream breaks the API's grammar.

    ## Why it matters
    A stream is one `message_start`, its blocks, `message_delta` and `message_stop`. Blocks come
    one at a time, with indexes that rise from 0, and each takes only its own types of delta.
    Gateways that translate from another API often break this, and the SDKs then crash or silently
    lose content. The finding names the first event of each kind of fault, and says what the SDKs
    do with it. Pings, comments, and unknown events, blocks and deltas are never a finding.

    ## Bad
    The stream's events:
    ```json
    [{"type": "message_start", "message": {"content": [], "usage": {}}},
     {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": "4"}},
     {"type": "content_block_stop", "index": 1},
     {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {}},
     {"type": "message_stop"}]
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
    reply = check.reply
    for violation in reply.delivery.violations:
        block = None if violation.place is None else _block_at(violation, reply)
        fault, effect = _DESCRIPTIONS[violation.kind]
        where = f"block {violation.block_index}" + (f", {named(block)}," if block else "")
        event = f"event {violation.number}" + (
            f" ({shown(violation.event)})" if violation.event else ""
        )
        what = fault.format(block=where).replace(",,", ",").removesuffix(",")
        yield Problem(
            reply.path_of(block) if block else ("response",),
            f"The upstream's stream is broken: {event} {what}. {effect}"
            + _call_left_empty(violation, reply),
            REPORT_IT if reply.delivery.is_reliable else RETRY,
            subject=violation.kind.name,
        )


def _block_at(violation: Violation, reply: Reply) -> Block | None:
    # The block may have been dropped since, as an incomplete block is.
    return next(iter(reply.blocks[violation.place :]), None)


def _call_left_empty(violation: Violation, reply: Reply) -> str:
    """Returns a sentence that names the call whose input was sent under the wrong index, if any."""
    strays = as_list(reply.message.get("stray_deltas"))
    inputs = (stray for stray in map(as_object, strays) if "partial_json" in stray)
    if any(stray.get("index") == violation.block_index for stray in inputs):
        for call in reply.blocks:
            if call.is_call and call.data.get("input") == {}:
                return f" The call to {call.label} is left with no input."
    return ""
