"""Two rules of a team's own.

turnguard serve --rule-file examples/acme_rules.py --rule acme/model-allowlist=block
"""

import json
from collections.abc import Iterator
from typing import Any

from turnguard_rules import Problem, custom_rule

APPROVED = ("claude-haiku-4-5", "claude-sonnet-4-5")
MAX_RESULT_CHARACTERS = 100_000


@custom_rule("acme/model-allowlist", severity="error")
def model_allowlist(body: dict[str, Any]) -> Iterator[Problem]:
    """Only approved models may be called.

    ## Why it matters
    The budget and the privacy review cover these models alone.
    """
    # A dated snapshot and a cloud's own id both hold the model's name.
    if not any(name in str(body.get("model")) for name in APPROVED):
        yield Problem(
            path=("model",),
            message="This model is not approved.",
            hint=f"Use {' or '.join(APPROVED)}.",
        )


@custom_rule("acme/result-size", severity="warning")
def result_size(body: dict[str, Any]) -> Iterator[Problem]:
    """A tool's result is too long.

    ## Why it matters
    A result is sent again on every later turn, and is paid for each time.
    """
    # Only the newest message is read, or one result would be reported on every later turn.
    messages = body.get("messages") or [{}]
    content = messages[-1].get("content")
    for index, block in enumerate(content if isinstance(content, list) else []):
        if block.get("type") != "tool_result":
            continue
        size = len(json.dumps(block.get("content"), ensure_ascii=False))
        if size > MAX_RESULT_CHARACTERS:
            yield Problem(
                path=("messages", len(messages) - 1, "content", index),
                message=f"This result has {size:,} characters.",
                hint=f"Page or summarise it, to stay under {MAX_RESULT_CHARACTERS:,}.",
            )
