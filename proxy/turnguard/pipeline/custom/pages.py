"""The manual pages of the rules that this process knows."""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any, NamedTuple

from turnguard_rules import RULES, Severity
from turnguard_rules.checks.rule import Rule


class CustomPage(NamedTuple):
    """All that is known of a custom rule outside the workers."""

    id: str
    severity: Severity
    page: str

    @property
    def summary(self) -> str:
        return self.page.partition("\n")[0]


AnyRule = Rule | CustomPage

CUSTOM_PAGES: dict[str, CustomPage] = {}
"""Filled as rule files are loaded. It is only for showing rules, and never decides which run."""

KNOWN_RULES: Mapping[str, AnyRule] = ChainMap[str, Any](CUSTOM_PAGES, RULES)
