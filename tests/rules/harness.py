"""Drives the library as the proxy does: link, review, then keep the reply's facts."""

import anthropic

from tests.builders import MODEL, QUESTION, user
from tests.sdk import httpx
from turnguard.pipeline.response import Response
from turnguard_rules.checker import Checker, Request, Session
from turnguard_rules.model.delivery import INTACT
from turnguard_rules.model.digest import Digest
from turnguard_rules.policy import Policy
from turnguard_rules.turns.link import link

DIGEST = Digest(b"test")
NOW = 1_800_000_000.0


class Watcher:
    """A session that has seen `exchanges`, and lets no fault of a rule pass."""

    def __init__(self, *exchanges, **policy):
        self.session = Session(Checker(Policy(**policy), DIGEST))
        self.now = NOW
        self._seen = 0
        for exchange in exchanges:
            self.see(exchange.request, exchange.response)

    def link(self, body, credential="key"):
        link_query = self.session.checker.link_query(Request(body, credential))
        return link(link_query, self.session.index.lookup)

    def review(self, body, credential="key", scan=None):
        request = Request(body, credential, self.now, scan=scan)
        found = link(self.session.checker.link_query(request), self.session.index.lookup)
        checked = self.session.checker.check(request, found)
        assert checked.faults == []
        return checked

    def see(self, body, answer, credential="key", delivery=INTACT):
        """Keep an exchange, and give the findings about its response."""
        self._seen += 1
        checked = self.review(body, credential)
        answered = self.session.answer(checked, answer, delivery, f"exchange {self._seen}")
        assert answered.faults == []
        return answered.findings

    def see_stream(self, body, data):
        """The same, for the bytes of a stream."""
        response = Response()
        response.begin(200, [("content-type", "text/event-stream")])
        response.feed(data, last=True)
        return self.see(body, response.body, delivery=response.delivery(wants_stream=True))


def brief(findings):
    return [f"{finding.severity} {finding.rule} {finding.location}" for finding in findings]


def found(body, *seen, credential="key"):
    """Every finding about a request, in brief, after the exchanges in `seen`."""
    return brief(Watcher(*seen).review(body, credential).findings)


def errors(findings):
    return [line for line in brief(findings) if line.startswith("error")]


class ScriptedSdk:
    """The real SDK on a transport that answers from memory."""

    ARGUMENTS = (("model", MODEL), ("max_tokens", 1024), ("messages", (user(QUESTION),)))

    def __init__(self):
        self.sent = None
        self._answer = None
        self.client = anthropic.Anthropic(
            api_key="test",
            base_url="http://127.0.0.1",
            max_retries=0,
            http_client=httpx.Client(transport=httpx.MockTransport(self._handle)),
        )

    def _handle(self, request):
        self.sent = request.content
        return self._answer

    def _messages(self, beta):
        return self.client.beta.messages if beta else self.client.messages

    def create(self, answer, beta=False, **arguments):
        self._answer = httpx.Response(200, json=answer)
        return self._messages(beta).create(**dict(self.ARGUMENTS) | arguments)

    def stream(self, data, beta=False):
        headers = {"content-type": "text/event-stream"}
        self._answer = httpx.Response(200, content=data, headers=headers)
        with self._messages(beta).stream(**dict(self.ARGUMENTS)) as stream:
            return stream.get_final_message()
