"""Looks up the rules' pages, and joins them into one Markdown reference."""

import re
from collections.abc import Sequence

from turnguard.base.errors import UserError
from turnguard.config.values import nearest
from turnguard.pipeline.custom.pages import CUSTOM_PAGES, KNOWN_RULES, AnyRule
from turnguard_rules import RULES, Safety
from turnguard_rules.checks import HEADINGS

_INTRODUCTION = """\
# Rules

<!-- Generated from the rules' docstrings by `make docs`. -->

| Severity | Meaning | In block mode | Shown |
|---|---|---|---|
| error | The API rejects it, or it changes what an open server call depends on | Blocks | Always |
| warning | Accepted or contested, but likely a bug | Blocks with `--strict` | Always |
| note | A difference that healthy clients also make | Never blocks | When the API rejects the request, and in `show` |

A rule is listed at the highest severity that it reports. [How a request is read](architecture.md#how-a-request-is-read)
gives the conventions that all rules share. A safe [fix](repairs.md) loses nothing and invents nothing.
"""  # noqa: E501
_TABLE_HEAD = "| Rule | Severity | Fix | Catches |\n|---|---|---|---|\n"


def require_rule(id: str) -> str:
    """Rejects an unknown rule id. A custom rule's id passes, as its file may not be loaded."""
    if id not in RULES and "/" not in id:
        raise UserError(no_such_rule(id))
    return id


def no_such_rule(id: str) -> str:
    advice = nearest(id, KNOWN_RULES)
    if "/" in id and not CUSTOM_PAGES:
        advice = "; name its file with --rule-file"
    return f"there is no rule {id}{advice}"


def headings() -> dict[str, Sequence[AnyRule]]:
    """Returns the rules under each heading, including the custom rules that have been loaded."""
    return {**HEADINGS, **({"Your own": list(CUSTOM_PAGES.values())} if CUSTOM_PAGES else {})}


def grades(rule: AnyRule) -> list[Safety]:
    """Returns the safety levels of the fixes that the rule's page lists."""
    page = rule.page
    return [safety for safety in Safety if f"\n- {safety.title()}: " in page]


def reference() -> str:
    parts = [_INTRODUCTION]
    for group, rules in headings().items():
        rows = (
            f"| [`{rule.id}`](#{rule.id.replace('/', '')}) | {rule.severity} | "
            f"{', '.join(grades(rule))} | {rule.summary} |\n"
            for rule in rules
        )
        parts.append(f"**{group}**\n\n{_TABLE_HEAD}{''.join(rows)}")
    for rule in KNOWN_RULES.values():
        page = re.sub(r"^## (.*)", r"**\1**\n", rule.page, flags=re.MULTILINE)
        parts.append(f"## {rule.id}\n\n{page}\n")
    return "\n".join(parts)
