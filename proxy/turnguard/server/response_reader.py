"""Follows a response through the relay, and has its turn saved before the end is released."""

import time
from collections.abc import Awaitable, Callable, Set

from multidict import MultiMapping

from turnguard.base.record import Outcome
from turnguard.server.http.byte_budget import Lease
from turnguard.server.response_copy import ResponseCopy
from turnguard.server.stages import NO_HEADERS, Arrival, Ending
from turnguard.telemetry.faults import Trouble
from turnguard_rules.checker import Answered
from turnguard_rules.model.shape import Object
from turnguard_rules.wire.errors import error_message
from turnguard_rules.wire.route import Endpoint

OnMessage = Callable[[Object, Set[int]], Awaitable[Answered | None]]

_CLIENT_LEFT: tuple[Outcome, str] = "client_left", "the client left, or the proxy was stopped"


class ResponseReader:
    """The relay's observer. Whatever goes wrong here, the response is still the client's."""

    def __init__(self, lease: Lease, trouble: Trouble) -> None:
        self._on_message: OnMessage | None = None
        self._lease = lease
        self._trouble = trouble
        self._status: int | None = None
        self._headers = NO_HEADERS
        self._copy: ResponseCopy | None = None
        self._answered: Answered | None = None
        self._break: tuple[Outcome, str] | None = None
        self._first_byte_seconds: float | None = None
        self._save_seconds = 0.0

    def begin(
        self,
        arrival: Arrival,
        status: int,
        headers: MultiMapping[str],
        on_message: OnMessage | None,
    ) -> None:
        self._on_message = on_message
        self._status, self._headers = status, headers
        self._first_byte_seconds = arrival.elapsed()
        try:
            if arrival.endpoint in (Endpoint.MESSAGES, Endpoint.COUNT_TOKENS):
                self._copy = ResponseCopy(headers, self._lease)
        except Exception as fault:  # noqa: BLE001
            self._trouble.fault("response", fault)

    async def see(self, chunk: bytes, last: bool) -> None:
        copy = self._copy
        if copy is None or copy.finished:
            return
        try:
            copy.feed(chunk, last)
            if copy.message is not None and self._status == 200 and self._on_message:
                # Save first: a client may send its next request, perhaps to another replica,
                # the moment that it reads this chunk.
                started = time.perf_counter()
                self._answered = await self._on_message(copy.message, copy.unread_blocks)
                self._save_seconds = time.perf_counter() - started
        except Exception as fault:  # noqa: BLE001
            self._trouble.fault("response", fault)
            copy.give_up("turnguard has a fault")

    def upstream_broke(self, reason: str) -> None:
        self._break = self._break or ("broke_off", f"the upstream broke off: {reason}")

    def client_left(self) -> None:
        self._break = self._break or _CLIENT_LEFT

    def ending(self, explain: Callable[[int | None], str | None]) -> Ending:
        """`explain` may know more about a status than the response says."""
        copy, status = self._copy, self._status
        api_error = error_message(status, copy.error) if copy else ""
        outcome, failure = self._outcome(bool(api_error))
        return Ending(
            outcome,
            status,
            self._headers,
            copy.body if copy else None,
            copy.size if copy else 0,
            api_error,
            failure or (copy.problem if copy else None) or explain(status),
            self._answered,
            self._first_byte_seconds,
            self._save_seconds,
            copy.exact_body if copy else None,
        )

    def _outcome(self, has_error: bool) -> tuple[Outcome, str | None]:
        copy = self._copy
        if self._status is None:
            return _CLIENT_LEFT
        if self._status >= 400:
            return "refused", self._break[1] if self._break else None
        if has_error:
            return "stream_error", None
        # Clients may hang up as soon as they have read message_stop.
        if self._break and not (copy and copy.message):
            return self._break
        return "broke_off" if copy and copy.is_cut_short else "answered", None
