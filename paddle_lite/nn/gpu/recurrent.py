"""The time loops of recurrent layers. Each step takes all sequences that reach it, with no padding."""

from typing import Any

import numpy as np

from paddle_lite.arrays import Floats, Indices
from paddle_lite.nn.cell import Cell
from paddle_lite.nn.gpu.activations import Activation
from paddle_lite.nn.gpu.cells import TRACES, Gru, Lstm, Plain, Walk
from paddle_lite.tables.gpu.device import CudaDevice


class Recurrence:
    """One batch's sequences in one layer. `starts` is on the host, so no step waits for the GPU."""

    def __init__(self, gpu: CudaDevice, cell: Cell, starts: Indices, weight: Floats, bias: Floats) -> None:
        self._gpu, self._cell, self._blocks, self._bias = gpu, cell, cell.blocks(weight), gpu.upload(bias)
        lengths = np.diff(starts)
        self._order = np.argsort(-lengths, kind="stable")
        self._first_rows = gpu.upload((starts[1:] - 1 if cell.reverse else starts[:-1])[self._order])
        reaching = len(lengths) - np.bincount(lengths).cumsum()[:-1]
        # For each step, its distance from the first row, and the number of sequences that reach it.
        self._steps = [
            (np.int64(-step if cell.reverse else step), int(count)) for step, count in enumerate(reaching)
        ]
        activations = Activation(cell.activation), Activation(cell.gate_activation)
        self._lstm = Lstm(cell.size, *activations, Activation(cell.state_activation))
        self._gru = Gru(cell.size, *activations)
        self._plain = Plain(cell.size, activations[0])

    def _walk(self, given: Floats, trace: Floats, result: Floats) -> Walk:
        return Walk(self._first_rows, *(each.ravel() for each in (given, self._bias, trace, result)))

    def _launch(self, kernel: Any, walk: Walk, shift: Any, active: int, *matrices: Floats) -> None:
        self._gpu.launch(kernel, active * self._cell.size, walk, shift, *(each.ravel() for each in matrices))

    def forward(self, x: Floats, states: Floats) -> tuple[Floats, Floats]:
        gpu, size, kind = self._gpu, self._cell.size, self._cell.kind
        result = gpu.empty((len(x), size))
        trace = gpu.empty((len(x), TRACES[kind] * size))
        walk, order = self._walk(x, trace, result), gpu.upload(self._order)
        ranked = states[order]
        outputs, cells = ranked[:, :size].copy(), ranked[:, size:].copy()  # a GRU's cells hold r·h
        for shift, active in self._steps:
            at, products = (walk, shift, active), outputs[:active] @ self._blocks[0]
            if kind == "lstm":
                self._launch(self._lstm.step, *at, products, outputs, cells)
            elif kind == "plain":
                self._launch(self._plain.step, *at, products, outputs)
            else:
                self._launch(self._gru.gates, *at, products, outputs, cells)
                self._launch(self._gru.blend, *at, cells[:active] @ self._blocks[1], outputs)
        states[order] = gpu.xp.concatenate([outputs, cells], axis=1)
        return result, trace

    def backward(self, d: Floats, trace: Floats) -> tuple[Floats, Floats]:
        gpu, xp, size, is_lstm = self._gpu, self._gpu.xp, self._cell.size, self._cell.kind == "lstm"
        d_x = gpu.empty((len(d), sum(block.shape[1] for block in self._blocks)))
        walk, later = self._walk(d, trace, d_x), gpu.empty(0)
        d_states = xp.zeros((len(self._order), size), np.float32)
        for shift, active in reversed(self._steps):
            at, d_gates = (walk, shift, active), gpu.empty((active, self._blocks[0].shape[1]))
            if is_lstm:
                self._launch(self._lstm.step_backward, *at, later, d_states, d_gates)
            elif self._cell.kind == "plain":
                self._launch(self._plain.step_backward, *at, later, d_gates)
            else:
                d_z = gpu.empty((active, size))
                self._launch(self._gru.blend_backward, *at, later, d_states, d_z)
                self._launch(self._gru.gates_backward, *at, d_z @ self._blocks[1].T, d_states, d_gates)
            later = d_gates @ self._blocks[0].T
        by_row = [d_x, *self._peephole_gradients(d_x, trace)] if is_lstm else [d_x]
        return d_x, xp.concatenate([each.sum(axis=0, keepdims=True) for each in by_row], axis=1)

    def _peephole_gradients(self, d_x: Floats, trace: Floats) -> list[Floats]:
        size = self._cell.size
        z, i, f, c = (trace[:, part * size : (part + 1) * size] for part in (1, 2, 3, 5))
        d_i, d_f, d_o = (d_x[:, part * size : (part + 1) * size] for part in (1, 2, 3))
        return [d_i * c, d_f * c, d_o * (z * i + c * f)]
