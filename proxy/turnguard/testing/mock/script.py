"""Reads the mock's script, whether written by hand or recorded, and fills in missing fields."""

import json
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from pathlib import Path

import orjson
from aiohttp import web

from turnguard.base.errors import UserError
from turnguard.config.settings import Settings
from turnguard.files.checking import CheckedRequest, FileChecker, opened
from turnguard.files.documents import Document, Position, read_documents
from turnguard.files.errors import BrokenFileError
from turnguard.files.text import TextFile, read_whole
from turnguard.testing import replies
from turnguard.testing.api import error
from turnguard.testing.mock.rejection import RecordedRejection
from turnguard_rules.model.plain import plain
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text
from turnguard_rules.wire.errors import envelope

BREAK_OFF = "break_off"


class RecordedStep(dict[str, Json]):
    """A step from recorded traffic, with what the recording says about its request."""

    rejection: RecordedRejection | None = None
    """Set for a rejection, which is skipped unless the request has the same fault."""
    turn: int | None = None
    """The number of a reply from a history. It is skipped if the request has that many replies."""


_LISTS = ("replies", "responses", "messages")
_ERROR_STATUSES = range(400, 600)
_ID_PREFIXES = {"tool_use": "toolu", "server_tool_use": "srvtoolu", "mcp_tool_use": "mcptoolu"}
_NEEDED_TEXT = {"text": "text", "thinking": "thinking", **dict.fromkeys(_ID_PREFIXES, "name")}


def read_script(file: str | Path) -> list[Object]:
    """Returns the steps of a script file. Raises UserError, which names the line at fault."""
    checker = FileChecker(Settings())
    try:
        with opened(str(file)) as source:
            data = read_whole(source)
        items = [item for document in _documents(data) for item in _handwritten_steps(document)]
        # The file may be a recording, such as a cassette, a HAR file or an export.
        results = (
            found for found in checker.check(BytesIO(data)) if isinstance(found, CheckedRequest)
        )
        steps = list(_recorded_steps(results))
        if not (
            steps := steps or [_valid_step(item.value, item.position.line_of) for item in items]
        ):
            raise BrokenFileError("it holds no reply")
    except BrokenFileError as fault:
        raise UserError(f"{file}{fault.position}: {checker.redactor.text(str(fault))}") from fault
    return steps


def _documents(data: bytes) -> Iterator[Document]:
    for document in read_documents(TextFile(BytesIO(data))):
        if isinstance(document, BrokenFileError):
            raise document
        yield document


def _recorded_steps(results: Iterable[CheckedRequest]) -> Iterator[Object]:
    is_first = True
    for found in results:
        if (
            step := _recorded_step(found) if found.recorded.response else _blocked_step(found)
        ) is None:
            continue
        if is_first and step.rejection:
            yield from _history_before(step.rejection, found)
        is_first = False
        yield step


def _history_before(rejection: RecordedRejection, found: CheckedRequest) -> Iterator[Object]:
    """Yields the replies that led to a rejected request, which only its history holds."""
    messages = map(as_object, as_list(as_object(rejection.body).get("messages")))
    for turn, message in enumerate((m for m in messages if m.get("role") == "assistant"), 1):
        step = RecordedStep(_valid_step(message, found.line))
        step.turn = turn
        yield step


def _blocked_step(found: CheckedRequest) -> RecordedStep | None:
    """Makes an error step from the findings of a blocked request, which has no response."""
    findings = map(as_object, found.recorded.findings)
    if (worst := next((f for f in findings if f.get("severity") != "note"), None)) is None:
        return None
    rule = as_text(worst.get("rule"))
    step = RecordedStep(complete_step({"error": f"turnguard: {rule}: {worst.get('message')}"}))
    step.rejection = RecordedRejection(rule, (), found.replayed.exchange.request.whole)
    return step


def _recorded_step(found: CheckedRequest) -> RecordedStep:
    step, status = found.replayed.answer, found.recorded.status
    if found.replayed.error is not None:
        error = as_object(step).get("error") or found.replayed.error
        step = {"error": error, "status": status if status in _ERROR_STATUSES else None}
    recorded = RecordedStep(_valid_step(step, found.line))
    recorded.rejection = RecordedRejection.of(found.replayed)
    return recorded


def _handwritten_steps(document: Document) -> Iterator[Document]:
    value, line_of = document.value, document.position.line_of
    if key := next((k for k in _LISTS if isinstance(as_object(value).get(k), list)), None):
        document = Document(value[key], Position(lambda path: line_of((key, *path))))
    for item in document.items() if isinstance(document.value, list) else [document]:
        # Of a saved history, only the assistant's messages are replies.
        if item.value is not None and as_object(item.value).get("role") not in ("user", "system"):
            yield item


def _valid_step(step: Json, line_of: Callable[[tuple[()]], int]) -> Object:
    try:
        return complete_step(step)
    except ValueError as fault:
        raise BrokenFileError(str(fault), line_of(())) from fault


def complete_step(given: object) -> Object:
    """Returns an error step, or a message with every field but its model. Raises ValueError."""
    try:
        value = orjson.loads(json.dumps(plain(given)))
    except (TypeError, ValueError):
        raise ValueError("a reply holds a value that JSON does not have, such as NaN") from None
    step = {"content": value} if isinstance(value, str) else as_object(value)
    if "error" in step:
        return _complete_error(step)
    content = [step["content"]] if isinstance(step.get("content"), str) else step.get("content")
    if not isinstance(content, list):
        raise ValueError('a reply is a string, or an object with "content" or "error"')
    blocks = list(map(_complete_block, content))
    defaults = replies.message(*blocks) | {"model": None}
    step = defaults | {key: field for key, field in step.items() if field is not None}
    if isinstance(container := step["container"], str):
        step["container"] = replies.message(container=container)["container"]
    return step | {"content": blocks}


def _complete_block(given: Json) -> Object:
    block = replies.text(given) if isinstance(given, str) else as_object(given)
    if not (kind := as_text(block.get("type"))):
        raise ValueError('a block is a string, or an object with a "type"')
    if (field := _NEEDED_TEXT.get(kind)) and not isinstance(block.get(field), str):
        raise ValueError(f'a {kind} block needs a string as its "{field}"')
    if kind in _ID_PREFIXES:
        return {"id": replies.new_id(_ID_PREFIXES[kind]), "input": {}} | block
    return {"signature": replies.new_id("sig")} | block if kind == "thinking" else block


def _complete_error(step: Object) -> Object:
    given = step["error"] if isinstance(step["error"], dict) else {"message": str(step["error"])}
    by_type = (s for s in _ERROR_STATUSES if envelope(s, "")["error"]["type"] == given.get("type"))
    status = step.get("status") or next(by_type, 400)
    if status not in _ERROR_STATUSES:
        raise ValueError('an error\'s "status" is a number from 400 to 599')
    return {"status": int(status), "error": envelope(status, "Scripted.")["error"] | given}


def error_response(step: Object) -> web.Response:
    response = error(step["status"], "")
    response.body = orjson.dumps({"type": "error", "error": step["error"]})
    # The SDKs would wait up to seconds before each retry.
    response.headers["retry-after-ms"] = "1"
    return response
