"""Every rule, one to a file. A function's docstring is its manual page."""

from turnguard_rules.checks import (
    content,
    definitions,
    echo,
    pairing,
    request,
    response,
    server_calls,
    tools,
)

# Findings of equal severity are sorted in this order, so that causes precede their symptoms.
HEADINGS = {
    "Pairing": pairing.RULES,
    "Server calls": server_calls.RULES,
    "Messages and media": content.RULES,
    "Tools and containers": tools.RULES,
    "Definitions and schemas": definitions.RULES,
    "The echoed reply": echo.RULES,
    "The request": request.RULES,
    "The response": response.RULES,
}

RULES = {rule.id: rule for rules in HEADINGS.values() for rule in rules}
