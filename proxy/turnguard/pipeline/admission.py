"""Decides whether a checked request goes upstream, and with which body.

The rules fail open. Keeping secrets from leaving, for users who ask for that, fails closed.
"""

from turnguard.config.settings import Settings
from turnguard.pipeline.encoded import decoded_request, secrets_in_decoded, with_request
from turnguard.pipeline.exchange import Exchange, Refusal
from turnguard_rules.repairs.engine import repair_request
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint


def guards_secrets(exchange: Exchange, settings: Settings) -> bool:
    return settings.redact_upstream or exchange.policy.blocks_secrets


def refusal_of(exchange: Exchange, settings: Settings) -> Refusal | None:
    body, is_guarded = exchange.body, guards_secrets(exchange, settings)
    unreadable = body if isinstance(body, Unreadable) else None
    is_limited = exchange.endpoint is Endpoint.MESSAGES or is_guarded
    if unreadable and unreadable.is_too_large and is_limited:
        return Refusal(413, f"The body was not sent, as {unreadable.reason}, the API's limit.")
    # Fail closed: if the scan crashed, having no findings does not mean having no secrets.
    if exchange.policy.blocks_secrets and not exchange.was_searched:
        return Refusal(503, "The search for secrets failed, so nothing was sent.")
    if blocking := next(filter(exchange.policy.blocks, exchange.findings), None):
        return Refusal(settings.block_status, exchange.say(blocking), is_finding=True)
    if unreadable and is_guarded:
        status = 503 if unreadable.is_temporary else settings.block_status
        return _unreadable(status, f"it cannot be searched for secrets, as {unreadable.reason}")
    return None


def needs_repair(exchange: Exchange) -> bool:
    is_checked = exchange.policy.mode == "repair" and exchange.checked is not None
    return is_checked and any(finding.fix for finding in exchange.findings)


def repair(exchange: Exchange, settings: Settings) -> None:
    """The original goes, unless the edits clear every error."""
    assert exchange.checked
    request, unsafe = exchange.request._replace(scan=None), settings.unsafe_fixes
    done = repair_request(exchange.checker, request, exchange.checked, unsafe=unsafe, resent=True)
    if done.edits and not done.has_errors and not done.faults:
        exchange.edited, exchange.edits = done.apply_to(exchange.data), done.edits


def keep_secrets_in(exchange: Exchange, settings: Settings) -> Refusal | None:
    """Masks the outgoing body if the user asked for that, or says why it must not be sent."""
    data, redactor = exchange.edited or exchange.data, exchange.redactor
    encoded_at, status = exchange.route and exchange.route.encoded_at, settings.block_status
    try:
        data = decoded_request(data, encoded_at) if encoded_at else data
        if encoded_at and exchange.policy.blocks_secrets:
            exchange.findings = [*exchange.findings, *secrets_in_decoded(exchange, data)]
            if refusal := refusal_of(exchange, settings):
                return refusal
        # The rule saw only the last value of a repeated key.
        if exchange.policy.blocks_secrets and redactor.hides_secret(data):
            reason = "A repeated JSON key holds a secret. It was not sent."
            return Refusal(status, f"secret-in-request at body: {reason}")
        if settings.redact_upstream and (masked := redactor.outbound(data)):
            exchange.edited = (
                with_request(exchange.data, encoded_at, masked) if encoded_at else masked
            )
    except ValueError:
        return _unreadable(status, "its secrets cannot be masked")
    return None


def _unreadable(status: int, reason: str) -> Refusal:
    return Refusal(status, f"body-unreadable at body: {reason}. It was not sent.")
