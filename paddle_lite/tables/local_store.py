"""The parameters in this process's memory, or on its GPU."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from paddle_lite._kernels.basic_operations import scale_within
from paddle_lite.arrays import Floats
from paddle_lite.errors import ResourceError
from paddle_lite.job import Parameter
from paddle_lite.machine import format_bytes
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, Lookup, join
from paddle_lite.tables.changes import commit
from paddle_lite.tables.clipping import norm_limit, row_gradients, sum_of_squares
from paddle_lite.tables.devices import HOST, open_device
from paddle_lite.tables.keyed_table import KeyedTable, make_table
from paddle_lite.tables.shards import WHOLE, Shard
from paddle_lite.tables.store import DenseGradients, RowGradients
from paddle_lite.tables.table import Table

_NO_BAGS = Bags(np.empty(0, np.int64))


def _count_keyed(parameters: Sequence[Parameter]) -> int:
    """Every server holds a shard of each keyed table, so all count the same number."""
    return sum(parameter.keyed is not None for parameter in parameters)


def _uses_by_table(lookups: Sequence[Lookup], d_pooled: RowGradients) -> dict[str, list[tuple[Bags, Floats]]]:
    uses: dict[str, list[tuple[Bags, Floats]]] = {}
    for (name, bags), gradient in zip(lookups, d_pooled, strict=True):
        if gradient is not None:
            uses.setdefault(name, []).append((bags, gradient))
    return uses


def check_memory(
    parameters: Sequence[Parameter],
    tables: Collection[str] | None = None,
    shards: Mapping[str, Shard] = {},
    device: str = "cpu",
) -> None:
    """Refuses a model that the device cannot hold.

    Until the data has shown which parameters are `tables`, each counts in its smaller form.
    """
    keyed_tables = _count_keyed(parameters)
    needs = {
        parameter: min(
            Table.bytes_needed(parameter, dense, shards.get(parameter.name, WHOLE), keyed_tables)
            for dense in ((False, True) if tables is None else (parameter.name not in tables,))
        )
        for parameter in parameters
    }
    home = open_device(device)
    if (total := sum(needs.values())) > (limit := home.memory_limit()):
        place = "" if home is HOST else f" on {home.name}"
        largest = max(needs, key=needs.__getitem__)
        shape = "keyed" if largest.keyed else f"{largest.rows} x {largest.width}"
        remedy = "Use fewer keyed tables" if largest.keyed else "Use fewer or narrower rows, float16"
        raise ResourceError(
            f"the model and its optimizer state need {format_bytes(total)} of memory, but there is only "
            f"{format_bytes(limit)}{place}; parameter {largest.name!r} ({shape}) "
            f"takes {format_bytes(needs[largest])}. {remedy}, or a rule with less state"
        )


class LocalStore:
    """A ParameterStore. Parameters named in `tables` are read by lookups, and the others whole.

    Of a parameter in `shards` it holds only that shard, and speaks in the shard's own rows.
    """

    is_local = True

    def __init__(
        self,
        parameters: Sequence[Parameter],
        tables: Collection[str],
        *,
        seed: int,
        threads: int,
        shards: Mapping[str, Shard] = {},
        device: str = "cpu",
    ):
        check_memory(parameters, tables, shards, device)
        self._device = open_device(device)
        keyed_tables = _count_keyed(parameters)
        self._tables = {
            p.name: make_table(
                p,
                dense=p.name not in tables,
                seed=seed,
                threads=threads,
                shard=shards.get(p.name, WHOLE),
                device=self._device,
                keyed_tables=keyed_tables,
            )
            for p in parameters
        }
        self.names = list(self._tables)
        dense = [p for p in parameters if p.name not in tables]
        self._weights = {p.name: self._tables[p.name].weights for p in dense}
        self._averaged_dense = [p for p in dense if p.optimizer and p.optimizer.average]
        self._trained_dense = [p for p in dense if p.optimizer]
        self._trained_tables = [p for p in parameters if p.name in tables and p.optimizer]
        self._norm_limit, self._clipped = norm_limit(parameters), [p.name for p in parameters if p.clip_norm]

    def weights(self, training: bool) -> Mapping[str, Floats]:
        if training:
            return self._weights
        return self._weights | {
            p.name: self._device.upload(self._tables[p.name].read(0, p.rows, scoring=True))
            for p in self._averaged_dense
        }

    def prepare(self, lookups: Sequence[Lookup], samples: int) -> Sequence[Lookup]:
        return lookups

    def lookup(self, lookups: Sequence[Lookup], training: bool) -> list[Floats]:
        return [self._tables[name].lookup(bags, scoring=not training) for name, bags in lookups]

    def update(
        self,
        lookups: Sequence[Lookup],
        d_pooled: RowGradients,
        d_weights: DenseGradients,
        progress: Progress,
        squares: float | None = None,
    ) -> None:
        """A shard that clips by norm must be given the `squares` of all the shards together."""
        with self._device.active():
            if self._norm_limit:
                squares = self.squares(lookups, d_pooled, d_weights) if squares is None else squares
                scales = dict.fromkeys(self._clipped, np.float32(scale_within(self._norm_limit, squares)))
                d_weights = {name: d * scales.get(name, 1) for name, d in d_weights.items()}
                uses = zip(lookups, d_pooled, strict=True)
                d_pooled = [d if d is None else d * scales.get(name, 1) for (name, _), d in uses]
            self._update_tables(_uses_by_table(lookups, d_pooled), progress)
            self._update_dense(d_weights, progress)

    def squares(self, lookups: Sequence[Lookup], d_pooled: RowGradients, d_weights: DenseGradients) -> float:
        """The sum of the squares of a step's gradients, over the parameters that are clipped by norm."""
        download, gradients, total = self._device.download, dict(d_weights), 0.0
        for name, uses in _uses_by_table(lookups, d_pooled).items():
            bags, gradient = join(uses, self._device.xp)
            offsets, weights = (x if x is None else download(x) for x in (bags.offsets, bags.weights))
            on_host = Bags(download(bags.ids), offsets, weights)
            gradients[name] = row_gradients(on_host, download(gradient), self._tables[name].threads)
        for name in self._clipped:  # From Python 3.12, `sum` would round otherwise than a replay does.
            total += sum_of_squares(gradients[name]) if name in gradients else 0
        return total

    def _update_tables(self, uses: Mapping[str, Sequence[tuple[Bags, Floats]]], progress: Progress) -> None:
        for parameter in self._trained_tables:
            parts = uses.get(parameter.name) or [(_NO_BAGS, np.empty((0, parameter.width), np.float32))]
            self._tables[parameter.name].update(*join(parts, self._device.xp), progress)

    def _update_dense(self, d_weights: DenseGradients, progress: Progress) -> None:
        for parameter in self._trained_dense:
            table, gradient = self._tables[parameter.name], d_weights.get(parameter.name)
            if gradient is None:
                gradient = self._device.xp.zeros((len(table), parameter.width), np.float32)
            table.update_dense(
                self.decayed(parameter.name, self._weights[parameter.name], gradient), progress
            )

    def decayed(self, name: str, weights: Floats, gradient: Floats) -> Floats:
        """A dense parameter's gradient with its weight decay."""
        if not (decay := self._tables[name].parameter.weight_decay):
            return gradient
        decayed = weights * np.float32(decay)
        decayed += gradient
        return decayed

    def finish_pass(self) -> None:
        for parameter in self._trained_tables + self._trained_dense:
            commit(self._tables[parameter.name].plan_end_of_pass())

    def parameter(self, name: str) -> Table:
        return self._tables[name]

    def keyed_table(self, name: str) -> KeyedTable:
        table = self._tables[name]
        assert isinstance(table, KeyedTable)
        return table
