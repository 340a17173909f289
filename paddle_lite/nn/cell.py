"""What a recurrent layer computes at each step."""

from typing import Literal, NamedTuple

from paddle_lite.arrays import Floats

PARTS = {"lstm": 4, "gru": 3, "plain": 1}


class Cell(NamedTuple):
    """The kind, size, direction and activations that a device's recurrent kernels are given."""

    kind: Literal["lstm", "gru", "plain"]
    size: int
    reverse: bool
    activation: str  # of the candidate
    gate_activation: str = "linear"
    state_activation: str = "linear"

    @property
    def input_size(self) -> int:
        """A step's input holds the candidate and each gate."""
        return self.size * PARTS[self.kind]

    @property
    def bias_size(self) -> int:
        """An LSTM's ends with three rows of peepholes."""
        return self.input_size + (3 * self.size if self.kind == "lstm" else 0)

    def blocks(self, weight: Floats) -> list[Floats]:
        """The matrices that lie one after the other in the weight, which is [size, their total width].

        The first multiplies the last output. A GRU has a second, for that output after the reset gate.
        """
        if self.kind != "gru":
            return [weight]
        values, split = weight.ravel(), 2 * self.size**2
        return [values[:split].reshape(self.size, -1), values[split:].reshape(self.size, -1)]
