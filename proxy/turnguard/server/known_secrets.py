"""Gives each finished exchange a redactor that knows the secrets of its caller and conversation.

It runs only on the way to a record, so what it remembers changes no verdict and no forwarded byte.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence

from turnguard.base.record import Record
from turnguard.redaction import SecretMemory
from turnguard.server.record_fields import conversation_name
from turnguard.server.stages import Exchange
from turnguard_rules.model.digest import Digest

# Exchanges whose follow-up need not ask the store. Most have no fingerprints, and cost 200 bytes.
MOST_RECENT = 10_000


class KnownSecrets:
    def __init__(
        self,
        digest: Digest,
        stored: Callable[[str], Record | None],
        on_fault: Callable[[Exception], None],
    ) -> None:
        """`stored` is asked only for an exchange of another process."""
        self._digest = digest
        self._stored = stored
        self._on_fault = on_fault
        self._memory = SecretMemory()
        self._recent = OrderedDict[str, Sequence[str]]()

    def applied_to(self, exchange: Exchange) -> Exchange:
        arrival, checked, ending = exchange.arrival, exchange.judged.checked, exchange.ending
        parent = checked.link.candidate if checked else None
        redactor = self._memory.learn(
            arrival.redactor,
            (arrival.credential, conversation_name(arrival, checked, ending.status, self._digest)),
            exchange.request,
            checked.conversation.messages if checked else (),
            ending.body,
            self._fingerprints_of(parent.exchange) if parent else (),
            checked.conversation.tools_key if checked else None,
        )
        self._recent[arrival.id] = redactor.fingerprints
        if len(self._recent) > MOST_RECENT:
            self._recent.popitem(last=False)
        return exchange._replace(arrival=arrival._replace(redactor=redactor))

    def _fingerprints_of(self, exchange: str) -> Sequence[str]:
        if exchange in self._recent:
            return self._recent[exchange]
        try:
            record = self._stored(exchange)
        except Exception as fault:  # noqa: BLE001 - what the exchange itself shows is still masked
            self._on_fault(fault)
            return ()
        return record.get("fingerprints", ()) if record else ()
