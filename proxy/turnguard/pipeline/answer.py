"""Runs the response's rules, and names the conversation that its turn belongs to."""

from turnguard.pipeline.exchange import Exchange
from turnguard_rules.checker import UNREAD, Answered
from turnguard_rules.model.shape import as_list, as_object, as_text
from turnguard_rules.model.vocabulary import SERVER_CALLS
from turnguard_rules.turns.link import NO_STORE


def check_response(exchange: Exchange) -> Answered | None:
    """None where there is no reply to judge."""
    checked, response = exchange.checked, exchange.response
    if not checked or checked.link is UNREAD:
        return None
    delivery = response.delivery(wants_stream=checked.conversation.fields.get("stream") is True)
    if delivery is None:
        return None
    message = response.message or (response.stream.message() if response.stream else {})
    name = conversation_name(exchange)
    return exchange.checker.answer(checked, message, delivery, exchange.id, name)


def may_leave_work_open(exchange: Exchange) -> bool:
    """A quick test for a turn with an open server call or a container. It errs towards True."""
    if exchange.checked is None:
        return False
    request, message = exchange.checked.conversation, exchange.response.message or {}
    types = {as_text(as_object(block).get("type")) for block in as_list(message.get("content"))}
    has_container = request.container_id or message.get("container") or request.resumes_code
    return bool(has_container or request.last.open_calls or not types.isdisjoint(SERVER_CALLS))


def conversation_name(exchange: Exchange) -> str:
    if (checked := exchange.checked) is None:
        return exchange.id
    if checked.link.conversation:
        return checked.link.conversation
    response = exchange.response
    has_failed = response.ending()[0] in ("broke_off", "stream_error")
    is_accepted = response.status in range(200, 300) and not has_failed and not checked.findings
    if is_accepted and checked.link.reason != NO_STORE:
        return exchange.id
    # Nothing links a retry to the try before, so both take their name from how they open.
    messages = checked.conversation.messages
    opening = [messages.normal_hash([0]).hex()] if messages else []
    return exchange.checker.digest([exchange.credential, opening, messages.fields.get("thread")])
