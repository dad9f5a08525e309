from collections.abc import Iterator

from turnguard_rules.checks.request.sampling_invalid import sampling_fields
from turnguard_rules.checks.rule import RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import as_object

# The API's own bounds.
MIN_BUDGET = 1024
MIN_TOP_P = 0.95
_INTERLEAVED = "interleaved-thinking"


@rule("thinking-conflict", Severity.ERROR, claude_only=True)
def thinking_conflict(check: RuleContext) -> Iterator[Problem]:
    """Thinking is on, beside a setting that rules it out.

    ## Why it matters
    With thinking, `temperature` must be 1, `top_p` at least 0.95 and `top_k` absent. With
    `"type": "enabled"`, no tool may be forced, and `budget_tokens` must be at least 1,024 and
    below `max_tokens`. Interleaved thinking lifts that last bound, so it is a warning for a
    request with tools whose headers are not known. Some models take a forced tool with adaptive
    thinking, so that is no finding.

    ## Bad
    ```json
    {"thinking": {"type": "adaptive"}, "temperature": 0.7,
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Good
    ```json
    {"thinking": {"type": "adaptive"}, "temperature": 1,
     "messages": [{"role": "user", "content": "How many lamps are left?"}]}
    ```

    ## Evidence
    - [Thinking](https://platform.claude.com/docs/en/build-with-claude/thinking)
    - [defog-ai/defog#236](https://github.com/defog-ai/defog/issues/236)
    - [MayDay-wpf/snow-app#42](https://github.com/MayDay-wpf/snow-app/issues/42)
    """
    body = check.request.fields
    thinking = as_object(body.get("thinking"))
    if thinking.get("type") not in ("enabled", "adaptive"):
        return
    for field, value in sampling_fields(body).items():
        if field == "top_k" or (value < MIN_TOP_P if field == "top_p" else value != 1):
            yield Problem(
                (field,),
                f"{field} is {value}, which the API refuses while thinking is on.",
                f"Leave {field} out when thinking is on.",
                subject=field,
            )
    if thinking["type"] != "enabled":
        return
    if as_object(body.get("tool_choice")).get("type") in ("any", "tool"):
        yield Problem(
            ("tool_choice",),
            "tool_choice forces a tool while thinking is enabled.",
            'Use {"type": "auto"} and ask for the tool in the prompt, or turn thinking off.',
            subject="tool_choice",
        )
    if isinstance(budget := thinking.get("budget_tokens"), int):
        yield from _budget_problems(budget, check.request)


def _budget_problems(budget: int, request: Conversation) -> Iterator[Problem]:
    path, most = ("thinking", "budget_tokens"), request.fields.get("max_tokens")
    if budget < MIN_BUDGET:
        yield Problem(
            path,
            f"budget_tokens is {budget}, and the least that the API takes is {MIN_BUDGET}.",
            "Raise it, or turn thinking off.",
            subject="budget",
        )
    elif isinstance(most, int) and budget >= most and _INTERLEAVED not in request.betas:
        may_be = request.headers is None and (request.is_thread or request.fields.get("tools"))
        yield Problem(
            path,
            f"budget_tokens is {budget}, which is not below max_tokens, {most}.",
            "Raise max_tokens: it must hold both the thinking and the answer.",
            Severity.WARNING if may_be else None,
            subject="budget",
        )
