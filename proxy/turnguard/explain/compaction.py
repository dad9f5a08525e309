"""Finds the conversation that a client replaced with a summary.

No id survives compaction, so the old and new conversations are matched by the summary's text.
"""

import re
from collections.abc import Iterable
from dataclasses import replace

from turnguard.base.record import Record, timestamp
from turnguard.store.filter import Filter
from turnguard.store.reader import Reader
from turnguard_rules.history.change import Change, ChangedPart
from turnguard_rules.model.message import read_blocks
from turnguard_rules.model.shape import Json, Object, as_list, as_object

# A client continues as soon as it has its summary, so few exchanges can come in between.
MAX_CANDIDATES = 50
# Clients cut a summary's opening, such as its analysis, and keep its end.
ENDING_CHARACTERS = 80
# The summary may follow the first question or an introductory message.
OPENING_MESSAGES = 3
# A system message may follow the message that asks for the summary.
CLOSING_MESSAGES = 2

# Clients strip the tags around a summary, and reflow it.
_LAYOUT = re.compile(r"</?\w+>|\s+")


def last_before_summary(reader: Reader, record: Record, request: Object) -> str | None:
    """Returns the id of the last exchange before the summary that this request starts with."""
    opening = _plain_text(as_list(request.get("messages"))[:OPENING_MESSAGES])
    if len(opening) < ENDING_CHARACTERS:
        return None
    recent = reader.newest(Filter(before=timestamp(record)), MAX_CANDIDATES)
    parents = {r["id"]: r["parent"] for r in recent if r["parent"] and not r["calls"]}
    for id, ending in reader.endings(parents, CLOSING_MESSAGES).items():
        end = _plain_text([ending.response])[-ENDING_CHARACTERS:]
        # Without this test, any two agents that hand each other an answer would be joined.
        was_asked = "summar" in _plain_text(ending.messages).lower()
        if was_asked and len(end) == ENDING_CHARACTERS and end in opening:
            return parents[id]
    return None


def as_summarised(change: Change) -> Change:
    if (change.op, change.part) != ("removed", ChangedPart.MESSAGES):
        return change
    return replace(change, summary=f"{change.summary} for a summary")


def _plain_text(messages: Iterable[Json]) -> str:
    blocks = (b for message in messages for b in read_blocks((), as_object(message).get("content")))
    return _LAYOUT.sub("", "".join(block.text for block in blocks if block.type == "text"))
