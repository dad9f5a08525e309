"""The pipeline with its turns in memory, for everything that has no store."""

import secrets
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.pipeline.cache_miss import LocalCacheMisses, cache_miss_record
from turnguard.pipeline.draft import RecordDraft, draft_of
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.steps import OnFault, Pipeline
from turnguard.redaction import Redactor, SecretMemory
from turnguard.redaction.memory import secrets_by_message, secrets_by_value
from turnguard_rules import RULES, Finding
from turnguard_rules.checker import UNREAD
from turnguard_rules.checks.rule import Rule
from turnguard_rules.engine import by_severity
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.shape import Json
from turnguard_rules.turns.link import link
from turnguard_rules.turns.memory_index import MemoryIndex

if TYPE_CHECKING:
    from turnguard_rules.rejections import Rejection

# A request links to one of the last few thousand responses, which take some tens of megabytes.
MAX_ANCHORS = 20_000


class LocalPipeline(Pipeline):
    def __init__(
        self,
        settings: Settings,
        on_fault: OnFault,
        rules: Iterable[Rule] = RULES.values(),
        key: bytes = b"",
        memory: SecretMemory | None = None,
    ) -> None:
        super().__init__(settings, key or secrets.token_bytes(), on_fault, rules)
        self._turns = MemoryIndex(MAX_ANCHORS)
        self._memory = memory or SecretMemory()
        self._cache_misses = LocalCacheMisses()
        self._lock = threading.Lock()

    def read(self, exchange: Exchange, data: bytes) -> None:
        self.split(exchange, data)
        self.parse(exchange)

    def review(self, exchange: Exchange) -> None:
        """Links and checks a request whose body has been read."""
        found = UNREAD
        if link_query := self.link_query(exchange):
            with self._lock:
                found = link(link_query, self._turns.lookup)
        self.check(exchange, found)
        self.check_custom(exchange)
        self._prepare_to_show(exchange)
        exchange.check_seconds = exchange.elapsed()

    def remember(self, exchange: Exchange) -> None:
        """Checks the response, and keeps its turn if it is a whole reply."""
        self.answer(exchange)
        self._prepare_to_show(exchange)
        exchange.total_seconds = exchange.elapsed()
        if exchange.answered:
            with self._lock:
                self._turns.save(exchange.answered.candidate, exchange.answered.anchors)
            with self.step("cache_miss"):
                exchange.cache_loss = self._cache_misses.of(exchange)

    def _prepare_to_show(self, exchange: Exchange) -> None:
        """A finding quotes keys, names and ids, and only other messages may show one to be secret.

        Every outlet masks with the exchange's redactor, so this is the one place that teaches it.
        """
        if exchange.all_findings:
            with self.step("redaction"):
                exchange.redactor = self.learn_secrets(exchange)

    def learn_secrets(self, exchange: Exchange) -> Redactor:
        """A redactor that masks what is a secret anywhere in this exchange, or in earlier ones."""
        body, redactor = exchange.checker.split(exchange.request), exchange.redactor
        known = [self.cache.get(("secrets", key)) for key in body.keys]
        new = [index for index, found in enumerate(known) if found is None]
        shown = secrets_by_message(redactor, body.__getitem__, new)
        for index in new:
            known[index] = shown.get(index, ())
            self.cache.put(("secrets", body.keys[index]), known[index])
        fields = dict(body.fields)
        if body.tools:
            tools = [{"tools": fields.pop("tools", None)}]
            key = "secrets", body.tools[0]
            known += self.cache.memo(key, lambda: secrets_by_value(redactor, tools)).values()
        known += secrets_by_value(redactor, [fields, exchange.response.body]).values()
        with self._lock:
            return self._memory.learn(redactor, [""], [s for found in known for s in found or ()])


@dataclass
class FinishedExchange:
    """A finished exchange. Its record and its redactor are computed only on demand."""

    pipeline: LocalPipeline
    exchange: Exchange

    @lazy
    def findings(self) -> list[Finding]:
        return by_severity(self.exchange.all_findings)

    @property
    def answer(self) -> Json:
        """The response's error, or else its body."""
        return self.exchange.response.error or self.exchange.response.body

    @property
    def error(self) -> str | None:
        """The API's words, if it answered with an error of any kind."""
        response = self.exchange.response
        return response.api_error or ("" if (response.status or 0) >= 400 else None)

    @lazy
    def redactor(self) -> Redactor:
        return self.pipeline.learn_secrets(self.exchange)

    @lazy
    def draft(self) -> RecordDraft:
        return draft_of(self.exchange)

    @lazy
    def rejection(self) -> "Rejection | None":
        if self.error is None:
            return None
        # The tables of the API's messages are slow to load, and most runs meet no error.
        from turnguard.pipeline.records import rejection_of

        return rejection_of(self.draft, lambda: self.exchange.request.whole, self.pipeline.on_fault)

    @lazy
    def record(self) -> Record:
        from turnguard.pipeline.records import record_of

        record = record_of(self.draft, self.rejection, self.redactor, self.pipeline.digest)
        record["cache_miss"] = cache_miss_record(self.exchange.cache_loss, self.redactor)
        return record
