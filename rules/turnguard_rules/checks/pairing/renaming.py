"""New ids for calls, and for their results alike."""

import re
from collections.abc import Iterator, Sequence
from hashlib import sha256

from turnguard_rules.model.edit import Edit, Replace
from turnguard_rules.model.message import Block

_REFUSED = re.compile(r"[^a-zA-Z0-9_-]")
# This is enough to recognise the old id. Some providers' ids have hundreds of characters.
KEPT_OF_AN_ID = 40


def renamed(calls: Sequence[Block], results: Sequence[Block], keep: int = 0) -> Iterator[Edit]:
    """Yields edits that give new ids to all but the first `keep` calls, and to their results."""
    for place, call in list(enumerate(calls))[keep:]:
        # Hashing the call's path makes the id unique, and stable when the history is sent again.
        suffix = sha256(ascii((call.id, call.path)).encode()).hexdigest()[:8]
        id = f"{_REFUSED.sub('_', call.id[:KEPT_OF_AN_ID]) or 'toolu'}_{suffix}"
        yield Replace((*call.path, "id"), id)
        for result in results[place : None if call is calls[-1] else place + 1]:
            yield Replace((*result.path, "tool_use_id"), id)
