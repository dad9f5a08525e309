"""The fix for a block that passes the rules, but that the API is known to have rejected.

Only the API can verify a signature, decrypt a result or open a file, so no rule predicts these.
"""

import re

from turnguard_rules.checks.content.media_invalid import replace_with_note
from turnguard_rules.checks.fixes import dropped
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.edit import Fix, Remove, Safety
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.message import Block
from turnguard_rules.model.paths import Path
from turnguard_rules.model.vocabulary import THINKING
from turnguard_rules.rejections import Rejection

REJECTED = "rejected"
"""Reported in place of a rule's id for such a fix."""

# Errors about size or count also name a block, but dropping that block may not be enough.
_UNVERIFIED = re.compile(
    r"signature|encrypted|could not be processed|cannot be modified|bound to a different"
    r"|invalid \W?data",
    re.IGNORECASE,
)
_UNREADABLE_FILE = re.compile(
    r"not process|process(?:ing)?[ _](?:failed|pdf)|invalid|not valid|unsupported|password"
    r"|image exceeds|dimension|pdf pages|download|not found|expired",
    re.IGNORECASE,
)
_NAMES_A_MESSAGE = re.compile(r"messages[.\[/]\d")
# Other vendors sign thinking with a hex digest or a UUID, and Claude never does.
_FOREIGN_SIGNATURE = re.compile(r"[0-9a-f-]{16,}")


def refused_block(request: Conversation, rejection: Rejection, words: str) -> Finding | None:
    """Returns a finding whose fix drops the block, if that resolves the API's message `words`."""
    path, known = rejection.path, rejection.finding
    has_own_fix = known and known.fix and known.severity is not Severity.NOTE
    if rejection.kind != "request" or has_own_fix or path[:1] != ("messages",):
        return None
    fix = _without_file(request, path, words) or _without_block(request, path, words)
    if not (fix and fix.edits):
        return None
    return Finding(REJECTED, Severity.ERROR, path, rejection.cause, rejection.hint, fix=fix)


def _without_file(request: Conversation, path: Path, words: str) -> Fix | None:
    media = next((m for m in request.media if path[: len(m.path)] == m.path), None)
    if media is None or not _UNREADABLE_FILE.search(words):
        return None
    # Never drop a user's file on a guess.
    is_alone = sum(other.kind == media.kind for other in request.media) == 1
    return replace_with_note(media) if is_alone or _NAMES_A_MESSAGE.search(words) else None


def _without_block(request: Conversation, path: Path, words: str) -> Fix | None:
    blocks = [block for round in request.rounds for block in round.assistant]
    block = next((block for block in blocks if block.path == path[:4]), None)
    if block is None or not _UNVERIFIED.search(words):
        return None
    if block.data.get("citations"):
        summary = "Dropped the citations that the API refused."
        return Fix(Safety.UNSAFE, summary, [Remove((*block.path, "citations"))])
    alike = [other for other in blocks if other.type == block.type]
    gone = _with_followers(block, blocks, words) if _NAMES_A_MESSAGE.search(words) else alike
    if block.type in THINKING:
        noun = "thinking block"
    elif block.is_server_result:
        noun = "result, with its call"
        ids = {result.id for result in gone}
        gone += [other for other in blocks if other.is_call and other.id in ids]
    elif block.is_summary and block.path[1] != 0:
        noun = "summary, so that the messages before it count again"
    else:
        return None
    others = sum(other is not block and not other.is_call for other in gone)
    summary = f"Dropped the refused {noun}."
    if others:
        summary += f" So went {others} more that the API's answer may apply to."
    return Fix(Safety.UNSAFE, summary, dropped(request, gone))


def _with_followers(block: Block, blocks: list[Block], words: str) -> list[Block]:
    """Adds the later blocks that would fail too, because the API names only the first."""
    later = [other for other in blocks if other.type in THINKING and other.path > block.path]
    if "bound to a different" in words:
        return [block, *later]
    if _FOREIGN_SIGNATURE.fullmatch(block.signature):
        return [block, *(other for other in later if _FOREIGN_SIGNATURE.fullmatch(other.signature))]
    return [block]
