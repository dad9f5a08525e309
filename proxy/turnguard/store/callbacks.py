"""Callbacks for store errors and events, which must never reach a request."""

from typing import Protocol


class StoreCallbacks(Protocol):
    """The callbacks in the proxy's process."""

    def store_failed(self, operation: str, error: BaseException) -> None: ...

    def store_worked(self, *operations: str) -> None: ...

    def dropped(self, what: str, count: int = 1, reason: str = "") -> None: ...

    def compared_keys(self, mismatch: bool) -> None: ...


class RecorderCallbacks(Protocol):
    """The callbacks in the recorder's process, which pass everything on to the proxy."""

    def send(self, *reply: object) -> None: ...

    def store_failed(self, operation: str, error: BaseException) -> None: ...

    def fault(self, part: str, fault: BaseException) -> None: ...
