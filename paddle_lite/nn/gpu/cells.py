"""Kernels for one step of a recurrent layer. The formulas and traces are those of `dense/cells.pxi`.

Sequences are ranked by falling length, and thread t has unit t % size of rank t // size. States and products
are in that order; what a `Walk` holds is in the batch's.
"""

from typing import Any, NamedTuple

from paddle_lite.gpu.intrinsics import f32
from paddle_lite.nn.gpu.activations import Activation
from paddle_lite.records import record

LSTM_TRACE, GRU_TRACE, PLAIN_TRACE = 7, 5, 2
TRACES = {"lstm": LSTM_TRACE, "gru": GRU_TRACE, "plain": PLAIN_TRACE}


class Walk(NamedTuple):
    """The arrays that every time step of one forward or backward pass uses."""

    first_rows: Any  # where each rank begins
    given: Any  # the input, or the output's gradient
    bias: Any
    trace: Any
    result: Any  # the output, or the input's gradient


def arriving(later: Any, place: Any) -> Any:
    """The gradient from the next step, which only the longer sequences have."""
    return later[place] if place < len(later) else f32(0)


@record
class Lstm:
    """The kernels of one LSTM step, forward and backward."""

    size: int
    candidate: Activation
    gate: Activation
    squash: Activation

    def gate_input(self, walk: Walk, products: Any, rank: Any, row: Any, column: Any) -> Any:
        width = 4 * self.size
        return products[rank * width + column] + walk.given[row * width + column] + walk.bias[column]

    def step(self, thread: Any, walk: Walk, shift: Any, products: Any, outputs: Any, cells: Any) -> None:
        n = self.size
        rank = thread // n
        j = thread % n
        row = walk.first_rows[rank] + shift
        c = cells[thread]
        z = self.candidate.of(self.gate_input(walk, products, rank, row, j))
        i = self.gate.of(self.gate_input(walk, products, rank, row, n + j) + c * walk.bias[4 * n + j])
        f = self.gate.of(self.gate_input(walk, products, rank, row, 2 * n + j) + c * walk.bias[5 * n + j])
        new_c = z * i + c * f
        o = self.gate.of(self.gate_input(walk, products, rank, row, 3 * n + j) + new_c * walk.bias[6 * n + j])
        squashed = self.squash.of(new_c)
        at = row * LSTM_TRACE * n + j
        walk.trace[at] = outputs[thread]
        walk.trace[at + n] = z
        walk.trace[at + 2 * n] = i
        walk.trace[at + 3 * n] = f
        walk.trace[at + 4 * n] = o
        walk.trace[at + 5 * n] = c
        walk.trace[at + 6 * n] = squashed
        cells[thread] = new_c
        outputs[thread] = o * squashed
        walk.result[row * n + j] = o * squashed

    def step_backward(
        self, thread: Any, walk: Walk, shift: Any, later: Any, d_cells: Any, d_gates: Any
    ) -> None:
        n = self.size
        rank = thread // n
        j = thread % n
        row = walk.first_rows[rank] + shift
        at = row * LSTM_TRACE * n + j
        z = walk.trace[at + n]
        i = walk.trace[at + 2 * n]
        f = walk.trace[at + 3 * n]
        o = walk.trace[at + 4 * n]
        squashed = walk.trace[at + 6 * n]
        d_h = arriving(later, thread) + walk.given[row * n + j]
        d_o = self.gate.backward(d_h * squashed, o)
        d_c = d_cells[thread] + self.squash.backward(d_h * o, squashed) + d_o * walk.bias[6 * n + j]
        d_i = self.gate.backward(d_c * z, i)
        d_f = self.gate.backward(d_c * walk.trace[at + 5 * n], f)
        d_cells[thread] = d_c * f + d_i * walk.bias[4 * n + j] + d_f * walk.bias[5 * n + j]
        at = rank * 4 * n + j
        d_gates[at] = self.candidate.backward(d_c * i, z)
        d_gates[at + n] = d_i
        d_gates[at + 2 * n] = d_f
        d_gates[at + 3 * n] = d_o
        for part in range(4):
            walk.result[(row * 4 + part) * n + j] = d_gates[at + part * n]


