"""A request that the recorder holds in parts, as a prompt to compare."""

from turnguard.store.parts import RequestParts
from turnguard_rules.history.prompt import Prompt
from turnguard_rules.model.shape import as_object


def prompt_of(request: RequestParts) -> Prompt:
    messages = request.messages or []
    return Prompt(
        as_object(request._replace(messages=None).whole()),
        [part.digest for part in messages],
        lambda index: messages[index].value(),
        list(request.markers()),
    )
