"""Tests whether the API's error message can be true of the request that was forwarded.

Each test returns a clause that contradicts the message, or "" if the message may be true. A false
message describes a different request, so something behind the proxy must have edited it.
"""

import re
from collections.abc import Callable

from turnguard_rules.checks.request.cache_control_limit import MAX_MARKERS
from turnguard_rules.model.markers import ttl_of
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.shape import shown
from turnguard_rules.model.vocabulary import THINKING, TOOL_RESULT, TOOL_USE
from turnguard_rules.rejections.request import RejectedRequest, walk
from turnguard_rules.rejections.suspects import Clues

Refutation = Callable[[RejectedRequest, Clues], str]

_CALL_ID = re.compile(r"(?:toolu|srvtoolu|call|tooluse)_[\w-]{4,}")


def has_the_result(sent: RejectedRequest, clues: Clues) -> str:
    named = [call for id, call in sent.calls.items() if id in clues.ids]
    results = [_leading_result(call, sent) for call in named]
    if not named or not all(results):
        return _lacks_the_id(sent, clues)
    return f"has the result of {named[0].label}, at {dotted(next(filter(None, results)).path)}"


def has_the_call(sent: RejectedRequest, clues: Clues) -> str:
    named = [b for b in sent.outer_blocks if b.type == TOOL_RESULT and b.id in clues.ids]
    calls = [sent.calls.get(result.id) for result in named]
    for call, result in zip(calls, named, strict=True):
        if call is None or _leading_result(call, sent) is not result:
            return ""
    if first := next(filter(None, calls), None):
        return f"has the call to {first.label} just before its result, at {dotted(first.path)}"
    return _lacks_the_id(sent, clues)


def has_distinct_calls(sent: RejectedRequest, _: Clues) -> str:
    ids = [block.id for block in sent.outer_blocks if block.is_call]
    return "gives each call an id of its own" if len(ids) == len(set(ids)) else ""


def has_single_results(sent: RejectedRequest, _: Clues) -> str:
    ids = [block.id for block in sent.outer_blocks if block.type == TOOL_RESULT]
    is_valid = len(ids) == len(set(ids)) and sent.calls.keys() >= set(ids)
    return "has one result for each call" if is_valid else ""


def has_few_markers(sent: RejectedRequest, _: Clues) -> str:
    count = len(_markers(sent))
    return (
        f"has only {count} of the {MAX_MARKERS} cache markers allowed"
        if count <= MAX_MARKERS
        else ""
    )


def has_one_lifetime(sent: RejectedRequest, _: Clues) -> str:
    lifetimes = set(map(ttl_of, _markers(sent)))
    return "has no cache markers of different lifetimes" if len(lifetimes) < 2 else ""


def has_no_blank_text(sent: RejectedRequest, _: Clues) -> str:
    is_blank = any(b.type == "text" and not b.text.strip() for b in sent.blocks.values())
    has_empty = any(b.type == TOOL_RESULT and not _has_text(b) for b in sent.outer_blocks)
    has_empty = has_empty or not all(message.get("content") for message in sent.messages)
    return "" if is_blank or has_empty else "has no empty text"


def has_no_thinking(sent: RejectedRequest, _: Clues) -> str:
    has_thinking = any(block.type in THINKING for block in sent.outer_blocks)
    return "" if has_thinking else "has no thinking block"


def opens_with_thinking(sent: RejectedRequest, clues: Clues) -> str:
    turn = sent.merged_index(clues.within)
    blocks = [] if turn is None else sent.blocks_of(sent.merged_messages[turn][0])
    is_signed = bool(blocks and blocks[0].signature)
    return f"has a signed thinking block at {dotted(blocks[0].path)}" if is_signed else ""


def lacks_the_field(sent: RejectedRequest, clues: Clues) -> str:
    """Refutes only if the key is nowhere in the request, because indexes can be miscounted."""
    if not clues.field or any(path[-1:] == (clues.field,) for path, _ in walk((), sent.body)):
        return ""
    return f"has no `{shown(clues.field)}` anywhere"


def has_the_field(sent: RejectedRequest, clues: Clues) -> str:
    """Refutes only if every block of that type has the key, because indexes can be miscounted."""
    block = sent.blocks.get(clues.within[:-1]) if clues.within[-1:] == (clues.field,) else None
    alike = (other for other in sent.blocks.values() if block and other.type == block.type)
    if block is None or any(other.data.get(clues.field) in (None, "") for other in alike):
        return ""
    return f"has `{shown(clues.field)}` in every {shown(block.type)} block"


def _lacks_the_id(sent: RejectedRequest, clues: Clues) -> str:
    named = sorted(filter(_CALL_ID.fullmatch, clues.ids))
    if not named or any(block.id in clues.ids for block in sent.outer_blocks):
        return ""
    return f"has no call or result with the id {shown(named[0])}"


def _leading_result(call: Block, sent: RejectedRequest) -> Block | None:
    """Returns the call's result if both are placed as even the strictest upstream requires."""
    index = call.path[1]
    if call.type != TOOL_USE or not isinstance(index, int) or index + 1 >= len(sent.messages):
        return None
    roles = [message.get("role") for message in sent.messages[index : index + 2]]
    after = (block for block in sent.blocks_of(index) if block.path > call.path)
    if roles != ["assistant", "user"] or any(block.type != TOOL_USE for block in after):
        return None
    for block in sent.outer_blocks:
        if block.path[:2] == ("messages", index + 1):
            if block.type != TOOL_RESULT:
                break
            if block.id == call.id:
                return block
    return None


def _markers(sent: RejectedRequest) -> list[object]:
    """Unlike the rules, this also counts misplaced markers, so that a refutation is certain."""
    holders = (sent.body, *sent.tools, *sent.messages, *(b.data for b in sent.blocks.values()))
    return [marker for holder in holders if (marker := holder.get("cache_control")) is not None]


def _has_text(result: Block) -> bool:
    content = result.data.get("content")
    return bool(content.strip() if isinstance(content, str) else content)
