"""A GPU without a GPU: the real kernels and host code, with NumPy for CuPy and a loop for the threads.

It checks what a GPU would punish: host arrays given to kernels or mixed with the GPU's, scalars with no
size, indices past the end, reads of memory never written, and results that depend on the threads' order.
"""

import threading
from collections import Counter
from contextlib import nullcontext
from types import SimpleNamespace

import numpy as np

from paddle_lite.tables.gpu.device import CudaDevice

MEMORY = 2**28


class OutOfMemoryError(MemoryError):
    pass


# All that code may ask of CuPy, with the keywords that it may pass. test_compiles.py checks them against it.
FUNCTIONS = {
    **dict.fromkeys(("abs", "cos", "exp", "expm1", "log", "log1p", "maximum", "multiply", "sign"), ("out",)),
    **dict.fromkeys(("arange", "array_equal", "ascontiguousarray", "einsum", "flatnonzero", "sqrt"), ()),
    **dict.fromkeys(("empty_like", "may_share_memory", "ones", "where", "zeros_like"), ()),
    **dict.fromkeys(("concatenate", "repeat"), ("axis",)),
    "argsort": ("kind",),
    "clip": ("out",),
}
METHODS = {
    **dict.fromkeys(("all", "astype", "copy", "fill", "put", "ravel", "reshape", "swapaxes", "take"), ()),
    **dict.fromkeys(("tolist", "view"), ()),
    **dict.fromkeys(("argmax", "max"), ("axis", "keepdims")),
    "sum": ("axis", "dtype", "keepdims"),
}
_ARITHMETIC = ("add", "mul", "sub", "truediv")
OPERATORS = [
    *("abs", "and", "eq", "ge", "getitem", "gt", "le", "len", "lt", "matmul", "ne", "neg", "setitem"),
    *(*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *(f"i{name}" for name in _ARITHMETIC)),
]
waits = Counter()  # by thread, how often the host has waited for the GPU


def _plain(value):
    if isinstance(value, tuple | list):
        return type(value)(map(_plain, value))
    assert not isinstance(value, np.ndarray), "a host array was mixed with the GPU's"
    return value.data if isinstance(value, GpuArray) else value


def _lifted(function, keywords=()):
    def call(*arguments, **options):
        assert set(options) <= set(keywords), f"{function.__name__} was given {[*options]}"
        with np.errstate(all="ignore"):
            result = function(*_plain(arguments), **{key: _plain(each) for key, each in options.items()})
        for each in (*arguments, *options.values()):
            if isinstance(each, GpuArray) and each.data is result:
                return each
        return GpuArray(np.asarray(result)) if isinstance(result, np.ndarray | np.generic) else result

    return call


def _waiting(function):
    def call(*arguments):
        waits[threading.current_thread().name] += 1
        return function(*arguments)

    return call


class GpuArray:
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

    def set(self, source, stream):
        assert (source.shape, source.dtype) == (self.shape, self.dtype)
        stream.queued.append((self.data, source))


for _name in ("dtype", "flags", "ndim", "shape", "size"):
    setattr(GpuArray, _name, property(lambda self, name=_name: getattr(self.data, name)))
for _name, _keywords in (METHODS | {f"__{name}__": () for name in OPERATORS}).items():
    setattr(GpuArray, _name, _lifted(getattr(np.ndarray, _name), _keywords))
for _name in ("__bool__", "__float__", "__int__"):
    setattr(GpuArray, _name, _waiting(_lifted(getattr(np.ndarray, _name))))
GpuArray.T = property(_lifted(np.transpose))


class _Stream(nullcontext):
    """Its copies land only when it is waited for."""

    def __init__(self, non_blocking=False):
        super().__init__()
        self.queued = []

    def record(self):
        return self

    def wait_event(self, event):
        assert event is not self

    @_waiting
    def synchronize(self):
        while self.queued:
            np.copyto(*self.queued.pop())


def _allocate(shape, dtype, byte):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size > MEMORY:
        raise OutOfMemoryError(f"Out of memory allocating {size:,} bytes.")
    return GpuArray(np.full(size, byte, np.uint8).view(dtype).reshape(shape))


def _asarray(array, dtype=None, order=None):
    if isinstance(array, GpuArray):
        data = np.asarray(array.data, dtype, order)
        return array if data is array.data else GpuArray(data)
    return GpuArray(np.array(array, dtype, order="C"))


_CUPY = SimpleNamespace(
    ndarray=GpuArray,
    empty=lambda shape, dtype: _allocate(shape, dtype, 0xFF),  # NaN as a float, and −1 as an index
    zeros=lambda shape, dtype: _allocate(shape, dtype, 0),
    asarray=_asarray,
    asnumpy=lambda array: (
        _waiting(np.array)(array.data) if isinstance(array, GpuArray) else np.asarray(array)
    ),
    from_dlpack=lambda tensor: GpuArray(np.from_dlpack(tensor)),
    cuda=SimpleNamespace(
        Device=lambda index: nullcontext(SimpleNamespace(mem_info=(MEMORY, MEMORY))),
        Stream=_Stream,
        get_current_stream=_Stream,
        alloc_pinned_memory=bytearray,
        memory=SimpleNamespace(OutOfMemoryError=OutOfMemoryError),
    ),
    **{name: _lifted(getattr(np, name), keywords) for name, keywords in FUNCTIONS.items()},
)


def _argument(value):
    if isinstance(value, tuple):
        return value._make(map(_argument, value))
    if isinstance(value, GpuArray):
        assert value.flags.c_contiguous
        return value.data
    assert isinstance(value, np.generic), f"{type(value)} is no argument for a kernel"
    return value


class SimulatedGpu(CudaDevice):
    def __init__(self):
        super().__init__(_CUPY, 0)
        self._random = np.random.default_rng(0)

    def launch(self, kernel, threads, *arguments):
        arguments = [_argument(each) for each in arguments]
        with np.errstate(all="ignore"):
            for thread in self._random.permutation(threads):
                kernel(thread, *arguments)
