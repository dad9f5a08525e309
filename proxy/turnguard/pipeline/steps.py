"""The steps of an exchange, in order: begin, split, parse, check, check_custom, admit, answer.

The caller does the I/O between them, except that `check_custom` talks to a worker process. A step
that has a fault reports it and is skipped, so that the request can go on.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from turnguard.config.settings import Settings
from turnguard.pipeline import admission
from turnguard.pipeline.answer import check_response
from turnguard.pipeline.batches import check_batch
from turnguard.pipeline.custom.loading import load_custom_rules
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.response import Headers, header
from turnguard_rules import RULES
from turnguard_rules.checker import UNREAD, Checker
from turnguard_rules.checks.request.secret_in_request import secret_in_request
from turnguard_rules.checks.rule import Rule
from turnguard_rules.engine import Fault, by_severity
from turnguard_rules.model.cache import Cache
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.shape import Object
from turnguard_rules.model.split_body import SplitBody
from turnguard_rules.policy import Policy
from turnguard_rules.turns.link import Link, LinkQuery
from turnguard_rules.wire.body import (
    MAX_VALUES,
    TOO_MANY_VALUES,
    Unreadable,
    has_too_many_values,
    parse_body,
)
from turnguard_rules.wire.route import Endpoint, Route

OnFault = Callable[[str, Exception], None]
"""Takes the name of the rule or step that raised, and the exception."""

TAG_HEADER = "x-turnguard-tag"

# A smaller body cannot hold enough values to do harm, and counting them costs as much as a parse.
MAX_BYTES_UNCOUNTED = 8 << 20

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
        # The recorder gets the rest, since it keeps contents and not only facts.
        self.cache = Cache(settings.cache_size // 3)
        self.on_fault = on_fault
        self._custom_rules = load_custom_rules(settings)
        rules = list(rules)
        self._checker = Checker(settings.policy, self.digest, rules, self.cache)
        self._tag_checkers = {
            tag: Checker(settings.policy_for(tag), self.digest, rules, self.cache)
            for tag in settings.tag
        }
        self._tag_settings = {tag: settings.for_tag(tag) for tag in settings.tag}
        guarding = Policy(rules={secret_in_request.id: "block"})
        self._secrets_alone = Checker(guarding, self.digest, [secret_in_request], self.cache)

    def begin(self, method: str, target: str, headers: Headers, route: Route | None) -> Exchange:
        redactor = self.redactor.for_request(headers)
        id, credential = os.urandom(8).hex(), self.digest(redactor.caller)
        checker = self._tag_checkers.get(header(headers, TAG_HEADER), self._checker)
        return Exchange(
            id, time.time(), method, target, headers, route, redactor, credential, checker
        )

    def may_intervene(self, exchange: Exchange) -> bool:
        """Whether the checks may stop or edit the request, which must then wait for them."""
        return self.settings.redact_upstream or exchange.policy.may_intervene

    def split(self, exchange: Exchange, data: bytes) -> None:
        """Finds out which parts of the body are new. That is quick, even for a long history."""
        exchange.data, exchange.body = data, _NOT_PARSED
        with self.step("parse"):
            if _may_have_too_many_values(data) and has_too_many_values(data):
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
        """Sets a body that is parsed already. The caller must not change it afterwards."""
        body = SplitBody.of_value(body, self.cache) if isinstance(body, dict) else body
        if isinstance(body, SplitBody) and exchange.route and not exchange.route.holds(body.fields):
            # It came on one of our paths, but is another vendor's request.
            exchange.route = exchange.body = None
        else:
            exchange.body = body

    def link_query(self, exchange: Exchange) -> LinkQuery | None:
        """What the request can be linked by, or None if it needs no link."""
        if exchange.endpoint is Endpoint.MESSAGES:
            with self.step("checks"):
                return exchange.checker.link_query(exchange.request)
        return None

    def check(self, exchange: Exchange, found: Link = UNREAD) -> None:
        exchange.was_searched = False
        with self.step("checks"):
            faults = self._check(exchange, found)
            self._report(faults)
            exchange.was_searched = secret_in_request.id not in dict(faults)

    def has_custom_rules(self, exchange: Exchange) -> bool:
        return self._custom_rules is not None and bool(self._custom_rules.due(exchange))

    def check_custom(self, exchange: Exchange, asked_at: float | None = None) -> None:
        """Adds the findings of a team's own rules. It waits for another process.

        `asked_at` is the monotonic time at which the exchange began to wait for a thread.
        """
        if self._custom_rules:
            with self.step("custom rules"):
                findings, faults = self._custom_rules.check(exchange, asked_at)
                exchange.findings = by_severity([*exchange.findings, *findings])
                self._report(faults)

    def is_slow_to_admit(self, exchange: Exchange) -> bool:
        return admission.needs_repair(exchange) or admission.guards_secrets(exchange, self.settings)

    def admit(self, exchange: Exchange) -> None:
        """Sets the exchange's `refusal`, or its `edited` body, or neither."""
        settings = self._tag_settings.get(header(exchange.headers, TAG_HEADER), self.settings)
        if refusal := admission.refusal_of(exchange, settings):
            exchange.refusal = refusal
            return
        if admission.needs_repair(exchange):
            with self.step("repair"):
                admission.repair(exchange, settings)
        # This is not wrapped in `step`, because a fault here must not let the request go.
        is_read = exchange.body is not None and exchange.data
        if is_read and admission.guards_secrets(exchange, settings):
            exchange.refusal = admission.keep_secrets_in(exchange, settings)

    def answer(self, exchange: Exchange) -> None:
        """Checks the reply, whole or not. The caller then saves the turn in `exchange.answered`."""
        exchange.is_response_checked = True
        with self.step("response"):
            exchange.answered = check_response(exchange)
            self._report(exchange.answered.faults if exchange.answered else ())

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


def _may_have_too_many_values(data: bytes) -> bool:
    """A quick upper bound, which also counts the commas and brackets inside strings."""
    return len(data) > MAX_BYTES_UNCOUNTED and sum(map(data.count, b",[{")) > MAX_VALUES
