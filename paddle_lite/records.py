"""Dataclasses that are quick to define and to make.

A frozen dataclass compiles six methods of its own, and a hundred such classes take a tenth of a short job. A
record compiles one and shares the others. Only mypy keeps a record unchanged, so the settings and results
that users handle are frozen dataclasses instead.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

Class = TypeVar("Class", bound=type)


def _equal(self: Any, other: Any) -> Any:
    return self._compared(self) == self._compared(other) if type(other) is type(self) else NotImplemented


def _hash(self: Any) -> int:
    return hash(self._compared(self))


def _text(self: Any) -> str:
    values = (f"{each.name}={getattr(self, each.name)!r}" for each in fields(self) if each.repr)
    return f"{type(self).__qualname__}({', '.join(values)})"


@overload
def record(cls: Class, /) -> Class: ...
@overload
def record(*, slots: bool = False, kw_only: bool = False) -> Callable[[Class], Class]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: Any = None, /, *, slots: bool = False, kw_only: bool = False) -> Any:
    """Use it as `dataclass(frozen=True)`."""
    if cls is None:
        return lambda cls: record(cls, slots=slots, kw_only=kw_only)  # type: ignore[call-overload]
    return _with_shared_methods(cls, _hash, slots=slots, kw_only=kw_only)


@overload
def mutable_record(cls: Class, /) -> Class: ...
@overload
def mutable_record(*, slots: bool) -> Callable[[Class], Class]: ...
@dataclass_transform(field_specifiers=(field,))
def mutable_record(cls: Any = None, /, *, slots: bool = False) -> Any:
    """Use it as `dataclass`."""
    declare = partial(_with_shared_methods, hashed=None, slots=slots)
    return declare if cls is None else declare(cls)


def _with_shared_methods(cls: Any, hashed: Callable[[Any], int] | None, **options: bool) -> Any:
    cls.__doc__ = cls.__doc__ or cls.__name__  # `dataclass` would take long to make one up.
    cls = dataclass(cls, eq=False, repr=False, **options)
    cls._compared = attrgetter("__class__", *(each.name for each in fields(cls) if each.compare))
    for name, method in (("__eq__", _equal), ("__hash__", hashed), ("__repr__", _text)):
        if name not in vars(cls):
            setattr(cls, name, method)
    return cls
