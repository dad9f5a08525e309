"""One request and its response, as the pipeline's steps fill them in."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from turnguard.base.record import Action
from turnguard.pipeline.response import Headers, Response
from turnguard.redaction import Redactor
from turnguard.redaction.clues import confirmed_secrets, password_candidates
from turnguard_rules import Finding
from turnguard_rules.checker import Answered, Checked, Checker, Request
from turnguard_rules.history.cache_losses import CacheLoss
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.policy import Policy
from turnguard_rules.repairs.engine import AppliedFix
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.errors import OwnError, own_error
from turnguard_rules.wire.route import Endpoint, Route


class Refusal(NamedTuple):
    """Our own answer, in the upstream's place."""

    status: int
    message: str
    is_finding: bool = False
    """The message only repeats a finding."""
    is_block: bool = True
    """False if the request was sent, and the upstream gave no answer."""


@dataclass(slots=True, eq=False)
class Exchange:
    """Nothing in it is redacted."""

    id: str
    began: float
    method: str
    target: str
    headers: Headers
    route: Route | None
    """None for a request that holds no conversation."""
    redactor: Redactor
    credential: str
    """A digest."""
    checker: Checker
    clock: float = field(default_factory=time.perf_counter)

    data: bytes = b""
    """The request's body, without its content encoding."""
    body: SplitBody | Unreadable | None = None
    """None for a body that is relayed unread."""
    messages_only: bool = False
    """A saved chat has only its messages, so the other fields are unknown and not absent."""

    checked: Checked | None = None
    """None unless it is a Messages request, and the checks ran."""
    findings: Sequence[Finding] = ()
    """Those about the request."""
    was_searched: bool = True
    """False if the search for secrets failed."""
    check_seconds: float = 0

    refusal: Refusal | None = None
    edited: bytes | None = None
    """The body to send instead of the client's."""
    edits: Sequence[AppliedFix] = ()

    response: Response = field(default_factory=Response)
    is_response_checked: bool = False
    answered: Answered | None = None
    cache_loss: CacheLoss | None = None
    """Only a pipeline with no recorder sets it."""
    first_byte_seconds: float | None = None
    total_seconds: float = 0

    @property
    def endpoint(self) -> Endpoint | None:
        return self.route.endpoint if self.route else None

    @property
    def policy(self) -> Policy:
        return self.checker.policy

    @property
    def action(self) -> Action:
        if self.refusal and self.refusal.is_block:
            return "blocked"
        return "repaired" if self.edits else "forwarded"

    @property
    def request(self) -> Request:
        """The request as the rules take it."""
        return Request(
            {} if self.body is None else self.body,
            self.credential,
            self.began,
            self.messages_only,
            self.redactor.find,
            self.route.model if self.route else "",
            ApiHeaders.read(self.headers) if self.headers else None,
        )

    @property
    def all_findings(self) -> list[Finding]:
        return [*self.findings, *(self.answered.findings if self.answered else ())]

    @property
    def is_healthy(self) -> bool:
        outcome, _ = self.response.ending()
        return outcome == "answered" and not (self.refusal or self.all_findings)

    def elapsed(self) -> float:
        return time.perf_counter() - self.clock

    def say(self, finding: Finding) -> str:
        """The finding in one line, with secrets masked."""
        named = confirmed_secrets(
            self.redactor.masker, self.data, password_candidates(str(finding))
        )
        return self.redactor.with_secrets(named).text(str(finding))

    def refusal_response(self) -> OwnError:
        """The refusal, in the envelope that this platform's clients expect."""
        assert self.refusal
        error = (self.route.error if self.route else own_error)(*self.refusal[:2])
        error.headers.update(self.own_headers())
        return error

    def own_headers(self) -> dict[str, str]:
        if self.endpoint is not Endpoint.MESSAGES and self.action == "forwarded":
            return {}
        headers = {"x-turnguard-exchange": self.id, "x-turnguard-action": self.action}
        # Even a rule's id would tell the client something about another credential's turn.
        is_foreign = self.checked is not None and self.checked.link.foreign
        if rules := {f.rule: None for f in self.findings if not (is_foreign and f.tentative)}:
            headers["x-turnguard-rules"] = ",".join(rules)
        return headers
