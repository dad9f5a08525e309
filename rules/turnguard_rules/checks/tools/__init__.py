"""Rules that the tools and the container that a call needs are present and unchanged."""

from turnguard_rules.checks.tools import (
    container_changed,
    container_expired,
    container_missing,
    container_without_tool,
    pending_tool_removed,
    tool_name_duplicate,
    tool_reference_unknown,
    tools_changed,
)

RULES = (
    tools_changed.tools_changed,
    pending_tool_removed.pending_tool_removed,
    tool_reference_unknown.tool_reference_unknown,
    tool_name_duplicate.tool_name_duplicate,
    container_missing.container_missing,
    container_changed.container_changed,
    container_expired.container_expired,
    container_without_tool.container_without_tool,
)
