"""Turns the operations of a recorded step into a GPU's program.

The layers are recorded as for the CPU, on host buffers that nothing uses. Each buffer gets a twin on the GPU,
and each operation the kernels that a direct step would launch. One that has none raises NotRecordable.
"""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import cache
from typing import Any, cast

import numpy as np

from paddle_lite._kernels import basic_operations, layers, ranking, sparse_product
from paddle_lite.arrays import Array
from paddle_lite.gpu.intrinsics import f32, i64
from paddle_lite.gpu.matrix import Matrix
from paddle_lite.gpu.program import Own, Program, Variable, copy_elements
from paddle_lite.nn.gpu.activations import Draws
from paddle_lite.nn.gpu.matrices import FUNCTIONS, Matrices, same
from paddle_lite.nn.gpu.ranges import Ranges
from paddle_lite.nn.gpu.ranking import contrast, offset
from paddle_lite.records import record
from paddle_lite.tables.gpu.device import CudaDevice
from paddle_lite.tape import NotRecordable, Operand, Operation, Recording

_NAMES = {
    address: name
    for each in (basic_operations, layers, ranking, sparse_product)
    for name, address in each.OPERATIONS.items()
}
_ACTIVATIONS = {number: name for name, number in layers.ACTIVATIONS.items()}
_SAMPLE_PRODUCTS = {number: name for name, number in layers.SAMPLE_PRODUCTS.items()}


@cache
def _functions_by_loop() -> dict[Any, Callable[..., Any]]:
    return {basic_operations.numpy_loop(ufunc): function for ufunc, function in FUNCTIONS.items()}


@record
class Chosen:
    """Kernels over one element of each row, which `positions` gives as a flat position."""

    columns: int
    row_step: int

    def take(self, thread: Any, matrix: Any, positions: Any, values: Any) -> None:
        values[thread] = matrix[thread * self.row_step + positions[thread] % self.columns]

    def put(self, thread: Any, matrix: Any, positions: Any, values: Any) -> None:
        matrix[thread * self.row_step + positions[thread] % self.columns] = values[thread]


def check_cost(thread: Any, costs: Any, halted: Any) -> None:
    """Sets the flag that stops all later updates, unless the cost is finite."""
    if not np.isfinite(costs[thread]):
        halted[0] = 1


def _as_indices(operand: Matrix, count: int) -> Matrix:
    """A recording describes every operand as float32."""
    return Matrix(operand.holder, operand.address, count, 1, 1, 1, np.dtype(np.int64))


