"""Calls and their results, thinking, and the shape of a history."""

from turnguard_rules.rejections import refutations, suspects
from turnguard_rules.rejections.suspects import fields, of_type
from turnguard_rules.rejections.wordings.wording import RESENT, SAID, Wording

_UNANSWERED = (
    "call-replayed tool-result-not-first tool-result-missing tool-results-split block-role-mismatch"
)

PAIRING = (
    Wording(
        r"without tool_result blocks immediately after: srvtoolu_",
        "{it} is a server tool's, and was sent back as a `tool_use` block.",
        "Send the reply back as it came: a `server_tool_use` block, with its result in the same "
        "assistant message, and no `tool_result` from the user.",
        rules=_UNANSWERED,
    ),
    Wording(
        r"without tool_result blocks|expected toolResult blocks|did not find \d+ tool_result",
        "The API finds no result at the start of the message after a call, at {it}.",
        "Open the next user message with a `tool_result` for each call. If it is there, move any "
        "text that follows the call to before it.",
        rules=_UNANSWERED,
        refutation=refutations.has_the_result,
    ),
    Wording(
        r"unexpected tool_use_id found in tool_result|previous message does not contain any",
        "{it} answers no call of the message before it.",
        "Keep each call with its result when you trim or reorder the history.",
        rules="server-result-forged tool-result-orphan block-role-mismatch",
        refutation=refutations.has_the_call,
    ),
    Wording(
        r"unexpected tool_use_id found in",
        "{it} has no server call before it in the same turn.",
        "Send the assistant's content back whole, with each server call before its result.",
        rules="server-result-orphan",
    ),
    Wording(
        r"single result|multiple tool_result|number of toolResult blocks",
        "A call has more than one result, at {it}.",
        "Send one `tool_result` for each call.",
        rules="tool-result-duplicate tool-result-orphan",
        refutation=refutations.has_single_results,
    ),
    Wording(
        r"tool_use ids must be unique|duplicate ids",
        "{it} has the id of another call.",
        "Do not append a reply twice, and give each call an id of its own.",
        rules="tool-use-id-duplicate",
        refutation=refutations.has_distinct_calls,
    ),
    Wording(
        r"without a corresponding \w+ block|only tool_result blocks are allowed",
        "The turn was ended while a server call was open, at {it}.",
        "Send the assistant's content back whole, and answer it with `tool_result` blocks alone.",
        rules="sibling-text server-result-missing assistant-content-changed",
    ),
    Wording(
        r"blocks (?:can|may) only (?:be|appear) in|not (?:permitted|allowed) (?:with)?in assistant",
        f"{{it}} holds a block that belongs to the other role. {SAID}",
        "Put calls and thinking in assistant messages, and results and images in user messages.",
        rules="block-role-mismatch",
    ),
    Wording(
        r"is_error.{0,20}true|content.{0,40}is_error",
        "{it} is marked as an error, and so must hold text and nothing else.",
        "Say what went wrong in a text block.",
        rules="tool-result-content",
    ),
    Wording(
        r"toolset_name must",
        "{it} does not carry the `toolset_name` of its call.",
        "Copy `toolset_name` from the call.",
        rules="toolset-name-mismatch",
    ),
    Wording(
        r"source tool \S+ not found",
        "{it} belongs to code whose own call is not in the history.",
        "Send the assistant's content back whole, with its `server_tool_use` blocks.",
        rules="caller-source-missing assistant-content-changed",
    ),
    Wording(
        r"but no \S+ tool was provided",
        "{it} is still open, and its tool is no longer in `tools`.",
        "Keep `tools` the same until the turn ends.",
        rules="pending-tool-removed tools-changed",
    ),
    Wording(
        r"container(?:_id)? is required",
        "Code is waiting for a result, and the request names no container.",
        "Send the previous response's `container.id` as `container`.",
        fields("container"),
        "container-missing",
    ),
    Wording(
        r"container.{0,60}(?:expired|not found)|container_expired",
        "The container that the request names is gone.",
        "Leave `container` out and start the turn again.",
        fields("container"),
        "container-expired container-changed",
    ),
    Wording(
        r"container.{0,40}only be provided",
        "The request names a container, and has no tool that runs code.",
        "Leave `container` out, or add the code execution tool.",
        fields("container"),
        "container-without-tool",
    ),
)

