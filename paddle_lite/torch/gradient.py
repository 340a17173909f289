"""A table's gradient, as a tensor of the table's shape that costs what its touched rows cost."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from paddle_lite._kernels.tables import merge
from paddle_lite.arrays import Floats
from paddle_lite.machine import safe_threads
from paddle_lite.tables.bags import Bags, join
from paddle_lite.torch.virtual import VirtualTensor, aten, keyed_table_error
from paddle_lite.torch.weight import WeightContents

_UNMERGED_BYTES = 2**24  # what the lookups of a gradient may take before they are merged to save memory

# Operations in place that treat each element alone, and that PyTorch does not tag as pointwise.
_ELEMENTWISE = {
    aten.masked_fill_,
    aten._foreach_mul_,
    aten._foreach_div_,
    aten._foreach_clamp_min_,
    aten._foreach_clamp_max_,
    aten._amp_foreach_non_finite_check_and_unscale_,
}
# Reductions of a whole tensor to which it makes no difference how often a row is repeated.
_EXTREMES = {
    aten.max.default,
    aten.min.default,
    aten.any.default,
    aten.all.default,
    aten._is_any_true.default,
}
# Reductions of a whole tensor for which that holds if the row is zero.
_SUMS = {aten.sum.default, aten.linalg_vector_norm.default, aten._foreach_norm.Scalar}


class GradientContents:
    """A gradient takes the cheapest of these three forms that its operations so far allow.

    lookups   the bags that were looked up, with the gradients of their sums, as the table's step takes them
    merged    `values` has a row for each of the distinct `touched.ids`, and a last one for all other rows
    dense     `values` is the whole matrix, and `touched` is None
    """

    def __init__(self, rows: WeightContents, lookups: Sequence[tuple[Bags, Floats]] = ()) -> None:
        self.rows, self.shape = rows, rows.shape
        self.start_again(lookups)

    def start_again(self, lookups: Sequence[tuple[Bags, Floats]] = ()) -> None:
        self.lookups = list(lookups)  # their arrays are never written, so gradients can share them
        self.touched: Bags | None = None
        self.values: torch.Tensor | None = None
        self.samples = sum(len(bags) for bags, _ in lookups)
        self.is_applied = False

    def holding(self, values: torch.Tensor | None) -> "GradientContents":
        """A gradient of the same form and rows, with other values."""
        other = copy.copy(self)
        other.values, other.is_applied = values, False
        return other

    def clone(self) -> "GradientContents":
        return self.holding(None if self.values is None else self.values.clone())

    @property
    def is_dense(self) -> bool:
        return self.values is not None and self.touched is None

    @property
    def is_sparse(self) -> bool:
        """Whether the rows that no lookup touched are zero."""
        return self.values is None or (self.touched is not None and not self.values[-1].any())

    def as_lookups(self) -> list[tuple[Bags, Floats]]:
        """Of a sparse gradient. They may share memory with `values`."""
        if self.values is None or self.touched is None:
            nothing = Bags(np.empty(0, np.int64)), np.empty((0, self.shape[1]), np.float32)
            return self.lookups or [nothing]
        return [(self.touched, self.values[:-1].numpy())]

    def merged(self) -> torch.Tensor:
        if self.values is None:
            bags, d_pooled = join(self.as_lookups())
            distinct = bags.find_distinct()
            count, width = len(distinct.ids), self.shape[1]
            values = np.empty((count + 1, width), np.float32)
            values[count] = 0
            plan = bags.knowing(distinct).plan(width, safe_threads(torch.get_num_threads()))
            merge(plan, d_pooled, np.arange(count), values[:count])
            # A keyed table admits a key by the number of its occurrences.
            counts = np.bincount(distinct.numbers, bags.counts).astype(np.int64) if self.rows.keyed else None
            with torch.inference_mode(False):  # later operations may write to it in any mode
                self.values = torch.from_numpy(values)
            self.lookups, self.touched = [], Bags(distinct.ids, counts=counts)
        return self.values

    def add(self, other: "GradientContents") -> None:
        """Both are sparse."""
        samples = self.samples + other.samples
        self.start_again([*self.as_lookups(), *other.clone().as_lookups()])
        self.samples = samples
        first, *later = (bags.ids.nbytes + d_pooled.nbytes for bags, d_pooled in self.lookups)
        if sum(later) > max(first, _UNMERGED_BYTES):
            self.merged()

    def read(self) -> torch.Tensor:
        if self.rows.keyed:
            raise keyed_table_error()
        values = self.merged()
        if self.touched is None:
            return values
        matrix = values[-1].repeat(self.shape[0], 1)
        return matrix.index_copy_(0, torch.from_numpy(self.touched.ids), values[:-1])

    def write(self, matrix: torch.Tensor) -> None:
        self.lookups, self.touched, self.values, self.is_applied = [], None, matrix, False


class TableGradient(VirtualTensor):
    """A table's `.grad`. It works on the touched rows alone wherever an operation allows."""

    contents: GradientContents

    @classmethod
    def _shortcut(cls, operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if args and is_gradient(args[0]):
            result = _accumulation(operation, args, kwargs)
            if result is not NotImplemented:
                return result
        return _on_merged_rows(operation, args, kwargs)

    def _replace(self, other: torch.Tensor) -> None:
        if not self.is_whole or (other.shape, other.dtype) != (self.shape, self.dtype):
            super()._replace(other)
        self.contents = gradient_in(other, self.contents.rows)


def is_gradient(value: object) -> bool:
    """Whether it is a table's whole gradient, and not a view of one."""
    return type(value) is TableGradient and value.is_whole


def gradient_in(tensor: torch.Tensor, rows: WeightContents) -> GradientContents:
    """PyTorch makes an ordinary tensor of a gradient when it adds a dense one, such as a penalty's."""
    if isinstance(tensor, TableGradient) and tensor.is_whole and tensor.contents.rows.keyed == rows.keyed:
        return tensor.contents
    dense = tensor.dense() if isinstance(tensor, VirtualTensor) else tensor.detach().to_dense()
    return GradientContents(rows).holding(dense.contiguous())


def _accumulation(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """The operations with which autograd gathers gradients and `zero_grad` clears them, without a merge."""
    tensor, *others = args
    gradient: GradientContents = tensor.contents
    if tensor.dtype != torch.float32:
        return NotImplemented
    if operation is aten.zero_.default:
        gradient.start_again()
        return tensor
    if operation is aten.clone.default:
        return TableGradient(gradient.clone())
    if operation is aten.new_empty_strided.default:
        wanted = (
            *map(tuple, others),
            kwargs.get("dtype") or tensor.dtype,
            kwargs.get("device") or tensor.device,
        )
        if wanted == (tensor.shape, tensor.stride(), tensor.dtype, tensor.device):
            return TableGradient(GradientContents(gradient.rows))
    if operation is aten.add_.Tensor and gradient.is_applied:
        gradient.start_again()
    if not others or not is_gradient(others[0]):
        return NotImplemented
    other = others[0]
    if (other.shape, other.dtype) != (tensor.shape, tensor.dtype):
        return NotImplemented
    if operation is aten.copy_.default:
        vars(gradient).update(vars(other.contents.clone()))
        return tensor
    is_sum = operation in (aten.add.Tensor, aten.add_.Tensor) and kwargs.get("alpha", 1) == 1
    if is_sum and gradient.is_sparse and other.contents.is_sparse:
        total = tensor if operation is aten.add_.Tensor else TableGradient(gradient.clone())
        total.contents.add(other.contents)
        return total
    return NotImplemented


def _on_merged_rows(operation: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Runs an operation on `values` alone, where that gives what it would on the dense matrix."""
    if operation is aten._foreach_zero_.default:
        for tensor in args[0]:
            tensor.zero_()
        return None
    is_elementwise = torch.Tag.pointwise in operation.tags or operation.overloadpacket in _ELEMENTWISE
    if "out" in kwargs or not (is_elementwise or operation in _EXTREMES or operation in _SUMS):
        return NotImplemented
    if operation is aten.linalg_vector_norm.default and any(args[2:3]):  # along some dimensions only
        return NotImplemented
    # The list of a foreach operation holds tensors that have nothing to do with each other.
    is_foreach = isinstance(args[0], list)
    operands = [
        each for each in tree_leaves((args[1:] if is_foreach else args, kwargs)) if torch.is_tensor(each)
    ]
    if not all(each.dim() < 2 or (is_gradient(each) and not is_foreach) for each in operands):
        return NotImplemented
    virtual = [each for each in tree_leaves((args, kwargs)) if isinstance(each, VirtualTensor)]
    if not all(is_gradient(each) and _has_other_rows(each.contents) for each in virtual):
        return NotImplemented
    if not all(each.dim() != 1 or len(each) in (1, virtual[0].shape[1]) for each in operands):
        return NotImplemented
    if len({id(each.contents.touched) for each in operands if isinstance(each, TableGradient)}) > 1:
        return NotImplemented
    if operation in _SUMS and not all(each.contents.is_sparse for each in virtual):
        return NotImplemented
    merged_args, merged_kwargs = tree_map_only(
        TableGradient, lambda each: each.contents.values, (args, kwargs)
    )
    result = operation(*merged_args, **merged_kwargs)
    if operation._schema.is_mutable:
        for each in tree_leaves(args[0]):
            if is_gradient(each):
                each.contents.is_applied = False
    if is_foreach or not is_elementwise:
        return result
    if operation._schema.is_mutable:
        return args[0]
    return tree_map_only(
        torch.Tensor, lambda new: TableGradient(virtual[0].contents.holding(new), new.dtype), result
    )


def _has_other_rows(gradient: GradientContents) -> bool:
    """Merges it, and tells whether the last row of `values` stands for any row of the table."""
    return not gradient.is_dense and (len(gradient.merged()) <= gradient.shape[0] or gradient.rows.keyed)
