from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.finding import Problem, Severity, Source


@rule("call-id-repeated", Severity.WARNING, Needs.REPLY, source=Source.UPSTREAM)
def call_id_repeated(check: RuleContext) -> Iterator[Problem]:
    """The response gives a call an id that another call already has.

    ## Why it matters
    Results are paired by id. A gateway that sends a call twice makes the tool run twice, and the
    API refuses the echo. One that numbers its calls afresh in each reply, or replays a cached
    reply, makes clients that keep calls by id confuse them.

    ## Bad
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}},
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "desk"}}]}
    ```

    ## Good
    ```json
    {"stop_reason": "tool_use", "content": [
      {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {"item": "lamp"}}]}
    ```

    ## Evidence
    - [Handle tool calls](https://platform.claude.com/docs/en/agents-and-tools/tool-use/handle-tool-calls)
    """
    reply, request = check.reply, check.request
    calls = [block for block in reply.final_blocks if block.is_call and block.id]
    ids, seen = {call.id for call in calls}, set()
    # A resumed response may repeat the block that was cut.
    before = request.last.start if reply.resumed else len(request.messages)
    is_reused = bool(ids) and request.messages.mentions_any(ids, before)
    for call in calls:
        if call.id in seen:
            what = "this response. The SDKs keep both, and the API refuses them as an echo"
        elif is_reused and request.messages.mentioning(call.id):
            what = "an earlier turn, so clients that keep calls by id will confuse the two"
        else:
            seen.add(call.id)
            continue
        yield Problem(
            reply.path_of(call),
            f"The call to {call.label} repeats the id of a call in {what}.",
            f"{REPORT_IT} Until it is mended, give the call and its result a new id, or drop a "
            "mere copy.",
            subject="id",
        )