@record
class Gru:
    """The kernels of one GRU step, forward and backward."""

    size: int
    candidate: Activation
    gate: Activation

    def gates(self, thread: Any, walk: Walk, shift: Any, products: Any, outputs: Any, reset: Any) -> None:
        n = self.size
        rank = thread // n
        j = thread % n
        row = walk.first_rows[rank] + shift
        at = row * GRU_TRACE * n + j
        for part in range(2):
            column = part * n + j
            total = products[rank * 2 * n + column] + walk.given[row * 3 * n + column] + walk.bias[column]
            walk.trace[at + (2 + part) * n] = self.gate.of(total)
        reset[thread] = walk.trace[at + 3 * n] * outputs[thread]
        walk.trace[at] = outputs[thread]
        walk.trace[at + n] = reset[thread]

    def blend(self, thread: Any, walk: Walk, shift: Any, products: Any, outputs: Any) -> None:
        n = self.size
        j = thread % n
        row = walk.first_rows[thread // n] + shift
        at = row * GRU_TRACE * n + j
        z = self.candidate.of(products[thread] + walk.given[(row * 3 + 2) * n + j] + walk.bias[2 * n + j])
        walk.trace[at + 4 * n] = z
        outputs[thread] += walk.trace[at + 2 * n] * (z - outputs[thread])
        walk.result[row * n + j] = outputs[thread]

    def blend_backward(
        self, thread: Any, walk: Walk, shift: Any, later: Any, d_outputs: Any, d_z: Any
    ) -> None:
        n = self.size
        j = thread % n
        row = walk.first_rows[thread // n] + shift
        at = row * GRU_TRACE * n + j
        u = walk.trace[at + 2 * n]
        z = walk.trace[at + 4 * n]
        d_h = d_outputs[thread] + arriving(later, thread) + walk.given[row * n + j]
        d_outputs[thread] = d_h - d_h * u
        d_z[thread] = self.candidate.backward(d_h * u, z)
        walk.result[row * 3 * n + j] = self.gate.backward(d_h * (z - walk.trace[at]), u)
        walk.result[(row * 3 + 2) * n + j] = d_z[thread]

    def gates_backward(
        self, thread: Any, walk: Walk, shift: Any, d_reset: Any, d_outputs: Any, d_gates: Any
    ) -> None:
        n = self.size
        rank = thread // n
        j = thread % n
        row = walk.first_rows[rank] + shift
        at = row * GRU_TRACE * n + j
        r = walk.trace[at + 3 * n]
        d_outputs[thread] += d_reset[thread] * r
        walk.result[(row * 3 + 1) * n + j] = self.gate.backward(d_reset[thread] * walk.trace[at], r)
        for part in range(2):
            d_gates[(rank * 2 + part) * n + j] = walk.result[(row * 3 + part) * n + j]


@record
class Plain:
    """The kernels of one step with no gates, forward and backward."""

    size: int
    candidate: Activation

    def step(self, thread: Any, walk: Walk, shift: Any, products: Any, outputs: Any) -> None:
        n = self.size
        j = thread % n
        row = walk.first_rows[thread // n] + shift
        h = self.candidate.of(products[thread] + walk.given[row * n + j] + walk.bias[j])
        walk.trace[row * PLAIN_TRACE * n + j] = outputs[thread]
        walk.trace[(row * PLAIN_TRACE + 1) * n + j] = h
        outputs[thread] = h
        walk.result[row * n + j] = h

    def step_backward(self, thread: Any, walk: Walk, shift: Any, later: Any, d_sums: Any) -> None:
        n = self.size
        j = thread % n
        row = walk.first_rows[thread // n] + shift
        d_h = arriving(later, thread) + walk.given[row * n + j]
        d_sums[thread] = self.candidate.backward(d_h, walk.trace[(row * PLAIN_TRACE + 1) * n + j])
        walk.result[row * n + j] = d_sums[thread]
