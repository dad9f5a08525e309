"""Rules that each client call has exactly one result, in the right position."""

from turnguard_rules.checks.pairing import (
    block_role_mismatch,
    tool_result_content,
    tool_result_duplicate,
    tool_result_missing,
    tool_result_not_first,
    tool_result_orphan,
    tool_results_split,
    tool_use_id_duplicate,
    tool_use_malformed,
    toolset_name_mismatch,
)

RULES = (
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
)
