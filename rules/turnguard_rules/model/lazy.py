"""`functools.cached_property`, without its lock.

In Python 3.11 that lock is shared by all instances of a class, so a thread that reads one
huge request would hold up every other request.
"""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):  # noqa: N801 - a decorator
    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        if instance is None:
            raise AttributeError(self._compute.__name__)
        value = self._compute(instance)
        # Accessing `__dict__` would slow down every other attribute of the instance.
        object.__setattr__(instance, self._compute.__name__, value)
        return value
