"""Reads a copy of the response as it passes, and says how it ended."""

from collections.abc import Sequence

import msgspec
import orjson

from turnguard.base.record import Outcome
from turnguard_rules.model.delivery import INTACT, Delivery, Truncation
from turnguard_rules.model.shape import Json, Object, as_object
from turnguard_rules.wire import sse
from turnguard_rules.wire.assembler import Assembler, stream_type
from turnguard_rules.wire.body import TOO_MANY_VALUES, has_too_many_values
from turnguard_rules.wire.errors import REJECTION_STATUSES, error_message, read_error

Headers = Sequence[tuple[str, str]]

# Enough of a gateway's error page to see who sent it.
MAX_TEXT_LENGTH = 64 << 10

_CLIENT_LEFT: tuple[Outcome, str] = "client_left", "the client left, or the proxy was stopped"


def header(headers: Headers, name: str) -> str:
    """`name` is in lower case. Repeated headers are joined."""
    return ",".join([value for key, value in headers if key.lower() == name])


class Response:
    def __init__(self) -> None:
        self.status: int | None = None
        self.headers: Headers = ()
        self.is_finished = False
        """The reply is over, whole or not."""
        self.message: Object | None = None
        """A whole message, if that is what the response was."""
        self.problem: str | None = None
        self.size = 0
        """An upper estimate of the bytes that are held."""
        self.stream: Assembler | None = None
        self._break: tuple[Outcome, str] | None = None
        self._parts: list[bytes] = []
        self._value: Json = None
        self._text = b""
        self._wrong_form = ""

    def begin(self, status: int | None, headers: Headers, content_type: str = "") -> None:
        """`content_type` counts where the headers name no kind of stream."""
        self.status, self.headers = status, headers
        if kind := stream_type(header(headers, "content-type")) or stream_type(content_type):
            self.stream = Assembler(kind)

    def feed(self, data: bytes, last: bool) -> None:
        """Takes the next bytes of the body, without their content encoding."""
        if not self.wants_more:
            return
        if self.stream:
            self._feed_stream(self.stream, data, last)
            return
        self._parts.append(data)
        self.size += len(data)
        if last:
            self._parse(b"".join(self._parts))

    def take(self, value: Json) -> None:
        """Takes the whole body, already parsed."""
        self.is_finished, self.stream, self._value = True, None, value
        if isinstance(value, dict) and isinstance(value.get("content"), list):
            self.message = value
        elif value is not None:
            self._wrong_form = _form_of(value)

    def ignore(self) -> None:
        """For a response that holds no message, such as a file."""
        self.is_finished, self.stream = True, None

    def give_up(self, reason: str) -> None:
        self.is_finished, self.problem = True, f"the response was relayed but not read: {reason}"
        self.stream, self._parts, self.size = None, [], 0

    def upstream_broke(self, reason: str) -> None:
        self._break = self._break or ("broke_off", f"the upstream broke off: {reason}")

    def client_left(self) -> None:
        self._break = self._break or _CLIENT_LEFT

    @property
    def wants_more(self) -> bool:
        """A stream is read past `message_stop`, since no event may follow it."""
        return not self.stream.is_over if self.stream and self.message else not self.is_finished

    @property
    def body(self) -> Json:
        """A stream gives its assembled message, because raw events can split a secret in two."""
        return self.stream.message() if self.stream else self._value

    @property
    def error(self) -> Json:
        return self.stream.error if self.stream else self._value

    @property
    def api_error(self) -> str:
        return error_message(self.status, self.error)

    @property
    def rejection_status(self) -> int | None:
        """400 or 413 if the request itself was refused. A gateway may say so inside a 200."""
        if self.status == 200 and self.api_error:
            return REJECTION_STATUSES.get(read_error(200, self.error).type)
        return self.status if self.status in REJECTION_STATUSES.values() else None

    def delivery(self, wants_stream: bool) -> Delivery | None:
        """None where there is no reply to judge: an error, or a body that we did not read."""
        outcome, stream = self.ending()[0], self.stream
        if self.status != 200 or outcome not in ("answered", "broke_off"):
            return None
        cut = None
        if outcome == "broke_off":
            cut = Truncation.CONNECTION_BROKE if self._break else Truncation.ENDED_EARLY
        if stream:
            if not (cut or self.message):
                return None
            return Delivery(stream.unread, stream.violations, cut, stream.open_block)
        if cut or self._wrong_form:
            return Delivery(cut=cut, wrong_form=self._wrong_form)
        if wants_stream and self._text:
            return Delivery(wrong_form="one JSON message, though the request asked for a stream")
        return INTACT if self.message else None

    def text(self) -> bytes:
        """`body` as JSON, with every digit of its long integers."""
        try:
            value = self.stream.exact_message() if self.stream else self._value
            return self._text or orjson.dumps(value)
        except orjson.JSONEncodeError:  # orjson writes fewer levels than it reads.
            return msgspec.json.encode(self.body)

    def error_text(self) -> bytes:
        """`error` as JSON."""
        return msgspec.json.encode(self.stream.error) if self.stream else self.text()

    def ending(self) -> tuple[Outcome, str | None]:
        """The outcome, and what went wrong in transit."""
        if self.status is None:
            return _CLIENT_LEFT
        if self.status >= 400:
            return "refused", self._break[1] if self._break else self.problem
        if self.api_error:
            return "stream_error", self.problem
        # Clients may hang up as soon as they have read message_stop.
        if self._break and not self.message:
            return self._break
        is_cut_short = self.stream and self.is_finished and not self.message
        return "broke_off" if is_cut_short else "answered", self.problem

    def _feed_stream(self, stream: Assembler, data: bytes, last: bool) -> None:
        stream.feed(data)
        if last:
            stream.end()
        self.size = stream.size
        if stream.complete:
            self.is_finished, self.message = True, self.message or stream.message()
        elif stream.error:
            self.is_finished = True
        elif stream.is_over:
            self.is_finished, self.problem = True, "the stream's framing is damaged"
        elif last:
            self.is_finished, self.problem = True, "the stream ended before message_stop"

    def _parse(self, data: bytes) -> None:
        self._parts = []
        if has_too_many_values(data):
            self.give_up(TOO_MANY_VALUES.reason)
            return
        try:
            self.take(orjson.loads(data))
            self._text = data
        except orjson.JSONDecodeError as error:
            # JSON that we cannot parse may hide a secret behind its escapes.
            looks_like_json = data.lstrip().startswith((b"{", b"[", b"event:", b"data:"))
            if looks_like_json or len(data) > MAX_TEXT_LENGTH:
                self.give_up(f"it is not JSON: {error.msg}")
                is_stream = data.lstrip().startswith((b"event:", b"data:"))
                self._wrong_form = (
                    f"a stream that is not marked {sse.CONTENT_TYPE}"
                    if is_stream
                    else "not valid JSON"
                )
            else:
                self.take(data.decode(errors="replace"))


def _form_of(value: Json) -> str:
    """Words for a body that is no message."""
    if isinstance(value, str):
        return "empty" if not value.strip() else "a web page" if "<" in value[:20] else "text"
    if as_object(value).keys() & {"choices", "candidates", "output"}:
        return "a response in another API's format"
    return "JSON with no `content` list"
