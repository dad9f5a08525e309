"""Why the relay has no answer of the upstream's to pass on."""


class ProxyError(Exception):
    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


class NotSentError(ProxyError):
    """The request was refused before it left."""
