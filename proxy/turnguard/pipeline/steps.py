"""The steps of an exchange, in order: begin, split, parse, check, admit and answer.

The caller does the I/O between them. A step that has a fault reports it and gives less, so that
the request can go on.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from turnguard.config.settings import Settings
from turnguard.pipeline import admission
from turnguard.pipeline.batches import check_batch
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.response import Headers
from turnguard_rules import RULES
from turnguard_rules.checker import UNREAD, Checker
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.checks.rule import Rule
from turnguard_rules.engine import Fault
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Object
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.turns.link import NO_STORE, Link, Trail
from turnguard_rules.wire.body import TOO_MANY_VALUES, Unreadable, has_too_many_values, parse_body
from turnguard_rules.wire.route import Endpoint, Route

OnFault = Callable[[str, Exception], None]
"""Takes the name of the rule or step that raised, and the exception."""

# A smaller body cannot hold enough values to do harm, and counting them costs as much as a parse.
MOST_BYTES_UNCOUNTED = 8 << 20

_NOT_PARSED = Unreadable("turnguard has a fault", "Nothing is wrong with it.", is_our_limit=True)


class Pipeline:
    """Threads may share one, as long as one exchange is in one thread at a time."""

    def __init__(
        self,
        settings: Settings,
        key: bytes,
        on_fault: OnFault,
        rules: Iterable[Rule] = RULES.values(),
    ) -> None:
        self.settings = settings
        self.digest = Digest(key)
        self.redactor = settings.redactor(key)
        # The other half is the recorder's.
        self.cache = Cache(settings.cache_size // 2)
        self.on_fault = on_fault
        self._checker = Checker(settings.policy, self.digest, rules, self.cache)
        self._secrets_alone = Checker(settings.policy, self.digest, [secret_in_request], self.cache)

    def begin(self, method: str, target: str, headers: Headers, route: Route | None) -> Exchange:
        redactor = self.redactor.for_request(headers)
        id, credential = os.urandom(8).hex(), self.digest(redactor.caller)
        return Exchange(
            id, time.time(), method, target, headers, route, redactor, credential, self._checker
        )

    def may_intervene(self, exchange: Exchange) -> bool:
        """Whether the checks may stop or edit the request, which must then wait for them."""
        return self.settings.redact_upstream or exchange.policy.may_intervene

    def split(self, exchange: Exchange, data: bytes) -> None:
        """Finds out which parts of the body are new. That is quick, even for a long history."""
        exchange.data, exchange.body = data, _NOT_PARSED
        with self.step("parse"):
            if len(data) > MOST_BYTES_UNCOUNTED and has_too_many_values(data):
                exchange.body = TOO_MANY_VALUES
            else:
                exchange.body = SplitBody.of_bytes(data, self.cache, exchange.credential)

    def parse(self, exchange: Exchange) -> None:
        """Parses the parts that are new, or else the whole body."""
        body, exchange.body = exchange.body, _NOT_PARSED
        with self.step("parse"):
            try:
                if isinstance(body, SplitBody):
                    body.parse_new()
            except ValueError:
                body = None
            self.take(exchange, parse_body(exchange.data) if body is None else body)

    def take(self, exchange: Exchange, body: SplitBody | Object | Unreadable) -> None:
        """For a body that needs no parsing. It must not be changed afterwards."""
        body = SplitBody.of_value(body, self.cache) if isinstance(body, dict) else body
        if isinstance(body, SplitBody) and exchange.route and not exchange.route.holds(body.fields):
            # It came on one of our paths, but is another vendor's request.
            exchange.route = exchange.body = None
        else:
            exchange.body = body

    def trail(self, exchange: Exchange) -> Trail | None:
        """What the request can be linked by, or None if it needs no link."""
        if exchange.endpoint is Endpoint.MESSAGES:
            with self.step("checks"):
                return exchange.checker.trail(exchange.request)
        return None

    def check(self, exchange: Exchange, found: Link = UNREAD) -> None:
        exchange.was_searched = False
        with self.step("checks"):
            faults = self._check(exchange, found)
            self._report(faults)
            exchange.was_searched = secret_in_request.id not in dict(faults)

    def is_slow_to_admit(self, exchange: Exchange) -> bool:
        return admission.needs_repair(exchange) or admission.guards_secrets(exchange, self.settings)

    def admit(self, exchange: Exchange) -> None:
        """Sets the exchange's `refusal`, or its `edited` body, or neither."""
        if refusal := admission.refusal_of(exchange, self.settings):
            exchange.refusal = refusal
            return
        if admission.needs_repair(exchange):
            with self.step("repair"):
                admission.repair(exchange, self.settings)
        # This is no step, because a fault here must not let the request go.
        is_read = exchange.body is not None and exchange.data
        if is_read and admission.guards_secrets(exchange, self.settings):
            exchange.refusal = admission.keep_secrets_in(exchange, self.settings)

    def answer(self, exchange: Exchange) -> None:
        """Checks a whole reply. The caller then saves the turn in `exchange.answered`."""
        checked, response = exchange.checked, exchange.response
        exchange.is_response_checked = True
        if checked and checked.link is not UNREAD and response.message and response.status == 200:
            with self.step("response"):
                name, unread = conversation_name(exchange), response.unread_blocks
                exchange.answered = exchange.checker.answer(
                    checked, response.message, unread, exchange.id, name
                )
                self._report(exchange.answered.faults)

    def _check(self, exchange: Exchange, found: Link) -> Sequence[Fault]:
        checker, request, faults = exchange.checker, exchange.request, []
        if exchange.endpoint is Endpoint.MESSAGES:
            checked = exchange.checked = checker.check(request, found)
            exchange.findings, faults = checked.findings, checked.faults
        elif isinstance(exchange.body, SplitBody):
            if exchange.endpoint is Endpoint.BATCH:
                exchange.findings, faults = check_batch(checker, request)
            elif exchange.policy.blocks_secrets:
                # It is not known which other rules hold for a token count.
                checked = self._secrets_alone.check(request, UNREAD)
                exchange.findings, faults = checked.findings, checked.faults
        return faults

    def _report(self, faults: Iterable[Fault]) -> None:
        for rule, fault in faults:
            self.on_fault(rule, fault)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Reports a fault in its block, and goes on."""
        try:
            yield
        except Exception as fault:  # noqa: BLE001 - the request is still the client's
            self.on_fault(name, fault)


def conversation_name(exchange: Exchange) -> str:
    if (checked := exchange.checked) is None:
        return exchange.id
    if checked.link.conversation:
        return checked.link.conversation
    is_accepted = exchange.response.status in range(200, 300) and not checked.findings
    if is_accepted and checked.link.reason != NO_STORE:
        return exchange.id
    # Nothing links a retry to the try before, so both take their name from how they open.
    messages = checked.conversation.messages
    opening = [messages.meaning([0]).hex()] if messages else []
    return exchange.checker.digest([exchange.credential, opening, messages.fields.get("thread")])
