"""The proxy's checks as middleware for the `anthropic` SDK. See docs/testing.md."""

import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import httpx2
from anthropic import (
    APIRequest,
    APIResponse,
    AsyncAPIResponse,
    AsyncCallNext,
    CallNext,
    Middleware,
)

from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.inprocess.watcher import Attempt, Watcher, log
from turnguard.pipeline.exchange import Exchange
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.policy import RuleAction
from turnguard_rules.wire.errors import OwnError

__all__ = ["Guard"]

Response = TypeVar("Response", APIResponse[Any], AsyncAPIResponse[Any])

_LEVELS = {
    Severity.ERROR: logging.ERROR,
    Severity.WARNING: logging.WARNING,
    Severity.NOTE: logging.DEBUG,
}


class Guard(Middleware):
    """Checks each request against the response before it, with no server or store.

        client = Anthropic(middleware=[Guard(mode="block")])

    Findings go to the `turnguard` logger. In block mode, a broken turn is not sent, and raises
    the `BadRequestError` that the proxy would cause. The arguments are the proxy's settings.
    `on_record` gets the record of each exchange, as the proxy would log it.

    List it last, so that it sees what other middleware sends. Clients and threads may share one.
    """

    def __init__(
        self,
        mode: Literal["log", "block"] = "log",
        *,
        strict: bool = False,
        rules: Mapping[str, RuleAction] | None = None,
        secret_patterns: Sequence[str] = (),
        secret_allowlist: Sequence[str] = (),
        on_record: Callable[[Record], None] | None = None,
    ) -> None:
        if mode not in ("log", "block"):
            raise ValueError("bad setting mode: expected 'log' or 'block'")
        try:
            settings = Settings(
                mode=mode,
                strict=strict,
                rule=dict(rules or {}),
                secret_patterns=secret_patterns,  # type: ignore[arg-type]
                secret_allowlist=secret_allowlist,  # type: ignore[arg-type]
            )
            self._watcher = Watcher(settings, _log_findings, on_record)
        except UserError as error:
            raise ValueError(str(error)) from None

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        asked, refusal = self._admit(request)
        if refusal:
            return _in_place_of_the_api(APIResponse, request, refusal)
        response = call_next(request)
        self._follow(asked, request, response)
        return response

    async def handle_async(
        self, request: APIRequest, call_next: AsyncCallNext
    ) -> AsyncAPIResponse[Any]:
        asked, refusal = self._admit(request)
        if refusal:
            return _in_place_of_the_api(AsyncAPIResponse, request, refusal)
        response = await call_next(request)
        self._follow(asked, request, response)
        return response

    def _admit(self, request: APIRequest) -> tuple[Exchange | None, OwnError | None]:
        watcher = self._watcher
        exchange = watcher.check(
            Attempt(request.method, request.url, request.headers, request.json)
        )
        if exchange:
            watcher.pipeline.admit(exchange)
        if exchange and exchange.refusal:
            watcher.finish(exchange)
            return None, exchange.own_answer()
        return exchange, None

    def _follow(self, asked: Exchange | None, request: APIRequest, response: object) -> None:
        # Middleware after us may answer with a finished value, which has no body to read.
        self._watcher.follow(asked, getattr(response, "http_response", None), request.stream)


def _log_findings(exchange: Exchange, findings: Sequence[Finding]) -> None:
    for finding in findings:
        if log.isEnabledFor(level := _LEVELS[finding.severity]):
            fields = {"finding": finding.as_json(exchange.redactor.text)}
            log.log(level, "turnguard: %s", exchange.say(finding), extra=fields)


def _in_place_of_the_api(kind: type[Response], request: APIRequest, error: OwnError) -> Response:
    """Not raised: the SDK words its own errors, and other middleware expects a 400 as a value."""
    unsent = httpx2.Request(request.method, request.url)
    return kind(
        raw=httpx2.Response(error.status, headers=error.headers, json=error.body, request=unsent),
        # The hook is not given the client, and parsing to this type needs none.
        cast_to=httpx2.Response,
        client=None,  # type: ignore[arg-type]
        stream=False,
        stream_cls=None,
        options=request.options,
    )
