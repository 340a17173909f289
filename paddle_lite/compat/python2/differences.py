"""The checks in a file that is valid in both versions. Each stops where the two would give other results."""

import operator
import sys
from collections.abc import Callable, Iterator
from reprlib import repr as brief
from typing import Any, NoReturn

import numpy as np

from paddle_lite.compat.python2.numbers import is_whole, old_round
from paddle_lite.compat.python2.strings import encoded, has_new_spaces, on_bytes
from paddle_lite.errors import ConfigError


class VersionsDiffer(ConfigError):
    """The code means one thing in Python 2 and another in Python 3, and nothing says which it is."""


def _stop(difference: str, edit: str) -> NoReturn:
    raise VersionsDiffer(
        f"{difference}, and this file is valid in both. Pass --python=2 if it was written for v1, "
        f"or else --python=3; or {edit}"
    )


def keep_stopping() -> None:
    """Begins each `except` block."""
    if isinstance(error := sys.exception(), VersionsDiffer):
        raise error


def divide(a: Any, b: Any, true_divide: Callable[[Any, Any], Any] = operator.truediv) -> Any:
    """a / b. A whole quotient stays an integer, so that a later division of it is checked too."""
    if not (is_whole(b) and is_whole(a)):
        return true_divide(a, b)
    quotient, remainder = divmod(a, b)
    if isinstance(quotient, np.ndarray):
        if remainder.any():
            _stop(
                "/ rounds arrays of integers down in Python 2 but not in Python 3", "write //, or use floats"
            )
        return true_divide(a, b)
    if remainder:
        _stop(f"{a} / {b} is {quotient} in Python 2 but {a / b:g} in Python 3", "write // or float(...) /")
    return quotient


def divide_in_place(a: Any, b: Any) -> Any:
    """a /= b."""
    return divide(a, b, operator.itruediv)


class UsedOnce:
    """An iterator that was a list in Python 2."""

    __slots__ = ("_description", "_is_python3", "_is_used", "_items")

    def __init__(self, items: Iterator[Any], description: str) -> None:
        self._items, self._description, self._is_used, self._is_python3 = items, description, False, False

    def __iter__(self) -> Iterator[Any]:
        if self._is_used and not self._is_python3:
            self.stop()
        self._is_used = True
        return self._items

    def __next__(self) -> Any:
        self._is_python3 = True  # A list has no next.
        return next(self._items)

    def stop(self, *arguments: object, **keywords: object) -> NoReturn:
        _stop(
            f"{self._description} is a list in Python 2 but an iterator for one use in Python 3",
            "put list(...) around it",
        )

    __bool__ = __eq__ = __getitem__ = __add__ = __radd__ = __array__ = stop


def used_once(result: Any, description: str) -> Any:
    """Watches the result of `map`, `filter` or `zip`."""
    return UsedOnce(result, description) if type(result) in (map, filter, zip) else result


def discarded(result: Any) -> None:
    """A `map` that is a whole statement ran its function only in Python 2."""
    if isinstance(result, UsedOnce):
        result.stop()


def same_round(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """round(...)."""
    new = function(*arguments, **keywords)
    if function is round and not keywords and isinstance(arguments[0], int | float):
        old = old_round(*arguments)
        if abs(old - new) > abs(old) * sys.float_info.epsilon:
            _stop(f"round({arguments[0]}) is {old} in Python 2 but {new} in Python 3", "round in another way")
    return new


def same_hash(function: Callable[..., Any], *arguments: Any, **keywords: Any) -> Any:
    """hash(...)."""
    if function is hash and any(map(_holds_text, arguments)):
        _stop("hash() of text is the same in every run of Python 2 but not of Python 3", "use zlib.crc32")
    return function(*arguments, **keywords)


def _holds_text(value: Any) -> bool:
    return isinstance(value, str | bytes) or (isinstance(value, tuple) and any(map(_holds_text, value)))


def same_len(function: Callable[[Any], Any], value: Any) -> Any:
    """len(value)."""
    if type(value) is str and not value.isascii():
        _stop_for_text(f"len({brief(value)}) counts bytes in Python 2 but characters in Python 3")
    if type(value) is UsedOnce:
        value.stop()
    return function(value)


def same_text(owner: Any, method: str, *arguments: Any) -> Any:
    """A method that, for text, depends on which characters are spaces or letters."""
    result = getattr(owner, method)(*arguments)
    if type(owner) is bytes:
        _stop_for_text(f"{brief(owner)} equals text in Python 2 but never in Python 3")
    is_unusual = type(owner) is str and (not owner.isascii() or has_new_spaces(owner))
    if is_unusual and encoded(result) != on_bytes(owner, method, *arguments):
        _stop_for_text(f"{method}() of {brief(owner)} knows only ASCII in Python 2 but Unicode in Python 3")
    return result


def _stop_for_text(difference: str) -> NoReturn:
    _stop(difference, "read the text with io.open(..., encoding=...)")
