"""The request headers that affect the rules."""

from collections.abc import Iterable
from typing import NamedTuple, Self


class ApiHeaders(NamedTuple):
    version: str = ""
    betas: str = ""
    from_claude_code: bool = False

    @classmethod
    def read(cls, headers: Iterable[tuple[str, str]]) -> Self:
        version, betas, agent = "", "", ""
        for name, value in headers:
            match name.lower():
                case "anthropic-version":
                    version = value
                case "anthropic-beta":
                    betas += f",{value}"
                case "user-agent":
                    agent = value
        return cls(version, betas, agent.startswith("claude-cli/"))
