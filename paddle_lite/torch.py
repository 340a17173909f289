"""A PyTorch module over a SparseTable."""

import weakref
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable
from torch.optim.optimizer import register_optimizer_step_post_hook

from paddle_lite.arrays import Floats
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Keyed
from paddle_lite.optim import Optimizer
from paddle_lite.tables.arguments import LARGEST_INDEX, checked_bags, whole_number
from paddle_lite.tables.bags import Bags, join
from paddle_lite.tables.sparse_table import SparseTable

__all__ = ["EmbeddingBag"]

# The gradient that a module's handle gets. It is too small to count in a norm, and what PyTorch then does to
# it (dropping, zeroing, scaling) shows what must be done to the table's gradient.
_MARK = 2.0**-60
_awaiting_step: "weakref.WeakSet[EmbeddingBag]" = weakref.WeakSet()


class EmbeddingBag(torch.nn.Module):
    """Called like `torch.nn.EmbeddingBag`, but its rows lie in `.table`, and `optimizer` updates them.

    Its one parameter, `handle`, stands for the table: when a PyTorch optimizer that holds it steps, the table
    takes one step on all the gradients gathered since `zero_grad`. Other keywords go to `SparseTable`.
    """

    def __init__(
        self,
        num_embeddings: int | Keyed,
        embedding_dim: int,
        optimizer: Optimizer,
        *,
        mode: str = "mean",
        include_last_offset: bool = False,
        padding_idx: int | None = None,
        **table_options: Any,
    ) -> None:
        super().__init__()
        if mode not in ("sum", "mean"):
            raise ConfigError(f"mode must be 'sum' or 'mean', not {mode!r}")
        if (device := table_options.get("device", "cpu")) != "cpu":
            raise ConfigError(
                f"EmbeddingBag cannot have device={device!r}; keep it on the CPU and move its output, "
                "or use SparseTable, which takes tensors on a card"
            )
        self.table = SparseTable(num_embeddings, embedding_dim, optimizer, **table_options)
        if padding_idx is not None and isinstance(num_embeddings, Keyed):
            padding_idx = whole_number("padding_idx", padding_idx, -LARGEST_INDEX - 1)
        elif padding_idx is not None:
            rows = self.table.shape[0]
            padding_idx = whole_number("padding_idx", padding_idx, -rows, rows - 1) % rows
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.mode, self.include_last_offset, self.padding_idx = mode, include_last_offset, padding_idx
        self.handle = torch.nn.Parameter(torch.zeros(1, dtype=torch.float32))
        self._gradients: list[tuple[Bags, Floats]] = []

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        given = [self.handle, input, offsets, per_sample_weights]
        if self.handle.dtype != torch.float32 or not all(each is None or each.is_cpu for each in given):
            raise ConfigError("EmbeddingBag and its inputs stay on the CPU, in float32; convert its output")
        ids, bounds, weights = input.reshape(-1), self._bounds(input, offsets), None
        if per_sample_weights is not None:
            if self.mode != "sum" or per_sample_weights.shape != input.shape:
                raise DataError(f"per_sample_weights needs mode='sum', and input's shape {[*input.shape]}")
            weights = per_sample_weights.reshape(-1).float()
        bags = checked_bags(ids.numpy(), bounds.numpy(), None, rows=None)
        if self.padding_idx is not None:
            kept = bags.ids != self.padding_idx
            bags = Bags(bags.ids[kept], np.append(0, kept.cumsum())[bags.offsets])
            weights = None if weights is None else weights[torch.from_numpy(kept)]
        pooled: torch.Tensor = _Lookup.apply(self.handle, weights, self, bags)  # type: ignore[no-untyped-call]
        if self.mode == "sum":
            return pooled
        return pooled / torch.as_tensor(bags.offsets).diff().clamp(min=1)[:, None]

    def _bounds(self, input: torch.Tensor, offsets: torch.Tensor | None) -> torch.Tensor:
        """Where each bag starts, then where the last ends."""
        if input.dim() == 2 and offsets is None:
            return torch.arange(len(input) + 1) * input.shape[1]
        if input.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise DataError("input must have two dimensions and no offsets, or one dimension and 1-D offsets")
        return offsets if self.include_last_offset else torch.cat([offsets, torch.tensor([len(input)])])

    def _follow_handle(self) -> None:
        factor = 0.0 if self.handle.grad is None else self.handle.grad.item() / _MARK
        if factor != 1:
            self._gradients = [(bags, d * np.float32(factor)) for bags, d in self._gradients if factor]

    def _add_gradient(self, bags: Bags, d_pooled: Floats) -> None:
        self._follow_handle()
        self._gradients.append((bags, d_pooled))
        self.handle.grad = torch.full_like(self.handle, _MARK)
        _awaiting_step.add(self)

    def step(self) -> None:
        """Applies the gathered gradients, if any, and forgets them. A PyTorch optimizer's step calls it."""
        if self.handle.grad is None:
            return
        self._follow_handle()
        nothing = Bags(np.empty(0, np.int64)), np.empty((0, self.embedding_dim), np.float32)
        bags, d_pooled = join(self._gradients or [nothing])
        self.table.update(bags.ids, d_pooled, bags.offsets, weights=bags.weights)
        self._gradients, self.handle.grad = [], None
        _awaiting_step.discard(self)

    def get_extra_state(self) -> dict[str, Any]:
        state = self.table.state()
        return {name: torch.from_numpy(x) if isinstance(x, np.ndarray) else x for name, x in state.items()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.table.load_state(
            {name: x.cpu().numpy() if torch.is_tensor(x) else x for name, x in state.items()}
        )

    def extra_repr(self) -> str:
        return f"{self.table!r}, mode={self.mode!r}"


class _Lookup(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, handle: torch.Tensor, weights: torch.Tensor | None, module: EmbeddingBag, bags: Bags
    ) -> torch.Tensor:
        factors = None if weights is None else weights.detach().numpy().copy()
        table, scoring = module.table, not module.training
        ctx.module, ctx.bags = module, Bags(bags.ids, bags.offsets, factors)
        if ctx.needs_input_grad[1]:
            ctx.rows = torch.from_numpy(table.lookup(bags.ids, scoring=scoring))
        return torch.from_numpy(table.lookup(bags.ids, bags.offsets, weights=factors, scoring=scoring))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_pooled: torch.Tensor) -> tuple[None, torch.Tensor | None, None, None]:
        if ctx.needs_input_grad[0]:  # a copy, because autograd may reuse the memory
            ctx.module._add_gradient(ctx.bags, d_pooled.detach().numpy().copy())
        if not ctx.needs_input_grad[1]:
            return None, None, None, None
        d_rows = d_pooled.repeat_interleave(torch.from_numpy(ctx.bags.offsets).diff(), dim=0)
        return None, (d_rows * ctx.rows).sum(dim=1), None, None


def _step_tables(optimizer: torch.optim.Optimizer, *_: object) -> None:
    if _awaiting_step:
        held = {id(parameter) for group in optimizer.param_groups for parameter in group["params"]}
        for module in [module for module in _awaiting_step if id(module.handle) in held]:
            module.step()


register_optimizer_step_post_hook(_step_tables)
