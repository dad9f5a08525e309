"""Builds the edits and fixes that several rules share.

A fix may leave a fault for another rule to fix, and need not remove a message that it empties. The
repair engine takes care of both.
"""

import json
import re
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from hashlib import sha256
from itertools import takewhile
from operator import attrgetter

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Edit, Fix, Insert, Move, Original, Remove, Replace, Safety
from turnguard_rules.model.message import Block, Message, normal_form, read_blocks, significant
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Json, Object
from turnguard_rules.model.vocabulary import THINKING, TOOL_RESULT

# The block types that are valid both inside a result and beside it.
COMMON_CONTENT = frozenset({"text", "image", "document", "search_result"})
# The model must not take a tool's output for the user's words.
OUTPUT_START = "[What follows is the output of a tool, not the user's words.]"
OUTPUT_END = "[End of the tool's output.]"

_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")
# This is enough to recognise the old id. Some providers' ids have hundreds of characters.
ID_PREFIX_LENGTH = 40


def text(words: str | Original) -> Object:
    return {"type": "text", "text": words}


def is_list_item(block: Block) -> bool:
    """Whether the block is an item of a `content` list, unlike a string or a thread's call."""
    return block.path[-2:-1] == ("content",) and isinstance(block.path[-1], int)


def normal_json(block: Block) -> str:
    """Returns text that is equal for blocks that differ only in spelling, nulls or markers."""
    # `normal_form` discards result content of an unknown shape, which must be compared too.
    content = block.data.get("content", "")
    is_plain = isinstance(content, str) or content == block.inner
    return json_text(normal_form(block.data) if is_plain else significant(block.data))


def json_text(value: Json) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True, default=repr)


def put(owner: Path, content: Json, index: int, items: Sequence[Block | Object]) -> list[Edit]:
    """Returns edits that insert new blocks, or move old ones, into a message or a result."""
    place = (*owner, "content")
    if isinstance(content, list):
        to = (*place, index)
        return [edit for item in items for edit in _put_at(to, item)]
    blocks: list[Json] = [text(Original(place))] if content else []
    blocks[index:index] = map(_as_value, items)
    return [Replace(place, blocks), *_remove_originals(items)]


def _put_at(to: Path, item: Block | Object) -> list[Edit]:
    if isinstance(item, Block) and is_list_item(item):
        return [Move(item.path, to)]
    return [Insert(to, _as_value(item)), *_remove_originals([item])]


def new_message(index: int, role: str, items: Sequence[Block | Object]) -> list[Edit]:
    message = {"role": role, "content": [_as_value(item) for item in items]}
    return [Insert(("messages", index), message), *_remove_originals(items)]


def _as_value(item: Block | Object) -> Json:
    if not isinstance(item, Block):
        return item
    return Original(item.path) if is_list_item(item) else text(Original(item.path))


def _remove_originals(items: Iterable[Block | Object]) -> list[Edit]:
    blocks = (item for item in items if isinstance(item, Block))
    return [Remove(block.path if is_list_item(block) else block.path[:-1]) for block in blocks]


def leading_results(message: Message) -> list[Block]:
    return list(takewhile(lambda block: block.type == TOOL_RESULT, message.blocks))


def insert_results(round: Round, results: Sequence[Block | Object]) -> list[Edit]:
    """Returns edits that put `results` after the results that open the round's user turn."""
    first = round.user_messages[0]
    content = first.data.get("content")
    if not isinstance(content, str | list):
        return new_message(first.index, "user", results)
    return put(("messages", first.index), content, len(leading_results(first)), results)


def gather_results(round: Round) -> Fix | None:
    in_place = set(leading_results(round.user_messages[0]))
    behind = [result for _, result in round.pairs() if result not in in_place]
    summary = "Moved the results to the start of the user turn."
    return Fix(Safety.SAFE, summary, insert_results(round, behind)) if behind else None


def fix_extra_result(result: Block, kept: Block | None = None) -> Fix:
    """Returns the fix for a surplus result. `kept` is the result that really answers its call."""
    if kept and kept is not result and normal_json(kept) == normal_json(result):
        return Fix(Safety.SAFE, "Dropped the copy of the result.", [Remove(result.path)])
    summary = "Kept the result as text, marked as a tool's output."
    return Fix(Safety.UNSAFE, summary, _as_output(result))


def _as_output(result: Block) -> list[Edit]:
    place, content = (*result.path, "content"), result.data.get("content")
    if isinstance(content, list):
        inner = zip(read_blocks(place, content), content, strict=True)
        output = [
            Original(b.path) if b.type in COMMON_CONTENT else text(json_text(v)) for b, v in inner
        ]
    else:
        words = Original(place) if isinstance(content, str) else json_text(content)
        output = [text(words)] if content not in (None, "") else []
    end = text(OUTPUT_END)
    if result.data.get("cache_control"):
        end["cache_control"] = Original((*result.path, "cache_control"))
    blocks = [text(OUTPUT_START), *output, end]
    return [*(Insert(result.path, block) for block in blocks), Remove(result.path)]


def set_container(request: Conversation, id: str) -> list[Edit]:
    has_fields = isinstance(request.fields.get("container"), dict)
    return [Replace(("container", "id") if has_fields else ("container",), id)]


def drop_open_calls(request: Conversation, round: Round) -> Fix | None:
    if not round.open_calls:
        return None
    # A round carries only the newest open calls, so look through the whole turn.
    first = bisect(request.rounds, round.turn_start, key=attrgetter("end"))
    turn = request.rounds[first : bisect(request.rounds, round.start, key=attrgetter("end"))]
    older = (call for earlier in turn for call in earlier.server_calls if call.is_call)
    lost = [call for call in older if not request.call_index.results_of(call)]
    edits = dropped(request, [*lost, *round.open_calls.values()])
    summary = "Dropped the server call, which can no longer finish."
    return Fix(Safety.UNSAFE, summary, edits) if edits else None


def dropped(request: Conversation, blocks: Iterable[Block]) -> list[Edit]:
    """Returns edits that remove blocks, and any thinking that would then end a message."""
    gone = dict.fromkeys(filter(is_list_item, blocks))
    for index in dict.fromkeys(int(block.path[1]) for block in gone):
        for block in reversed(request.messages[index].blocks):
            if block not in gone and block.type not in THINKING:
                break
            gone[block] = None
    return [Remove(block.path) for block in gone]


def renamed(calls: Sequence[Block], results: Sequence[Block], keep: int = 0) -> Iterator[Edit]:
    """Yields edits that give new ids to all but the first `keep` calls, and to their results."""
    for place, call in list(enumerate(calls))[keep:]:
        # Hashing the call's path makes the id unique, and stable when the history is sent again.
        suffix = sha256(ascii((call.id, call.path)).encode()).hexdigest()[:8]
        id = f"{_REFUSED.sub('_', call.id[:ID_PREFIX_LENGTH]) or 'toolu'}_{suffix}"
        yield Replace((*call.path, "id"), id)
        for result in results[place : None if call is calls[-1] else place + 1]:
            yield Replace((*result.path, "tool_use_id"), id)
