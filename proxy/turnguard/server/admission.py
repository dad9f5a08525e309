"""Decides whether a request goes upstream, and with which body.

The rules fail open. Keeping secrets from leaving, for users who ask for that, fails closed.
"""

import asyncio
from dataclasses import replace

from turnguard.config.settings import Settings
from turnguard.server.http.request_body import Body
from turnguard.server.stages import Arrival, Forward, Judged, Received, Refuse
from turnguard.telemetry.faults import Trouble
from turnguard_rules.checker import Checked, Checker
from turnguard_rules.repairs.engine import repair_request
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.route import Endpoint


class Admission:
    def __init__(self, settings: Settings, checker: Checker, trouble: Trouble) -> None:
        self._checker = checker
        self._trouble = trouble
        self._unsafe = settings.unsafe_fixes
        self._policy = settings.policy
        self._status = settings.block_status
        self._masks = settings.redact_upstream
        self._guards_secrets = self._masks or self._policy.blocks_secrets
        self._only_watches = not (self._masks or self._policy.may_intervene)

    def is_foregone(self, body: Body) -> bool:
        """Whether it goes as it came, whatever the checks find."""
        return self._only_watches and not body.too_large

    async def admit(self, arrival: Arrival, received: Received, judged: Judged) -> Forward | Refuse:
        if refusal := self._refusal(arrival, received, judged):
            return refusal
        forward, checked = Forward(), judged.checked
        if self._policy.mode == "repair" and checked and any(f.fix for f in checked.findings):
            forward = await asyncio.to_thread(self._repaired, arrival, received, checked)
        if self._guards_secrets and received.parsed is not None:
            return await asyncio.to_thread(self._guarded, arrival, received, forward)
        return forward

    def _refusal(self, arrival: Arrival, received: Received, judged: Judged) -> Refuse | None:
        body, parsed = received.body, received.parsed
        if body.too_large and (arrival.endpoint is Endpoint.MESSAGES or self._guards_secrets):
            return Refuse(413, f"The body was not sent, as {body.problem}, the API's limit.")
        # No finding must not pass for no secret.
        if self._policy.blocks_secrets and not judged.searched:
            return Refuse(503, "The search for secrets failed, so nothing was sent.")
        if blocking := next(filter(self._policy.blocks, judged.findings), None):
            return Refuse(self._status, arrival.redactor.text(str(blocking)), is_finding=True)
        if self._guards_secrets and isinstance(parsed, Unreadable):
            reason = f"it cannot be searched for secrets, as {parsed.reason}"
            return _unreadable(503 if body.no_room else self._status, reason)
        return None

    def _repaired(self, arrival: Arrival, received: Received, checked: Checked) -> Forward:
        """The original goes, unless the edits clear every error."""
        request = arrival.request(received.parsed or {})._replace(scan=None)
        try:
            done = repair_request(self._checker, request, checked, unsafe=self._unsafe, resent=True)
            if done.edits and not done.has_errors and not done.faults:
                return Forward(done.apply_to(received.body.decoded), done.edits)
        except Exception as fault:  # noqa: BLE001 - the original can still go
            self._trouble.fault("repair", fault)
        return Forward()

    def _guarded(self, arrival: Arrival, received: Received, forward: Forward) -> Forward | Refuse:
        data = forward.edited or received.body.decoded
        try:
            # The rule saw only the last value of a repeated key.
            if self._policy.blocks_secrets and arrival.redactor.hides_secret(data):
                reason = "A repeated JSON key holds a secret. It was not sent."
                return Refuse(self._status, f"secret-in-request at body: {reason}")
            masked = arrival.redactor.outbound(data) if self._masks else None
        except ValueError:
            return _unreadable(self._status, "its secrets cannot be masked")
        return replace(forward, edited=masked) if masked else forward


def _unreadable(status: int, reason: str) -> Refuse:
    return Refuse(status, f"body-unreadable at body: {reason}. It was not sent.")
