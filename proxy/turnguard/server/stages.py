"""What each stage of a request gives to the next, in order."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from multidict import CIMultiDict, CIMultiDictProxy, MultiMapping

from turnguard.base.record import Action, Outcome
from turnguard.redaction import Redactor
from turnguard.server.http.request_body import Body
from turnguard.server.pieces import Parsed
from turnguard_rules import Finding
from turnguard_rules.checker import Answered, Checked, Request
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.shape import Json, Object
from turnguard_rules.repairs.engine import AppliedFix
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint, Route

Headers = MultiMapping[str]
NO_HEADERS: Headers = CIMultiDictProxy(CIMultiDict())


class Arrival(NamedTuple):
    route: Route | None
    """None for a request that holds no conversation."""
    method: str
    target: str
    headers: Headers
    redactor: Redactor
    credential: str
    """A digest."""
    id: str
    began: float
    clock: float

    @property
    def endpoint(self) -> Endpoint | None:
        return self.route.endpoint if self.route else None

    @property
    def model(self) -> str:
        return self.route.model if self.route else ""

    def request(self, body: Object | Unreadable) -> Request:
        headers, scan = ApiHeaders.read(self.headers.items()), self.redactor.find
        return Request(body, self.credential, self.began, False, scan, self.model, headers)

    def elapsed(self) -> float:
        return time.perf_counter() - self.clock


class Received(NamedTuple):
    body: Body = Body()
    parsed: Object | Unreadable | None = None
    """None for a body that is relayed unread."""
    in_pieces: Parsed | None = None
    lent_by: str | None = None
    """The earlier exchange whose parsed messages this one shares."""
    is_foreign: bool = False
    """It came on one of our paths, and is another vendor's request."""


class Judged(NamedTuple):
    checked: Checked | None = None
    """None unless it is a Messages request, and the checks ran."""
    findings: Sequence[Finding] = ()
    searched: bool = True
    """False if the search for secrets failed."""
    seconds: float = 0
    earlier: Checked | None = None
    """The request that the link leads to, if this process still holds it."""


@dataclass(frozen=True, slots=True)
class Forward:
    edited: bytes | None = None
    """None to send the body as it came."""
    edits: Sequence[AppliedFix] = ()

    @property
    def action(self) -> Action:
        return "repaired" if self.edits else "forwarded"


@dataclass(frozen=True, slots=True)
class Refuse:
    """Our own answer, in the upstream's place."""

    status: int
    message: str
    action: Action = "blocked"
    is_finding: bool = False
    """The message only repeats one."""
    edits: Sequence[AppliedFix] = ()


class Ending(NamedTuple):
    """What the client got."""

    outcome: Outcome
    status: int | None = None
    headers: Headers = NO_HEADERS
    body: Json = None
    """A stream is its assembled message: raw events can split a secret in two."""
    size: int = 0
    api_error: str = ""
    failure: str | None = None
    answered: Answered | None = None
    first_byte_seconds: float | None = None
    save_seconds: float = 0
    exact_body: Callable[[], Json] | None = None
    """`body` with every digit of its long integers."""


class Exchange(NamedTuple):
    arrival: Arrival
    received: Received
    judged: Judged
    decision: Forward | Refuse
    ending: Ending
    seconds: float

    @property
    def request(self) -> Object | None:
        if isinstance(self.received.parsed, Unreadable):
            return self.received.parsed.mended or None
        checked = self.judged.checked
        return checked.conversation.body if checked else self.received.parsed
