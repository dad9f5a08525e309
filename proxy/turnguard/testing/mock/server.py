"""The mock's server: it checks a request, and then answers it or rejects it."""

from collections.abc import Callable, Iterable

from aiohttp import hdrs, web

from turnguard.base.codings import Decoder, TooLargeError, UndecodableError
from turnguard.base.errors import UserError
from turnguard.base.record import Record
from turnguard.config.settings import Settings, nearest
from turnguard.pipeline.exchange import Exchange
from turnguard.pipeline.local import FinishedExchange, LocalPipeline
from turnguard.testing.api import ScriptedAPI, stream, whole
from turnguard.testing.mock.generator import ReplyGenerator
from turnguard.testing.mock.kinds import KINDS
from turnguard.testing.mock.rejection import RECORDED_REJECTION
from turnguard.testing.mock.response import OVERLOADED, MockResponse
from turnguard.testing.mock.scorecard import LoopFault
from turnguard.testing.mock.script import BREAK_OFF, RecordedStep, complete_step, error_response
from turnguard.testing.mock.verdicts import LoopVerdict
from turnguard.testing.replies import MOCK_HEADER, message, text
from turnguard_rules.checker import Checked
from turnguard_rules.model.shape import Object
from turnguard_rules.wire import anthropic, sse
from turnguard_rules.wire.body import Unreadable
from turnguard_rules.wire.errors import own_error
from turnguard_rules.wire.route import Endpoint

DUMMY_KEY = "mock"
"""The mock accepts any key, but clients refuse to start without one."""

# The API's own limit.
MAX_BYTES = 128 << 20
# This estimate is close enough for English and for code.
BYTES_PER_TOKEN = 4

_TOO_LARGE = f"The body is over {MAX_BYTES >> 20} MB, the API's limit."
_REQUIRED = {"model": (str, "a string"), "max_tokens": (int, "a number")}
_FIXED = LoopVerdict(
    RECORDED_REJECTION, "survived", "The request no longer has the recorded fault."
)
_NOT_SENT = LoopVerdict(RECORDED_REJECTION, "survived", "The rejected request is no longer sent.")
_RECURRED = LoopVerdict(RECORDED_REJECTION, "broke", "The request still has what the API rejected.")
_NOT_REACHED = LoopVerdict(
    RECORDED_REJECTION,
    "not played",
    "The loop ended before the request that was rejected.",
    is_required=True,
)


async def _end_of_recording(request: web.Request) -> Object:
    return message(text("The recording has ended."))


def _ignore(part: str, fault: Exception) -> None:
    """A rule that raises is skipped, as in the proxy."""


