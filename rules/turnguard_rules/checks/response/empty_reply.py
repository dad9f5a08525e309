from collections.abc import Iterator

from turnguard_rules.checks.response.wording import REPORT_IT
from turnguard_rules.checks.rule import Needs, RuleContext, rule
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.shape import as_object
from turnguard_rules.model.usage import Tokens
from turnguard_rules.model.vocabulary import CUT_OFF, PAUSED, REFUSED, THINKING

# An empty reply costs a few tokens. With more than this, the model wrote something.
MAX_EMPTY_REPLY_TOKENS = 100

_ASK_AGAIN = "Leave the reply out of the history, and ask again in a new user message."


@rule("empty-reply", Severity.WARNING, Needs.REPLY, source=Source.MODEL)
def empty_reply(check: RuleContext) -> Iterator[Problem]:
    """The turn ended with no text and no call.

    ## Why it matters
    The request succeeded, and the user gets no answer. It happens most after tool results, above
    all when text stands beside them, and the same request usually gets the same empty reply. The
    finding gives the likely cause where the request shows one. If many output tokens were billed,
    the upstream lost the content. A refusal, or a limit that ran out during thinking, is a note,
    because the stop reason already says so.

    ## Bad
    ```json
    {"stop_reason": "end_turn", "content": []}
    ```

    ## Good
    ```json
    {"stop_reason": "end_turn", "content": [{"type": "text", "text": "Four."}]}
    ```

    ## Evidence
    - [Handling stop reasons](https://platform.claude.com/docs/en/build-with-claude/handling-stop-reasons)
    """
    reply, request, path = check.reply, check.request, ("response", "content")
    said = (b for b in reply.blocks if b.type not in THINKING)
    if not reply.delivery.is_reliable or any(b.type != "text" or b.text.strip() for b in said):
        return
    has_thought = any(block.type in THINKING for block in reply.blocks)
    tokens = Tokens.of(as_object(reply.message.get("usage"))).output_tokens
    if reply.stop_reason in REFUSED:
        hint = "Check stop_reason, tell the user, and rephrase or use another model."
        yield Problem(path, "The model refused, and gave no text.", hint, Severity.NOTE)
    elif reply.stop_reason in CUT_OFF and has_thought:
        message = f"The reply stopped with {reply.stop_reason} while thinking, before any answer."
        yield Problem(path, message, "Raise max_tokens, or ask for less thinking.", Severity.NOTE)
    elif reply.stop_reason != "end_turn" or _resumes_a_response(check):
        return
    elif not reply.blocks and tokens > MAX_EMPTY_REPLY_TOKENS:
        message = f"The reply is empty, though {tokens:,} output tokens were billed for it."
        yield Problem(path, message, f"Send the request again. {REPORT_IT}", source=Source.UPSTREAM)
    else:
        what = "a reply that holds only thinking" if has_thought else "an empty reply"
        cause, hint = _cause(request)
        yield Problem(path, f"The turn ended with {what}{cause}.", hint)


def _resumes_a_response(check: RuleContext) -> bool:
    """Whether the request resumes a paused response, which may already hold the whole answer."""
    is_resumed = check.request.resumption == "enabled" or check.prior.stop_reason in PAUSED
    return is_resumed and not check.request.last.user_messages


def _cause(request: Conversation) -> tuple[str, str]:
    last = request.last
    if last.results and any(block.type == "text" for block in last.non_results):
        return (
            ". The likely cause is the text beside the tool results, which teaches the model to "
            "wait for the user after a call",
            f"Send the results alone, and put that text inside a result. {_ASK_AGAIN}",
        )
    if not last.user_messages:
        return (
            ". The request ends on an assistant message, which the model took to be finished",
            "End the request on a user message.",
        )
    if as_object(request.fields.get("tool_choice")).get("type") == "none":
        return (
            ". The likely cause is tool_choice none, where the model wanted to call a tool",
            "Allow the tool, or tell the model to answer without it.",
        )
    if last.results and request.tools and not request.tools.entries:
        return (
            ". The likely cause is that the history has calls, and this request has no `tools`",
            "Keep sending `tools`, and ask for the final answer in a user message.",
        )
    if not last.results:
        return "", _ASK_AGAIN
    since = request.messages.having("text")
    has_spoken = any(i >= last.turn_start and request.messages.sides[i] == "a" for i in since)
    is_silent = not has_spoken and not request.is_thread
    silence = ", and no text was ever given in it" if is_silent else ""
    return f" after the tool results{silence}", _ASK_AGAIN
