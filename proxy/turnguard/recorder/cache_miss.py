"""Finds, once an exchange is over, the edit that made it write the prompt cache again.

Nothing is compared unless `usage` shows a loss.
"""

from collections.abc import Callable
from typing import NamedTuple

from cachetools import LRUCache

from turnguard.base.record import CacheMissRecord
from turnguard.pipeline.draft import Draft
from turnguard.store.parts import Contents
from turnguard_rules.history.cache import caches_only_fields, cause_of, first_break, is_accident
from turnguard_rules.history.change import Change
from turnguard_rules.history.diff import diff
from turnguard_rules.history.key_order import reordered_keys
from turnguard_rules.model.shape import Object, as_object
from turnguard_rules.model.usage import CacheUse

# Each holds a system prompt and tools, which are seldom over 100 KB.
MOST_OPENINGS = 64

Miss = tuple[Change, int]
"""What voided the cache, and how many tokens were written again."""


class Earlier(NamedTuple):
    body: Object
    is_redacted: bool


class Opening(NamedTuple):
    """The cached tools and system prompt that a conversation began with."""

    fields: Object
    tokens: int
    time: float


class CacheMisses:
    def __init__(self, earlier: Callable[[str], Earlier | None]) -> None:
        """`earlier` gives the request of an exchange, by its id."""
        self._earlier = earlier
        self._openings = LRUCache[tuple[str, str], Opening](MOST_OPENINGS)

    def of(self, draft: Draft, contents: Contents) -> CacheMissRecord | None:
        if not (use := CacheUse.of(draft.quoted)).held:
            return None
        if draft.own["link"] == "first":
            miss = self._since_last_opening(draft, as_object(contents.request.whole()), use)
        else:
            miss = self._since_parent(draft, contents, use)
        if miss is None:
            return None
        (change, tokens), redact = miss, contents.redactor.text
        return CacheMissRecord(
            path=redact(change.location),
            cause=cause_of(change),
            summary=redact(change.summary),
            tokens=tokens,
        )

    def _since_parent(self, draft: Draft, contents: Contents, use: CacheUse) -> Miss | None:
        held, cached_at = draft.cached_before or (0, 0)
        tokens = use.written_again(held)
        if not (earlier := tokens and self._earlier(draft.own["parent"])):
            return None
        before, after, age = earlier.body, contents.request.whole(), draft.began - cached_at
        # A mask must not pass for an edit.
        after = as_object(contents.redactor.json(after) if earlier.is_redacted else after)
        change = first_break(before, diff(before, after), age)
        change = change or first_break(before, reordered_keys(before, after), age)
        return (change, tokens) if change else None

    def _since_last_opening(self, draft: Draft, body: Object, use: CacheUse) -> Miss | None:
        """Conversations share a cache too, but nothing says which ones were meant to.

        So only an accident counts: the same caller's last prompt, but for a clock or an order.
        """
        if not caches_only_fields(body):
            return None
        fields = {name: body.get(name) for name in ("tools", "system")}
        caller = draft.credential, draft.quoted["model"]
        last = self._openings.get(caller)
        self._openings[caller] = Opening(fields, use.held, draft.began)
        if last is None or not (tokens := use.written_again(last.tokens)):
            return None
        changes = diff(last.fields, fields)
        change = first_break(last.fields, changes, draft.began - last.time)
        return (change, tokens) if change and all(map(is_accident, changes)) else None
