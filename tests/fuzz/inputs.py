"""Turns a fuzzer's bytes into files, choices, and edits of JSON values and arrays."""

import copy
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

NUMBERS = [0, 1, 2, 3, 5, 9, -1, -2, 127, 4096, 4097, 2**31 - 1, 2**31, 2**32 - 1, 2**40, 2**63 - 1, -(2**63)]
FRACTIONS = [0.0, 0.5, -0.5, 1.0, 1 - 1e-16, 1e-320, 1e38, 1e308, float("inf"), float("nan")]
ODD = [2**63, 2**64, 10**400, None, True, False, "", "x" * 300, "\0", "\ud800", "../x", [], [[]], [0], {}]


@cache
def _scratch():
    return tempfile.TemporaryDirectory()


def scratch_path(name):
    return Path(_scratch().name, name)


def saved(data, name="data"):
    (path := scratch_path(name)).write_bytes(data)
    return path


class Choices:
    """Each takes a byte or two. When they have run out, the first option is chosen."""

    def __init__(self, data):
        self._bytes = list(data[::-1])

    def __bool__(self):
        return bool(self._bytes)

    def byte(self):
        return self._bytes.pop() if self._bytes else 0

    def one_of(self, options):
        options = list(options)
        number = self.byte() + 256 * self.byte() if len(options) > 256 else self.byte()
        return options[number % len(options)]

    def edit_json(self, value):
        """Drops or replaces one item, at any depth."""
        if places := list(_places(value)):
            holder, key = self.one_of(places)
            others = self.one_of([NUMBERS, FRACTIONS, ODD, [each[key] for each, key in places], None])
            if others is None:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(self.one_of(others))

    def edited_array(self, array):
        """With another shape or type, or one other value."""
        array, way = np.array(array), self.byte() % 8
        if way == 0:
            return np.resize(array, (self.one_of([0, 1, 2, 7, 5000]), *array.shape[1:]))
        if way == 1:
            return self.one_of([array.ravel(), array[None], array.T.copy()])
        if way == 2:
            return np.ones(array.shape, self.one_of(["f4", "f8", "i8", "u1"]))
        part = array[self.one_of(array.dtype.names)] if array.dtype.names else array
        if part.size:
            value = np.array(self.one_of(FRACTIONS if part.dtype.kind == "f" else NUMBERS))
            with np.errstate(all="ignore"):
                part.flat[self.byte() % part.size] = value.astype(part.dtype)
        return array


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])
