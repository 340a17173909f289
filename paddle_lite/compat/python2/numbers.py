"""Python 2's division, rounding and hashes."""

import math
from decimal import ROUND_HALF_UP, Context, Decimal
from typing import Any

import numpy as np

from paddle_lite.compat.python2.strings import as_bytes, is_unicode

_WHOLE = (int, np.integer, np.bool_)
_BITS_64 = 2**64 - 1


def is_whole(value: Any) -> bool:
    """Whether it is an integer, or an array of them."""
    return isinstance(value, _WHOLE) or (isinstance(value, np.ndarray) and value.dtype.kind in "biu")


def divide(a: Any, b: Any) -> Any:
    """a / b."""
    return a // b if is_whole(b) and is_whole(a) else a / b


def divide_in_place(a: Any, b: Any) -> Any:
    """a /= b."""
    if is_whole(b) and is_whole(a):
        a //= b
    else:
        a /= b
    return a


def old_round(number: Any, ndigits: int = 0) -> float:
    """A half goes away from zero, and the result is a float."""
    if not math.isfinite(number):
        return float(number)
    exact = Context(prec=1000, rounding=ROUND_HALF_UP)
    return float(exact.quantize(Decimal(float(number)), Decimal(1).scaleb(-ndigits)))


def old_hash(value: Any) -> int:
    """That of 64-bit Python 2, which was the same in every run. Providers make features of it."""
    if isinstance(value, str):
        codes = list(map(ord, value)) if is_unicode(value) else as_bytes(value)
        result = codes[0] << 7 if codes else 0
        for code in codes:
            result = (1000003 * result ^ code) & _BITS_64
        result ^= len(codes)
    elif isinstance(value, tuple):
        result, factor = 0x345678, 1000003
        for remaining, item in zip(reversed(range(len(value))), value, strict=True):
            result = (result ^ old_hash(item)) * factor & _BITS_64
            factor += 82520 + 2 * remaining
        result += 97531
    elif isinstance(value, _WHOLE):
        size = abs(int(value))
        result = (size if size <= _BITS_64 else size % _BITS_64) * (-1 if value < 0 else 1)
    else:
        return hash(value)
    result = (result + 2**63) % 2**64 - 2**63
    return -2 if result == -1 else result
