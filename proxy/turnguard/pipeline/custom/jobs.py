"""What a worker is sent, as pickles. It answers in JSON lines, which cannot carry a team's code."""

from typing import NamedTuple

Sources = tuple[tuple[str, bytes], ...]
"""Each file's path and text. The text is read once, so that all workers run the same rules."""

# A rule file may import large libraries.
LOAD_SECONDS = 30
# How long a rule gets to stop once its time is up, before its worker is killed.
STOP_SECONDS = 1


class Setup(NamedTuple):
    sources: Sources
    timeout: float
    import_path: list[str]


class RuleJob(NamedTuple):
    rule: str
    body: bytes
    model: str
    """Given where the URL names it, and the body does not."""
    messages_only: bool
    is_batch: bool