class Lowering:
    """Follows a recording as it grows. `halted` is an int32 flag, which a cost that is not finite sets."""

    def __init__(self, gpu: CudaDevice, recording: Recording, data: Container[int]) -> None:
        """`data` holds the places of the feeds that come from the data."""
        self.program, self.halted = Program(gpu), Matrix.of(gpu.xp.zeros((1, 1), np.int32))
        self.feeds: dict[int, Variable] = {}  # by their places, those that the step reads
        self.costs: list[Matrix] = []
        self._gpu, self._recording, self._data, self._lowered = gpu, recording, data, 0
        self._matrices, self._no_starts = Matrices(self.program), gpu.empty(0, np.int64)
        self._twins: dict[Any, tuple[Any, int]] = {}  # each one's array, and its distance from the host's

    def stand_in(self, weights: Any) -> Array:
        """A host array with the strides of these weights, which is recorded in their place."""
        memory = np.empty(Matrix.of(weights).extent, np.float32)
        self._twins[id(memory)] = weights, weights.data.ptr - memory.ctypes.data
        return np.ndarray(weights.shape, np.float32, memory, strides=weights.strides)

    def catch_up(self) -> None:
        """Adds to the program all that has been recorded since the last call."""
        for operation in self._recording.operations[self._lowered :]:
            self._lowered += 1
            name = _NAMES.get(operation.function, "of another kind")
            if not (lower := getattr(self, f"_lower_{name}", None)):
                raise NotRecordable(f"the operation {name} on a GPU")
            lower(operation)

    def matrix(self, operand: Operand) -> Matrix:
        """Where the operand lies on the GPU, for a call that follows all that has been recorded."""
        self.catch_up()
        return self._twin(operand)

    def written_out(self, matrix: Matrix) -> Variable:
        """An array of the same size, to which each step copies this contiguous matrix."""
        target = self.program.array()
        self.program.add(copy_elements, matrix.size, [matrix, target], [Own(matrix)], [])
        return target

    def _twin(self, operand: Operand) -> Matrix:
        if operand.feed >= 0:
            key: Any = "feed", operand.feed
            if key not in self._twins:
                self._twins[key] = self._twin_of_feed(operand)
        else:
            memory = cast(Any, operand.memory).array
            while isinstance(memory.base, np.ndarray):
                memory = memory.base
            if (key := id(memory)) not in self._twins:
                twin: Any = self._gpu.upload(memory)  # Some buffers hold constants.
                self._twins[key] = twin, twin.data.ptr - memory.ctypes.data
        holder, distance = self._twins[key]
        shape = operand.rows, operand.columns, operand.row_step, operand.column_step
        return Matrix(holder, operand.address + distance, *shape)

    def _twin_of_feed(self, feed: Operand) -> tuple[Any, int]:
        """A step begins by copying its data here, so that no other operation's addresses vary."""
        twin = self._matrices.empty(1, feed.advance // 4, np.uint32)
        if feed.feed in self._data:
            source = self.feeds[feed.feed] = self.program.array(np.uint32)
            self.program.add(copy_elements, twin.size, [source, twin], [], [Own(twin)])
        return twin.holder, twin.address

    def _operands(self, operation: Operation) -> list[Matrix]:
        return list(map(self._twin, operation.operands))

    def _lower_copy(self, operation: Operation) -> None:
        source, target = self._operands(operation)
        self._matrices.apply(same, [source], target)

    def _lower_unary(self, operation: Operation) -> None:
        if not (function := _functions_by_loop().get((operation.state, operation.number))):
            raise NotRecordable("a NumPy function that has no kernel")
        *inputs, out = self._operands(operation)
        axes = [axis for axis, step in enumerate([out.row_step, out.column_step]) if not step]
        if axes := [axis for axis in axes if (out.rows, out.columns)[axis] > 1]:
            self._sum(inputs[1], axes, out)
        else:
            self._matrices.apply(function, inputs, out)

    _lower_binary = _lower_unary

    def _sum(self, values: Matrix, axes: list[int], out: Matrix) -> None:
        """The tracer records a sum as an addition to zeros that are broadcast along those axes."""
        if len(axes) == 2:
            values = self._matrices.reduce(np.add, values, 0)
        size = out.extent
        self._matrices.reduce(np.add, values, axes[-1], Matrix(out.holder, out.address, 1, size, size, 1))

    def _lower_column_sums(self, operation: Operation) -> None:
        values, sums = self._operands(operation)
        self._matrices.reduce(np.add, values, 0, replace(sums, rows=1, columns=values.columns))

    def _lower_precise_column_sums(self, operation: Operation) -> None:
        values, sums = self._operands(operation)
        self._matrices.reduce(np.add, values, 0, sums, precise=True)

    def _lower_multiply(self, operation: Operation) -> None:
        self.program.multiply(*self._operands(operation))

    def _lower_activate(self, operation: Operation) -> None:
        values, *bias = self._operands(operation)
        self._matrices.activate(values, bias[0] if bias else None, _ACTIVATIONS[operation.number])

    def _lower_slope(self, operation: Operation) -> None:
        d, outputs = self._operands(operation)
        self._matrices.slope(d, outputs, _ACTIVATIONS[operation.number])

    def _lower_dropout(self, operation: Operation) -> None:
        given, keys, result = operation.operands
        values, out = self._twin(given), self._twin(result)
        key = self.feeds[keys.feed] = self.program.scalar(np.uint64)
        arguments = values, self._no_starts, f32(operation.value), key, i64(0), out
        self.program.add(Draws(values.columns).drop, out.size, arguments, [Own(values)], [Own(out)])

    def _lower_take(self, operation: Operation) -> None:
        self._choose(Chosen.take, operation)

    def _lower_put(self, operation: Operation) -> None:
        self._choose(Chosen.put, operation)

    def _choose(self, method: Callable[..., None], operation: Operation) -> None:
        matrix, words, values = self._operands(operation)
        positions = _as_indices(words, matrix.rows)
        source, target = (matrix, Own(values)) if method is Chosen.take else (Own(values), matrix)
        kernel = method.__get__(Chosen(matrix.columns, matrix.row_step))
        self.program.add(kernel, matrix.rows, [matrix, positions, values], [source, positions], [target])

    def _lower_pair_products(self, operation: Operation) -> None:
        vectors, out, sums = self._operands(operation)
        products = self._matrices.empty(sums.rows, sums.columns)
        kernel = Ranges(sums.columns, vectors.rows // sums.rows).pair_products
        arguments = vectors, self._no_starts, products, sums
        self.program.add(kernel, sums.size, arguments, [vectors], [Own(products), Own(sums)])
        self._matrices.reduce(np.add, products, 1, out)

    def _lower_pair_products_backward(self, operation: Operation) -> None:
        d, vectors, sums, out = self._operands(operation)
        kernel = Ranges(sums.columns, vectors.rows // sums.rows).pair_slopes
        arguments = d, vectors, sums, self._no_starts, out
        self.program.add(kernel, out.size, arguments, [d, Own(vectors), sums], [Own(out)])

    def _lower_sample_product(self, operation: Operation) -> None:
        self._matrices.sample_product(_SAMPLE_PRODUCTS[operation.number], *self._operands(operation))

    def _lower_offset(self, operation: Operation) -> None:
        scores, offsets, ids, negative_ids = self._operands(operation)
        offset(
            self._matrices,
            scores,
            offsets,
            _as_indices(ids, scores.rows),
            _as_indices(negative_ids, scores.columns),
        )

    def _lower_contrast(self, operation: Operation) -> None:
        contrast(self._matrices, *self._operands(operation), is_softmax=bool(operation.number))

    def _lower_add_cost(self, operation: Operation) -> None:
        """The host adds the samples' costs up, once it needs them."""
        self.costs.append(costs := self._twin(operation.operands[0]))
        self.program.add(check_cost, costs.size, [costs, self.halted], [Own(costs)], [self.halted])
