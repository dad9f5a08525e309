"""Builds the request that continues an unfinished turn."""

from collections.abc import Iterable
from typing import Any, NotRequired, TypedDict

from turnguard_rules.checker import Request, Session
from turnguard_rules.model.finding import Finding, Severity
from turnguard_rules.model.message import Block, Message, read_blocks
from turnguard_rules.model.plain import plain
from turnguard_rules.model.shape import Json, Object, as_list, as_object, as_text, shown
from turnguard_rules.model.vocabulary import (
    CUT_OFF,
    FINISHED,
    PAUSED,
    REFUSED,
    TOOL_RESULT,
    TOOL_USE,
)
from turnguard_rules.turns.reply import blocks_to_echo


class Continuation(TypedDict):
    """Keyword arguments for `messages.create`."""

    messages: list[Any]
    tools: list[Any]
    container: NotRequired[Any]


class ContinuationError(ValueError):
    """The turn cannot be continued with the given arguments."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


def build_continuation(
    messages: Iterable[object],
    response: object,
    tools: Iterable[object],
    results: Iterable[object] = (),
    *,
    container: object = None,
) -> Continuation:
    """The next request's `messages`, `tools` and `container`. No argument is changed.

    `messages`, `tools` and `container` are those of the request that `response` answered.
    `results` holds one `tool_result` block for each client call, and none after `pause_turn`.
    It may also hold later results of async calls, which alone can follow a finished response.
    """
    reply = as_object(plain(response))
    stop_reason = as_text(reply.get("stop_reason"))
    history = [_as_param(message) for message in as_list(plain(messages))]
    answers = plain(results)
    if not (stop_reason in FINISHED and _are_late(answers, history)):
        _require_unfinished(stop_reason)
    _require_only_results(answers)

    blocks = read_blocks((), reply.get("content"))
    if stop_reason == "compaction" and any(block.data.get("signature") for block in blocks):
        # An on-demand summary is signed, and replaces the history that it summarizes.
        history = []
    history = _with_echo(history, blocks)
    if answers:
        history.append({"role": "user", "content": answers})
    continuation = Continuation(messages=history, tools=as_list(plain(tools)))
    if kept := _container(reply, plain(container)):
        continuation["container"] = kept

    # `mcp_servers` is not an argument here, but the finding about its absence is only a warning.
    findings = Session().check(Request(dict(continuation))).findings
    if errors := [f for f in findings if f.severity is Severity.ERROR]:
        raise ContinuationError("\n".join(map(str, errors)), errors)
    return continuation


def _as_param(message: Json) -> Json:
    """Strips a response object in the history of the fields that the API refuses in a request."""
    if as_object(message).get("type") != "message":
        return message
    return {"role": message.get("role"), "content": message.get("content")}


def _are_late(results: Json, history: list[Json]) -> bool:
    earlier = (block for item in history for block in Message(0, item).blocks)
    is_running = {block.id: block.is_running for block in earlier if block.type == TOOL_RESULT}
    ids = [block.id for block in read_blocks((), results)]
    return bool(ids) and all(is_running.get(id) for id in ids)


def _with_echo(history: list[Json], blocks: list[Block]) -> list[Json]:
    start = len(history)
    if any(block.type == "fallback" for block in blocks):
        # A fallback also abandons what the turn's earlier responses left unfinished.
        while start and as_object(history[start - 1]).get("role") == "assistant":
            start -= 1
    turn = [*(Message(0, item).blocks for item in history[start:]), blocks]
    kept = set(blocks_to_echo([block for part in turn for block in part]))
    echoes = ([block.data for block in part if block in kept] for part in turn)
    return history[:start] + [{"role": "assistant", "content": echo} for echo in echoes if echo]


def _require_unfinished(stop_reason: str) -> None:
    if stop_reason == TOOL_USE or stop_reason in PAUSED:
        return
    if stop_reason in FINISHED:
        state, advice = "is finished", "Start a new user turn."
    elif stop_reason in REFUSED:
        state, advice = "was refused", "Do not run its calls."
    elif stop_reason in CUT_OFF:
        state, advice = "was cut off", "Its calls may be incomplete: ask again with more room."
    else:
        state, advice = "does not ask to be continued", "Handle this stop yourself."
    raise ContinuationError(f"The response {state} (stop_reason {shown(stop_reason)}). {advice}")


def _require_only_results(results: Json) -> None:
    if not isinstance(results, list):
        raise ContinuationError("`results` must be a list of tool_result blocks.")
    for index, block in enumerate(read_blocks((), results)):
        if block.is_server_result:
            raise ContinuationError(
                f"results[{index}] is a server result ({shown(block.type)}). Only the API "
                "makes those: answer the tool_use blocks alone."
            )
        if block.type != TOOL_RESULT:
            raise ContinuationError(
                f"results[{index}] is not a tool_result block. Extra text would end the turn: "
                "put it inside a result's content."
            )


def _container(reply: Object, sent: Json) -> Json:
    # Later responses of a turn may leave the container out.
    given = as_text(as_object(reply.get("container")).get("id"))
    id = given or as_text(as_object(sent).get("id", sent))
    if skills := as_object(sent).get("skills"):
        return {"id": id, "skills": skills} if id else {"skills": skills}
    return id
