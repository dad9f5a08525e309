"""The proxy's checks as middleware for the `anthropic` SDK. See docs/library.md."""

# This lets the file load on an SDK that lacks the names in its annotations.
from __future__ import annotations

import json
import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import anthropic
import orjson
from anthropic import APIResponse, AsyncAPIResponse

from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.config.settings import Settings
from turnguard.inprocess.watcher import Watcher, log
from turnguard.pipeline.exchange import Exchange
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.plain import plain
from turnguard_rules.policy import RuleAction
from turnguard_rules.wire.errors import OwnError

if TYPE_CHECKING:
    from anthropic import APIRequest, AsyncCallNext, CallNext, Middleware
else:
    Middleware = getattr(anthropic, "Middleware", object)

__all__ = ["Guard"]

# Older SDKs hide the client's own headers from middleware, so a beta would seem to be missing.
LOWEST_SDK = (2, 10)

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

    List the guard last, so that it sees what other middleware sends. Clients and threads may share
    one guard.
    """

    def __init__(
        self,
        mode: Literal["log", "block"] = "log",
        *,
        strict: bool = False,
        rules: Mapping[str, RuleAction] | None = None,
        secret_patterns: Sequence[str] = (),
        secret_allowlist: Sequence[str] = (),
        rule_files: Sequence[str | os.PathLike[str]] = (),
        rule_timeout: float | str = "1s",
        on_record: Callable[[Record], None] | None = None,
    ) -> None:
        if tuple(map(int, anthropic.__version__.split(".")[:2])) < LOWEST_SDK:
            raise ImportError(
                f"Guard needs anthropic {LOWEST_SDK[0]}.{LOWEST_SDK[1]} or later, not "
                f"{anthropic.__version__}. The proxy and `pytest --turnguard` work with older ones."
            )
        if mode not in ("log", "block"):
            raise ValueError("bad setting mode: expected 'log' or 'block'")
        try:
            settings = Settings(
                mode=mode,
                strict=strict,
                rule=dict(rules or {}),
                secret_patterns=secret_patterns,  # type: ignore[arg-type]
                secret_allowlist=secret_allowlist,  # type: ignore[arg-type]
                rule_files=rule_files,  # type: ignore[arg-type]
                rule_timeout=rule_timeout,  # type: ignore[arg-type]
            )
            self._watcher = Watcher(settings, _log_findings, on_record)
        except UserError as error:
            raise ValueError(str(error)) from None

    def handle(self, request: APIRequest, call_next: CallNext) -> APIResponse[Any]:
        exchange, refusal = self._admit(request)
        if refusal:
            return _error_response(APIResponse, request, refusal)
        response = call_next(request)
        self._follow(exchange, response)
        return response

    async def handle_async(
        self, request: APIRequest, call_next: AsyncCallNext
    ) -> AsyncAPIResponse[Any]:
        exchange, refusal = self._admit(request)
        if refusal:
            return _error_response(AsyncAPIResponse, request, refusal)
        response = await call_next(request)
        self._follow(exchange, response)
        return response

    def _admit(self, request: APIRequest) -> tuple[Exchange | None, OwnError | None]:
        if not isinstance(request.json, dict):
            return None, None
        watcher, encode = self._watcher, partial(_as_json, request.json)
        exchange = watcher.check(request.method, request.url, request.headers, encode)
        if exchange:
            watcher.pipeline.admit(exchange)
        if exchange and exchange.refusal:
            watcher.finish(exchange)
            return None, exchange.refusal_response()
        return exchange, None

    def _follow(self, exchange: Exchange | None, response: object) -> None:
        # Middleware after us may answer with a finished value, which has no body to read.
        if (raw := getattr(response, "http_response", None)) is not None:
            self._watcher.follow(exchange, raw)


def _as_json(body: object) -> bytes:
    """Serializes the body as the SDK would. The result is a copy that nobody else can change."""
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:
        # The body has a lone surrogate, a numeric key, or an object from another middleware.
        return json.dumps(plain(body), default=str).encode()


def _log_findings(exchange: Exchange, findings: Sequence[Finding]) -> None:
    for finding in findings:
        if log.isEnabledFor(level := _LEVELS[finding.severity]):
            fields = {"finding": finding.as_json(exchange.redactor.text)}
            log.log(level, "turnguard: %s", exchange.say(finding), extra=fields)


def _error_response(kind: type[Response], request: APIRequest, error: OwnError) -> Response:
    """Returns the error as a response.

    It is not raised, because the SDK builds its own exceptions and other middleware expects a 400
    as a value.
    """
    import httpx2  # Here, since an old SDK does not bring it.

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
