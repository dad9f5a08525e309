"""Links a request, checks it and summarizes its response, for the proxy, CLI and library alike.

The caller does the I/O between the steps. `Session` shows how, with turns kept in memory.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from turnguard_rules.checks import RULES
from turnguard_rules.checks.rule import Needs, Rule, RuleContext, Scan
from turnguard_rules.engine import Engine, Fault, RunResult, by_severity
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.delivery import INTACT, Delivery
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.passed_rounds import PassedRounds
from turnguard_rules.model.shape import Object
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.model.turn import NO_TURN, Turn
from turnguard_rules.policy import Policy
from turnguard_rules.turns.blame import blame_upstream, faulty_blocks
from turnguard_rules.turns.link import (
    Candidate,
    Context,
    Link,
    LinkKind,
    LinkQuery,
    anchors_of,
    context_of,
    link,
)
from turnguard_rules.turns.memory_index import MemoryIndex
from turnguard_rules.turns.reply import Reply
from turnguard_rules.wire.body import Unreadable

UNREAD = Link(LinkKind.NONE, "the body was not read")


class Request(NamedTuple):
    body: SplitBody | Object | Unreadable
    credential: str = ""
    """A digest of the credential that identifies the caller."""
    time: float | None = None
    messages_only: bool = False
    """True if the fields other than `messages` are unknown, rather than absent."""
    scan: Scan | None = None
    model: str = ""
    """The model, if the URL names it instead of the body."""
    headers: ApiHeaders | None = None

    @property
    def whole(self) -> Object:
        """The body as plain JSON."""
        if isinstance(self.body, SplitBody):
            return self.body.whole
        return self.body.sanitized if isinstance(self.body, Unreadable) else self.body


class Checked(NamedTuple):
    """The result of checking a request."""

    conversation: Conversation
    credential: str
    link: Link
    findings: list[Finding]
    """Sorted with the most severe first."""
    faults: list[Fault]


class Answered(NamedTuple):
    """The result of checking a response, with the turn to store for it."""

    reply: Reply
    findings: list[Finding]
    faults: list[Fault]
    candidate: Candidate
    anchors: Mapping[str, Context]
    """The keys to save the candidate under."""


class Checker:
    """Runs the rules. It is thread-safe, and its cache never changes a finding."""

    def __init__(
        self,
        policy: Policy | None = None,
        digest: Digest | None = None,
        rules: Iterable[Rule] = RULES.values(),
        cache: Cache | None = None,
    ) -> None:
        self.cache = cache or Cache()
        self.policy = policy or Policy()
        self.digest = digest or Digest()
        running = [rule for rule in rules if self.policy.runs(rule.id)]
        self._response_engine = Engine([rule for rule in running if Needs.REPLY in rule.needs])
        self._request_rules = [rule for rule in running if Needs.REPLY not in rule.needs]
        self._engines: dict[tuple[bool, ...], Engine] = {}

    def split(self, request: Request) -> SplitBody:
        if isinstance(request.body, SplitBody):
            return request.body
        return SplitBody.of_value(request.whole, self.cache)

    def link_query(self, request: Request) -> LinkQuery:
        return LinkQuery(self.split(request), request.credential, self.digest)

    def check(self, request: Request, found: Link) -> Checked:
        if isinstance(request.body, Unreadable) and not request.body.sanitized:
            found = UNREAD
        checked = self._check_against(found.exact_turn, request, found)
        if found.candidate is None:
            return checked
        if checked.findings and not found.foreign:
            blamed = blame_upstream(checked.findings, checked.conversation, found.candidate.turn)
            checked = checked._replace(findings=by_severity(blamed))
        if found.kind is not LinkKind.PROBABLE or not found.candidate.turn.is_reliable:
            return checked
        guessed = self._check_against(found.candidate.turn, request._replace(scan=None), found)
        certain = {(finding.rule, finding.path) for finding in checked.findings}
        extra = [_tentative(f, found) for f in guessed.findings if (f.rule, f.path) not in certain]
        findings = by_severity(checked.findings + extra)
        return checked._replace(findings=findings, faults=checked.faults + guessed.faults)

    def answer(
        self,
        checked: Checked,
        message: Object,
        delivery: Delivery = INTACT,
        exchange: str = "",
        conversation: str = "",
    ) -> Answered:
        """Checks a response, which may be partial. The turn is stored under the two given ids."""
        request, found, prior = checked.conversation, checked.link, checked.link.exact_turn
        if (
            request.is_thread
            and found.foreign
            and found.candidate
            and found.candidate.turn.is_reliable
        ):
            # The API accepted another credential on this thread, so the key has been rotated.
            prior = found.candidate.turn
            request = Conversation(
                request.messages, prior, self.digest, request.now, model=request.model
            )
        reply = Reply(request, prior, message, delivery, faulty_blocks(checked.findings, request))
        seen = RuleContext(request, request.last, prior or NO_TURN, self.policy, given_reply=reply)
        run = self._response_engine.review(seen)
        context = context_of(reply, checked.credential, found)
        candidate = Candidate(reply.turn, context, exchange, conversation or exchange)
        return Answered(reply, run.findings, run.faults, candidate, anchors_of(reply, context))

    def _check_against(self, prior: Turn | None, request: Request, found: Link) -> Checked:
        sent = Conversation(
            self.split(request),
            prior,
            self.digest,
            request.time,
            request.messages_only,
            request.model,
            request.headers,
        )
        unreadable = request.body if isinstance(request.body, Unreadable) else None
        context = RuleContext(
            sent, sent.last, prior or NO_TURN, self.policy, request.scan, None, unreadable
        )
        result = self._review(self._engine_for(context), context)
        return Checked(sent, request.credential, found, result.findings, result.faults)

    def _review(self, engine: Engine, context: RuleContext) -> RunResult:
        """Runs the rules, skipping the rounds that had no error when they were sent before."""
        request, rounds = context.request, context.request.rounds
        if request.is_thread:
            return engine.review(context, list(rounds))
        passed = PassedRounds(rounds, repr((engine.key, request.round_cache_key)).encode())
        result = engine.review(context, passed.to_check)
        passed.remember(result.uncacheable_rounds)
        return result

    def _engine_for(self, context: RuleContext) -> Engine:
        known = _available_inputs(context)
        if known not in self._engines:
            given = reduce(or_, compress(_INPUTS, known))
            self._engines[known] = Engine([r for r in self._request_rules if r.needs in given])
        return self._engines[known]


_INPUTS = (Needs.UNREADABLE, Needs.BODY, Needs.HISTORY, Needs.TOOLS, Needs.PRIOR, Needs.SCAN)


def _available_inputs(context: RuleContext) -> tuple[bool, ...]:
    """Returns whether each of _INPUTS is available. Combining flags would be slower."""
    request, unreadable = context.request, context.given_unreadable
    if unreadable and not unreadable.sanitized:
        return (True,)
    history = not request.thread_unknown
    tools, prior = history and not request.messages_only, context.prior is not NO_TURN
    return unreadable is not None, True, history, tools, prior, context.given_scan is not None


def _tentative(finding: Finding, found: Link) -> Finding:
    severity = Severity.WARNING if finding.severity is Severity.ERROR else finding.severity
    message = f"{finding.message} (Not certain, because {found.reason}.)"
    return replace(finding, severity=severity, message=message, tentative=True, fix=None)


class Session:
    """A checker with an in-memory index of turns, for requests that arrive one at a time."""

    def __init__(self, checker: Checker | None = None, index: MemoryIndex | None = None) -> None:
        self.checker = checker or Checker()
        self.index = index or MemoryIndex()

    def check(self, request: Request) -> Checked:
        """The request's body must not be changed afterwards."""
        if isinstance(request.body, dict):
            request = request._replace(body=self.checker.split(request))
        return self.checker.check(
            request, link(self.checker.link_query(request), self.index.lookup)
        )

    def answer(
        self, checked: Checked, message: Object, delivery: Delivery = INTACT, exchange: str = ""
    ) -> Answered:
        conversation = checked.link.conversation or exchange
        answered = self.checker.answer(checked, message, delivery, exchange, conversation)
        self.index.save(answered.candidate, answered.anchors)
        return answered
