"""Names for the array types that cross module boundaries."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float32]
Indices: TypeAlias = NDArray[np.int64]


def mix_bits(values: Array) -> Array:
    """SplitMix64's finaliser, on unsigned 64-bit integers. It is one to one, so no two values collide."""
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        values = (values ^ values >> shift) * np.uint64(factor)
    mixed: Array = values ^ values >> 31
    return mixed
