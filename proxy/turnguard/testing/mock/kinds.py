"""The kinds of turn that break loops. Each builder returns None if the request rules it out."""

from collections.abc import Callable
from dataclasses import dataclass

from turnguard.testing.mock.reply_options import SERVER_TOOLS, ReplyOptions
from turnguard.testing.replies import server_result
from turnguard_rules.model.shape import Object


@dataclass(frozen=True, slots=True)
class ReplyPlan:
    blocks: list[Object]
    stop_reason: str = "tool_use"
    markers: tuple[str, ...] = ()
    """Unique strings that identify an unfinished reply: one in its text, and its call's id."""


@dataclass(frozen=True, slots=True)
class TurnKind:
    name: str
    build: Callable[[ReplyOptions], ReplyPlan | None]
    needs: str
    interrupts: bool = False
    """The reply is unfinished, so a correct loop may give up or send the same request again."""
    breaks_off: bool = False
    is_default: bool = True


def _single_call(options: ReplyOptions) -> ReplyPlan | None:
    return (
        ReplyPlan([*options.preamble("I will use a tool."), options.calls[0]])
        if options.calls
        else None
    )


def _parallel_calls(options: ReplyOptions) -> ReplyPlan | None:
    return ReplyPlan(options.calls) if options.calls and options.allows_several else None


def _no_arguments(options: ReplyOptions) -> ReplyPlan | None:
    return ReplyPlan([options.empty_call]) if options.empty_call else None


def _empty_text(options: ReplyOptions) -> ReplyPlan | None:
    return (
        ReplyPlan([*options.preamble(""), options.calls[0]])
        if options.calls and not options.is_forced
        else None
    )


def _open_server_call(options: ReplyOptions) -> ReplyPlan | None:
    if options.server_call and options.calls and options.allows_several:
        return ReplyPlan(
            [*options.preamble("I will do both."), options.server_call, options.calls[0]]
        )
    return None


def _pause_turn(options: ReplyOptions) -> ReplyPlan | None:
    if options.server_call and not options.is_forced:
        return ReplyPlan(
            [*options.preamble("This takes a while."), options.server_call], "pause_turn"
        )
    return None


def _call_from_code(options: ReplyOptions) -> ReplyPlan | None:
    return ReplyPlan(options.code_and_call) if options.code_and_call else None


def _cut_call(options: ReplyOptions) -> ReplyPlan | None:
    return _unfinished(options, "max_tokens") if options.calls else None


def _broken_stream(options: ReplyOptions) -> ReplyPlan | None:
    return _unfinished(options, "tool_use") if options.body.get("stream") else None


def _unfinished(options: ReplyOptions, stop_reason: str) -> ReplyPlan:
    marker = options.new_id("unfinished")[:20]
    words = f"{marker}: the mock cuts this reply short on purpose."
    if not options.calls:
        return ReplyPlan([options.final_text(words)], "end_turn", (marker,))
    return ReplyPlan(
        [*options.preamble(words), options.calls[0]], stop_reason, (marker, options.calls[0]["id"])
    )


def final_reply(options: ReplyOptions) -> ReplyPlan:
    """Returns the reply that ends a conversation, once every kind has been played."""
    if options.output_call:
        return ReplyPlan([options.output_call])
    done = options.final_text("This is the mock's last word.")
    if options.is_forced and (call := options.server_call):
        result = server_result(call, SERVER_TOOLS[call["name"]].result)
        return ReplyPlan([call, result, done], "end_turn")
    return ReplyPlan([done], "end_turn")


SINGLE_CALL = TurnKind("single-call", _single_call, "a client tool")
PAUSE_TURN = TurnKind("pause-turn", _pause_turn, "a web or code execution tool, and no forced call")
KINDS = {
    kind.name: kind
    for kind in (
        SINGLE_CALL,
        TurnKind("parallel-calls", _parallel_calls, "a client tool, with parallel use allowed"),
        TurnKind("no-arguments", _no_arguments, "a client tool that takes no arguments"),
        TurnKind("empty-text", _empty_text, "a client tool that is not forced", is_default=False),
        TurnKind(
            "open-server-call", _open_server_call, "a client tool and a web or code execution tool"
        ),
        PAUSE_TURN,
        TurnKind(
            "call-from-code", _call_from_code, "a tool whose allowed_callers name code execution"
        ),
        TurnKind("cut-call", _cut_call, "a client tool", interrupts=True),
        TurnKind(
            "broken-stream",
            _broken_stream,
            "a request that streams",
            interrupts=True,
            breaks_off=True,
        ),
    )
}
