"""What the modules share: a table as their parameter, its checks, and its `state_dict`."""

import json
from collections.abc import Callable
from typing import Any, Self

import numpy as np
import torch

from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Keyed
from paddle_lite.optim import Momentum, Optimizer
from paddle_lite.tables.arguments import LARGEST_INDEX, whole_number
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.sparse_table import SparseTable
from paddle_lite.torch.lookup import Lookup
from paddle_lite.torch.stepping import step_table
from paddle_lite.torch.weight import TableWeight, parameter_of

_TABLE = "table."  # begins the table's names in a state_dict
_COUNTERS = "counters"  # the part of its state that is not arrays, as the bytes of its JSON


class TableModule(torch.nn.Module):
    """A module whose parameter `weight` is a `SparseTable`."""

    _is_shared = False
    _lacks_optimizer = False
    _for_a_graph: str  # the remedy where PyTorch needs a plain tensor

    def __init__(
        self,
        num_embeddings: int | Keyed,
        embedding_dim: int,
        optimizer: Optimizer,
        *,
        padding_idx: int | None = None,
        **table_options: Any,
    ) -> None:
        super().__init__()
        if (device := table_options.get("device", "cpu")) != "cpu":
            raise ConfigError(
                f"{type(self).__name__} cannot have device={device!r}; keep it on the CPU and move its "
                "output, or use SparseTable, which takes tensors on a GPU"
            )
        self.weight = parameter_of(SparseTable(num_embeddings, embedding_dim, optimizer, **table_options))
        if padding_idx is not None and isinstance(num_embeddings, Keyed):
            padding_idx = whole_number("padding_idx", padding_idx, -LARGEST_INDEX - 1)
        elif padding_idx is not None:
            rows = self.table.shape[0]
            padding_idx = whole_number("padding_idx", padding_idx, -rows, rows - 1) % rows
        self.num_embeddings, self.embedding_dim = num_embeddings, embedding_dim
        self.padding_idx = padding_idx
        self._placement = torch.zeros(1, dtype=torch.float32)

    @classmethod
    def from_pretrained(
        cls,
        embeddings: Any,
        optimizer: Optimizer | None = None,
        *,
        freeze: bool | None = None,
        **options: Any,
    ) -> Self:
        """Starts from a copy of a `[rows, width]` tensor or array. Without an optimizer, it is frozen."""
        values = embeddings.detach().cpu().float() if torch.is_tensor(embeddings) else embeddings
        if len(shape := np.shape(values)) != 2:
            raise DataError(f"embeddings must have the shape [rows, width], not {[*shape]}")
        if optimizer is None and freeze is False:
            raise ConfigError("with freeze=False the table needs an optimizer, such as pl.Adam()")
        rule = Momentum(learning_rate=1) if optimizer is None else optimizer  # It keeps no state.
        module = cls(shape[0], shape[1], rule, values=values, **options)
        module._lacks_optimizer = optimizer is None
        return module.requires_grad_(not (optimizer is None or freeze))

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

    def _refuse_tracing(self, input: torch.Tensor) -> None:
        if torch.jit.is_tracing() or isinstance(input, torch.fx.Proxy):  # type: ignore
            raise ConfigError(f"a traced or exported graph cannot hold a table; {self._for_a_graph}")

    def _check(self, *inputs: torch.Tensor | None) -> None:
        """Refuses what has been done to the module, or to its inputs, that a table cannot follow."""
        weight, given, name = self.weight, [self._placement, *inputs], type(self).__name__
        if type(weight) is not TableWeight or not weight.is_whole:
            raise ConfigError(
                f"the weight of this {name} was replaced by a tensor that is not a table. Set its rows "
                f"with values= or weight.data.copy_(); for pruning or torch.func, {self._for_a_graph}"
            )
        if self._placement.dtype != torch.float32 or not all(each is None or each.is_cpu for each in given):
            raise ConfigError(f"{name} and its inputs stay on the CPU, in float32; convert its output")
        if self._is_shared and torch.is_grad_enabled() and weight.requires_grad:
            raise ConfigError(
                "share_memory() cannot share a table, so each process would train its own; train in one "
                "process or with DistributedDataParallel, and score under torch.no_grad()"
            )
        if self._lacks_optimizer and weight.requires_grad:
            raise ConfigError(f"this {name} has no optimizer, so it stays frozen; give from_pretrained one")

    def _sums(self, bags: Bags, weights: torch.Tensor | None = None) -> tuple[torch.Tensor, Bags]:
        """The sum of each bag's rows but for the padding, and the bags without it."""
        if self.padding_idx is not None:
            kept = bags.ids != self.padding_idx
            bags = Bags(bags.ids[kept], np.append(0, kept.cumsum())[bags.offsets])
            weights = None if weights is None else weights[torch.from_numpy(kept)]
        return Lookup.apply(self.weight, weights, bags, not self.training), bags  # type: ignore[no-untyped-call]

    def step(self) -> None:
        """Applies the gradient, if there is one, and forgets it. It needs no PyTorch optimizer."""
        if self.weight.grad is not None:
            step_table(self.weight, self.weight.grad)
            self.weight.grad = None

    def _save_to_state_dict(self, destination: dict[str, Any], prefix: str, keep_vars: bool) -> None:
        """The table's state holds the rows, so `weight` is left out."""
        state = self.table.state()
        arrays = {name: state.pop(name) for name in list(state) if isinstance(state[name], np.ndarray)}
        arrays[_COUNTERS] = np.frombuffer(bytearray(json.dumps(state).encode()), np.uint8)
        destination.update({prefix + _TABLE + name: torch.from_numpy(x) for name, x in arrays.items()})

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
        if _TABLE + _COUNTERS in own:
            names = [name for name in own if name.startswith(_TABLE)]
            arrays = {name.removeprefix(_TABLE): own.pop(name).cpu().numpy() for name in names}
            self.table.load_state(json.loads(arrays.pop(_COUNTERS).astype(np.uint8).tobytes()) | arrays)
        elif "_extra_state" in own:  # an older version's
            state = own.pop("_extra_state").items()
            self.table.load_state({name: x.cpu().numpy() if torch.is_tensor(x) else x for name, x in state})
        elif "weight" in own and own["weight"].shape == self.weight.shape:  # that of PyTorch's module
            self.weight.detach().copy_(own.pop("weight").detach())
        elif "weight" in own:
            shapes = f"{[*own.pop('weight').shape]}, but the table has {[*self.weight.shape]}"
            error_msgs.append(f"size mismatch for {prefix}weight: it has the shape {shapes}")
        else:
            missing_keys.append(prefix + _TABLE + _COUNTERS)
        unexpected_keys.extend(prefix + name for name in own)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "table" in state:  # pickled by an older version
            state["_placement"] = (handle := state["_parameters"].pop("handle")).detach()
            state["_parameters"]["weight"] = parameter_of(state.pop("table"), handle.requires_grad)
            del state["_gradients"]
        super().__setstate__(state)  # type: ignore[no-untyped-call]

    def extra_repr(self) -> str:
        return repr(self.table)
