"""Rules that the tools and the output format are definitions that the API accepts."""

from turnguard_rules.checks.definitions import (
    strict_schema_limit,
    strict_schema_unsupported,
    tool_choice_unknown,
    tool_name_invalid,
    tool_schema_invalid,
)

RULES = (
    tool_name_invalid.tool_name_invalid,
    tool_schema_invalid.tool_schema_invalid,
    strict_schema_unsupported.strict_schema_unsupported,
    strict_schema_limit.strict_schema_limit,
    tool_choice_unknown.tool_choice_unknown,
)
