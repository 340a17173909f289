"""A table's lookup as a function of autograd."""

from typing import Any, NoReturn

import torch

from paddle_lite.errors import ConfigError
from paddle_lite.tables.bags import Bags
from paddle_lite.torch.gradient import GradientContents, TableGradient
from paddle_lite.torch.weight import TableWeight


class Lookup(torch.autograd.Function):
    """Sums each bag's rows, with optional per-sample weights."""

    @staticmethod
    def forward(
        ctx: Any, weight: TableWeight, weights: torch.Tensor | None, bags: Bags, scoring: bool
    ) -> torch.Tensor:
        factors = None if weights is None else weights.detach().numpy().copy()
        table = weight.contents.table
        ctx.inputs, ctx.bags = (weight, weights), Bags(bags.ids, bags.offsets, factors)
        if ctx.needs_input_grad[1]:
            ctx.rows = torch.from_numpy(table.lookup(bags.ids, scoring=scoring))
        return torch.from_numpy(table.lookup(bags.ids, bags.offsets, weights=factors, scoring=scoring))

    @staticmethod
    def backward(ctx: Any, d_pooled: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        if torch.is_grad_enabled():  # create_graph=True
            return *_LookupGradients.apply(ctx, d_pooled, *ctx.inputs), None, None  # type: ignore[no-untyped-call]
        return *_gradients(ctx, d_pooled), None, None


class _LookupGradients(torch.autograd.Function):
    """Unlike `once_differentiable`, it also stops second derivatives that `d_pooled` has no part in."""

    @staticmethod
    def forward(
        ctx: Any, lookup: Any, d_pooled: torch.Tensor, *inputs: object
    ) -> tuple[torch.Tensor | None, ...]:
        return tuple(_gradients(lookup, d_pooled))

    @staticmethod
    def backward(ctx: Any, *_: object) -> NoReturn:
        raise ConfigError(
            "like nn.EmbeddingBag, a table has no second derivative; differentiate by its output"
        )


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _gradients(lookup: Any, d_pooled: torch.Tensor) -> tuple[torch.Tensor | None, torch.Tensor | None]:
    """Of the table, and of the per-sample weights."""
    d_table = d_weights = None
    if lookup.needs_input_grad[0]:  # a copy, because autograd may reuse the memory
        d_bags = d_pooled.detach().numpy().copy()
        d_table = TableGradient(GradientContents(lookup.inputs[0].contents, [(lookup.bags, d_bags)]))
    if lookup.needs_input_grad[1]:
        d_rows = d_pooled.repeat_interleave(torch.from_numpy(lookup.bags.offsets).diff(), dim=0)
        d_weights = (d_rows * lookup.rows).sum(dim=1)
    return d_table, d_weights
