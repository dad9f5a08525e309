"""The diff of two requests, used by `turnguard diff`, cache misses, pages and exports."""

from turnguard_rules.history.change import Change
from turnguard_rules.history.fields import setting_changes, system_changes, tool_changes
from turnguard_rules.history.messages import MessageChanges
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.shape import Object, as_list


def diff(before: Object, after: Object, response: Object | None = None) -> list[Change]:
    """Returns what `after` changed in what `before` had sent, with the most important first.

    `response` is the response to `before`, if `after` continues it. A faithful echo of the
    response, anything appended at the end and cache markers do not count as changes.
    """
    response = response or {}
    was_thread, is_thread = (continued_thread(body) for body in (before, after))

    def is_known(field: str) -> bool:
        """False if a thread request omits the field, whose value the server then keeps."""
        return bool((not was_thread or before.get(field)) and (not is_thread or after.get(field)))

    changes = list(setting_changes(before, response, after))
    if is_known("tools"):
        changes += tool_changes(before.get("tools"), after.get("tools"))
    if is_known("system"):
        changes += system_changes(before.get("system"), after.get("system"))
    if was_thread == is_thread:
        old, new = as_list(before.get("messages")), as_list(after.get("messages"))
        changes += MessageChanges(old, as_list(response.get("content")), new)
    return sorted(changes, key=lambda change: change.part)