THINKING = (
    Wording(
        r"bound to a different conversation",
        "{it} was written after another system prompt, tool list or history than is sent now.",
        "Only append to a conversation, or drop its thinking when you change what is before.",
        of_type("thinking", "redacted_thinking"),
        "thinking-prefix-changed",
    ),
    Wording(
        r"invalid (?:signature|data) in \w*thinking",
        "The signature of {it} does not verify. That follows an edit to the block or to what is "
        "before it, or a move to another provider or account.",
        "Send thinking, and all that came before it, back unchanged. After an edit, or a switch "
        "of providers, drop the thinking that follows.",
        of_type("thinking", "redacted_thinking"),
        "thinking-changed",
        refutation=refutations.has_no_thinking,
        is_about_opaque_data=True,
    ),
    Wording(
        r"thinking blocks.{0,40}cannot be modified|thinking block must contain",
        "The thinking of the turn is not as the API sent it, at {it}.",
        "Send the assistant's content back whole and in order, with its empty thinking blocks.",
        rules="thinking-changed assistant-content-changed",
    ),
    Wording(
        r"expected thinking or redacted_thinking|must (?:start with a|be) thinking",
        "Thinking is on, but the assistant's turn opens with no thinking block, at {it}.",
        "Send the thinking blocks back with their calls, or turn thinking on only between turns.",
        rules="thinking-changed assistant-content-changed",
        refutation=refutations.opens_with_thinking,
    ),
    Wording(
        r"when thinking is disabled.{0,80}cannot contain",
        "The assistant's unfinished turn holds thinking, and this request has `thinking` off.",
        "Keep `thinking` the same until the turn ends, or drop the turn's thinking blocks.",
        fields("thinking"),
        overrides_path=True,
    ),
    Wording(
        r"requires thinking to be",
        "{it} works only with thinking, which is off.",
        "Turn `thinking` on, or remove this edit.",
    ),
    Wording(
        r"tool_choice forces|forced tool|type tool and any are not",
        "{it} forces a call, which {model} does not allow here.",
        'Set `tool_choice` to "auto" and ask for the tool in the prompt, or turn thinking off.',
        fields("tool_choice"),
        "thinking-conflict",
    ),
    Wording(
        r"must be greater than thinking\.budget_tokens",
        "{it} leaves no room for an answer within `max_tokens`.",
        "Raise `max_tokens` above the budget, or lower the budget.",
        fields("thinking.budget_tokens"),
        "thinking-conflict",
    ),
    Wording(
        r"\b(temperature|top_p|top_k)\b.{0,60}when thinking",
        "{it} cannot be used with thinking.",
        "Leave `{0}` out while thinking is on.",
        rules="thinking-conflict",
    ),
    Wording(
        r"thinking\.type\.\w+ is not supported|thinking is not supported|not support \w* ?thinking",
        f"{{model}} does not take {{it}}. {SAID}",
        'Newer models take "adaptive", with `output_config.effort`. Older ones take "enabled", '
        "with `budget_tokens`, and the oldest take no `thinking`.",
        fields("thinking.type"),
    ),
)

