"""Gets a real turn, continues it correctly, and then breaks it in each way."""

from collections.abc import Iterator
from dataclasses import dataclass

from turnguard.probe.examples import EXAMPLES, Examples
from turnguard.probe.kinds import KINDS, Mistake, ProbedTurn, client_calls, kind_of
from turnguard.probe.trial import CONTROL, Send, Trial
from turnguard_rules import ContinuationError, build_continuation, check
from turnguard_rules.model.shape import Object, as_text, shown

EXPERIMENTS: dict[str, ProbedTurn | Examples] = {**KINDS, EXAMPLES.name: EXAMPLES}

_NO_MISTAKE = Mistake(CONTROL, lambda request: request)


@dataclass(frozen=True, slots=True)
class _Turn:
    request: Object
    response: Object
    continuation: Object


def trials(kind: ProbedTurn | Examples, model: str, send: Send) -> Iterator[Trial]:
    """Yields the trials of one experiment, which makes at most `kind.max_requests` requests."""
    return kind.trials(model, send) if isinstance(kind, Examples) else _of_turns(kind, model, send)


def _of_turns(kind: ProbedTurn, model: str, send: Send) -> Iterator[Trial]:
    turn = _new_turn(kind, model, send)
    control = _try(kind, turn, _NO_MISTAKE, send)
    yield control
    for mistake in kind.mistakes:
        if control.answer != "accepted":
            yield Trial.skipped(kind.name, mistake.name)
            continue
        if kind.leaves_call_open:
            turn = _new_turn(kind, model, send)
        yield _try(kind, turn, mistake, send)


def _try(kind: ProbedTurn, turn: _Turn | str, mistake: Mistake, send: Send) -> Trial:
    if isinstance(turn, str):
        return Trial.unsent(kind.name, mistake.name, turn)
    request = mistake.make(turn.continuation)
    findings = check(request, turn.request, turn.response)
    return Trial.judged(kind.name, mistake.name, findings, send(request))


def _new_turn(kind: ProbedTurn, model: str, send: Send) -> _Turn | str:
    """Asks the model for a turn of this kind. Returns the turn, or the reason for failing."""
    request = kind.opening(model)
    answer = send(request)
    if answer.outcome != "accepted":
        return f"the opening request failed: {answer}"
    response = answer.message
    if (made := kind_of(response)) is not kind:
        stop_reason = shown(as_text(response.get("stop_reason")))
        instead = f"made a {made.name} one" if made else f"stopped with {stop_reason}"
        return f"the model made no {kind.name} turn: it {instead}"
    results = [
        {"type": "tool_result", "tool_use_id": call.id, "content": "4"}
        for call in client_calls(response)
    ]
    try:
        continuation = build_continuation(request["messages"], response, request["tools"], results)
    except ContinuationError as error:
        return f"the model's turn cannot be continued: {error}"
    return _Turn(request, response, request | dict(continuation))
