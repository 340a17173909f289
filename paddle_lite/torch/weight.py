"""A table as a PyTorch parameter."""

import copy
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import torch

from paddle_lite.tables.sparse_table import SparseTable
from paddle_lite.torch.virtual import VirtualTensor, aten, keyed_table_error


class WeightContents:
    """A table's weights. A keyed table has no fixed height, and shows one row, which cannot be read."""

    def __init__(self, table: SparseTable) -> None:
        self.table, self.keyed = table, table.parameter.keyed is not None
        self.shape = (1, table.shape[1]) if self.keyed else table.shape

    def read(self) -> torch.Tensor:
        if self.keyed:
            raise keyed_table_error()
        return torch.from_numpy(self.table.to_numpy())

    def write(self, matrix: torch.Tensor) -> None:
        # DistributedDataParallel writes the same values into resumed tables, which must continue exactly.
        if not torch.equal(matrix, self.read()):
            self.table.assign(matrix.numpy())


class TableWeight(VirtualTensor):
    """The module's `weight`. Reading it catches every row up, and writing to it assigns to the table."""

    contents: WeightContents

    @classmethod
    def _shortcut(cls, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # torch.optim.Adagrad makes its state at once. NumPy's zeros take no memory until they are written.
        if operation is aten.full_like.default and kwargs.keys() <= {"memory_format", "pin_memory"}:
            state = torch.from_numpy(np.zeros(args[0].shape, np.float32))
            return state.fill_(args[1]) if args[1] else state
        return NotImplemented

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not is_table(self):
            return super().__reduce_ex__(protocol)
        return parameter_of, (self.contents.table, self.requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> torch.Tensor:
        if not is_table(self):
            return super().__deepcopy__(memo)
        return parameter_of(copy.deepcopy(self.contents.table, memo), self.requires_grad)


def parameter_of(table: SparseTable, requires_grad: bool = True) -> TableWeight:
    """Wraps a table as a parameter, without copying its rows."""
    # For a subclass of Tensor, Parameter returns an instance of that subclass.
    return cast(TableWeight, torch.nn.Parameter(TableWeight(WeightContents(table)), requires_grad))


def is_table(tensor: torch.Tensor) -> bool:
    """Whether it is a table's parameter itself, and not a view of one."""
    return type(tensor) is TableWeight and tensor.is_whole and isinstance(tensor, torch.nn.Parameter)
