"""Arrays that record what NumPy is asked to do with them, and compute nothing.

NumPy itself makes their views, so reshaping, slicing and transposing need no code here. Each element-wise
function is recorded as the very loop that NumPy would run, so a replay gives the same bits.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from paddle_lite._kernels.basic_operations import OPERATIONS, address_of, numpy_loop
from paddle_lite.arrays import Array
from paddle_lite.tables.memory import on_a_cache_line
from paddle_lite.tape import NotRecordable, Operand, Recording, Sharing


@dataclass(eq=False)
class _Buffer:
    tracer: "Tracer"
    array: Array  # its memory
    address: int
    by_sample: bool  # each sample has an equal, contiguous part of it
    feed: Operand | None = None


class Traced(np.ndarray[Any, Any]):
    """A view of a buffer whose values exist only during a replay."""

    buffer: _Buffer

    def __array_finalize__(self, parent: Any) -> None:
        self.buffer = getattr(parent, "buffer", None)  # type: ignore[assignment]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        tracer = self.buffer.tracer
        if method == "__call__" and options.keys() <= {"out", "order"}:
            return tracer.apply(ufunc, inputs, *options.get("out", ()))
        if method == "reduce" and ufunc is np.add and options.get("keepdims"):
            if not options.get("dtype"):
                return tracer.sum(self, options.get("axis"))
            if (options["dtype"], options.get("axis"), self.ndim) == (np.float64, 0, 2):
                return _PreciseColumnSums(self)
        raise NotRecordable(f"numpy.{ufunc.__name__}.{method}")

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in (np.empty_like, np.zeros_like) and len(arguments) == 1 and not options:
            result = self.buffer.tracer.empty(self.shape, like=[self])
            if function is np.zeros_like:
                result.fill(0)
            return result
        if function is np.clip:
            values, low, high = arguments
            raised = np.maximum(values, low, **options)
            return np.minimum(raised, high, out=raised)
        raise NotRecordable(f"numpy.{function.__name__}")

    def __setitem__(self, key: Any, values: Any) -> None:
        self.buffer.tracer.copy(values, self[key])

    def __bool__(self) -> bool:
        raise NotRecordable("a choice that depends on values")

    def copy(self, order: Any = "C") -> "Traced":
        result = self.buffer.tracer.empty(self.shape, like=[self])
        result[...] = self
        return result

    def fill(self, value: Any) -> None:
        self[...] = value

    def take(self, positions: Any) -> "Traced":  # type: ignore[override]
        """`positions` holds the flat position of one element in each row, as it does for `put`."""
        tracer = self.buffer.tracer
        result = tracer.empty((len(self),), like=[self])
        tracer.by_rows(OPERATIONS["take"], [self, positions, result], written=[result])
        return result

    def put(self, positions: Any, values: Any) -> None:  # type: ignore[override]
        self.buffer.tracer.by_rows(OPERATIONS["put"], [self, positions, values], written=[self])


class _PreciseColumnSums(NamedTuple):
    """Sums in float64, of which a replay can hold only the rounded form."""

    values: Traced

    def astype(self, dtype: Any) -> Traced:
        tracer, width = self.values.buffer.tracer, self.values.shape[1]
        if dtype != np.float32 or not self.values.flags.c_contiguous:
            raise NotRecordable("sums in float64")
        sums, recording = tracer.empty((1, width), like=[]), tracer.recording
        recording.scratch_bytes = max(recording.scratch_bytes, 8 * width)
        operands = [tracer.operand(self.values), tracer.operand(sums)]
        recording.add(OPERATIONS["precise_column_sums"], Sharing.BY_ONE, operands, [sums.buffer])
        return sums


def _floats(shape: Sequence[int]) -> Array:
    return on_a_cache_line(4 * math.prod(shape)).view(np.float32).reshape(shape)


class Tracer:
    """Makes traced arrays, and turns their use into the operations of a recording."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        self._buffers: list[_Buffer] = []  # This keeps their memory alive.

    def trace(self, array: Array, *, by_sample: bool = False, feed: Operand | None = None) -> Traced:
        """Operations will use the array's own memory, or else that of the `feed`, which has its shape."""
        traced = array.view(Traced)
        traced.buffer = _Buffer(self, array, address_of(array), by_sample, feed)
        self._buffers.append(traced.buffer)
        return traced

    def empty(self, shape: Sequence[int], like: Sequence[Any] | None = None) -> Traced:
        """Its rows belong to the samples if those of any array in `like` do, or if there is no `like`."""
        by_sample = like is None or any(self.operand(each).rows_per_sample for each in like)
        return self._temporary(_floats(shape), by_sample)

    def _temporary(self, array: Array, by_sample: bool) -> Traced:
        buffer = (traced := self.trace(array, by_sample=by_sample)).buffer
        self.recording.temporary[buffer] = range(buffer.address, buffer.address + array.nbytes)
        return traced

    def stacked(self, heights: Sequence[int], width: int) -> tuple[Operand, list[Traced]]:
        """A matrix, and its parts of those heights. Each part is a buffer of its own."""
        whole = _floats((sum(heights), width))
        if len(heights) == 1:
            part = self._temporary(whole, self._suits_samples(whole))
            return self.operand(part), [part]
        arrays = np.split(whole, np.cumsum(heights[:-1]))
        parts = [self.trace(array, by_sample=self._suits_samples(array)) for array in arrays]
        return self.operand(self.trace(whole)), parts

    def fed(self, shape: Sequence[int], dtype: Any = np.float32) -> Traced:
        """An array in a new feed."""
        array = np.empty(shape, dtype)
        feed = self.recording.new_feed(array.nbytes)
        return self.trace(array, by_sample=self._suits_samples(array), feed=feed)

    def _suits_samples(self, array: Array) -> bool:
        """Rows that the whole batch shares, such as sampled negatives, seldom divide among its samples."""
        return not len(array) % self.recording.batch_size

    def operand(self, given: Any, shape: Sequence[int] | None = None) -> Operand:
        """A number or a traced array as a matrix, perhaps broadcast to `shape`."""
        if isinstance(given, int | float | np.float32):
            given = self.trace(np.array([given], np.float32))
        if not isinstance(given, Traced):
            raise NotRecordable("an array that does not come from the data or the weights")
        buffer, view = given.buffer, given.view(np.ndarray)
        if not np.may_share_memory(view, buffer.array):
            raise NotRecordable("a copy that NumPy made by itself")
        view = view if shape is None or tuple(shape) == view.shape else np.broadcast_to(view, shape)
        inner = [axis for axis in range(1, view.ndim) if view.shape[axis] > 1]
        if len(inner) > 1:
            raise NotRecordable("an array of more than two dimensions")
        columns, column_step = (view.shape[inner[0]], view.strides[inner[0]] // 4) if inner else (1, 1)
        rows, batch = len(view), self.recording.batch_size
        row_step = view.strides[0] // 4 if rows > 1 else columns * column_step
        is_split = buffer.by_sample and not rows % batch and 4 * rows * row_step == buffer.array.nbytes
        matrix = address_of(view), rows, columns, row_step, column_step, rows // batch if is_split else 0
        operand = Operand(buffer, *matrix)
        if feed := buffer.feed:
            address = operand.address - buffer.address
            return operand._replace(address=address, feed=feed.feed, advance=feed.advance)
        return operand

    def by_rows(
        self, function: int, arrays: Sequence[Any], *, written: Sequence[Traced], **constants: Any
    ) -> None:
        """Records an operation whose rows are independent. Threads share it if they are the samples' rows."""
        operands = [each if isinstance(each, Operand) else self.operand(each) for each in arrays]
        writes = {each.buffer for each in written}

        def is_shared(operand: Operand) -> bool:
            """Whether all threads can read it whole."""
            by_sample = isinstance(operand.memory, _Buffer) and operand.memory.by_sample
            return (
                not by_sample and operand.memory not in writes and (operand.rows == 1 or not operand.row_step)
            )

        splits = all(each.rows_per_sample or is_shared(each) for each in operands)
        self.recording.add(
            function, Sharing.BY_SAMPLES if splits else Sharing.BY_ONE, operands, writes, **constants
        )
        self.recording.work += max(each.rows * each.columns for each in operands)

    def apply(self, ufunc: np.ufunc, inputs: Sequence[Any], out: Traced | None = None) -> Traced:
        """Records an element-wise function of one or two arguments."""
        loop = numpy_loop(ufunc) if ufunc.nin <= 2 and ufunc.nout == 1 and not ufunc.signature else None
        if loop is None or any(getattr(each, "dtype", np.float32) != np.float32 for each in inputs):
            raise NotRecordable(f"numpy.{ufunc.__name__}")
        shape = np.broadcast_shapes(*(getattr(each, "shape", ()) for each in (*inputs, out)))
        out = self.empty(shape, like=inputs) if out is None else out
        operands = [self.operand(each, shape) for each in (*inputs, out)]
        function = OPERATIONS["unary" if ufunc.nin == 1 else "binary"]
        self.by_rows(function, operands, written=[out], state=loop[0], number=loop[1])
        return out

    def sum(self, values: Traced, axis: int | None) -> Traced:
        """A sum that keeps its dimensions, as NumPy does it: by adding to zeros that are broadcast."""
        shape = [1 if axis in (None, each) else length for each, length in enumerate(values.shape)]
        total = self.empty(shape, like=[values] if axis else [])
        total.fill(0)
        return self.apply(np.add, [total, values], out=total) if values.size else total

    def copy(self, source: Any, target: Traced) -> None:
        """Records the assignment of an array or a number."""
        operands = [self.operand(source, target.shape), self.operand(target)]
        self.by_rows(OPERATIONS["copy"], operands, written=[target])
