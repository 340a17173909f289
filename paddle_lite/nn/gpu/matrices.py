"""The operations on matrices that direct and replayed steps share, and their kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from paddle_lite.gpu.intrinsics import f32, f64, i64, larger
from paddle_lite.gpu.matrix import Matrix, Steps
from paddle_lite.gpu.program import AtOnce, Own, Program
from paddle_lite.nn.gpu.activations import Activation
from paddle_lite.records import record

_LONGEST_WALK = 64  # A longer reduction takes two launches, so that it has enough threads.


@record
class ElementWise:
    """Applies a NumPy ufunc, or a function that a kernel could call."""

    function: Callable[..., Any]
    out: Steps
    a: Steps
    b: Steps | None = None

    def unary(self, thread: Any, out: Any, a: Any) -> None:
        out[self.out.at(thread)] = self.function(a[self.a.at(thread)])

    def binary(self, thread: Any, out: Any, a: Any, b: Any) -> None:
        out[self.out.at(thread)] = self.function(a[self.a.at(thread)], b[self.b.at(thread)])  # type: ignore[union-attr]


@record
class Reduction:
    """Shortens an axis from `length` to `parts`. Neighbouring threads read neighbouring values."""

    combine: Callable[..., Any]
    axis: int
    columns: int  # only for axis 0
    kept_step: int
    reduced_step: int
    number: Any  # the type of the totals

    def reduce(self, thread: Any, values: Any, length: Any, parts: Any, out: Any) -> None:
        if self.axis == 0:
            part, kept = thread // self.columns, thread % self.columns
        else:
            part, kept = thread % parts, thread // parts
        total = self.term(values, kept, part)
        for i in range(part + parts, length, parts):
            total = self.combine(total, self.term(values, kept, i))
        out[thread] = total

    def term(self, values: Any, kept: Any, i: Any) -> Any:
        return self.number(values[kept * self.kept_step + i * self.reduced_step])


@record
class SampleProducts:
    """The forms of `Device.sample_product`, where each sample's matrix has that many rows and columns."""

    steps: int
    width: int

    def dots(self, thread: Any, matrices: Any, vectors: Any, out: Any) -> None:
        total = f32(0)
        for j in range(self.width):
            total += matrices[thread * self.width + j] * vectors[thread // self.steps * self.width + j]
        out[thread] = total

    def blend(self, thread: Any, weights: Any, matrices: Any, out: Any) -> None:
        first = thread // self.width * self.steps
        total = f32(0)
        for step in range(first, first + self.steps):
            total += weights[step] * matrices[step * self.width + thread % self.width]
        out[thread] = total

    def outer(self, thread: Any, weights: Any, vectors: Any, out: Any) -> None:
        step = thread // self.width
        out[thread] = weights[step] * vectors[step // self.steps * self.width + thread % self.width]


def same(x: Any) -> Any:
    """The function of a copy."""
    return x


def shifted_exp(x: Any, top: Any) -> Any:
    """The numerator of softmax, with the CPU's floor."""
    return np.exp(larger(x - top, f32(-64)))


def sign(x: Any) -> Any:
    """NumPy's, which cupyx.jit lacks."""
    return f32(1) if x > f32(0) else f32(-1) if x < f32(0) else x


_UFUNCS = (
    *(np.add, np.subtract, np.multiply, np.divide, np.negative, np.absolute, np.square),
    *(np.maximum, np.minimum, np.sqrt, np.exp, np.expm1, np.log, np.log1p, np.tanh),
)
# What `Matrices.apply` is given for each ufunc that a recorded layer may use.
FUNCTIONS: dict[np.ufunc, Callable[..., Any]] = {np.sign: sign} | {each: each for each in _UFUNCS}


class Matrices:
    """Queues operations, or records them. Matrices are contiguous, except in `apply` and `reduce`."""

    def __init__(self, queue: Program | AtOnce) -> None:
        self.queue = queue
        self._no_bias = queue.empty((0,))

    def empty(self, rows: int, columns: int, dtype: Any = np.float32) -> Matrix:
        return Matrix.of(self.queue.empty((rows, columns), dtype))

    def apply(self, function: Callable[..., Any], inputs: Sequence[Matrix], out: Matrix) -> None:
        """An element-wise function of one or two inputs, which are broadcast."""
        inputs = [each.broadcast(out) for each in inputs]
        kernels = ElementWise(function, out.steps, *(each.steps for each in inputs))
        kernel = kernels.unary if len(inputs) == 1 else kernels.binary
        self.queue.add(kernel, out.size, [out, *inputs], map(Own, inputs), [Own(out)])

    def reduce(
        self,
        combine: np.ufunc,
        values: Matrix,
        axis: int,
        out: Matrix | None = None,
        *,
        precise: bool = False,
    ) -> Matrix:
        """Reduces an axis that is not empty. With `precise`, it computes in float64."""
        length, number = (values.rows, values.columns)[axis], f64 if precise else f32

        def shortened(parts: int, dtype: Any) -> Matrix:
            return self.empty(values.rows, parts, dtype) if axis else self.empty(parts, values.columns, dtype)

        def shorten(source: Matrix, length: int, parts: int, target: Matrix) -> None:
            steps = (source.row_step, source.column_step) if axis else (source.column_step, source.row_step)
            kernel = Reduction(combine, axis, 0 if axis else source.columns, *steps, number).reduce
            arguments = source, i64(length), i64(parts), target
            self.queue.add(kernel, target.size, arguments, [source], [Own(target)])

        if length > _LONGEST_WALK:
            parts = math.isqrt(length)
            shorten(values, length, parts, partial := shortened(parts, number))
            values, length = partial, parts
        out = out or shortened(1, np.float32)
        shorten(values, length, 1, out)
        return out

    def sample_product(self, form: str, a: Matrix, b: Matrix, out: Matrix) -> None:
        kernels = SampleProducts(
            (out if form == "dots" else a).columns, (out if form == "blend" else b).columns
        )
        self.queue.add(getattr(kernels, form), out.size, [a, b, out], [a, b], [Own(out)])

    def activate(self, values: Matrix, bias: Matrix | None, activation: str) -> None:
        if bias or activation not in ("linear", "softmax"):
            arguments = values, bias or self._no_bias
            self.queue.add(Activation(activation).apply, values.size, arguments, [bias], [Own(values)])
        if activation == "softmax" and values.size:
            self.apply(shifted_exp, [values, self.reduce(np.maximum, values, 1)], values)
            self.apply(np.divide, [values, self.reduce(np.add, values, 1)], values)

    def slope(self, d: Matrix, outputs: Matrix, activation: str) -> None:
        """Takes `d` back through the activation, in place."""
        if activation == "softmax" and d.size:
            self.apply(np.multiply, [d, outputs], products := self.empty(d.rows, d.columns))
            self.apply(np.subtract, [d, self.reduce(np.add, products, 1)], d)
            self.apply(np.multiply, [d, outputs], d)
        elif activation not in ("linear", "softmax"):
            self.queue.add(Activation(activation).apply_slope, d.size, [d, outputs], [Own(outputs)], [Own(d)])
