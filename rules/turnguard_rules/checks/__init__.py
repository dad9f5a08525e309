"""Every rule, one to a file. A function's docstring is its manual page."""

from typing import Any

from turnguard_rules.checks import (
    assistant_content_changed,
    block_role_mismatch,
    body_unreadable,
    cache_control_limit,
    caller_source_missing,
    container_changed,
    container_expired,
    container_missing,
    container_without_tool,
    empty_content,
    open_call_budget,
    pending_tool_removed,
    resume_after_stop,
    secret_in_request,
    server_call_unresolved,
    server_result_forged,
    server_result_missing,
    server_result_orphan,
    server_tool_error,
    sibling_text,
    thinking_changed,
    thinking_prefix_changed,
    tool_name_duplicate,
    tool_reference_unknown,
    tool_result_content,
    tool_result_duplicate,
    tool_result_missing,
    tool_result_not_first,
    tool_result_orphan,
    tool_results_split,
    tool_use_id_duplicate,
    tool_use_malformed,
    tools_changed,
    toolset_name_mismatch,
)
from turnguard_rules.finding import Rule

# Findings of one severity come out in this order, so causes stand before their symptoms.
REQUEST_RULES = (
    block_role_mismatch.block_role_mismatch,
    tool_result_missing.tool_result_missing,
    tool_result_orphan.tool_result_orphan,
    tool_result_not_first.tool_result_not_first,
    tool_result_duplicate.tool_result_duplicate,
    tool_results_split.tool_results_split,
    tool_result_content.tool_result_content,
    tool_use_id_duplicate.tool_use_id_duplicate,
    tool_use_malformed.tool_use_malformed,
    toolset_name_mismatch.toolset_name_mismatch,
    sibling_text.sibling_text,
    server_result_missing.server_result_missing,
    server_result_orphan.server_result_orphan,
    server_result_forged.server_result_forged,
    caller_source_missing.caller_source_missing,
    tools_changed.tools_changed,
    pending_tool_removed.pending_tool_removed,
    tool_reference_unknown.tool_reference_unknown,
    tool_name_duplicate.tool_name_duplicate,
    container_missing.container_missing,
    container_changed.container_changed,
    container_expired.container_expired,
    container_without_tool.container_without_tool,
    thinking_changed.thinking_changed,
    thinking_prefix_changed.thinking_prefix_changed,
    assistant_content_changed.assistant_content_changed,
    resume_after_stop.resume_after_stop,
    empty_content.empty_content,
    cache_control_limit.cache_control_limit,
)
RESPONSE_RULES = (
    server_call_unresolved.server_call_unresolved,
    server_tool_error.server_tool_error,
    open_call_budget.open_call_budget,
)
# These need more than the conversation, so the caller runs them.
CALLER_RULES = (secret_in_request.secret_in_request, body_unreadable.body_unreadable)

RULES: dict[str, Rule[Any]] = {
    rule.id: rule for rule in (*REQUEST_RULES, *RESPONSE_RULES, *CALLER_RULES)
}
