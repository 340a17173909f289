"""The module, and its lookup as a function of autograd."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
import torch

from paddle_lite.arrays import Array
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Keyed
from paddle_lite.optim import Optimizer
from paddle_lite.tables.arguments import LARGEST_INDEX, checked_bags, whole_number
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.sparse_table import SparseTable
from paddle_lite.torch.gradient import GradientContents, TableGradient
from paddle_lite.torch.stepping import step_table
from paddle_lite.torch.weight import TableWeight, parameter_of

_FOR_A_GRAPH = "put nn.EmbeddingBag.from_pretrained(bag.weight.detach().clone(), mode=bag.mode) in its place"


class EmbeddingBag(torch.nn.Module):
    """Called like `torch.nn.EmbeddingBag`, but its rows lie in `.table`, and `optimizer` updates them.

    PyTorch sees the table as the parameter `weight`, with its real gradient. When a PyTorch optimizer that
    holds it steps, the table takes one step on that gradient. Other keywords go to `SparseTable`.
    """

    _is_shared = False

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
                "or use SparseTable, which takes tensors on a GPU"
            )
        self.weight = parameter_of(SparseTable(num_embeddings, embedding_dim, optimizer, **table_options))
        if padding_idx is not None and isinstance(num_embeddings, Keyed):
            padding_idx = whole_number("padding_idx", padding_idx, -LARGEST_INDEX - 1)
        elif padding_idx is not None:
            rows = self.table.shape[0]
            padding_idx = whole_number("padding_idx", padding_idx, -rows, rows - 1) % rows
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.mode, self.include_last_offset, self.padding_idx = mode, include_last_offset, padding_idx
        self._placement = torch.zeros(1, dtype=torch.float32)

    @property
    def table(self) -> SparseTable:
        """The `SparseTable` that holds the rows and their optimizer state."""
        return self.weight.contents.table

    @property
    def handle(self) -> TableWeight:
        """An older name of `weight`."""
        return self.weight

    def _apply(self, fn: Callable[[torch.Tensor], torch.Tensor], recurse: bool = True) -> Self:
        """`to`, `half` and the like would copy the whole table. One number shows what they ask for."""
        self._placement = fn(self._placement.clone())
        self._is_shared = bool(self._placement.is_shared())  # type: ignore[no-untyped-call]
        return self

    def forward(
        self,
        input: torch.Tensor,
        offsets: torch.Tensor | None = None,
        per_sample_weights: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Pools each bag's rows. The arguments are those of `torch.nn.EmbeddingBag.forward`."""
        if torch.jit.is_tracing() or isinstance(input, torch.fx.Proxy):  # type: ignore
            raise ConfigError(f"a traced or exported graph cannot hold a table; {_FOR_A_GRAPH}")
        pooled: torch.Tensor = self._pool(input, offsets, per_sample_weights)
        return pooled

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _pool(
        self, input: torch.Tensor, offsets: torch.Tensor | None, per_sample_weights: torch.Tensor | None
    ) -> torch.Tensor:
        weight, given = self.weight, [self._placement, input, offsets, per_sample_weights]
        if type(weight) is not TableWeight or not weight.is_whole:
            raise ConfigError(
                "the weight of this EmbeddingBag was replaced by a tensor that is not a table. Set its rows "
                f"with values= or weight.data.copy_(); for pruning or torch.func, {_FOR_A_GRAPH}"
            )
        if self._placement.dtype != torch.float32 or not all(each is None or each.is_cpu for each in given):
            raise ConfigError("EmbeddingBag and its inputs stay on the CPU, in float32; convert its output")
        if self._is_shared and torch.is_grad_enabled() and weight.requires_grad:
            raise ConfigError(
                "share_memory() cannot share a table, so each process would train its own; train in one "
                "process or with DistributedDataParallel, and score under torch.no_grad()"
            )
        bounds, weights = self._bounds(input, offsets), None
        if per_sample_weights is not None:
            if self.mode != "sum" or per_sample_weights.shape != input.shape:
                raise DataError(f"per_sample_weights needs mode='sum', and input's shape {[*input.shape]}")
            weights = per_sample_weights.reshape(-1).float()
        bags = checked_bags(input.numpy().reshape(-1), bounds, None, rows=None)
        if self.padding_idx is not None:
            kept = bags.ids != self.padding_idx
            bags = Bags(bags.ids[kept], np.append(0, kept.cumsum())[bags.offsets])
            weights = None if weights is None else weights[torch.from_numpy(kept)]
        pooled: torch.Tensor = _Lookup.apply(weight, weights, bags, not self.training)  # type: ignore[no-untyped-call]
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

    def step(self) -> None:
        """Applies the gradient, if there is one, and forgets it. It needs no PyTorch optimizer."""
        if self.weight.grad is not None:
            step_table(self.weight, self.weight.grad)
            self.weight.grad = None

    def get_extra_state(self) -> dict[str, Any]:
        state = self.table.state()
        return {name: torch.from_numpy(x) if isinstance(x, np.ndarray) else x for name, x in state.items()}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.table.load_state(
            {name: x.cpu().numpy() if torch.is_tensor(x) else x for name, x in state.items()}
        )

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """The extra state holds the rows, so `weight` is left out."""
        destination[f"{prefix}_extra_state"] = self.get_extra_state()

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: object,
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        own = {name.removeprefix(prefix): x for name, x in state_dict.items() if name.startswith(prefix)}
        own.pop("handle", None)  # older versions saved this number, which held nothing
        if "_extra_state" in own:
            self.set_extra_state(own.pop("_extra_state"))
        elif "weight" in own and own["weight"].shape == self.weight.shape:  # nn.EmbeddingBag's
            self.weight.detach().copy_(own.pop("weight").detach())
        elif "weight" in own:
            shapes = f"{[*own.pop('weight').shape]}, but the table has {[*self.weight.shape]}"
            error_msgs.append(f"size mismatch for {prefix}weight: it has the shape {shapes}")
        else:
            missing_keys.append(f"{prefix}_extra_state")
        unexpected_keys.extend(prefix + name for name in own)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "table" in state:  # pickled by an older version
            state["_placement"] = (handle := state["_parameters"].pop("handle")).detach()
            state["_parameters"]["weight"] = parameter_of(state.pop("table"), handle.requires_grad)
            del state["_gradients"]
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        return f"{self.table!r}, mode={self.mode!r}"


class _Lookup(torch.autograd.Function):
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
            "like nn.EmbeddingBag, EmbeddingBag has no second derivative; differentiate by its output"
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
