"""Rules about faults in a response with status 200."""

from turnguard_rules.checks.response import (
    call_id_repeated,
    call_missing,
    empty_reply,
    open_call_budget,
    response_incomplete,
    response_malformed,
    server_call_unresolved,
    server_tool_error,
    stop_reason_mismatch,
    stream_malformed,
    thinking_unsigned,
    thread_forgotten,
    tool_input_invalid,
    tool_not_offered,
)

RULES = (
    stream_malformed.stream_malformed,
    response_incomplete.response_incomplete,
    response_malformed.response_malformed,
    tool_input_invalid.tool_input_invalid,
    thinking_unsigned.thinking_unsigned,
    call_id_repeated.call_id_repeated,
    stop_reason_mismatch.stop_reason_mismatch,
    thread_forgotten.thread_forgotten,
    tool_not_offered.tool_not_offered,
    call_missing.call_missing,
    empty_reply.empty_reply,
    server_call_unresolved.server_call_unresolved,
    server_tool_error.server_tool_error,
    open_call_budget.open_call_budget,
)
