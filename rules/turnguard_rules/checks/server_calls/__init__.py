"""Rules that a server call, which the API runs itself, can still finish."""

from turnguard_rules.checks.server_calls import (
    caller_source_missing,
    server_result_forged,
    server_result_missing,
    server_result_orphan,
    sibling_text,
)

RULES = (
    sibling_text.sibling_text,
    server_result_missing.server_result_missing,
    server_result_orphan.server_result_orphan,
    server_result_forged.server_result_forged,
    caller_source_missing.caller_source_missing,
)
