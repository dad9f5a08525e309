"""Signs requests anew, since SigV4 covers the host and clients sign for ours."""

import asyncio
import re

from aiohttp import hdrs, web
from multidict import CIMultiDict, MultiMapping
from yarl import URL

from turnguard.base.errors import UserError
from turnguard.base.hosts import is_loopback
from turnguard.server.http.errors import NotSentError, ProxyError
from turnguard.server.http.request_body import Payload

# Above the limit of every AWS endpoint for Claude. A body must be held whole to be signed.
MAX_BYTES = 64 << 20

UNSIGNED = (
    "SigV4 covers the host, so a request that was signed for the proxy's address cannot pass "
    "as it is. Start turnguard with --sign-aws, or use a Bedrock API key."
)

_SCOPE = re.compile(r"AWS4-HMAC-SHA256 +Credential=[^/]*/\d+/([\w-]+)/([\w-]+)/aws4_request")
_AWS_HOST = re.compile(r"([\w-]+?)(?:-runtime)?(?:-fips)?\.([a-z]{2}(?:-[a-z]+)+-\d+)\.")
_OLD_SIGNATURE = (hdrs.AUTHORIZATION, "x-amz-date", "x-amz-security-token", "x-amz-content-sha256")
# Browsers add these, and a page cannot take them off.
_FROM_A_PAGE = (hdrs.ORIGIN, hdrs.REFERER, "sec-fetch-site")


def is_signed(headers: MultiMapping[str]) -> bool:
    return headers.get(hdrs.AUTHORIZATION, "").startswith("AWS4-")


class AwsSigner:
    """It lends this machine's credentials to every caller, so callers must be local programs."""

    def __init__(self, listening_on: str, upstream: URL) -> None:
        try:
            from botocore.exceptions import BotoCoreError
            from botocore.session import get_session
        except ImportError as error:
            raise UserError("--sign-aws needs botocore: install turnguard's aws extra") from error

        if not is_loopback(listening_on):
            raise UserError(
                "--sign-aws lends your AWS credentials to every caller, "
                "so it starts only on loopback: use --host 127.0.0.1"
            )
        try:
            session = get_session()
            self._credentials = session.get_credentials()
            region = session.get_config_variable("region")
        except BotoCoreError as error:
            raise UserError(f"--sign-aws cannot read your AWS settings: {error}") from error
        if self._credentials is None:
            raise UserError("--sign-aws found no AWS credentials: set AWS_PROFILE, or a key pair")
        host = _AWS_HOST.search(upstream.host or "")
        self._scope_of_host = (host[2], host[1]) if host else None
        self._default_scope = region or "us-east-1", "bedrock"

    async def sign(
        self, request: web.Request, url: URL, headers: CIMultiDict[str], body: Payload
    ) -> Payload:
        """Changes `headers`, and gives the body to send with them."""
        is_local = is_loopback(request.url.host)
        if not is_local or any(name in request.headers for name in _FROM_A_PAGE):
            raise NotSentError(403, "with --sign-aws, no request from a web page is sent.")
        has_own_key = hdrs.AUTHORIZATION in headers or "x-api-key" in headers
        if has_own_key and not is_signed(headers):
            return body
        asked = _SCOPE.match(headers.get(hdrs.AUTHORIZATION, ""))
        scope = (asked[1], asked[2]) if asked else self._scope_of_host or self._default_scope
        for name in _OLD_SIGNATURE:
            headers.popall(name, None)
        data = await _whole(body)
        # In a thread, since credentials that have expired are fetched again.
        signing = asyncio.to_thread(self._signature, request.method, url, headers, data, scope)
        headers.update(await signing)
        return data or None

    def _signature(
        self, method: str, url: URL, headers: CIMultiDict[str], data: bytes, scope: tuple[str, str]
    ) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import BotoCoreError, ClientError

        names = {name.lower() for name in headers}
        covered = (name for name in names if name.startswith("x-amz") or name == "content-type")
        signed = AWSRequest(
            method, str(url), {n: ",".join(headers.getall(n)) for n in covered}, data
        )
        try:
            credentials = self._credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            reason = f"the AWS credentials could not be renewed ({type(error).__name__})."
            raise ProxyError(502, reason) from None
        region, service = scope
        SigV4Auth(credentials, service, region).add_auth(signed)
        return dict(signed.headers)


async def _whole(body: Payload) -> bytes:
    if body is None or isinstance(body, bytes):
        return body or b""
    data = bytearray()
    async for chunk in body:
        data += chunk
        if len(data) > MAX_BYTES:
            raise NotSentError(413, f"a body over {MAX_BYTES >> 20} MB cannot be signed.")
    return bytes(data)
