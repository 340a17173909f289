"""The two modules: one pools bags of rows, and the other gives a row for each id."""

from typing import Any

import numpy as np
import torch

from paddle_lite.arrays import Array
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Keyed
from paddle_lite.optim import Optimizer
from paddle_lite.tables.arguments import checked_bags
from paddle_lite.torch.table_module import TableModule


class Embedding(TableModule):
    """Called like `torch.nn.Embedding`. In all else it is like `EmbeddingBag`.

    The row at `padding_idx` gets no gradient, and starts at zero unless there are `values`.
    """

    _for_a_graph = "put nn.Embedding.from_pretrained(module.weight.detach().clone()) in its place"

    def __init__(
        self,
        num_embeddings: int | Keyed,
        embedding_dim: int,
        optimizer: Optimizer,
        *,
        padding_idx: int | None = None,
        **table_options: Any,
    ) -> None:
        super().__init__(num_embeddings, embedding_dim, optimizer, padding_idx=padding_idx, **table_options)
        if self._has_padding_row and table_options.get("values") is None:
            values = self.table.to_numpy()
            values[self.padding_idx] = 0
            self.table.assign(values)

    @property
    def _has_padding_row(self) -> bool:
        return self.padding_idx is not None and not isinstance(self.num_embeddings, Keyed)

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        """The row of each id, with the shape of `input` and then the width."""
        self._refuse_tracing(input)
        rows: torch.Tensor = self._rows(input)
        return rows

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _rows(self, input: torch.Tensor) -> torch.Tensor:
        self._check(input)
        ids = input.reshape(-1)
        rows, _ = self._sums(checked_bags(ids.numpy(), np.arange(len(ids) + 1), None, rows=None))
        if self._has_padding_row:
            padding = torch.from_numpy(self.table.lookup([self.padding_idx or 0], scoring=not self.training))
            if padding.any():
                rows = torch.where(ids.eq(self.padding_idx or 0)[:, None], padding, rows)
        return rows.reshape(*input.shape, self.embedding_dim)


class EmbeddingBag(TableModule):
    """Called like `torch.nn.EmbeddingBag`, but its rows lie in `.table`, and `optimizer` updates them.

    PyTorch sees the table as the parameter `weight`, with its real gradient. When a PyTorch optimizer that
    holds it steps, the table takes one step on that gradient. Other keywords go to `SparseTable`.
    """

    _for_a_graph = (
        "put nn.EmbeddingBag.from_pretrained(bag.weight.detach().clone(), mode=bag.mode) in its place"
    )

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
        if mode not in ("sum", "mean"):
            raise ConfigError(f"mode must be 'sum' or 'mean', not {mode!r}")
        super().__init__(num_embeddings, embedding_dim, optimizer, padding_idx=padding_idx, **table_options)
        self.mode, self.include_last_offset = mode, include_last_offset

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pools each bag's rows. The arguments are those of `torch.nn.EmbeddingBag.forward`."""
        self._refuse_tracing(input)
        pooled: torch.Tensor = self._pool(input, offsets, per_sample_weights)
        return pooled

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _pool(
        self, input: torch.Tensor, offsets: torch.Tensor | None, per_sample_weights: torch.Tensor | None
    ) -> torch.Tensor:
        self._check(input, offsets, per_sample_weights)
        bounds, weights = self._bounds(input, offsets), None
        if per_sample_weights is not None:
            if self.mode != "sum" or per_sample_weights.shape != input.shape:
                raise DataError(f"per_sample_weights needs mode='sum', and input's shape {[*input.shape]}")
            weights = per_sample_weights.reshape(-1).float()
        pooled, bags = self._sums(checked_bags(input.numpy().reshape(-1), bounds, None, rows=None), weights)
        if self.mode == "sum":
            return pooled
        return pooled / torch.as_tensor(bags.offsets).diff().clamp(min=1)[:, None]

    def _bounds(self, input: torch.Tensor, offsets: torch.Tensor | None) -> Array:
        """Where each bag starts, then where the last ends."""
        if input.dim() == 2 and offsets is None:
            return np.arange(input.shape[0] + 1) * input.shape[1]
        if input.dim() != 1 or offsets is None or offsets.dim() != 1:
            raise DataError("input must have two dimensions and no offsets, or one dimension and 1-D offsets")
        return offsets.numpy() if self.include_last_offset else np.append(offsets.numpy(), len(input))

    def extra_repr(self) -> str:
        return f"{self.table!r}, mode={self.mode!r}"
