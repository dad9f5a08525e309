"""Finds, once an exchange is over, why it missed the prompt cache.

Nothing is compared unless the response shows a loss.
"""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from cachetools import LRUCache

from turnguard.base.record import CacheMissRecord
from turnguard.pipeline.draft import RecordDraft, draft_of
from turnguard.pipeline.exchange import Exchange
from turnguard.redaction import Redactor
from turnguard_rules.history import cache_losses
from turnguard_rules.history.cache_edits import field_changes, is_unintended
from turnguard_rules.history.cache_losses import DIAGNOSES, MIN_UNCACHED, CacheLoss, cached_until
from turnguard_rules.history.prompt import Prompt
from turnguard_rules.model.paths import dotted
from turnguard_rules.model.shape import Json, as_object
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.usage import CacheUse

# Each holds a system prompt and tools, which are seldom over 100 KB.
MAX_OPENINGS = 64
# Each takes a few hundred bytes.
MAX_USES = 20_000
# Room for the latest requests of a few dozen long conversations.
MAX_LOCAL_BYTES = 32 << 20


class Prompts(NamedTuple):
    """Functions that load the requests. They are called only if there is a loss to explain."""

    this: Callable[[], Prompt]
    with_parent: Callable[[], tuple[Prompt, Prompt] | None]
    """The prior request and this one, masked alike. None if the prior one is no longer known."""


class _Seen(NamedTuple):
    use: CacheUse
    model: str | None
    betas: frozenset[str]


class _Opening(NamedTuple):
    """The cached tools and system prompt that a conversation began with."""

    prompt: Prompt
    tokens: int
    time: float


class CacheMisses:
    def __init__(self) -> None:
        self._seen = LRUCache[str, _Seen](MAX_USES)
        self._openings = LRUCache[tuple[str, str], _Opening](MAX_OPENINGS)

    def of(self, draft: RecordDraft, response: Json, prompts: Prompts) -> CacheLoss | None:
        """Call this for every exchange that has a `usage`, in order."""
        use = CacheUse.of(as_object(response), draft.first_usage)
        now = _Seen(use, draft.quoted["model"], frozenset(draft.quoted["betas"]))
        if use.cached:
            self._seen[draft.own["id"]] = now
        if use.diagnosis in DIAGNOSES:
            return _diagnosed(draft, prompts, use)
        if draft.own["link"] == "first":
            return self._since_last_opening(draft, prompts.this(), use) if use.cached else None
        if draft.cached_before is None:
            return None
        cached, cached_at = draft.cached_before
        then = self._seen.get(draft.own["parent"]) or now._replace(use=CacheUse(read=cached))
        if use.rewritten_tokens(then.use.cached):
            return _written_again(prompts, then, now, draft.began - cached_at)
        return cache_losses.left_uncached(then.use, use, prompts.this)

    def _since_last_opening(
        self, draft: RecordDraft, prompt: Prompt, use: CacheUse
    ) -> CacheLoss | None:
        """Conversations share a cache too, but nothing says which ones were meant to.

        So only an accident counts: the same caller's last prompt, but for a clock or an order.
        """
        if (cached_until(prompt, 0) or ("messages",))[0] == "messages":
            return None
        fields = {name: prompt.fields.get(name) for name in ("tools", "system")}
        now = _Opening(Prompt.of(fields), use.cached, draft.began)
        caller = draft.credential, draft.quoted["model"]
        last, self._openings[caller] = self._openings.get(caller), now
        if last is None or not (tokens := use.rewritten_tokens(last.tokens)):
            return None
        end = cached_until(last.prompt, now.time - last.time)
        if not (end and all(map(is_unintended, field_changes(last.prompt.fields, fields)))):
            return None
        return cache_losses.edited(last.prompt, now.prompt, end, tokens)


def _written_again(prompts: Prompts, then: _Seen, now: _Seen, age: float) -> CacheLoss | None:
    if not (both := prompts.with_parent()):
        return None
    # On a cloud, the model is named in the URL.
    before, after = (
        each._replace(fields={"model": seen.model} | each.fields)
        for each, seen in zip(both, (then, now), strict=True)
    )
    if not (end := cached_until(before, age)):
        return None
    tokens = now.use.rewritten_tokens(then.use.cached)
    if loss := cache_losses.edited(before, after, end, tokens):
        return loss
    # Summed counts only suggest a loss, so it takes an edit to believe in one.
    if then.use.is_summed or now.use.is_summed:
        return None
    too_far = cache_losses.beyond_lookback(after, end, tokens)
    return too_far or cache_losses.betas_changed(then.betas, now.betas, tokens)


def _diagnosed(draft: RecordDraft, prompts: Prompts, use: CacheUse) -> CacheLoss | None:
    cached, _ = draft.cached_before or (0, 0)
    if not (tokens := use.rewritten_tokens(cached) or use.diagnosed_tokens):
        return None
    before, after = (draft.own["parent"] and prompts.with_parent()) or (None, prompts.this())
    return cache_losses.diagnosed(before, after, use.diagnosis, tokens)


class LocalCacheMisses:
    """For a pipeline with no recorder. It keeps the latest requests that used the cache."""

    def __init__(self) -> None:
        self._misses = CacheMisses()
        self._bodies = LRUCache[str, tuple[SplitBody, int]](MAX_LOCAL_BYTES, lambda kept: kept[1])
        self._lock = threading.Lock()

    def of(self, exchange: Exchange) -> CacheLoss | None:
        body = exchange.body
        if not (isinstance(body, SplitBody) and exchange.answered):
            return None
        response = exchange.answered.reply.message
        use = CacheUse.of(response)
        if not (use.cached or use.uncached >= MIN_UNCACHED or use.diagnosis):
            return None
        draft = draft_of(exchange)
        prompts = Prompts(lambda: Prompt.of(body), lambda: self._with_parent(draft, body))
        with self._lock:
            loss = self._misses.of(draft, response, prompts)
            if use.cached:
                with suppress(ValueError):  # It is larger than the whole cache.
                    self._bodies[exchange.id] = body, len(exchange.data) + 10_000
        return loss

    def _with_parent(self, draft: RecordDraft, body: SplitBody) -> tuple[Prompt, Prompt] | None:
        kept = self._bodies.get(draft.own["parent"])
        return (Prompt.of(kept[0]), Prompt.of(body)) if kept else None


def cache_miss_record(loss: CacheLoss | None, redactor: Redactor) -> CacheMissRecord | None:
    if loss is None:
        return None
    path, summary = redactor.text(dotted(loss.path)), redactor.text(loss.summary)
    return CacheMissRecord(path=path, cause=loss.cause, summary=summary, tokens=loss.tokens)
