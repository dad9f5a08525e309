"""Rules about the request as a whole: its body, settings and cache markers."""

from turnguard_rules.checks.request import (
    body_unreadable,
    cache_control_limit,
    cache_control_misplaced,
    empty_content,
    lone_surrogate,
    question_dropped,
    sampling_invalid,
    secret_in_request,
    thinking_conflict,
    tool_loop,
)

RULES = (
    lone_surrogate.lone_surrogate,
    empty_content.empty_content,
    cache_control_limit.cache_control_limit,
    cache_control_misplaced.cache_control_misplaced,
    thinking_conflict.thinking_conflict,
    sampling_invalid.sampling_invalid,
    question_dropped.question_dropped,
    secret_in_request.secret_in_request,
    body_unreadable.body_unreadable,
    tool_loop.tool_loop,
)
