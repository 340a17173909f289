"""The one interface between the training loop and wherever the parameters live."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.job import Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.keyed_table import WAITING
from paddle_lite.tables.table import ROWS


class History(NamedTuple):
    """What a parameter's optimizer keeps apart from its rows."""

    scalars: dict[str, Any]  # JSON values
    step_rates: Array


def state_sections(parameter: Parameter) -> tuple[str, ...]:
    """The raw rows with their optimizer state and clocks; and the keys that have yet to reach min_count."""
    return (ROWS, WAITING) if parameter.keyed else (ROWS,)


class ParameterStore(Protocol):
    def weights(self, training: bool) -> Mapping[str, Floats]:
        """The dense parameters, read-only, perhaps with strided rows. Testing gets the average, if kept."""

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

    # Checkpoints move ranges of rows, so that neither side needs a copy of a whole table. A keyed table's
    # rows are in an order of its own, and writes to it append.

    def row_count(self, name: str) -> int: ...

    def read(self, name: str, start: int, stop: int) -> Floats:
        """Those rows' weights as a test sees them: caught up, and averaged if an average is kept."""

    def read_keys(self, name: str, start: int, stop: int) -> Indices: ...

    def write(self, name: str, start: int, values: Floats, keys: Indices | None = None) -> None:
        """Sets weights, before the first step."""

    def state_dtype(self, name: str, section: str) -> np.dtype[Any]:
        """One record of a section in `state_sections`. A keyed table's have a "key" field."""

    def state_length(self, name: str, section: str) -> int: ...

    def read_state(self, name: str, section: str, start: int, stop: int) -> Array: ...

    def write_state(self, name: str, section: str, start: int, rows: Array) -> None: ...

    def history(self, name: str) -> History: ...

    def restore(self, name: str, history: History) -> None:
        """Ends a load, after `write_state` has filled every row."""
