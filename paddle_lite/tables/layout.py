"""Where a row keeps its weights, optimizer state and clock: together, in as few cache lines as possible."""

from functools import lru_cache
from typing import Any

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.optim import Adagrad, Optimizer
from paddle_lite.records import record


@record
class RowLayout:
    """One row's bytes, described for NumPy and for the kernels."""

    dtype: np.dtype[np.void]  # a named field for each part
    for_kernel: dict[str, int]


def parts_of(memory: Array, row: np.dtype[np.void]) -> dict[str, Array]:
    """A [rows, size] view of each part. CuPy has no structured arrays to do this with."""
    height, parts = len(memory) // row.itemsize, {}
    for name, (part, offset, *_) in (row.fields or {}).items():
        element = part.base.itemsize
        rows = memory[: height * row.itemsize].view(part.base).reshape(height, -1)
        parts[name] = rows[:, offset // element : (offset + part.itemsize) // element]
    return parts


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


@lru_cache(maxsize=64)
def row_layout(width: int, dtype: str, optimizer: Optimizer, clocked: bool) -> RowLayout:
    """Places the weights, the rule's state, the averages and the clock, in that order."""
    half_state = isinstance(optimizer, Adagrad) and optimizer.state_dtype == "float16"
    state = {"m": "velocity"} if getattr(optimizer, "momentum", 0) else {}
    parts: list[tuple[str, str, np.dtype[Any]]] = [("w", "weights", np.dtype((dtype, (width,))))]
    for slot, name in (state | optimizer.state).items():
        element = "float16" if half_state and slot == "a" else "float32"
        parts.append((slot, name, np.dtype((element, (1 if optimizer.row_wise else width,)))))
    if optimizer.average:
        parts.append(("sums", "average_sums", np.dtype(("float64", (2, width)))))
    if clocked:
        parts.append(("clock", "clock", np.dtype("uint32")))

    offsets, size = {}, 0
    for slot, _, part in parts:
        offsets[slot] = _round_up(size, part.alignment)
        size = offsets[slot] + part.itemsize
    # Aligned rows straddle fewer cache lines, which is worth up to an eighth more memory.
    least = max(part.alignment for _, _, part in parts)
    strides = [_round_up(size, alignment) for alignment in (64, 32, 16, 8, 4, 2) if alignment >= least]
    stride = next((stride for stride in strides if stride - size <= size // 8), strides[-1])

    _, names, formats = zip(*parts, strict=True)
    fields = {"names": names, "formats": formats, "offsets": list(offsets.values()), "itemsize": stride}
    sizes = {"width": width, "weights_size": formats[0].itemsize, "stride": stride, "size": size}
    halves = {"half_weights": dtype == "float16", "half_a": half_state}
    places = {slot: offsets.get(slot, 0) for slot in ("m", "a", "b", "sums", "clock")}
    return RowLayout(np.dtype(fields), places | sizes | halves)  # type: ignore[call-overload]
