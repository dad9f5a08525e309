"""A session of the checker that threads can share, with the proxy's settings and masking."""

import secrets
import threading
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace

from turnguard.config.settings import Settings
from turnguard.redaction import Redactor
from turnguard.server.batches import check_batch
from turnguard_rules.checker import UNREAD, Checked, Checker, Request, Session
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.engine import Fault
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.finding import Finding
from turnguard_rules.model.headers import ApiHeaders
from turnguard_rules.model.shape import Object
from turnguard_rules.turns.memory_index import MemoryIndex
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint

# A few thousand responses, in some megabytes. A request links to one of those.
MOST_ANCHORS = 10_000


@dataclass(frozen=True, slots=True)
class Inspection:
    """What was found in a request, or in its response."""

    request: Request
    findings: Sequence[Finding]
    """Not masked: show one through `say`."""
    faults: Sequence[Fault]
    redactor: Redactor
    checked: Checked | None = None
    """None unless it is a Messages request, whose response is worth remembering."""
    is_of_response: bool = False

    def say(self, finding: Finding) -> str:
        return self.redactor.text(str(finding))


class Inspector:
    def __init__(self, settings: Settings) -> None:
        key = secrets.token_bytes()
        self.policy = settings.policy
        self.redactor = settings.redactor(key)
        self._checker = Checker(self.policy, Digest(key))
        self._secrets_alone = Checker(self.policy, Digest(key), [secret_in_request])
        self._lock = threading.Lock()
        self._session = Session(self._checker, MemoryIndex(MOST_ANCHORS))

    def check(
        self,
        body: Object | Unreadable,
        headers: Sequence[tuple[str, str]],
        endpoint: Endpoint = Endpoint.MESSAGES,
    ) -> Inspection:
        """The body must not be changed afterwards."""
        redactor = self.redactor.for_request(headers)
        api_headers = ApiHeaders.read(headers)
        request = Request(
            body,
            self._checker.digest(redactor.caller),
            time.time(),
            scan=redactor.find,
            # With no version among them, some are missing: cloud clients add theirs later.
            headers=api_headers if api_headers.version else None,
        )
        if endpoint is Endpoint.BATCH:
            return Inspection(request, *check_batch(self._checker, request), redactor)
        if endpoint is Endpoint.COUNT_TOKENS:
            checked = self._secrets_alone.check(request, UNREAD)
            return Inspection(request, checked.findings, checked.faults, redactor)
        with self._lock:
            checked = self._session.check(request)
        return Inspection(request, checked.findings, checked.faults, redactor, checked)

    def answer(
        self, asked: Inspection, message: Object, unread: Set[int] = frozenset(), name: str = ""
    ) -> Inspection:
        """Remembers a whole response. A request that links to it has `name` as its exchange."""
        assert asked.checked
        with self._lock:
            answered = self._session.answer(asked.checked, message, unread, name)
        return replace(
            asked, findings=answered.findings, faults=answered.faults, is_of_response=True
        )
