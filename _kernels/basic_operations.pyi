import numpy as np

from paddle_lite.arrays import Array

OPERATIONS: dict[str, int]

def numpy_loop(function: np.ufunc) -> tuple[int, int] | None: ...
def address_of(array: Array) -> int: ...