MESSAGES = (
    Wording(
        r"not valid JSON|surrogate|invalid JSON|request_body_encoding|unsupported_charset",
        f"The API could not read the body. {SAID}",
        "Send one JSON object in UTF-8, and cut text only at whole characters.",
        rules="lone-surrogate body-unreadable",
    ),
    Wording(
        r"prefill|must end with a user message|pre-fill",
        "The conversation ends on an assistant message, which {model} does not continue here.",
        "End on a user message. To fix the reply's form, use `output_config.format`.",
        suspects.last_message,
        "resume-after-stop",
    ),
    Wording(
        r"final block in an assistant message",
        "{it} ends its message, as in a reply that was cut off while thinking.",
        f"Leave that reply out, or drop the block. {RESENT}",
        suspects.closing_thinking,
        "prefill-malformed",
    ),
    Wording(
        r"trailing whitespace",
        "The request ends on {it}, which stops in whitespace.",
        "Trim the last assistant message, or end on a user message.",
        suspects.last_block,
        "prefill-malformed",
    ),
    Wording(
        r"text content blocks must|for empty text blocks|text field.{0,80}is blank",
        "{it} is empty, or only whitespace.",
        f"Leave the block out. {RESENT}",
        suspects.blank_text,
        "empty-content",
        refutation=refutations.has_no_blank_text,
    ),
    Wording(
        r"must have non-empty content|content can(?:no)?t be empty|at least one message",
        "{it} has no content.",
        f"Leave it out, or give it text. {RESENT}",
        suspects.empty_messages,
        "empty-content",
    ),
    Wording(
        r"role system must|for the initial system prompt",
        f"{{it}} stands where a system message may not. {SAID}",
        "Put it straight after a user message and before the reply, or move its text to `system`.",
        suspects.unknown_roles,
        "system-message-misplaced",
    ),
    Wording(
        r"unexpected role|role system is not supported|role must be|role: unknown variant",
        f"The role is not one that {{model}} or this upstream takes, at {{it}}. {SAID}",
        "Put the system prompt in `system`, and results in `tool_result` blocks of a user message.",
        suspects.unknown_roles,
        "system-message-misplaced foreign-shape",
    ),
    Wording(
        r"roles must alternate|first message must use",
        "This upstream wants turns that alternate from a user message on, unlike {it}.",
        "Merge neighbours of one role, and open with a user message.",
    ),
    Wording(
        r"maximum of (\d+) blocks with cache_control",
        "The request has more than {0} cache markers. The last is on {it}.",
        "Remove the markers of earlier turns when you add one.",
        suspects.marked,
        "cache-control-limit",
        refutation=refutations.has_few_markers,
    ),
    Wording(
        r"must not come after a ttl",
        "{it} outlives a marker before it, in the order tools, system, messages.",
        "Give every marker the same `ttl`, or put the longer ones first.",
        suspects.marked,
        "cache-control-misplaced",
        refutation=refutations.has_one_lifetime,
    ),
    Wording(
        r"invalid encrypted_\w+|compaction_(?:signature|content|tool_changes)_",
        "The API cannot decrypt {it}. That follows an edit, or a move to another provider or "
        "account.",
        "Send the block back unchanged, or leave it out with its call.",
        of_type("compaction", "web_search_tool_result"),
        "assistant-content-changed",
        is_about_opaque_data=True,
    ),
    Wording(
        r"advisor tool result.{0,40}could not be processed",
        "The API can no longer read {it}. That follows an edit, a long pause, or a move to "
        "another provider or account.",
        f"Leave it out with its call. {RESENT}",
        of_type("advisor_tool_result"),
        is_about_opaque_data=True,
    ),
    Wording(
        r"^compaction_\w+$",
        f"The history cannot be compacted, or resumed, as it is. {SAID}",
        "Send only the newest `compaction` block, first, and compact only between turns.",
        of_type("compaction"),
    ),
    Wording(
        r"\bcitations? (?:must|cannot|are|is|enabled)|(?:document|search result|citation) index",
        f"Citations cannot be used as they are on {{it}}. {SAID}",
        "Turn citations on for all documents or none, never with an output format, and drop "
        "those whose source has left the history.",
        suspects.cited,
    ),
    Wording(
        r"diagnostics\.previous_message_id",
        "{it} is not the id of one of the API's responses. A gateway may give ids of its own.",
        "Send null there, unless the previous response's id starts with `msg_`.",
        fields("diagnostics.previous_message_id"),
    ),
    Wording(
        r"^thread_\w+$|(?<!diagnostics\.)previous_message_id",
        f"The thread cannot be continued with this request. {SAID}",
        "Continue from its newest response with the same settings, or send the whole history with "
        '`thread: {{"type": "create"}}`.',
        fields("thread"),
    ),
    Wording(
        r"^resumption_\w+$",
        f"The paused response cannot be resumed with this request. {SAID}",
        "Send its token, its blocks and the request's settings unchanged, or start a new turn.",
        fields("resumption"),
    ),
    Wording(
        r"content filtering policy",
        "The API's content filter stopped the reply.",
        "Change the task. One known trigger is a long known text, such as a licence, in full.",
    ),
)
