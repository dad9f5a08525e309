from collections.abc import Iterator
from datetime import datetime

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown


@rule("container-expired", Severity.WARNING, Needs.TOOLS | Needs.PRIOR)
def container_expired(check: RuleContext) -> Iterator[Problem]:
    """The container's expiry time has passed.

    ## Why it matters
    An expired container takes its paused code and its files with it, and the API may answer
    with a 500. `expires_at` rolls forward with use, so a past time proves nothing: this is a
    warning while code waits, and otherwise a note. Needs the prior response and the time.

    ## After this response
    ```json
    {"stop_reason": "end_turn",
     "container": {"id": "container_1", "expires_at": "2026-01-01T00:00:00Z"},
     "content": [{"type": "text", "text": "Saved."}]}
    ```

    ## Bad
    ```json
    {"tools": [{"type": "code_execution_20260120", "name": "code_execution"}],
     "container": "container_1",
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "Saved."},
      {"role": "user", "content": "Read it back."}]}
    ```

    ## Good
    ```json
    {"tools": [{"type": "code_execution_20260120", "name": "code_execution"}],
     "container": null,
     "messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "Saved."},
      {"role": "user", "content": "Read it back."}]}
    ```

    ## Evidence
    - [Code execution tool](https://platform.claude.com/docs/en/agents-and-tools/tool-use/code-execution-tool)
    """
    request, prior = check.request, check.prior
    if request.now is None or request.container_id != prior.container_id:
        return
    if not prior.container_expires_at:
        return
    try:
        expiry = datetime.fromisoformat(prior.container_expires_at)
    except ValueError:
        return
    if expiry.tzinfo is None or expiry.timestamp() >= request.now:
        return
    yield Problem(
        ("container",),
        f"{shown(prior.container_id or '')} was due to expire at {expiry.isoformat()}.",
        "Answer calls from code sooner. If the API refuses the id, go on without it, and check "
        "what the lost code already did before you repeat it.",
        Severity.WARNING if request.resumes_code else Severity.NOTE,
    )
