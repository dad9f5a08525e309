"""Reads a Claude Code session as `claude --resume` does. The format is undocumented."""

from turnguard.files.formats.claude_code.reader import ClaudeCodeSession

__all__ = ["ClaudeCodeSession"]
