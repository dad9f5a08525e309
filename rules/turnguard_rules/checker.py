"""Link, check and remember: the one operation behind the proxy, `check` and the library.

The caller does the I/O between the steps. `Session` shows how, with turns kept in memory.
"""

from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import or_
from typing import NamedTuple

from turnguard_rules.checks import RULES
from turnguard_rules.checks.rule import Needs, Rule, RuleContext, Scan
from turnguard_rules.engine import Engine, Fault, by_severity
from turnguard_rules.model.conversation import Conversation
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.rounds import Round
from turnguard_rules.model.shape import Object
from turnguard_rules.model.turn import NO_TURN, Turn
from turnguard_rules.policy import Policy
from turnguard_rules.turns.link import (
    Candidate,
    Context,
    Link,
    LinkKind,
    Trail,
    anchors_of,
    context_of,
    link,
)
from turnguard_rules.turns.memory_index import MemoryIndex
from turnguard_rules.turns.reply import Reply
from turnguard_rules.wire.body import Unreadable

UNREAD = Link(LinkKind.NONE, "the body was not read")


class Request(NamedTuple):
    body: Object | Unreadable
    credential: str = ""
    """A digest of whatever tells one caller from another."""
    time: float | None = None
    messages_only: bool = False
    """The other fields are unknown, not absent."""
    scan: Scan | None = None
    model: str = ""
    """Given where the body does not name it."""
    headers: ApiHeaders | None = None

    @property
    def fields(self) -> Object:
        return self.body.mended if isinstance(self.body, Unreadable) else self.body


class Checked(NamedTuple):
    conversation: Conversation
    credential: str
    link: Link
    findings: list[Finding]
    """The most severe first."""
    faults: list[Fault]
    suspects: Set[Round]
    """The rounds that a request which sends them again must check again."""


class Answered(NamedTuple):
    reply: Reply
    findings: list[Finding]
    faults: list[Fault]
    candidate: Candidate
    anchors: Mapping[str, Context]
    """The keys to save the candidate under."""


class Checker:
    """Holds nothing of any conversation, so threads may share one."""

    def __init__(
        self,
        policy: Policy | None = None,
        digest: Digest | None = None,
        rules: Iterable[Rule] = RULES.values(),
    ) -> None:
        self.policy = policy or Policy()
        self.digest = digest or Digest()
        running = [rule for rule in rules if self.policy.runs(rule.id)]
        self._of_replies = Engine([rule for rule in running if Needs.REPLY in rule.needs])
        self._of_requests = [rule for rule in running if Needs.REPLY not in rule.needs]
        self._engines: dict[tuple[bool, ...], Engine] = {}

    def trail(self, request: Request) -> Trail:
        return Trail(request.fields, request.credential, self.digest)

    def check(self, request: Request, found: Link, earlier: Checked | None = None) -> Checked:
        """`earlier` is any request checked before. It may save work, and changes no finding."""
        if isinstance(request.body, Unreadable) and not request.body.mended:
            found = UNREAD
        checked = self._against(found.exact_turn, request, found, earlier)
        if found.kind is not LinkKind.PROBABLE or found.candidate is None:
            return checked
        guessed = self._against(found.candidate.turn, request._replace(scan=None), found, checked)
        certain = {(finding.rule, finding.path) for finding in checked.findings}
        extra = [_tentative(f, found) for f in guessed.findings if (f.rule, f.path) not in certain]
        findings = by_severity(checked.findings + extra)
        return checked._replace(findings=findings, faults=checked.faults + guessed.faults)

    def answer(
        self,
        checked: Checked,
        message: Object,
        unread: Set[int] = frozenset(),
        exchange: str = "",
        conversation: str = "",
    ) -> Answered:
        """`unread` are blocks that a stream gave only in part. The two ids name the turn."""
        request, found, prior = checked.conversation, checked.link, checked.link.exact_turn
        if request.is_thread and found.foreign and found.candidate:
            # The API has let this credential go on with the thread, so it is a rotated one.
            prior = found.candidate.turn
            request = Conversation(
                request.body, prior, self.digest, request.now, model=request.model
            )
        reply = Reply(request, prior, message, unread)
        seen = RuleContext(request, request.last, prior or NO_TURN, self.policy, given_reply=reply)
        done = self._of_replies.review(seen)
        context = context_of(reply, checked.credential, found)
        candidate = Candidate(reply.turn, context, exchange, conversation or exchange)
        return Answered(reply, done.findings, done.faults, candidate, anchors_of(reply, context))

    def _against(
        self, prior: Turn | None, request: Request, found: Link, earlier: Checked | None
    ) -> Checked:
        before = earlier.conversation if earlier else None
        sent = Conversation(
            request.fields,
            prior,
            self.digest,
            request.time,
            before,
            request.messages_only,
            request.model,
            request.headers,
        )
        rounds = sent.rounds
        if earlier and earlier.conversation.premise == sent.premise:
            wanted = earlier.suspects and {*earlier.suspects, *sent.new_rounds}
            rounds = list(filter(wanted.__contains__, rounds)) if wanted else sent.new_rounds
        unreadable = request.body if isinstance(request.body, Unreadable) else None
        context = RuleContext(
            sent, sent.last, prior or NO_TURN, self.policy, request.scan, None, unreadable
        )
        done = self._engine_for(context).review(context, rounds)
        return Checked(sent, request.credential, found, done.findings, done.faults, done.suspects)

    def _engine_for(self, context: RuleContext) -> Engine:
        known = _known(context)
        if known not in self._engines:
            given = reduce(or_, compress(_KNOWABLE, known))
            self._engines[known] = Engine([r for r in self._of_requests if r.needs in given])
        return self._engines[known]


_KNOWABLE = (Needs.UNREADABLE, Needs.BODY, Needs.HISTORY, Needs.TOOLS, Needs.PRIOR, Needs.SCAN)


def _known(context: RuleContext) -> tuple[bool, ...]:
    """Whether each of _KNOWABLE is. Flags are too slow to combine on every request."""
    request, unreadable = context.request, context.given_unreadable
    if unreadable and not unreadable.mended:
        return (True,)
    history = not request.thread_unknown
    tools, prior = history and not request.messages_only, context.prior is not NO_TURN
    return unreadable is not None, True, history, tools, prior, context.given_scan is not None


def _tentative(finding: Finding, found: Link) -> Finding:
    severity = Severity.WARNING if finding.severity is Severity.ERROR else finding.severity
    message = f"{finding.message} (Not certain, because {found.reason}.)"
    return replace(finding, severity=severity, message=message, tentative=True, fix=None)


class Session:
    """A checker and the turns that it has seen, for requests that come one at a time."""

    def __init__(self, checker: Checker | None = None, index: MemoryIndex | None = None) -> None:
        self.checker = checker or Checker()
        self.index = index or MemoryIndex()
        self._latest: Checked | None = None

    def check(self, request: Request) -> Checked:
        """The request's body must not be changed afterwards."""
        found = link(self.checker.trail(request), self.index.lookup)
        checked = self._latest = self.checker.check(request, found, self._latest)
        return checked

    def answer(
        self, checked: Checked, message: Object, unread: Set[int] = frozenset(), exchange: str = ""
    ) -> Answered:
        conversation = checked.link.conversation or exchange
        answered = self.checker.answer(checked, message, unread, exchange, conversation)
        self.index.save(answered.candidate, answered.anchors)
        return answered
