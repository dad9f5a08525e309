"""The path of one request: read, check, admit, relay, remember, record."""

import asyncio
import os
import time
from dataclasses import dataclass, field
from functools import partial

import orjson
from aiohttp import hdrs, web
from multidict import CIMultiDict

from turnguard.redaction import Redactor
from turnguard.server.admission import Admission
from turnguard.server.checking import Checking
from turnguard.server.examination import Examination
from turnguard.server.http.byte_budget import Budget, Lease
from turnguard.server.http.drain import OpenRequests
from turnguard.server.http.errors import NotSentError, OwnAnswerError
from turnguard.server.http.relay import end_to_end, relay
from turnguard.server.http.request_body import Body
from turnguard.server.http.upstream import Upstream, target_of
from turnguard.server.recording import Recording
from turnguard.server.response_reader import ResponseReader
from turnguard.server.stages import Arrival, Ending, Exchange, Forward, Judged, Refuse
from turnguard.telemetry.faults import Trouble
from turnguard_rules.model.digest import Digest
from turnguard_rules.wire import endpoints
from turnguard_rules.wire.errors import own_error
from turnguard_rules.wire.route import Endpoint

_AS_IT_CAME = Forward()


@dataclass(frozen=True, slots=True)
class Handler:
    digest: Digest
    redactor: Redactor
    checking: Checking
    admission: Admission
    upstream: Upstream
    recording: Recording
    trouble: Trouble
    open_requests: OpenRequests = field(default_factory=OpenRequests)
    budget: Budget = field(default_factory=Budget)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        exam = Examination(self.checking, self._arrival(request))
        decision: Forward | Refuse = _AS_IT_CAME
        inbound, outbound = Lease(self.budget), Lease(self.budget)
        reader = ResponseReader(outbound, self.trouble)
        try:
            with self.open_requests, inbound, outbound:
                await self.recording.make_way()
                body = await self.checking.read(request, exam.arrival, inbound)
                if self.admission.is_foregone(body):
                    exam.start(body)
                else:
                    await exam.run(body)
                    decision = await self.admission.admit(exam.arrival, exam.received, exam.judged)
                if isinstance(decision, Forward):
                    return await self._forward(request, body, exam, decision, reader)
        except OwnAnswerError as error:
            action = "blocked" if isinstance(error, NotSentError) else decision.action
            decision = Refuse(error.status, str(error), action, edits=decision.edits)
            await exam.finish()
        except asyncio.CancelledError:
            exam.abandon()
            reader.client_left()
            raise
        finally:
            arrival, judged = exam.arrival, exam.judged
            if isinstance(decision, Forward):
                ending = reader.ending(partial(self.upstream.explain, request))
            else:
                ending = _ending(arrival, decision)
            exchange = Exchange(arrival, exam.received, judged, decision, ending, arrival.elapsed())
            self.recording.submit(exchange)
        headers = {**ending.headers, **_our_headers(arrival, judged, decision)}
        return web.Response(status=decision.status, headers=headers, body=orjson.dumps(ending.body))

    def _arrival(self, request: web.Request) -> Arrival:
        redactor = self.redactor.for_request(request.headers.items())
        return Arrival(
            endpoints.match(request.method, self.upstream.target(request)),
            request.method,
            target_of(request),
            request.headers,
            redactor,
            self.digest(redactor.caller),
            os.urandom(8).hex(),
            time.time(),
            time.perf_counter(),
        )

    async def _forward(
        self,
        request: web.Request,
        body: Body,
        exam: Examination,
        forward: Forward,
        reader: ResponseReader,
    ) -> web.StreamResponse:
        headers = end_to_end(request.headers)
        if forward.edited:
            headers.popall(hdrs.CONTENT_ENCODING, None)
            headers.popall(hdrs.CONTENT_LENGTH, None)
        with await self.upstream.send(request, headers, forward.edited or body.sent) as answer:
            # The response's headers name the findings.
            await exam.finish()
            arrival, judged = exam.arrival, exam.judged
            remember = judged.checked and partial(self.checking.remember, arrival, judged.checked)
            reader.begin(arrival, answer.head.status, answer.head.headers, remember)
            return await relay(answer, request, _our_headers(arrival, judged, forward), reader)


def _ending(arrival: Arrival, refusal: Refuse) -> Ending:
    error = (arrival.route.error if arrival.route else own_error)(refusal.status, refusal.message)
    return Ending(
        "blocked" if refusal.action == "blocked" else "no_answer",
        refusal.status,
        CIMultiDict(error.headers),
        error.body,
        failure=None if refusal.is_finding else refusal.message,
    )


def _our_headers(arrival: Arrival, judged: Judged, decision: Forward | Refuse) -> dict[str, str]:
    if arrival.endpoint is not Endpoint.MESSAGES and decision.action == "forwarded":
        return {}
    headers = {"x-turnguard-exchange": arrival.id, "x-turnguard-action": decision.action}
    # Even a rule's id would tell the client something about another credential's turn.
    is_foreign = judged.checked is not None and judged.checked.link.foreign
    if rules := {f.rule: None for f in judged.findings if not (is_foreign and f.tentative)}:
        headers["x-turnguard-rules"] = ",".join(rules)
    return headers
