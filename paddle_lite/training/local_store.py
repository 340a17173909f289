"""The parameters in this process's memory."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.errors import ResourceError
from paddle_lite.job import Parameter
from paddle_lite.machine import format_bytes, memory_limit
from paddle_lite.optim import Progress
from paddle_lite.tables.bags import Bags, Lookup, join
from paddle_lite.tables.table import Table
from paddle_lite.training.store import History

_NO_BAGS = Bags(np.empty(0, np.int64))


def check_memory(parameters: Sequence[Parameter], tables: Collection[str] | None = None) -> None:
    """Until the data has shown which parameters are `tables`, each counts in its smaller form."""
    needs = {
        parameter: min(
            Table.bytes_needed(parameter, dense)
            for dense in ((False, True) if tables is None else (parameter.name not in tables,))
        )
        for parameter in parameters
    }
    if (total := sum(needs.values())) > (limit := memory_limit()):
        largest = max(needs, key=needs.__getitem__)
        raise ResourceError(
            f"the model and its optimizer state need {format_bytes(total)} of memory, but there is only "
            f"{format_bytes(limit)}; parameter {largest.name!r} ({largest.rows} x {largest.width}) takes "
            f"{format_bytes(needs[largest])}. Use fewer or narrower rows, float16, or a rule with less state"
        )


class LocalStore:
    """A ParameterStore. Parameters named in `tables` are read by lookups, and the others whole."""

    def __init__(self, parameters: Sequence[Parameter], tables: Collection[str], *, seed: int, threads: int):
        check_memory(parameters, tables)
        self._tables = {
            p.name: Table(p, dense=p.name not in tables, seed=seed, threads=threads) for p in parameters
        }
        dense = [p for p in parameters if p.name not in tables]
        self._weights = {p.name: self._tables[p.name].weights for p in dense}
        self._averaged_dense = [p for p in dense if p.optimizer and p.optimizer.average]
        self._trained_dense = [p for p in dense if p.optimizer]
        self._trained_tables = [p for p in parameters if p.name in tables and p.optimizer]

    def weights(self, training: bool) -> Mapping[str, Floats]:
        if training:
            return self._weights
        return self._weights | {p.name: self.read(p.name, 0, p.rows) for p in self._averaged_dense}

    def lookup(self, lookups: Sequence[Lookup], training: bool) -> list[Floats]:
        return [self._tables[name].lookup(bags, averaged=not training) for name, bags in lookups]

    def update(
        self,
        lookups: Sequence[Lookup],
        d_pooled: Sequence[Floats | None],
        d_weights: Mapping[str, Floats],
        progress: Progress,
    ) -> None:
        uses: dict[str, list[tuple[Bags, Floats]]] = {}
        for (name, bags), gradient in zip(lookups, d_pooled, strict=True):
            if gradient is not None:
                uses.setdefault(name, []).append((bags, gradient))
        for parameter in self._trained_tables:
            parts = uses.get(parameter.name) or [(_NO_BAGS, np.empty((0, parameter.width), np.float32))]
            self._tables[parameter.name].update(*(parts[0] if len(parts) == 1 else join(parts)), progress)
        for parameter in self._trained_dense:
            gradient = d_weights.get(parameter.name)
            if gradient is None:
                gradient = np.zeros((parameter.rows, parameter.width), np.float32)
            self._tables[parameter.name].update_dense(gradient, progress)

    def finish_pass(self) -> None:
        for parameter in self._trained_tables + self._trained_dense:
            self._tables[parameter.name].finish_pass()

    def read(self, name: str, start: int, stop: int) -> Floats:
        return self._tables[name].read(start, stop, averaged=True)

    def write(self, name: str, start: int, values: Floats) -> None:
        self._tables[name].write(start, values)

    def state_dtype(self, name: str) -> np.dtype[Any]:
        padded = self._tables[name].rows.dtype
        return np.dtype([(field, padded[field]) for field in sorted(padded.names or ())])

    def read_state(self, name: str, start: int, stop: int) -> Array:
        rows = np.empty(stop - start, self.state_dtype(name))
        for field in rows.dtype.names or ():
            rows[field] = self._tables[name].rows[field][start:stop]
        return rows

    def write_state(self, name: str, start: int, rows: Array) -> None:
        for field in rows.dtype.names or ():
            self._tables[name].rows[field][start : start + len(rows)] = rows[field]

    def history(self, name: str) -> History:
        return History(self._tables[name].scalars(), self._tables[name].step_rates)

    def restore(self, name: str, history: History) -> None:
        self._tables[name].restore(*history)
