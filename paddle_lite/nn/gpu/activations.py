"""Kernels for the fused activations, dropout and sampling."""

from typing import Any

import numpy as np

from paddle_lite.gpu.intrinsics import f32, larger, smaller, u32, u64
from paddle_lite.gpu.portable import portable
from paddle_lite.records import record
from paddle_lite.tables.gpu.merging import range_of


@record
class Activation:
    """Any of `FUSED` that works value by value. Softmax counts as linear here."""

    name: str

    def of(self, x: Any) -> Any:
        if self.name == "tanh":
            return np.tanh(x)
        if self.name == "stanh":
            return f32(1.7159) * np.tanh(f32(2 / 3) * x)
        if self.name == "sigmoid":
            return f32(1) / (f32(1) + np.exp(-smaller(larger(x, f32(-40)), f32(13))))
        if self.name == "relu":
            return larger(x, f32(0))
        if self.name == "brelu":
            return smaller(larger(x, f32(0)), f32(24))
        return x

    def backward(self, d: Any, y: Any) -> Any:
        """`d` times the slope where it gave `y`."""
        if self.name == "tanh":
            return d * (f32(1) - y * y)
        if self.name == "stanh":
            return d * (f32(2 * 1.7159 / 3) - f32(2 / 1.7159 / 3) * y * y)
        if self.name == "sigmoid":
            return d * y * (f32(1) - y)
        if self.name == "relu":
            return d if y > f32(0) else f32(0)
        if self.name == "brelu":
            return d if (y > f32(0)) & (y < f32(24)) else f32(0)
        return d

    def apply(self, thread: Any, values: Any, bias: Any) -> None:
        """`bias` may be empty."""
        x = values[thread]
        if len(bias) > 0:
            x += bias[thread % len(bias)]
        values[thread] = self.of(x)

    def apply_slope(self, thread: Any, d: Any, outputs: Any) -> None:
        d[thread] = self.backward(d[thread], outputs[thread])


def random_unit(key: Any, sample: Any, position: Any) -> Any:
    """The CPU's draw for that position of a sample, bit for bit."""
    return portable.random_unit(portable.subkey(key, u64(sample)), u32(position))


@record
class Draws:
    """Kernels that draw a random number for each value of a matrix of this width."""

    width: int

    def drop(
        self, thread: Any, values: Any, starts: Any, rate: Any, key: Any, first_sample: Any, out: Any
    ) -> None:
        """With no `starts`, each row is a sample."""
        sample, first_row = thread // self.width, thread // self.width
        if len(starts) > 0:
            sample = range_of(starts, sample)
            first_row = starts[sample]
        unit = random_unit(key, first_sample + sample, thread - first_row * self.width)
        out[thread] = values[thread] if unit >= rate else f32(0)

    def uniform(self, thread: Any, key: Any, first_sample: Any, out: Any) -> None:
        out[thread] = random_unit(key, first_sample + thread // self.width, thread % self.width)
