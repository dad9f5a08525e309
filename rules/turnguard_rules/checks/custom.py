"""How a team writes a rule of its own. See docs/library.md."""

import inspect
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from turnguard_rules.model.finding import Problem, Severity

# An id must be valid in a header, a URL and `--rule ID=ACTION`.
_ID = re.compile(r"\w[\w.-]{0,39}/\w[\w.-]{0,59}", re.ASCII)

FindInBody = Callable[[dict[str, Any]], Iterable[Problem] | None]


@dataclass(frozen=True, slots=True)
class CustomRule:
    id: str
    severity: Severity
    find: FindInBody

    def __call__(self, body: dict[str, Any]) -> Iterable[Problem]:
        """Runs the function as it was written, as a unit test would."""
        return self.find(body) or ()


def custom_rule(id: str, severity: str = "warning") -> Callable[[FindInBody], CustomRule]:
    """Makes a rule of a function that takes a request's body and yields each `Problem` in it.

    `id` is `team/name`, and `severity` is error, warning or note. The docstring is the rule's page.
    """
    if not isinstance(id, str) or not _ID.fullmatch(id):
        raise ValueError("a rule's id is a team and a name, such as acme/model-allowlist")
    if severity not in list(Severity):
        raise ValueError(f"the severity of {id} must be error, warning or note")

    def decorate(find: FindInBody) -> CustomRule:
        if inspect.iscoroutinefunction(find) or inspect.isasyncgenfunction(find):
            raise TypeError(f"{id} must be a plain function, not an async one")
        try:
            inspect.signature(find).bind({})
        except TypeError:
            raise TypeError(f"{id} must take one argument, the request's body") from None
        return CustomRule(id, Severity(severity), find)

    return decorate
