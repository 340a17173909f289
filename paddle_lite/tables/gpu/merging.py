"""Merges repeated rows by sorting.

A stable sort makes each row a run, and the thread at the head of a run is the row's one writer. So that a
frequent id does not keep it adding for long, aligned pieces that lie within one run are summed beforehand,
in two sizes. The order of additions depends on the batch alone, and the host need not learn how many rows
are distinct.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from paddle_lite._kernels.tables import SCATTER_OPERATIONS
from paddle_lite.arrays import Floats, Indices
from paddle_lite.gpu.intrinsics import f32, i64
from paddle_lite.gpu.portable import portable
from paddle_lite.records import record
from paddle_lite.tables.bags import Bags

if TYPE_CHECKING:
    from paddle_lite.tables.gpu.device import CudaDevice

SHORT_PIECE, LONG_PIECE = 32, 1024
_WARP, _COLUMNS_PER_THREAD = 32, 4


class GpuBags(NamedTuple):
    """`Bags`, with an empty array for None."""

    ids: Any
    offsets: Any
    weights: Any


class Runs(NamedTuple):
    """Each occurrence of an id, in the order of the rows."""

    rows: Any
    bags: Any
    weights: Any


class Addends(NamedTuple):
    """What a run's sum is made from."""

    values: Any  # a row for each bag
    pieces: Any  # a row for each short piece, then for each long one


def weight_at(bags: GpuBags, position: Any) -> Any:
    """The weight of the id at that position, which is 1 in bags without weights."""
    return bags.weights[position] if len(bags.weights) > 0 else f32(1)


def bag_start(bags: GpuBags, bag: Any) -> Any:
    """The position of the bag's first id. Without offsets, each id is a bag."""
    return bags.offsets[bag] if len(bags.offsets) > 0 else bag


def range_of(starts: Any, position: Any) -> Any:
    """Finds, by bisection, the range that holds a position."""
    low = i64(0)
    high = i64(len(starts)) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        if starts[middle] <= position:
            low = middle
        else:
            high = middle
    return low


def arrange(thread: Any, bags: GpuBags, order: Any, first: Any, runs: Runs) -> None:
    """Copies one occurrence to its place in the sorted order, whose positions count from `first`."""
    position = order[thread] - first
    runs.rows[thread] = bags.ids[position]
    runs.bags[thread] = range_of(bags.offsets, position) if len(bags.offsets) > 0 else position
    runs.weights[thread] = weight_at(bags, position)


def is_piece(runs: Runs, start: Any, size: Any) -> Any:
    """Whether this is an aligned piece that lies within one run."""
    if (start & (size - 1) != 0) | (start + size > len(runs.rows)):
        return False
    return runs.rows[start] == runs.rows[start + size - 1]


def piece_at(runs: Runs, start: Any, size: Any) -> Any:
    """The row of `Addends.pieces` that holds a piece's sum."""
    return (
        start // SHORT_PIECE if size == SHORT_PIECE else len(runs.rows) // SHORT_PIECE + start // LONG_PIECE
    )


def count_pieces(occurrences: Any) -> Any:
    """The rows of `Addends.pieces`."""
    return occurrences // SHORT_PIECE + occurrences // LONG_PIECE


