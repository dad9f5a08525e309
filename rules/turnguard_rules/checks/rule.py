"""Defines a rule: a function from a `RuleContext` to the problems that it finds."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, Flag, auto
from functools import wraps
from typing import TypeVar

from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.finding import Problem, Severity, Source
from turnguard_rules.model.paths import Path
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Json
from turnguard_rules.model.turn import Turn
from turnguard_rules.policy import Policy
from turnguard_rules.turns.reply import Reply
from turnguard_rules.wire.body import Unreadable

T = TypeVar("T")

Scan = Callable[[Json], Iterable[tuple[Path, str]]]
"""Yields the path and the kind of each secret in a value."""


class Needs(Flag):
    """The inputs that a rule needs. If one is unavailable, the rule is skipped."""

    BODY = auto()
    HISTORY = auto()
    """The turn that the request answers, which is unavailable on an unknown thread."""
    TOOLS = auto()
    """The fields other than `messages`, which a saved chat does not have."""
    PRIOR = auto()
    SCAN = auto()
    REPLY = auto()
    WIRE = auto()
    """The response's own bytes, which an export no longer has."""
    UNREADABLE = auto()


class Scope(Enum):
    """How a rule is called.

    Most scopes drop warnings and notes about old turns, which would repeat forever.
    """

    ROUND = auto()
    """The rule is called for each round.

    A round with no error is skipped when it is sent again, so an error may depend only on the
    round's own messages, on the server calls and interim results before it, and on
    `Conversation.round_cache_key`. An old round that fits `model/routine.py` is always skipped.
    """
    REQUEST = auto()
    """The rule is called once."""
    ANYWHERE = auto()
    """The rule is called once, and its warnings and notes about old turns are kept."""


@dataclass(slots=True)
class RuleContext:
    request: Conversation
    round: Round
    """The round to check. For a rule that is called once, this is the last round."""
    prior: Turn
    """The response that the request answers, or NO_TURN if that is unknown."""
    policy: Policy
    given_scan: Scan | None = None
    given_reply: Reply | None = None
    given_unreadable: Unreadable | None = None

    def at(self, round: Round) -> "RuleContext":
        given = self.given_scan, self.given_reply, self.given_unreadable
        return RuleContext(self.request, round, self.prior, self.policy, *given)

    @property
    def scan(self) -> Scan:
        return _needed(self.given_scan)

    @property
    def reply(self) -> Reply:
        return _needed(self.given_reply)

    @property
    def unreadable(self) -> Unreadable:
        return _needed(self.given_unreadable)


def _needed(value: T | None) -> T:
    if value is None:
        raise LookupError("a rule read something that it does not declare in `needs`")
    return value


Find = Callable[[RuleContext], Iterator[Problem]]


@dataclass(frozen=True, slots=True)
class Rule:
    id: str
    severity: Severity
    """The highest severity that the rule reports."""
    needs: Needs
    scope: Scope
    find: Find
    source: Source = Source.CLIENT
    claude_only: bool = False
    """Applies `Problem.claude_only` to all of the rule's problems."""

    @property
    def page(self) -> str:
        """The rule's manual page, in Markdown."""
        return inspect.getdoc(self.find) or ""

    @property
    def summary(self) -> str:
        return self.page.partition("\n")[0]

    def example(self, heading: str) -> str:
        """Returns the JSON text under a heading of the rule's page, such as Bad or Good."""
        section = self.page.partition(f"## {heading}\n")[2]
        return section.partition("```json\n")[2].partition("```")[0]


def rule(
    id: str,
    severity: Severity,
    needs: Needs = Needs.BODY,
    scope: Scope = Scope.REQUEST,
    source: Source = Source.CLIENT,
    claude_only: bool = False,
) -> Callable[[Find], Rule]:
    return lambda find: Rule(id, severity, needs, scope, find, source, claude_only)


def skip_if_passed(find: Find) -> Find:
    """Skips a rule that reads only `tools` and the output format, if those have passed before.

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
