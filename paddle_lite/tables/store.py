"""The interfaces between a step or a checkpoint and wherever the parameters live."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

import numpy as np

from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.job import Parameter
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.keyed_table import WAITING
from paddle_lite.tables.table import ROWS

Prepared = TypeVar("Prepared")  # a batch's lookups, in the form that one kind of store takes them
RowGradients = Sequence[Floats | None]  # one for each lookup
DenseGradients = Mapping[str, Floats]  # by parameter


def state_sections(parameter: Parameter) -> tuple[str, ...]:
    """The raw rows with their optimizer state and clocks; and the keys that have yet to reach min_count."""
    return (ROWS, WAITING) if parameter.keyed else (ROWS,)


class ReadableStore(Protocol[Prepared]):
    """What a forward pass needs."""

    def prepare(self, lookups: Sequence[Lookup], samples: int) -> Prepared:
        """Does the part of a batch's lookups that needs no weights. Any thread may call it."""

    def lookup(self, lookups: Prepared, training: bool) -> list[Floats]:
        """The pooled rows of each lookup, in fresh arrays."""

    def weights(self, training: bool) -> Mapping[str, Floats]:
        """The dense parameters, read-only, perhaps with strided rows. Testing gets the average, if kept."""


class StoredParameter(Protocol):
    """One parameter as a checkpoint sees it. A `Table` has these methods.

    They move ranges of rows, so that neither side needs a copy of a whole table.
    """

    def __len__(self) -> int: ...

    def read(self, start: int, stop: int, *, scoring: Literal[True]) -> Floats:
        """Those rows' weights as a test sees them: caught up, and averaged if an average is kept."""

    def write(self, start: int, values: Floats) -> None:
        """Sets weights, before the first step."""

    def state_dtype(self, section: str) -> np.dtype[Any]:
        """The type of one record of a section in `state_sections`. A keyed table's has a "key" field."""

    def state_length(self, section: str) -> int: ...

    def read_state(self, section: str, start: int, stop: int) -> Array: ...

    def write_state(self, section: str, start: int, rows: Array) -> None: ...

    def scalars(self) -> dict[str, Any]:
        """What the optimizer keeps apart from the rows and `step_rates`, as JSON values."""

    @property
    def step_rates(self) -> Array: ...

    def restore(self, scalars: dict[str, Any], step_rates: Array) -> None:
        """Ends a load, after `write_state` has filled every row."""


class StoredKeyedTable(StoredParameter, Protocol):
    """A keyed table, whose rows are in an order of its own. `write_state` appends to it."""

    def read_keys(self, start: int, stop: int) -> Indices: ...

    def append(self, keys: Indices, values: Floats) -> None: ...


class CheckpointStore(Protocol):
    """What saving and loading need."""

    def parameter(self, name: str) -> StoredParameter: ...

    def keyed_table(self, name: str) -> StoredKeyedTable: ...


class ParameterStore(ReadableStore[Prepared], CheckpointStore, Protocol[Prepared]):
    """What training needs."""

    is_local: bool  # it lies on the network's device, so its lookups are staged there with their batch

    def update(
        self, lookups: Prepared, d_pooled: RowGradients, d_weights: DenseGradients, progress: Progress
    ) -> None:
        """Takes one optimizer step for every parameter. A gradient that is None or absent is zero."""

    def finish_pass(self) -> None: ...
