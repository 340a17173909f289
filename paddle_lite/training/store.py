"""The one interface between the training loop and wherever the parameters live."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from paddle_lite.arrays import Floats
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Lookup


class ParameterStore(Protocol):
    def weights(self, training: bool) -> Mapping[str, Floats]:
        """The dense parameters, read-only, with rows that may be strided. Testing gets the average, if kept."""

    def lookup(self, lookups: Sequence[Lookup], training: bool) -> list[Floats]:
        """The pooled rows of each lookup, in fresh arrays."""

    def update(
        self,
        lookups: Sequence[Lookup],
        d_pooled: Sequence[Floats | None],
        d_weights: Mapping[str, Floats],
        progress: Progress,
    ) -> None:
        """One optimizer step for every parameter. A gradient that is None or absent is zero."""

    def finish_pass(self) -> None: ...
