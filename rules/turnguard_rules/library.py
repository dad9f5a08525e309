"""The public functions, for a caller that has the conversation and uses no proxy."""

from dataclasses import replace

from turnguard_rules.checker import Checker, Request, Session
from turnguard_rules.engine import raise_any
from turnguard_rules.model.conversation import Conversation, continued_thread
from turnguard_rules.model.digest import Digest
from turnguard_rules.model.finding import Finding
from turnguard_rules.model.plain import plain
from turnguard_rules.model.shape import Json, Object, as_list, as_object
from turnguard_rules.model.turn import Call
from turnguard_rules.repairs.engine import Repair, repair_request
from turnguard_rules.wire.body import parse_value

_CHECKER = Checker()


def check(
    request: object,
    prior_request: object = None,
    prior_response: object = None,
    *,
    now: float | None = None,
) -> list[Finding]:
    """Check a request body, or a bare list of messages. The most severe findings come first.

    Give the previous response to compare the request with it, and the request that it
    answered to compare `tools` and `system` too. `now` is a Unix time, for container expiry.
    """
    sent = _request("request", request, now)
    checked = _session_before(sent, prior_request, prior_response).check(sent)
    raise_any(checked.faults)
    return checked.findings


def repair(
    request: object,
    prior_request: object = None,
    prior_response: object = None,
    *,
    unsafe: bool = False,
) -> Repair:
    """Repair a copy of a request body, or of a bare list of messages. The rest is as for `check`.

    Safe fixes lose nothing and invent nothing. `unsafe` adds the others.
    """
    sent = _request("request", request)
    checked = _session_before(sent, prior_request, prior_response).check(sent)
    done = repair_request(_CHECKER, sent, checked, unsafe=unsafe)
    raise_any(done.faults)
    return replace(done, request=done.request["messages"]) if sent.messages_only else done


def _request(name: str, given: object, now: float | None = None) -> Request:
    value = plain(given)
    if isinstance(value, list):
        return Request(parse_value({"messages": value}), time=now, messages_only=True)
    return Request(parse_value(_object(name, value)), time=now)


def _object(name: str, value: Json) -> Object:
    if not isinstance(value, dict):
        advice = " Parse it with json.loads first." if isinstance(value, str | bytes) else ""
        raise TypeError(f"`{name}` must be parsed JSON, not {type(value).__name__}.{advice}")
    return value


def _session_before(sent: Request, prior_request: object, prior_response: object) -> Session:
    session = Session(_CHECKER)
    if prior_response is None:
        return session
    response = _object("prior_response", plain(prior_response))
    is_one_response, resolved = True, set()
    if prior_request is None:
        # Use the request's own history as the prior request.
        last = Conversation(sent.whole, None, Digest()).last
        history = as_list(sent.whole.get("messages"))[: last.start]
        prior_request, is_one_response = history, len(last.assistant_messages) < 2
        if not is_one_response:
            # An earlier response of the same turn may have delivered these results.
            resolved = {block.id for block in last.assistant if block.is_server_result}
    asked = _request("prior_request", prior_request)
    answered = _CHECKER.answer(session.check(asked), response)
    turn = answered.candidate.turn
    # A bare list of messages does not show the thread's earlier history.
    is_unseen = asked.messages_only and continued_thread(sent.whole) is not None
    turn = replace(
        turn,
        start_unseen=turn.start_unseen or is_unseen,
        complete_outline=turn.complete_outline and is_one_response,
        open_calls=tuple(call for call in turn.open_calls if call.id not in resolved),
    )
    session.index.save(answered.candidate._replace(turn=turn), answered.anchors)
    return session


def pending_server_calls(*history: object) -> dict[str, Call]:
    """The server calls that have no result yet, by id.

    Give responses or messages, oldest first, one by one or in lists.
    """
    items = [item for part in map(plain, history) for item in _as_items(part)]
    messages = [{"role": "assistant", **as_object(item)} for item in items]
    last = Conversation({"messages": messages}, None, Digest()).last
    still_open = last.carried.open_calls if last.user_messages else last.open_calls
    return {id: Call.of(block) for id, block in still_open.items()}


def _as_items(part: Json) -> list[Json]:
    return part if isinstance(part, list) else [part]
