"""A card without a card: the real kernels and host code, with NumPy for CuPy and a loop for the threads.

It checks what a card would punish: host arrays given to kernels or mixed with the card's, scalars with no
size, indices past the end, reads of memory never written, and results that depend on the threads' order.
"""

from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from paddle_lite.gpu.card import Card

MEMORY = 2**28


class OutOfMemoryError(MemoryError):
    pass


def _plain(value):
    if isinstance(value, tuple):
        return tuple(map(_plain, value))
    assert not isinstance(value, np.ndarray), "a host array was mixed with the card's"
    return value.data if isinstance(value, CardArray) else value


def _on_card(result):
    return CardArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result


def _lifted(function):
    return lambda *arguments, **options: _on_card(function(*_plain(arguments), **options))


class CardArray:
    """Like a CuPy array, it does not turn into a NumPy one unasked."""

    __array_ufunc__ = None

    def __init__(self, data):
        self.data = data

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, 0


for _name in "dtype flags ndim shape size".split():  # noqa: SIM905
    setattr(CardArray, _name, property(lambda self, name=_name: getattr(self.data, name)))
_OPERATORS = "abs add and bool eq ge getitem gt int len mul ne setitem"
for _name in [
    "all",
    "copy",
    "max",
    "ravel",
    "reshape",
    "tolist",
    "view",
    *(f"__{x}__" for x in _OPERATORS.split()),
]:
    setattr(CardArray, _name, _lifted(getattr(np.ndarray, _name)))


def _allocate(shape, dtype, byte):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size > MEMORY:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
    return CardArray(np.full(size, byte, np.uint8).view(dtype).reshape(shape))


def _asarray(array, dtype=None, order=None):
    if isinstance(array, CardArray):
        data = np.asarray(array.data, dtype, order)
        return array if data is array.data else CardArray(data)
    return CardArray(np.array(array, dtype, order="C"))


_CUPY = SimpleNamespace(
    ndarray=CardArray,
    empty=lambda shape, dtype: _allocate(shape, dtype, 0xFF),  # NaN as a float, and −1 as an index
    zeros=lambda shape, dtype: _allocate(shape, dtype, 0),
    asarray=_asarray,
    asnumpy=lambda array: array.data.copy() if isinstance(array, CardArray) else np.asarray(array),
    from_dlpack=lambda tensor: CardArray(np.from_dlpack(tensor)),
    cuda=SimpleNamespace(
        Device=lambda index: nullcontext(SimpleNamespace(mem_info=(MEMORY, MEMORY))),
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    ),
    **{
        name: _lifted(getattr(np, name))
        for name in ("argsort", "array_equal", "flatnonzero", "may_share_memory", "ones")
    },
)


def _argument(value):
    if isinstance(value, tuple):
        return value._make(map(_argument, value))
    if isinstance(value, CardArray):
        assert value.flags.c_contiguous
        return value.data
    assert isinstance(value, np.generic), f"{type(value)} is no argument for a kernel"
    return value


class SimulatedCard(Card):
    def __init__(self):
        super().__init__(_CUPY, 0)
        self._random = np.random.default_rng(0)

    def launch(self, kernel, threads, *arguments):
        arguments = [_argument(each) for each in arguments]
        with np.errstate(all="ignore"):
            for thread in self._random.permutation(threads):
                kernel(thread, *arguments)
