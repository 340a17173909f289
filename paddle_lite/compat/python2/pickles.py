"""Reads Python 2's pickles, in which a `str` may hold text or any other bytes."""

import io
import pickle
from typing import Any

import numpy as np

from paddle_lite.compat.python2.strings import as_str, new_value

# These rebuild a value from the bytes of a `str`.
_FROM_BYTES = {"scalar": "numpy.", "datetime": "datetime", "date": "datetime", "time": "datetime"}


class _Array(np.ndarray[Any, Any]):
    """An array that takes its memory from a `str`. What is computed from it is a plain array."""

    def __setstate__(self, state: Any) -> None:
        super().__setstate__((*state[:-1], new_value(state[-1])))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


class Unpickler(pickle.Unpickler):
    """Gives each `str` as Python 2 code holds it here."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, encoding="ascii", errors="surrogateescape")

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if name in _FROM_BYTES and module.startswith(_FROM_BYTES[name]):
            return lambda *arguments: found(*map(new_value, arguments))
        return _Array if found is np.ndarray else found


def load(file: Any) -> Any:
    """Python 2's `pickle.load`."""
    return Unpickler(file).load()


def loads(text: str | bytes) -> Any:
    """Python 2's `pickle.loads`."""
    return load(io.BytesIO(new_value(text)))


def dumps(value: Any, protocol: int | None = None) -> str:
    """Python 2's `pickle.dumps`."""
    return as_str(pickle.dumps(value, protocol))
