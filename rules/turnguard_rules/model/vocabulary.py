"""The API's block types, stop reasons and tool types, grouped by how the rules treat them.

A name that appears in no table here is never a violation.
"""

import re

TOOL_USE = "tool_use"
TOOL_RESULT = "tool_result"
MCP_CALL = "mcp_tool_use"

VALID_ID = re.compile(r"[a-zA-Z0-9_-]+")
SERVER_ID_PREFIXES = ("srvtoolu_", "mcptoolu_")
# This is the API's own limit. No tool can be defined with a name this long.
MAX_CALL_NAME_LENGTH = 200

SERVER_CALLS = frozenset({"server_tool_use", MCP_CALL})
SERVER_RESULTS = frozenset(
    {
        "advisor_tool_result",
        "bash_code_execution_tool_result",
        "code_execution_tool_result",
        "mcp_tool_result",
        "text_editor_code_execution_tool_result",
        "tool_search_tool_result",
        "web_fetch_tool_result",
        "web_search_tool_result",
    }
)
THINKING = frozenset({"thinking", "redacted_thinking"})
MEDIA = ("image", "document")
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
PDF = "application/pdf"
# The blocks that a user can write. In a user turn, any of these ends the assistant's turn.
USER_CONTENT = frozenset({"text", "image", "document", "search_result", "container_upload"})
NON_TEXT_RESULT_CONTENT = frozenset(
    {"image", "document", "search_result", "tool_reference", "browser_state"}
)
# Blocks that mark a point in the conversation and need no answer.
MARKS = frozenset(
    {
        "compaction",
        "connector_text",
        "fallback",
        "mcp_tool_listing",
        "tool_addition",
        "tool_removal",
    }
)
BLOCK_TYPES = frozenset({TOOL_USE, TOOL_RESULT}).union(
    SERVER_CALLS, SERVER_RESULTS, THINKING, USER_CONTENT, NON_TEXT_RESULT_CONTENT, MARKS
)

FINISHED = frozenset({"end_turn", "stop_sequence"})
REFUSED = frozenset({"refusal"})
CUT_OFF = frozenset({"max_tokens", "model_context_window_exceeded"})
PAUSED = frozenset({"pause_turn", "compaction"})
# Betas decide whether these can be continued, so no rule judges what follows them.
INTERRUPTED = frozenset({"server_timeout", "schema_enforcement_failed"})
STOP_REASONS = frozenset({TOOL_USE}).union(FINISHED, REFUSED, CUT_OFF, PAUSED, INTERRUPTED)

ROLES = frozenset({"user", "assistant", "system"})
# The betas, without their dates, that are known to add no role beyond ROLES.
KNOWN_BETAS = frozenset(
    """
    advanced-tool-use advisor-tool cache-diagnosis claude-code code-execution compact computer-use
    context-1m context-management dev-full-thinking effort extended-cache-ttl fallback-credit
    fast-mode files-api fine-grained-tool-streaming inline-tools interleaved-thinking mcp-client
    message-batches message-threads mid-conversation-output-config mid-conversation-system
    mid-conversation-system-clear-at mid-conversation-tool-changes model-context-window-exceeded
    oauth output-128k output-300k pdfs prompt-caching resumption server-side-fallback skills
    structured-outputs task-budgets thinking-binding-controls thinking-display-titles
    thinking-display-updates thinking-resumption thinking-token-count token-counting
    token-efficient-tools web-fetch web-search
    """.split()  # noqa: SIM905
)

DIRECT_CALLER = "direct"
# This starts both a caller's type and a tool's type. The dates after it need not agree.
CODE_PREFIX = "code_execution_"
CODE_CALLS = frozenset({"code_execution", "bash_code_execution", "text_editor_code_execution"})

# Maps a server call's name to the prefix of the `type` of the tool that runs it.
PROVIDERS = {
    "advisor": "advisor_",
    "web_search": "web_search_",
    "web_fetch": "web_fetch_",
    "tool_search_tool_regex": "tool_search_tool_",
    "tool_search_tool_bm25": "tool_search_tool_",
    **dict.fromkeys(CODE_CALLS, CODE_PREFIX),
}
WEB_PREFIXES = ("web_search_", "web_fetch_")
# From this version on, web tools filter their results in code, which needs a container.
WEB_RUNS_CODE_SINCE = "20260209"
MCP_TOOLSET = "mcp_toolset"
WAIT_PREFIX = "wait_"
CLIENT_TOOL_PREFIXES = ("bash_", "browser_", "computer_", "memory_", "text_editor_", WAIT_PREFIX)
KNOWN_TOOL_PREFIXES = (*PROVIDERS.values(), *CLIENT_TOOL_PREFIXES, MCP_TOOLSET)
