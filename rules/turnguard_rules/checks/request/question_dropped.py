from collections.abc import Iterator

from turnguard_rules.checks.rule import RuleContext, Scope, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity
from turnguard_rules.model.message import STATEFUL, TURN_END
from turnguard_rules.model.tool_loop import latest_question
from turnguard_rules.model.turn import Turn


@rule("question-dropped", Severity.WARNING, scope=Scope.ANYWHERE)
def question_dropped(check: RuleContext) -> Iterator[Problem]:
    """A tool loop goes on, and the question that began it is gone.

    ## Why it matters
    A trim such as `history[-4:]` can keep every call beside its result, so the API accepts it.
    But the model now reads calls and results with no task, and starts over, guesses or stops.
    With the prior response, a trim that keeps only the chat's first question is caught too.
    A summary or a compaction block in the question's place is legal, and so is a thread.

    ## Bad
    ```json
    {"messages": [
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Good
    ```json
    {"messages": [
      {"role": "user", "content": "How many lamps are left?"},
      {"role": "assistant", "content": [
        {"type": "tool_use", "id": "toolu_1", "name": "stock", "input": {}}]},
      {"role": "user", "content": [
        {"type": "tool_result", "tool_use_id": "toolu_1", "content": "4"}]}]}
    ```

    ## Evidence
    - [Using the Messages API](https://platform.claude.com/docs/en/build-with-claude/working-with-messages)
    """
    request = check.request
    if request.is_thread or not request.last.results or request.compaction:
        return
    if _holds_no_question(request):
        what = "The history holds only tool calls and results: the user's question is not in it."
    elif _is_back_at_the_first(request, check.prior):
        what = "The question that began this tool loop was dropped, and only the first is left."
    else:
        return
    yield Problem(
        ("messages",),
        what,
        "When you trim, keep the user message that began the loop, and drop whole pairs of a "
        "call and its result after it.",
    )


def _holds_no_question(request: Conversation) -> bool:
    if request.messages.having(TURN_END):
        return False
    # A trim that leaves a result without its call belongs to tool-result-orphan.
    opens_on_a_call = any(request.rounds[0].pairs())
    return opens_on_a_call and all(
        len(r.results) == len(r.user) for r in request.rounds.having(STATEFUL)
    )


def _is_back_at_the_first(request: Conversation, prior: Turn) -> bool:
    if len(set(prior.questions)) < 2 or request.last.non_results:
        return False
    return latest_question(request.rounds, request.digest) == prior.questions[0]
