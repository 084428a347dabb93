"""An attribute that is computed on first use."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """`cached_property` without Python 3.11's lock, by which one slow instance would block all others."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute

    def __get__(self, instance: object, _: type) -> T:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value
