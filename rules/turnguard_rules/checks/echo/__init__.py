"""Rules that compare the request's copy of a response with what the API sent."""

from turnguard_rules.checks.echo import (
    assistant_content_changed,
    resume_after_stop,
    thinking_changed,
    thinking_prefix_changed,
    tool_input_changed,
)

RULES = (
    thinking_changed.thinking_changed,
    thinking_prefix_changed.thinking_prefix_changed,
    tool_input_changed.tool_input_changed,
    assistant_content_changed.assistant_content_changed,
    resume_after_stop.resume_after_stop,
)