def lanes_for(width: int) -> int:
    """The threads that share a row. Neighbours take neighbouring columns, so their accesses coalesce."""
    return width if width <= _WARP else -(-width // (_WARP * _COLUMNS_PER_THREAD)) * _WARP


@record
class Merged:
    """The sum for each run."""

    width: int

    def row_at(self, runs: Runs, position: Any) -> Any:
        """The row whose run starts here, or −1."""
        before = runs.rows[position - 1] if position > 0 else i64(-1)
        return i64(-1) if before == runs.rows[position] else runs.rows[position]

    def value(self, runs: Runs, addends: Addends, position: Any, j: Any) -> Any:
        return self.partial_sum(runs, addends, position, i64(len(runs.rows)), j, 2 * LONG_PIECE)

    def partial_sum(self, runs: Runs, addends: Addends, position: Any, stop: Any, j: Any, size: Any) -> Any:
        """Up to `stop` or the end of the run, using the pieces that are shorter than `size`."""
        row = runs.rows[position]
        total = f32(0)
        while position < stop:
            if runs.rows[position] != row:
                break
            if size > LONG_PIECE and is_piece(runs, position, LONG_PIECE):
                total += addends.pieces[piece_at(runs, position, LONG_PIECE) * self.width + j]
                position += LONG_PIECE
            elif size > SHORT_PIECE and is_piece(runs, position, SHORT_PIECE):
                total += addends.pieces[piece_at(runs, position, SHORT_PIECE) * self.width + j]
                position += SHORT_PIECE
            else:
                total += runs.weights[position] * addends.values[i64(runs.bags[position]) * self.width + j]
                position += 1
        return total

    def sum_pieces(self, thread: Any, runs: Runs, addends: Addends, size: Any) -> None:
        start = thread // self.width * size
        j = thread % self.width
        if is_piece(runs, start, size):
            total = self.partial_sum(runs, addends, start, start + size, j, size)
            addends.pieces[piece_at(runs, start, size) * self.width + j] = total

    def write_sums(self, thread: Any, runs: Runs, addends: Addends, heads: Any, out: Any) -> None:
        out[thread] = self.value(runs, addends, heads[thread // self.width], thread % self.width)

    def write_rows(self, thread: Any, runs: Runs, addends: Addends, out: Any) -> None:
        j = thread % self.width
        row = self.row_at(runs, thread // self.width)
        if row >= 0:
            out[row * self.width + j] = self.value(runs, addends, thread // self.width, j)


@record
class Whole:
    """A dense gradient, read as `Merged` is."""

    width: int

    def row_at(self, runs: Runs, position: Any) -> Any:
        return position

    def value(self, runs: Runs, addends: Addends, position: Any, j: Any) -> Any:
        return addends.values[position * self.width + j]


@record
class Scatter:
    """The kernel of `SelectedRows.update_tensor`, for one operation."""

    merged: Merged
    operation: int

    def scatter(self, thread: Any, runs: Runs, values: Any, target: Any) -> None:
        """Most operations do not associate, so a run is never split."""
        j = thread % self.merged.width
        row = self.merged.row_at(runs, thread // self.merged.width)
        if row < 0:
            return
        value = target[row * self.merged.width + j]
        for position in range(thread // self.merged.width, len(runs.rows)):
            if runs.rows[position] != row:
                break
            source = values[i64(runs.bags[position]) * self.merged.width + j]
            value = portable.combine(self.operation, value, source)
        target[row * self.merged.width + j] = value


def upload_bags(gpu: "CudaDevice", bags: Bags) -> GpuBags:
    """Arrays that are on the GPU already are not copied."""
    offsets = gpu.empty(0, np.int64) if bags.offsets is None else gpu.upload(bags.offsets)
    weights = gpu.empty(0) if bags.weights is None else gpu.upload(bags.weights)
    return GpuBags(gpu.upload(bags.ids), offsets, weights)


def empty_runs(gpu: "CudaDevice", count: int) -> Runs:
    """Allocates room for that many occurrences."""
    return Runs(gpu.empty(count, np.int64), gpu.empty(count, np.int32), gpu.empty(count))


def sorted_order(gpu: "CudaDevice", ids: Indices, bound: int | None) -> Indices:
    """A stable argsort. With a small `bound` on the ids, a radix sort takes half the passes."""
    is_narrow = bound is not None and bound <= 2**31
    order: Indices = gpu.xp.argsort(gpu.upload(ids, np.int32 if is_narrow else np.int64), kind="stable")
    return order


def sort_bags(gpu: "CudaDevice", bags: Bags, height: int | None = None) -> Runs:
    """Groups the occurrences by row. Knowing the table's `height` can make the sort faster."""
    bags.check_size()
    on_gpu, runs = upload_bags(gpu, bags), empty_runs(gpu, len(bags.ids))
    if len(bags.ids):
        gpu.launch(arrange, len(bags.ids), on_gpu, sorted_order(gpu, on_gpu.ids, height), i64(0), runs)
    return runs


def with_pieces(gpu: "CudaDevice", runs: Runs, values: Floats) -> Addends:
    """Sums the pieces of the runs, where `values` has a row for each bag."""
    count, width = len(runs.rows), values.shape[1]
    pieces = gpu.empty(count_pieces(count) * width)
    addends = Addends(gpu.upload(values).ravel(), pieces)
    for size in (SHORT_PIECE, LONG_PIECE):
        gpu.launch(Merged(width).sum_pieces, count // size * width, runs, addends, np.int32(size))
    return addends


def merge(gpu: "CudaDevice", rows: Indices, values: Floats) -> tuple[Indices, Floats]:
    """Returns the distinct rows in ascending order, and the sum of each one's values."""
    runs, width = sort_bags(gpu, Bags(rows)), values.shape[1]
    is_head = gpu.xp.ones(len(rows), bool)
    is_head[1:] = runs.rows[1:] != runs.rows[:-1]
    heads = gpu.xp.flatnonzero(is_head)  # waits for the GPU, since the result's size depends on it
    out = gpu.empty((len(heads), width))
    gpu.launch(Merged(width).write_sums, out.size, runs, with_pieces(gpu, runs, values), heads, out.ravel())
    return runs.rows[heads], out


def scatter(gpu: "CudaDevice", rows: Indices, values: Floats, target: Floats, operation: str) -> None:
    """Combines each row of `values` with its row of `target`, in place."""
    kernel = Scatter(Merged(values.shape[1]), SCATTER_OPERATIONS.index(operation)).scatter
    runs = sort_bags(gpu, Bags(rows), len(target))
    gpu.launch(kernel, values.size, runs, gpu.upload(values).ravel(), target.ravel())
