"""Maps a path in one request back to an earlier request."""

from turnguard_rules.history.alignment import Alignment
from turnguard_rules.history.values import is_same
from turnguard_rules.model.conversation import continued_thread
from turnguard_rules.model.lazy import lazy
from turnguard_rules.model.paths import Path, value_at
from turnguard_rules.model.shape import Object, as_list


class Sources:
    """Maps paths in a request back to an earlier request."""

    def __init__(self, before: Object, after: Object) -> None:
        self._before = before
        self._after = after

    def of(self, path: Path) -> Path | None:
        """Returns the earlier path of the value now at `path`, or None if it is new or edited."""
        before, value = self._before, value_at(self._after, path[:2])
        if path[0] == "messages" and len(path) > 1:
            is_comparable = continued_thread(before) == continued_thread(self._after)
            return self._messages.source(path) if is_comparable else None
        if path[0] == "tools" and len(path) > 1:
            # Try the same index first, since only the second copy of a duplicate tool is at fault.
            places = (path[1], *range(len(as_list(before.get("tools")))))
            same = (n for n in places if is_same(value_at(before, ("tools", n)), value))
            return next((("tools", n, *path[2:]) for n in same), None)
        return path if is_same(value_at(before, path[:2]), value) else None

    @lazy
    def _messages(self) -> Alignment:
        return Alignment(*(as_list(body.get("messages")) for body in (self._before, self._after)))
