"""The device operations on the CPU."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from paddle_lite._kernels import layers as kernels
from paddle_lite._kernels import ranking, recurrent, sparse_product
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.machine import safe_threads
from paddle_lite.nn.blas_threads import single_threaded_blas
from paddle_lite.nn.cell import Cell
from paddle_lite.nn.device import SampleProduct, sample_product_shape
from paddle_lite.nn.windows import Windows
from paddle_lite.tables.bags import Bags, Lookup, pool, with_distinct_ids

_LARGE_PRODUCT = 1 << 22  # multiplications
_LARGE_RESULT = 3 << 15  # values, which the next layer's threads then find in their own caches


def _cost_of_skipping_zeros(a: Floats, columns: int) -> float:
    """Of a product with that many columns, as a share of BLAS's time. The numbers are measured."""
    return (0.16 + 1.08 * sparse_product.density(a)) * max(1, 48 / columns)


class _QuietArithmetic:
    """Denormals are zero, and trouble shows only as a cost that is not finite."""

    def __enter__(self) -> None:
        self._warnings = np.errstate(all="ignore")
        self._warnings.__enter__()
        self._mode = kernels.start_flushing_denormals()

    def __exit__(self, *error: Any) -> None:
        kernels.restore_float_mode(self._mode)
        self._warnings.__exit__(*error)


class Cpu:
    """Implements `Device`."""

    xp: Any = np

    def __init__(self, threads: int, numbered: Collection[str] = ()) -> None:
        """`stage` finds the distinct ids of the `numbered` tables."""
        self._numbered = numbered
        self._requested_threads = threads
        self._threads = safe_threads(threads)
        # glibc hands freed memory back to the system once it exceeds twice the largest block yet freed, and
        # each step would then fault its arrays in anew. Freeing this untouched block lifts that limit.
        np.empty(31 << 20, np.uint8)

    def computing(self) -> AbstractContextManager[None]:
        self._threads = safe_threads(self._requested_threads)  # the process may have forked since
        return _QuietArithmetic()

    def stage(self, batch: Batch, lookups: Sequence[Lookup]) -> tuple[Batch, Sequence[Lookup]]:
        return batch, with_distinct_ids(lookups, self._numbered)

    def upload(self, array: Array) -> Array:
        return array

    def download(self, array: Array) -> Array:
        return array

    def product(self, a: Floats, b: Floats) -> Floats:
        """Our own kernel's sums do not depend on the threads, or on the other rows of the batch."""
        if a.shape[1] == 1:
            return np.multiply(a, b, order="C")
        if not (size := a.size * b.shape[1]):
            return np.zeros((len(a), b.shape[1]), np.float32)
        out = np.empty((len(a), b.shape[1]), np.float32)
        is_large = size >= _LARGE_PRODUCT or out.size >= _LARGE_RESULT
        sparse_product.multiply(a, b, out, self._threads if is_large else 1)
        return out

    def activate(self, values: Floats, bias: Floats | None, activation: str) -> None:
        row = None if bias is None else bias[0]
        kernels.activate(values, row, kernels.ACTIVATIONS[activation], self._threads)

    def activate_backward(self, d: Floats, outputs: Floats, activation: str, summed: bool) -> Floats | None:
        return kernels.activate_backward(d, outputs, kernels.ACTIVATIONS[activation], summed, self._threads)

    def join_columns(self, parts: Sequence[Floats]) -> Floats:
        whole = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)), np.float32)
        kernels.copy_columns(whole, parts, True, self._threads)
        return whole

    def split_columns(self, whole: Floats, widths: Sequence[int]) -> list[Floats]:
        parts = [np.empty((len(whole), width), np.float32) for width in widths]
        kernels.copy_columns(whole, parts, False, self._threads)
        return parts

    def dropout(self, values: Floats, starts: Indices, rate: float, key: int, first_sample: int) -> Floats:
        return kernels.dropout(values, starts, rate, key, first_sample, self._threads)

    def uniform(self, rows: int, width: int, key: int, first_sample: int) -> Floats:
        return kernels.uniform(rows, width, key, first_sample)

    def sum_bags(self, matrix: Floats, bags: Bags) -> Floats:
        return pool(matrix, bags, self._threads)

    def sum_bags_backward(self, d: Floats, bags: Bags, rows: int) -> Floats:
        return kernels.sum_bags_backward(d, bags, rows)

    def sequence_max(self, values: Floats, starts: Indices) -> tuple[Floats, Array]:
        return kernels.sequence_max(values, starts, self._threads)

    def pair_products(self, vectors: Floats, starts: Indices) -> tuple[Floats, Floats]:
        return kernels.pair_products(vectors, starts, self._threads)

    def pair_products_backward(self, d: Floats, vectors: Floats, sums: Floats, starts: Indices) -> Floats:
        return kernels.pair_products_backward(d, vectors, sums, starts, self._threads)

    def sample_product(self, form: SampleProduct, a: Floats, b: Floats) -> Floats:
        out = np.empty(sample_product_shape(form, a, b), np.float32)
        kernels.sample_product(kernels.SAMPLE_PRODUCTS[form], a, b, out, self._threads)
        return out

    def contrast(
        self, scores: Floats, offsets: Floats, ids: Array, negative_ids: Array, own: Floats, is_softmax: bool
    ) -> tuple[Floats, Floats]:
        return ranking.contrast(scores, offsets, ids, negative_ids, own, is_softmax, self._threads)

    def recur(
        self, cell: Cell, x: Floats, starts: Indices, weight: Floats, bias: Floats, states: Floats
    ) -> tuple[Floats, Floats]:
        return recurrent.recur(cell, x, starts, weight, bias, states, self._threads)

    def recur_backward(
        self, cell: Cell, d: Floats, starts: Indices, weight: Floats, bias: Floats, trace: Floats
    ) -> tuple[Floats, Floats]:
        return recurrent.recur_backward(cell, d, starts, weight, bias, trace, self._threads)

    def convolve(self, images: Floats, weight: Floats, windows: Windows) -> Floats:
        from paddle_lite._kernels.images import convolve

        with single_threaded_blas:
            return convolve(images, weight, windows._asdict(), self._threads)

    def convolve_backward(
        self, d: Floats, images: Floats, weight: Floats, windows: Windows, to_images: bool, to_weight: bool
    ) -> tuple[Floats | None, Floats | None]:
        from paddle_lite._kernels.images import convolve_backward

        skips_zeros = d.size > 0 and _cost_of_skipping_zeros(d, weight.shape[1]) < 0.75
        with single_threaded_blas:
            return convolve_backward(
                d, images, weight, windows._asdict(), to_images, to_weight, skips_zeros, self._threads
            )

    def pool_images(self, images: Floats, windows: Windows, reduction: str) -> tuple[Floats, Array | None]:
        from paddle_lite._kernels.images import REDUCTIONS, pool_forward

        return pool_forward(images, windows._asdict(), REDUCTIONS[reduction], self._threads)

    def pool_images_backward(
        self, d: Floats, images: Floats, trace: Array | None, windows: Windows, reduction: str
    ) -> Floats:
        from paddle_lite._kernels.images import REDUCTIONS, pool_backward

        return pool_backward(d, images, trace, windows._asdict(), REDUCTIONS[reduction], self._threads)
