"""Callbacks for store errors and other news, which must never reach a request."""

from typing import Protocol


class Watch(Protocol):
    """The proxy's side."""

    def store_failed(self, operation: str, error: BaseException) -> None: ...

    def store_worked(self, *operations: str) -> None: ...

    def dropped(self, what: str, count: int = 1, reason: str = "") -> None: ...

    def compared_keys(self, mismatch: bool) -> None: ...


class Replies(Protocol):
    """The recorder's side, which passes everything on to the proxy."""

    def send(self, *reply: object) -> None: ...

    def store_failed(self, operation: str, error: BaseException) -> None: ...

    def fault(self, part: str, fault: BaseException) -> None: ...
