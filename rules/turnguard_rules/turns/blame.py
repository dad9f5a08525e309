"""Blames the upstream for an invalid block that the client has only echoed as it was received."""

from dataclasses import replace

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Finding, Severity, Source
from turnguard_rules.model.message import Block
from turnguard_rules.model.turn import Outline, Turn
from turnguard_rules.model.vocabulary import FINISHED

# This keeps a stored turn small. Any further blocks are blamed on the client.
MAX_FAULTY_BLOCKS = 200

# The rules that judge a single block, each with what the upstream must do about it.
_ADVICE = {
    "thinking-changed": "pass on the signature of each thinking block",
    "tool-use-malformed": "give each call a valid id, a name and an object as its input",
    "tool-use-id-duplicate": "give each call an id of its own",
    "call-replayed": "pass on server calls with their own type and id",
}


def blame_upstream(findings: list[Finding], request: Conversation, prior: Turn) -> list[Finding]:
    return [
        _blame_for_block(f, request, prior) or _blame_for_stop_reason(f, prior) or f
        for f in findings
    ]


def faulty_blocks(findings: list[Finding], request: Conversation) -> tuple[str, ...]:
    """Returns digests of the blamed blocks, so that later requests blame the upstream too."""
    blamed = (f for f in findings if f.source is Source.UPSTREAM and f.rule in _ADVICE)
    outlines = (Outline.of(_block_of(finding, request), request.digest) for finding in blamed)
    keys = dict.fromkeys(_key(outline, request) for outline in outlines)
    return tuple(keys)[:MAX_FAULTY_BLOCKS]


def _blame_for_block(finding: Finding, request: Conversation, prior: Turn) -> Finding | None:
    if finding.rule not in _ADVICE or len(finding.path) < 4 or request.is_thread:
        return None
    block = _block_of(finding, request)
    # An error about a signed block means that the client moved it, though the block is intact.
    if block.signature:
        return None
    outline = Outline.of(block, request.digest)
    is_known = _key(outline, request) in prior.faulty_blocks
    if not (is_known or _is_echoed_as_sent(block, outline, request, prior)):
        return None
    # The upstream that wrote the block may well accept it back.
    is_unsure = finding.severity is Severity.ERROR and request.model in prior.models
    return replace(
        finding,
        severity=Severity.WARNING if is_unsure else finding.severity,
        source=Source.UPSTREAM,
        message=f"{finding.message} It came that way in the response, and the client has sent it "
        "back faithfully.",
        hint=f"The upstream, or a gateway before it, must {_ADVICE[finding.rule]}. Until it does, "
        "mend or drop the block before you send it back.",
    )


def _is_echoed_as_sent(block: Block, outline: Outline, request: Conversation, prior: Turn) -> bool:
    if block.path < ("messages", request.last.start) or outline not in prior.blocks:
        return False
    sent = [other for other in prior.blocks if other.identity == outline.identity]
    copies = [b for b in request.last.assistant if b.is_call and b.id == block.id]
    return not block.is_call or len(copies) <= len(sent)


def _blame_for_stop_reason(finding: Finding, prior: Turn) -> Finding | None:
    """Blames the upstream for a missing result if the response did not stop with `tool_use`."""
    if finding.rule != "tool-result-missing" or prior.stop_reason not in ("", *FINISHED):
        return None
    if all(call.id != finding.subject for call in prior.client_calls):
        return None
    ending = f"stopped with {prior.stop_reason}" if prior.stop_reason else "had no stop reason"
    return replace(
        finding,
        source=Source.UPSTREAM,
        message=f"{finding.message} The response {ending}, so nothing told the client to run it.",
        hint="The upstream, or a gateway before it, must end such a response with stop_reason "
        "tool_use. Until it does, answer every whole call that you keep, and drop the others.",
    )


def _block_of(finding: Finding, request: Conversation) -> Block:
    return Block.read(finding.path[:4], request.messages.value_at(finding.path[:4]))


def _key(outline: Outline, request: Conversation) -> str:
    return request.digest([outline.type, outline.key, outline.name, outline.content])
