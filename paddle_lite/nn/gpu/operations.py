"""The layers' device operations on a GPU."""

from collections.abc import Collection, Sequence
from contextlib import AbstractContextManager
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.gpu.intrinsics import f32, i64, u64
from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import AtOnce
from paddle_lite.nn.cell import Cell
from paddle_lite.nn.device import SampleProduct, sample_product_shape
from paddle_lite.nn.gpu import ranking
from paddle_lite.nn.gpu.activations import Draws
from paddle_lite.nn.gpu.images import Convolution, Pooling, axes_of
from paddle_lite.nn.gpu.matrices import Matrices
from paddle_lite.nn.gpu.ranges import Ranges
from paddle_lite.nn.gpu.recurrent import Recurrence
from paddle_lite.nn.gpu.staging import Stager
from paddle_lite.nn.windows import Windows
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.devices import TableDevice
from paddle_lite.tables.gpu import merging
from paddle_lite.tables.gpu.device import CudaDevice


class Gpu:
    """Implements `Device`. `keyed` names the tables whose index is on the host."""

    def __init__(self, gpu: TableDevice, keyed: Collection[str] = ()) -> None:
        assert isinstance(gpu, CudaDevice)
        self.xp: Any = gpu.xp
        self._gpu, self._stager = gpu, Stager(gpu, keyed)
        self._matrices = Matrices(AtOnce(gpu))
        gpu.blas_handle  # noqa: B018  This names a missing cuBLAS before any data is read.

    def _launch(self, kernel: Any, threads: int, *arguments: Any) -> None:
        """Kernels see flat arrays. Those that are only read may be strided, or on the host."""
        flat = [
            each if isinstance(each, np.generic | tuple) else self.upload(each).ravel() for each in arguments
        ]
        self._gpu.launch(kernel, threads, *flat)

    def computing(self) -> AbstractContextManager[None]:
        return self._gpu.active()

    def stage(self, batch: Batch, lookups: Sequence[Lookup]) -> tuple[Batch, Sequence[Lookup]]:
        return self._stager.stage(batch, lookups)

    def upload(self, array: Array) -> Array:
        return self._gpu.upload(array)

    def download(self, array: Array) -> Array:
        return self._gpu.download(array)

    def product(self, a: Floats, b: Floats) -> Floats:
        if not (a.size and b.size):
            zeros: Floats = self.xp.zeros((len(a), b.shape[1]), np.float32)
            return zeros
        out = self._gpu.empty((len(a), b.shape[1]))
        self._matrices.queue.multiply(*map(Matrix.of, (a, b, out)))
        return out

    def activate(self, values: Floats, bias: Floats | None, activation: str) -> None:
        self._matrices.activate(Matrix.of(values), None if bias is None else Matrix.of(bias), activation)

    def activate_backward(self, d: Floats, outputs: Floats, activation: str, summed: bool) -> Floats | None:
        self._matrices.slope(Matrix.of(d), Matrix.of(outputs), activation)
        return self._sums(d, 0) if summed else None

    def _sums(self, values: Floats, axis: int) -> Floats:
        if not values.size:
            zeros: Floats = values.sum(axis=axis, keepdims=True)
            return zeros
        sums: Floats = self._matrices.reduce(np.add, Matrix.of(values), axis).holder
        return sums

    def join_columns(self, parts: Sequence[Floats]) -> Floats:
        return self.upload(self.xp.concatenate(parts, axis=1))

    def split_columns(self, whole: Floats, widths: Sequence[int]) -> list[Floats]:
        return [whole[:, start:stop].copy() for start, stop in pairwise(accumulate(widths, initial=0))]

    def dropout(self, values: Floats, starts: Indices, rate: float, key: int, first_sample: int) -> Floats:
        out, kernel = self._gpu.empty(values.shape), Draws(values.shape[1]).drop
        self._launch(kernel, out.size, values, starts, f32(rate), u64(key), i64(first_sample), out)
        return out

    def uniform(self, rows: int, width: int, key: int, first_sample: int) -> Floats:
        out = self._gpu.empty((rows, width))
        self._launch(Draws(width).uniform, out.size, u64(key), i64(first_sample), out)
        return out

    def sum_bags(self, matrix: Floats, bags: Bags) -> Floats:
        width = matrix.shape[1]
        out = self._gpu.empty((len(bags), width))
        self._launch(Ranges(width).sum_bags, out.size, matrix, merging.upload_bags(self._gpu, bags), out)
        return out

    def sum_bags_backward(self, d: Floats, bags: Bags, rows: int) -> Floats:
        width, runs = d.shape[1], merging.sort_bags(self._gpu, bags, rows)
        out: Floats = self.xp.zeros((rows, width), np.float32)
        addends = merging.with_pieces(self._gpu, runs, d)
        self._launch(merging.Merged(width).write_rows, len(bags.ids) * width, runs, addends, out)
        return out

    def sequence_max(self, values: Floats, starts: Indices) -> tuple[Floats, Array]:
        shape = len(starts) - 1, values.shape[1]
        maxima, winners = self._gpu.empty(shape), self._gpu.empty(shape, np.int64)
        self._launch(Ranges(shape[1]).maximum, maxima.size, values, starts, maxima, winners)
        return maxima, winners

    def pair_products(self, vectors: Floats, starts: Indices) -> tuple[Floats, Floats]:
        shape = len(starts) - 1, vectors.shape[1]
        products, sums = self._gpu.empty(shape), self._gpu.empty(shape)
        self._launch(Ranges(shape[1]).pair_products, sums.size, vectors, starts, products, sums)
        return self._sums(products, 1), sums

    def pair_products_backward(self, d: Floats, vectors: Floats, sums: Floats, starts: Indices) -> Floats:
        out = self._gpu.empty(vectors.shape)
        self._launch(Ranges(vectors.shape[1]).pair_slopes, out.size, d, vectors, sums, starts, out)
        return out

    def sample_product(self, form: SampleProduct, a: Floats, b: Floats) -> Floats:
        out = self._gpu.empty(sample_product_shape(form, a, b))
        self._matrices.sample_product(form, *map(Matrix.of, (a, b, out)))
        return out

    def recur(
        self, cell: Cell, x: Floats, starts: Indices, weight: Floats, bias: Floats, states: Floats
    ) -> tuple[Floats, Floats]:
        return Recurrence(self._gpu, cell, starts, weight, bias).forward(x, states)

    def contrast(
        self, scores: Floats, offsets: Floats, ids: Array, negative_ids: Array, own: Floats, is_softmax: bool
    ) -> tuple[Floats, Floats]:
        costs, slopes = self._gpu.empty(own.shape), self._gpu.empty(own.shape)
        ranking.offset(self._matrices, *map(Matrix.of, (scores, offsets, ids[:, None], negative_ids)))
        ranking.contrast(self._matrices, *map(Matrix.of, (scores, own, costs, slopes)), is_softmax=is_softmax)
        return costs, slopes

    def recur_backward(
        self, cell: Cell, d: Floats, starts: Indices, weight: Floats, bias: Floats, trace: Floats
    ) -> tuple[Floats, Floats]:
        return Recurrence(self._gpu, cell, starts, weight, bias).backward(d, trace)

    def convolve(self, images: Floats, weight: Floats, windows: Windows) -> Floats:
        return Convolution(self._gpu, weight, windows).forward(images)

    def convolve_backward(
        self, d: Floats, images: Floats, weight: Floats, windows: Windows, to_images: bool, to_weight: bool
    ) -> tuple[Floats | None, Floats | None]:
        return Convolution(self._gpu, weight, windows).backward(d, images, to_images, to_weight)

    def pool_images(self, images: Floats, windows: Windows, reduction: str) -> tuple[Floats, Array | None]:
        outputs = self._gpu.empty((len(images), windows.channels * windows.out_height * windows.out_width))
        trace = self._gpu.empty(
            0 if reduction == "sum" else outputs.shape, np.int32 if reduction == "first_max" else np.float32
        )
        self._launch(Pooling(*axes_of(windows), reduction).pool, outputs.size, images, outputs, trace)
        return outputs, trace

    def pool_images_backward(
        self, d: Floats, images: Floats, trace: Array | None, windows: Windows, reduction: str
    ) -> Floats:
        out = self._gpu.empty(images.shape)
        self._launch(Pooling(*axes_of(windows), reduction).spread, out.size, d, images, trace, out)
        return out
