"""What C gives to `_kernels/portable/`, as Python that the translator takes."""

from typing import Any

import numpy as np

f32: Any = np.float32
f64: Any = np.float64
i32: Any = np.int32
i64: Any = np.int64
u16: Any = np.uint16
u32: Any = np.uint32
u64: Any = np.uint64
root: Any = np.sqrt
absolute: Any = np.absolute
expm1: Any = np.expm1


def larger(a: Any, b: Any) -> Any:
    """The maximum. A NaN in `a` is kept."""
    return b if a < b else a


def smaller(a: Any, b: Any) -> Any:
    """The minimum. A NaN in `a` is kept."""
    return b if a > b else a


def bits_of(value: Any) -> Any:
    """A float32's bits, as a uint32."""
    return f32(value).view(u32)


def float_of(bits: Any) -> Any:
    """The float32 that has these bits."""
    return u32(bits).view(f32)


def local(*values: Any) -> Any:
    """A float32 array of the thread's own, which lasts until the calling function returns."""
    return list(values)


def mean_square(g: Any, width: Any) -> Any:
    """A thread has one column of the gradient, so the mean square of the whole row is put after it."""
    return g[width]
