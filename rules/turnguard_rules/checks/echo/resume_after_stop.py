from collections.abc import Iterator

from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.shape import shown
from turnguard_rules.model.turn import Turn
from turnguard_rules.model.vocabulary import CUT_OFF, FINISHED, REFUSED
from turnguard_rules.turns.echo import Echo


@rule("resume-after-stop", Severity.WARNING, Needs.PRIOR)
def resume_after_stop(check: RuleContext) -> Iterator[Problem]:
    """The request carries on from a reply that had stopped.

    ## Why it matters
    A request that ends on an assistant message asks the model to continue it. That is right
    after `pause_turn`, but models from 4.6 refuse it after a reply that finished, was refused
    or was cut off. Answering the calls of a refused or cut-off reply acts on input that may
    be incomplete. Needs the prior response.

    ## After this response
    ```json
    {"stop_reason": "end_turn", "content": [{"type": "text", "text": "Four."}]}
    ```

    ## Bad
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "Four."}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": "Four."},
      {"role": "user", "content": "Check that again."}]}
    ```

    ## Evidence
    - [Errors](https://platform.claude.com/docs/en/api/errors)
    - Our inference, for answered calls.
    """
    request, prior = check.request, check.prior
    if request.resumption == "enabled":
        return
    reason, last = prior.stop_reason, request.last
    if reason in REFUSED | CUT_OFF:
        calls = {call.id: call for call in prior.client_calls}
        for result in last.results:
            # An error result is the right answer to such a call.
            if result.id in calls and not result.is_failed:
                yield Problem(
                    result.path,
                    f"This answers {shown(calls[result.id].name)} ({shown(result.id)}) from a "
                    f"reply that stopped with {reason}, so the call may be incomplete.",
                    "Check stop_reason before you run tools. Drop the reply and ask again, or "
                    "answer the call with is_error: true.",
                    subject=result.id,
                )
    if reason in FINISHED | REFUSED | CUT_OFF and _ends_on_the_reply(request, prior):
        yield Problem(
            ("messages", last.end - 1) if last.messages else ("messages",),
            f"The request ends on a reply that had already stopped with {reason}.",
            "Add a user message that says what to do next.",
        )


def _ends_on_the_reply(request: Conversation, prior: Turn) -> bool:
    # Compaction is requested at the end of a turn, and a fallback credit allows one prefill.
    if request.fields.get("compaction") or request.fields.get("fallback_credit_token"):
        return False
    if request.is_thread:
        return not request.messages
    if not request.messages:
        return False
    if request.messages[-1].role != "assistant" or (echo := Echo.of(request, prior)) is None:
        return False
    # A block that the client appended after the whole reply is a prefill.
    has_prefill = bool(echo.added) and echo.added[-1][0] is request.last.assistant[-1]
    return not (has_prefill and not echo.dropped and echo.kept)