class MockAPI(ScriptedAPI):
    """Answers from its script if it has one. Otherwise it plays the kinds named, or all."""

    def __init__(
        self,
        settings: Settings | None = None,
        script: Iterable[object] = (),
        seed: int = 0,
        play: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self.on_answer: Callable[[int, str], None] = lambda status, summary: None
        self.on_record: Callable[[Record], None] | None = None
        """Gets the record of each Messages request, as the proxy would log it."""
        names = {play} if isinstance(play, str) else set(play)
        if unknown := min(names - KINDS.keys(), default=None):
            advice = nearest(unknown, KINDS) or f"; there are {', '.join(KINDS)}"
            raise UserError(f"there is no kind of turn {unknown}{advice}")
        kinds = [k for k in KINDS.values() if (k.name in names if names else k.is_default)]
        self.reply_generator = ReplyGenerator(kinds, seed, are_named=bool(names))
        self.is_scripted = False
        self._has_replied = False
        self._pipeline = LocalPipeline((settings or Settings()).in_block_mode(), _ignore)
        self._rejection_verdict: LoopVerdict | None = None
        """The verdict on a recording's rejections, if it has any."""
        self.will_answer(*script)

    def will_answer(self, *steps: object) -> None:
        """Appends steps to the script, in the form of a script file's or of `ScriptedAPI`'s."""
        for step in steps:
            is_ready = callable(step) or isinstance(step, web.StreamResponse | RecordedStep)
            super().will_answer(step if is_ready else complete_step(step))  # type: ignore[arg-type]
            self.is_scripted = True
            if isinstance(step, RecordedStep):
                # A fixed loop may need more replies than the recorded loop got.
                self.otherwise = self.otherwise or _end_of_recording
                if step.rejection:
                    self._rejection_verdict = _NOT_REACHED

    def verdicts(self, status: int = 0) -> list[LoopVerdict]:
        """Returns a verdict for each kind of turn. `status` is the client's exit status.

        With a script, there is a verdict only if the script is a recording of a rejection.
        """
        if not self.is_scripted:
            return self.reply_generator.scorecard.verdicts(status)
        is_next = self._script and getattr(self._script[0], "rejection", None)
        # The fix may be not to send that request at all.
        if self._rejection_verdict is _NOT_REACHED and is_next and self._has_replied:
            return [_NOT_SENT]
        return [self._rejection_verdict] if self._rejection_verdict else []

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        if (request.content_length or 0) > MAX_BYTES:
            return self._refuse(413, _TOO_LARGE)
        received = await self._receive(request)
        # The Vercel AI SDK takes its base URL to end in /v1 already.
        route = anthropic.route("/v1" + request.path) or anthropic.route(request.path)
        if request.method != "POST" or route is None or route.endpoint is Endpoint.BATCH:
            return self._refuse(404, "The mock serves POST /v1/messages and its count_tokens.")
        try:
            decoder = Decoder(request.headers.getall(hdrs.CONTENT_ENCODING, ()))
            data = decoder.decode(received.data, lambda size: size <= MAX_BYTES)
            if len(data) > MAX_BYTES:
                raise TooLargeError
        except UndecodableError as reason:
            return self._refuse(400, f"The body cannot be read, as {reason}.")
        except TooLargeError:
            return self._refuse(413, _TOO_LARGE)
        if route.endpoint is Endpoint.COUNT_TOKENS:
            return whole({"input_tokens": len(data) // BYTES_PER_TOKEN})
        exchange = self._pipeline.begin(
            "POST", request.raw_path, list(request.headers.items()), route
        )
        self._pipeline.read(exchange, data)
        self._pipeline.review(exchange)
        if exchange.checked is None:
            return self._refuse(500, "The mock's checks failed.")
        refusal = self._refusal(exchange, exchange.checked)
        answer = (
            await self._reply(request, exchange, exchange.checked) if refusal is None else refusal
        )
        if self.on_record:
            exchange.response.status = answer.status
            self.on_record(FinishedExchange(self._pipeline, exchange).record)
        return answer

    def _refusal(self, exchange: Exchange, checked: Checked) -> web.Response | None:
        self._pipeline.admit(exchange)
        if exchange.refusal:
            rules = (
                finding.rule for finding in exchange.findings if exchange.policy.blocks(finding)
            )
            self._rejected(exchange, checked, LoopFault(exchange.refusal.message, next(rules, "")))
            return self._refuse(400, exchange.refusal.message)
        if isinstance(exchange.body, Unreadable):
            return self._refuse(400, f"The body cannot be read, as {exchange.body.reason}.")
        for field, (kind, words) in _REQUIRED.items():
            if not isinstance(checked.conversation.fields.get(field), kind):
                self._rejected(
                    exchange, checked, LoopFault(reason := f"{field}: {words} is required.")
                )
                return self._refuse(400, reason)
        if checked.conversation.is_thread and checked.link.exact_turn is None:
            return self._refuse(404, "There is no such thread.", "thread_not_found")
        return None

    def _rejected(self, exchange: Exchange, checked: Checked, fault: LoopFault) -> None:
        self.reply_generator.rejected(exchange, checked, fault)
        if self._rejection_verdict:
            self._judge_rejection(LoopVerdict(RECORDED_REJECTION, "broke", *fault))

    def _judge_rejection(self, verdict: LoopVerdict) -> None:
        if self._rejection_verdict and self._rejection_verdict.outcome != "broke":
            self._rejection_verdict = verdict

    def _skip_steps_not_meant_for(self, exchange: Exchange, checked: Checked) -> None:
        while self._script and isinstance(step := self._script[0], RecordedStep):
            if step.rejection:
                recurs = step.rejection.recurs_in(exchange)
                self._judge_rejection(_RECURRED if recurs else _FIXED)
                if recurs:
                    return
            elif step.turn is None or step.turn > checked.conversation.messages.sides.count("a"):
                return
            self._script.popleft()

    def _refuse(self, status: int, reason: str, code: str = "") -> web.Response:
        self.on_answer(status, reason)
        error = own_error(status, reason)
        if code:
            error.body["error"]["details"] = {"error_code": code}
        response = whole(error.body)
        response.set_status(status)
        response.headers.update(error.headers)
        return response

    async def _reply(
        self, request: web.Request, exchange: Exchange, checked: Checked
    ) -> web.StreamResponse:
        is_stream = checked.conversation.fields.get("stream")
        if self.is_scripted or self.otherwise is not None:
            self._skip_steps_not_meant_for(exchange, checked)
            scripted = await self._scripted(request, checked, bool(is_stream))
            if isinstance(scripted, web.StreamResponse):
                self.on_answer(scripted.status, "an error from the script, or past its end")
                return scripted
            response, summary, headers = scripted, "from the script", {}
        else:
            response, kind = self.reply_generator.answer(exchange, checked)
            summary = kind.name if kind else "the end"
            headers = {MOCK_HEADER: summary}
        self.on_answer(200, summary)
        self._has_replied = True
        received = response.received
        # A follow-up links to the exchange's id, and the generator knows replies by message id.
        exchange.id = received["id"]
        exchange.response.begin(200, (), sse.CONTENT_TYPE)
        exchange.response.feed(b"".join(chunks := response.chunks()), last=True)
        self._pipeline.remember(exchange)
        return await stream(request, chunks, headers) if is_stream else whole(received, headers)

    async def _scripted(
        self, request: web.Request, checked: Checked, is_stream: bool
    ) -> MockResponse | web.StreamResponse:
        if isinstance(given := await self._next_step(request), web.StreamResponse):
            return given
        step = complete_step(given)
        if (breaks_off := bool(step.pop(BREAK_OFF, False))) and not is_stream:
            step = complete_step(OVERLOADED)
        if "error" in step:
            return error_response(step)
        return MockResponse(
            step | {"model": step["model"] or checked.conversation.model}, breaks_off
        )
