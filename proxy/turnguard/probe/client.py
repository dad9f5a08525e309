"""Sends each request exactly once, with the `anthropic` client's headers and HTTP client."""

import json
from urllib.parse import urlsplit

import anthropic

from turnguard.base.errors import UserError
from turnguard.base.hosts import is_loopback
from turnguard.config.settings import Settings
from turnguard.probe.trial import ProbeResponse
from turnguard.redaction import Redactor, credentials
from turnguard.server.http.outward import trust
from turnguard_rules.model.shape import Object, as_object, as_text
from turnguard_rules.wire.body import json_or_none

MAX_ERROR_LENGTH = 1000
VERSION_WITH_SAMPLING = "2023-06-01"


class Client:
    def __init__(self, settings: Settings, key: str, redactor: Redactor) -> None:
        self._http, self._url = _http_client(settings), f"{settings.upstream}/v1/messages"
        sdk = anthropic.Anthropic(api_key=key, base_url=settings.upstream, http_client=self._http)
        self._headers = headers = {
            k: v for k, v in sdk.default_headers.items() if isinstance(v, str)
        }
        self.redactor = redactor.with_credentials([key, *credentials(list(headers.items()))])
        self.api_version = headers["anthropic-version"]
        self.sdk = f"anthropic {anthropic.__version__}"
        self.requests = 0
        self.served_models: set[str] = set()

    def send(self, request: Object) -> ProbeResponse:
        self.requests += 1
        # Under the SDK's API version any temperature is refused, which would hide the rule under
        # test.
        headers = {"anthropic-version": VERSION_WITH_SAMPLING} if "temperature" in request else {}
        try:
            # Bypass the SDK, which cannot send every mistake and would retry.
            data = json.dumps(request).encode()
            response = self._http.post(self._url, content=data, headers=self._headers | headers)
        except Exception as error:  # noqa: BLE001 - the SDK's versions differ in their HTTP library
            return ProbeResponse("failed", error=self._safe(f"no answer: {error}"))

        status, id = response.status_code, response.headers.get("request-id")
        body = as_object(json_or_none(response.content))
        if response.is_success and body.get("type") == "message":
            self.served_models.add(as_text(body.get("model")))
            return ProbeResponse("accepted", status, None, id, body)
        if response.headers.get("x-turnguard-action") == "blocked":
            return ProbeResponse(
                "failed", status, "a turnguard proxy blocked it before the API", id
            )
        said = as_text(as_object(body.get("error")).get("message")) or as_text(body.get("error"))
        reason = self._safe(said) or "the answer is not in the Messages API's format"
        return ProbeResponse("rejected" if status == 400 else "failed", status, reason, id)

    def close(self) -> None:
        self._http.close()

    def _safe(self, text: str) -> str:
        # Mask before truncating, or half a secret could remain.
        return self.redactor.text(text)[:MAX_ERROR_LENGTH]


def _http_client(settings: Settings) -> anthropic.DefaultHttpxClient:
    try:
        return anthropic.DefaultHttpxClient(
            # Following a redirect would send a further request, perhaps to another origin.
            follow_redirects=False,
            proxy=settings.outbound_proxy,
            trust_env=not is_loopback(urlsplit(settings.upstream).hostname),
            verify=trust(settings.ca_file),
        )
    except (ImportError, ValueError) as error:
        # The error's own text is left out, since it can quote the proxy's password.
        raise UserError("cannot use the environment's proxy; give --outbound-proxy") from error
