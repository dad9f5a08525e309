"""The kinds of turn that break loops. Each builder returns None if the request rules it out."""

from collections.abc import Callable
from dataclasses import dataclass

from turnguard.testing.mock.server_tools import SERVER_TOOLS
from turnguard.testing.mock.stage import Stage
from turnguard.testing.replies import server_result
from turnguard_rules.model.shape import Object


@dataclass(frozen=True, slots=True)
class Draft:
    blocks: list[Object]
    stop_reason: str = "tool_use"
    marks: tuple[str, ...] = ()
    """Unique strings that identify an unfinished reply: one in its text, and its call's id."""


@dataclass(frozen=True, slots=True)
class Kind:
    name: str
    write: Callable[[Stage], Draft | None]
    needs: str
    interrupts: bool = False
    """The reply is unfinished, so a correct loop may give up or send the same request again."""
    breaks_off: bool = False
    is_default: bool = True


def _single_call(stage: Stage) -> Draft | None:
    return Draft([*stage.words("I will use a tool."), stage.calls[0]]) if stage.calls else None


def _parallel_calls(stage: Stage) -> Draft | None:
    return Draft(stage.calls) if stage.calls and stage.allows_several else None


def _no_arguments(stage: Stage) -> Draft | None:
    return Draft([stage.empty_call]) if stage.empty_call else None


def _empty_text(stage: Stage) -> Draft | None:
    return (
        Draft([*stage.words(""), stage.calls[0]]) if stage.calls and not stage.is_forced else None
    )


def _open_server_call(stage: Stage) -> Draft | None:
    if stage.server_call and stage.calls and stage.allows_several:
        return Draft([*stage.words("I will do both."), stage.server_call, stage.calls[0]])
    return None


def _pause_turn(stage: Stage) -> Draft | None:
    if stage.server_call and not stage.is_forced:
        return Draft([*stage.words("This takes a while."), stage.server_call], "pause_turn")
    return None


def _call_from_code(stage: Stage) -> Draft | None:
    return Draft(stage.code_and_call) if stage.code_and_call else None


def _cut_call(stage: Stage) -> Draft | None:
    return _unfinished(stage, "max_tokens") if stage.calls else None


def _broken_stream(stage: Stage) -> Draft | None:
    return _unfinished(stage, "tool_use") if stage.body.get("stream") else None


def _unfinished(stage: Stage, stop_reason: str) -> Draft:
    mark = stage.new_id("unfinished")[:20]
    words = f"{mark}: the mock cuts this reply short on purpose."
    if not stage.calls:
        return Draft([stage.answer(words)], "end_turn", (mark,))
    return Draft([*stage.words(words), stage.calls[0]], stop_reason, (mark, stage.calls[0]["id"]))


def ending(stage: Stage) -> Draft:
    """Returns the reply that ends a conversation, once every kind has been played."""
    if stage.output_call:
        return Draft([stage.output_call])
    done = stage.answer("This is the mock's last word.")
    if stage.is_forced and (call := stage.server_call):
        result = server_result(call, SERVER_TOOLS[call["name"]].result)
        return Draft([call, result, done], "end_turn")
    return Draft([done], "end_turn")


SINGLE_CALL = Kind("single-call", _single_call, "a client tool")
PAUSE_TURN = Kind("pause-turn", _pause_turn, "a web or code execution tool, and no forced call")
KINDS = {
    kind.name: kind
    for kind in (
        SINGLE_CALL,
        Kind("parallel-calls", _parallel_calls, "a client tool, with parallel use allowed"),
        Kind("no-arguments", _no_arguments, "a client tool that takes no arguments"),
        Kind("empty-text", _empty_text, "a client tool that is not forced", is_default=False),
        Kind(
            "open-server-call", _open_server_call, "a client tool and a web or code execution tool"
        ),
        PAUSE_TURN,
        Kind("call-from-code", _call_from_code, "a tool whose allowed_callers name code execution"),
        Kind("cut-call", _cut_call, "a client tool", interrupts=True),
        Kind(
            "broken-stream",
            _broken_stream,
            "a request that streams",
            interrupts=True,
            breaks_off=True,
        ),
    )
}
