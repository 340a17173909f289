"""What `intrinsics.h` gives to the scalar functions in this folder, as Python for the GPU's translator."""

from typing import Any

import numpy as np

f32: Any = np.float32
f64: Any = np.float64
i64: Any = np.int64
u16: Any = np.uint16
u32: Any = np.uint32
u64: Any = np.uint64
root: Any = np.sqrt
absolute: Any = np.absolute


def larger(a: Any, b: Any) -> Any:
    return b if a < b else a


def smaller(a: Any, b: Any) -> Any:
    return b if a > b else a


def bits_of(value: Any) -> Any:
    return f32(value).view(u32)


def float_of(bits: Any) -> Any:
    return u32(bits).view(f32)
