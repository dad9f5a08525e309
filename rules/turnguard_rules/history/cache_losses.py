"""Explains why a request paid for tokens that were, or could have been, in the prompt cache."""

from collections.abc import Callable, Set
from itertools import groupby
from typing import NamedTuple, Self

from turnguard_rules.history.cache_edits import cause_of, invalidating_edits
from turnguard_rules.history.change import Change
from turnguard_rules.history.prompt import LIFETIMES, Marker, Prompt, rank
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.message import Message
from turnguard_rules.model.paths import Path, dotted
from turnguard_rules.model.shape import listed, shown
from turnguard_rules.model.usage import CacheUse
from turnguard_rules.model.vocabulary import TOOL_RESULT, TOOL_USE

# A marker finds an earlier cache entry only within this many blocks, including its own.
LOOKBACK = 20
# Fewer uncached tokens are not reported, since most models cannot cache a shorter prefix.
MIN_UNCACHED = 1024

STUCK_MARKER = "a marker that never moves"
NO_MARKER = "the markers left out"

# Maps the type of a `cache_miss_reason` to its description and the fields that it covers.
DIAGNOSES = {
    "model_changed": ("the model", ("model", "speed")),
    "tools_changed": ("the tools", ("tools",)),
    "system_changed": ("the system prompt", ("system",)),
    "messages_changed": ("old messages", ("messages",)),
}


class CacheLoss(NamedTuple):
    """The cause and size of a cache miss. Its text is not redacted."""

    path: Path
    cause: str
    """A generic description, by which losses are grouped and summed."""
    summary: str
    tokens: int

    @classmethod
    def of(cls, change: Change, tokens: int) -> Self:
        return cls(change.path, cause_of(change), change.summary, tokens)


def how_paid(cause: str) -> str:
    """Says what happened to the tokens of a loss with this cause."""
    return "paid uncached" if cause in (STUCK_MARKER, NO_MARKER) else "written again"


def cached_until(prompt: Prompt, age: float) -> Path | None:
    """Returns the end of what is still cached of the prompt, `age` seconds after it was sent."""
    # A prompt with no markers was cached through a thread, or by markers that a gateway added.
    markers = prompt.markers() or [Marker(("messages",), LIFETIMES["5m"])]
    return next((marker.path for marker in reversed(markers) if age <= marker.seconds), None)


def edited(before: Prompt, after: Prompt, end: Path, tokens: int) -> CacheLoss | None:
    change = next(invalidating_edits(before, after, end), None)
    return CacheLoss.of(change, tokens) if change else None


def diagnosed(before: Prompt | None, after: Prompt, diagnosis: str, tokens: int) -> CacheLoss:
    """Finds the edit within the part of the prompt that the API's diagnosis names."""
    noun, fields = DIAGNOSES[diagnosis]
    edits = invalidating_edits(before, after, ("messages",)) if before else ()
    if change := next((change for change in edits if change.field in fields), None):
        return CacheLoss.of(change, tokens)
    summary = f"the API says that {noun} changed"
    if before:
        summary += (
            ", but the request before this one agrees with it there; either something behind the "
            "proxy edits requests, or `diagnostics.previous_message_id` names another response"
        )
    return CacheLoss(fields[:1], f"{noun} changed, by the API's diagnosis", summary, tokens)


def betas_changed(before: Set[str], after: Set[str], tokens: int) -> CacheLoss | None:
    def clause(betas: Set[str], verb: str) -> str:
        names = listed([f"`{shown(beta)}`" for beta in sorted(betas)])
        return f"{names} {'was' if len(betas) == 1 else 'were'} {verb}" if betas else ""

    clauses = filter(None, (clause(after - before, "added"), clause(before - after, "left out")))
    summary = f"the betas changed: {'; '.join(clauses)}"
    return (
        CacheLoss(("anthropic-beta",), "betas changed", summary, tokens)
        if before != after
        else None
    )


def beyond_lookback(after: Prompt, end: Path, tokens: int) -> CacheLoss | None:
    """Returns a loss if the nearest marker is too far past `end` to find its cache entry."""
    if end[0] != "messages" or len(end) < 2 or continued_thread(after.fields):
        return None
    first = next((m.path for m in after.markers() if not _precedes(m.path, end)), None)
    if first is None:
        return None
    indexes = range(int(end[1]), min(int(first[1]) + 1, len(after.keys)))
    blocks = (block for index in indexes for block in Message(index, after.message(index)).blocks)
    added = [b.type for b in blocks if _precedes(end, b.path) and not _precedes(first, b.path)]
    if len(added) < LOOKBACK:
        return None
    summary = (
        f"the nearest marker is {len(added):,} blocks past the cached {dotted(end)}, and looks "
        f"back only {LOOKBACK}; keep a marker on that block too"
    )
    runs = ((kind, len(list(run))) for kind, run in groupby(added))
    if sum(1 if kind in (TOOL_USE, TOOL_RESULT) else size for kind, size in runs) < LOOKBACK:
        summary += " (the API may count a run of calls or results as one, so this is not certain)"
    return CacheLoss(first, "more new blocks than a marker looks back", summary, tokens)


def left_uncached(
    before: CacheUse, use: CacheUse, prompt: Callable[[], Prompt]
) -> CacheLoss | None:
    """Returns a loss if the conversation grew but its cache did not. `before` is the prior use."""
    if use.uncached < MIN_UNCACHED or use.written or use.is_summed or not before.cached:
        return None
    if use.read not in (0, before.cached) or continued_thread((sent := prompt()).fields):
        return None
    markers = sent.markers()
    if not use.read:
        summary = "this request has no cache marker, though the one before it used the cache"
        tokens = min(before.cached, use.uncached)
        return None if markers else CacheLoss(("messages",), NO_MARKER, summary, tokens)
    if not markers or not _precedes(last := markers[-1].path, ("messages", len(sent.keys) - 1)):
        return None
    # A client that caches only its instructions loses nothing until a long history is resent.
    if last[0] != "messages" and before.uncached < MIN_UNCACHED:
        return None
    summary = "the last cache marker never moves as the history grows; mark the newest turn"
    return CacheLoss(last, STUCK_MARKER, summary, use.uncached)


def _precedes(one: Path, other: Path) -> bool:
    """Whether `one` comes before `other` in the prompt. False if either contains the other."""
    first, second = rank(one), rank(other)
    return first[: len(second)] < second[: len(first)]
