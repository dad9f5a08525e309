"""An agent resends the same definitions on every turn, so sound ones are judged once."""

from collections.abc import Iterator
from functools import wraps

from turnguard_rules.checks.rule import Find, RuleContext
from turnguard_rules.model.finding import Problem


def once_if_sound(find: Find) -> Find:
    """For a rule that reads only `tools` and the output format.

    Only the absence of problems is cached, so every finding comes from its own request.
    """

    @wraps(find)
    def find_once(check: RuleContext) -> Iterator[Problem]:
        cache, key = check.request.messages.cache, check.request.definitions_key
        if cache.get((find, key)):
            return
        for problem in find(check):
            key = None
            yield problem
        if key:
            cache.put((find, key), True)

    return find_once
