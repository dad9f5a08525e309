"""Gives the pipeline a decoded copy of the response, within limits, as the relay passes it on."""

from collections.abc import Awaitable, Callable

from aiohttp import ClientResponse, hdrs

from turnguard.base.codings import Decoder, TooLargeError, UndecodableError
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.steps import OnFault
from turnguard.server.http.byte_budget import Lease
from turnguard_rules.wire.route import Endpoint

# Several times the longest reply that a model can write. Beyond it we only relay.
MAX_BYTES = 64 << 20
# A compressed chunk is decoded and read in one go, while other streams wait.
MAX_BYTES_FROM_A_CHUNK = 16 << 20


class ResponseCopy:
    """The relay's observer. Whatever goes wrong here, the response is still the client's."""

    def __init__(
        self,
        exchange: Exchange,
        head: ClientResponse,
        lease: Lease,
        on_message: Callable[[bool], Awaitable[None]],
        on_fault: OnFault,
    ) -> None:
        """`on_message` is called when the reply is over, with whether its bytes are over too."""
        self._exchange = exchange
        self._response = response = exchange.response
        self._lease = lease
        self._on_message, self._on_fault = on_message, on_fault
        response.begin(head.status, list(head.headers.items()))
        if exchange.endpoint not in (Endpoint.MESSAGES, Endpoint.COUNT_TOKENS):
            response.ignore()
            return
        try:
            self._decoder = Decoder(head.headers.getall(hdrs.CONTENT_ENCODING, ()))
        except UndecodableError as error:
            response.give_up(str(error))

    async def see(self, chunk: bytes, last: bool) -> None:
        response = self._response
        if not response.wants_more:
            return
        was_finished = response.is_finished
        try:
            data = self._decoder.decode(chunk, self._may_add)
            if not self._may_add(len(data)):
                raise TooLargeError
            response.feed(data, last)
            if response.is_finished and not was_finished:
                # Save first: a client may send its next request, perhaps to another replica,
                # the moment that it reads this chunk.
                await self._on_message(last)
            elif was_finished and not response.wants_more:
                # An event followed message_stop, so the response's findings have changed.
                self._exchange.is_response_checked = False
        except UndecodableError as error:
            response.give_up(str(error))
        except TooLargeError:
            response.give_up("it is too large to hold")
        except Exception as fault:  # noqa: BLE001
            self._on_fault("response", fault)
            response.give_up("turnguard has a fault")

    def upstream_broke(self, reason: str) -> None:
        self._response.upstream_broke(reason)

    def client_left(self) -> None:
        self._response.client_left()

    def _may_add(self, size: int) -> bool:
        total = self._response.size + size
        return size <= MAX_BYTES_FROM_A_CHUNK and total <= MAX_BYTES and self._lease.covers(total)
