"""The Python interface to one table."""

import threading
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from paddle_lite._kernels.tables import is_usual_gradient
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import CheckpointError, ConfigError
from paddle_lite.job import Init, Keyed, Parameter
from paddle_lite.machine import idle_threads
from paddle_lite.optim import OPTIMIZERS, Optimizer, Progress
from paddle_lite.tables.arguments import (
    check_finite,
    checked_bags,
    checked_floats,
    shaped_numbers,
    thread_count,
    whole_number,
)
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.changes import Change, assignment, commit
from paddle_lite.tables.devices import HOST, open_device
from paddle_lite.tables.keyed_table import WAITING, KeyedTable, make_table
from paddle_lite.tables.table import MAX_WIDTH, ROWS, Table

_DEFAULT_INIT = Init("normal", 0.0, 0.01)
_VALUES_PER_CHECK = 2**22


class SparseTable:
    """An embedding table whose step costs what the touched rows cost, and gives what dense training would.

    Weights start from `values`, or else from normal(0, 0.01²) draws that depend on `seed` and the row alone.
    With dtype float16 they are stored so, computed in float32 and rounded stochastically. Results are
    bit-identical at any number of `threads`, which defaults to the usable cores.

    With `rows=Keyed()`, ids are any 64-bit keys, and `update` adds the new ones.

    Each call happens whole or not at all, even if Ctrl-C arrives or memory runs out.

    With `device="cuda"` or "cuda:N" the rows lie on that GPU, and `lookup` returns a CuPy array. Arguments
    that lie there too, as CuPy arrays or any DLPack tensors, are used without a copy.
    """

    def __init__(
        self,
        rows: int | Keyed,
        width: int,
        optimizer: Optimizer,
        *,
        threads: int | None = None,
        dtype: DTypeLike = "float32",
        device: str = "cpu",
        seed: int = 1,
        values: ArrayLike | None = None,
    ) -> None:
        keyed = rows if isinstance(rows, Keyed) else None
        rows, width = (
            0 if keyed else whole_number("rows", rows, 1),
            whole_number("width", width, 1, MAX_WIDTH),
        )
        self._id_limit = None if keyed else rows
        if keyed and values is not None:
            raise ConfigError("a keyed table starts empty, so it takes no values")
        if not isinstance(optimizer, tuple(OPTIMIZERS.values())):
            raise ConfigError(
                f"optimizer must be an object such as Adam(learning_rate=0.01), not {optimizer!r}"
            )
        if dtype not in ("float32", "float16", np.float32, np.float16):
            raise ConfigError(f"dtype must be 'float32' or 'float16', not {dtype!r}")
        self._device = open_device(device)
        if values is not None:
            values = shaped_numbers("values", values, (rows, width), self._device)
        init = _DEFAULT_INIT if values is None else Init()
        half = np.dtype(dtype) == np.float16
        parameter = Parameter("table", rows, width, init, optimizer, "float16" if half else "float32", keyed)
        self._seed, self._threads = whole_number("seed", seed, 0), thread_count(threads)
        self._table = make_table(
            parameter, dense=False, seed=self._seed, threads=self._threads, device=self._device
        )
        if values is not None:
            self._write(values)
        self._progress = Progress(samples=0, passes=0)
        self._lock = threading.Lock()  # the kernels release the GIL

    def _write(self, values: Array) -> None:
        """In pieces, so that converting them does not take as much memory as the table."""
        count = max(1, _VALUES_PER_CHECK // values.shape[1])
        for start in range(0, len(values), count):
            piece = checked_floats("values", values[start : start + count], (None, None), self._device)
            check_finite("values", piece, self._table.threads, start)
            self._table.write(start, piece)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of rows and their width. A keyed table has the rows that it has admitted so far."""
        return len(self._table), self._table.parameter.width

    @property
    def parameter(self) -> Parameter:
        """The table's size, optimizer, initial values and storage type."""
        return self._table.parameter

    @property
    def nbytes(self) -> int:
        """The memory that the weights, the optimizer's state and its records take."""
        grown = self._table.nbytes if isinstance(self._table, KeyedTable) else 0
        return Table.bytes_needed(self._table.parameter, dense=False) + grown

    def lookup(
        self,
        ids: ArrayLike,
        offsets: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
        scoring: bool = False,
    ) -> Floats:
        """The sum of each bag's rows, each times its entry in `weights`. It never changes the table.

        Bag b is ids[offsets[b]:offsets[b + 1]]; with no offsets, each id is a bag. `scoring` reads the
        optimizer's model average if it keeps one, and gives zeros for unseen keys.
        """
        # Python's checks would be half of a small step, so the kernel takes the usual arguments itself.
        if weights is None and self._id_limit and self._device is HOST and not scoring:
            with self._lock:
                pooled = self._table.kernel.pool_usual(ids, offsets, idle_threads(self._threads))
            if pooled is not None:
                return pooled
        bags = checked_bags(ids, offsets, weights, self._id_limit, self._device)
        if self._id_limit is None:  # a keyed table may move its rows, to make room for those of unseen keys
            return self._device.uninterrupted(self._lookup, bags, scoring)
        return self._lookup(bags, scoring)

    def _lookup(self, bags: Bags, scoring: bool) -> Floats:
        with self._lock:
            return self._table.lookup(bags, scoring)

    def update(
        self,
        ids: ArrayLike,
        d_pooled: ArrayLike,
        offsets: ArrayLike | None = None,
        *,
        weights: ArrayLike | None = None,
    ) -> None:
        """One optimizer step, given the gradient of `lookup`'s result. Each bag counts as a sample.

        NaN and infinity are refused.
        """
        is_fixed_on_host = self._id_limit and self._device is HOST
        if not (weights is None and is_fixed_on_host and self._update_if_usual(ids, d_pooled, offsets)):
            bags = checked_bags(ids, offsets, weights, self._id_limit, self._device)
            self.apply_gradient(bags, d_pooled, len(bags))

    def _update_if_usual(self, ids: ArrayLike, d_pooled: Any, offsets: ArrayLike | None) -> bool:
        with self._lock:
            table, threads = self._table, idle_threads(self._threads)
            if (rows := table.kernel.plan_usual(ids, offsets, d_pooled, threads)) is None:
                return False
            progress = self._begin_step(len(d_pooled), 1.0)
            self._end_step(table.plan_usual_update(rows, d_pooled, progress, threads), progress)
            return True

    def apply_gradient(self, bags: Bags, d_pooled: ArrayLike, samples: int, rate_factor: float = 1.0) -> None:
        """`update` for checked bags. The PyTorch module's may be merged, so `samples` is given apart."""
        rows, width, threads = len(bags), self._table.parameter.width, idle_threads(self._threads)
        gradient: Any = d_pooled
        if not is_usual_gradient(d_pooled, rows, width, threads):
            gradient = checked_floats("d_pooled", d_pooled, (rows, width), self._device)
            check_finite("d_pooled", gradient, threads)
        if bags.weights is not None:
            check_finite("weights", bags.weights, threads)
        self._device.uninterrupted(self._update, bags, gradient, samples, rate_factor)

    def _update(self, bags: Bags, gradient: Floats, samples: int, rate_factor: float) -> None:
        with self._lock:
            progress = self._begin_step(samples, rate_factor)
            self._end_step(self._table.plan_update(bags, gradient, progress), progress)

    def _begin_step(self, samples: int, rate_factor: float) -> Progress:
        self._table.rate_factor = rate_factor
        return Progress(self._progress.samples + samples, self._progress.passes)

    def _end_step(self, changes: list[Change], progress: Progress) -> None:
        changes.append(partial(setattr, self, "_progress", progress))
        commit(changes)

    def assign(self, values: Floats) -> None:
        """Sets every weight of a table that is not keyed, as PyTorch's operations in place do."""
        check_finite("values", values, self._table.threads)
        with self._lock:
            self._table.assign(values)

    def finish_pass(self) -> None:
        """Marks the end of a pass over the data, for the `pass_manual` schedule and for model averaging."""
        with self._lock:
            progress = Progress(self._progress.samples, self._progress.passes + 1)
            commit([*self._table.plan_end_of_pass(), assignment(self, _progress=progress)])

    def to_numpy(self, *, scoring: bool = False) -> Floats:
        """A float32 copy of every row, caught up."""
        with self._lock:
            return self._table.read(0, self.shape[0], scoring)

    def keys(self) -> Indices:
        """The id of each row of `to_numpy`."""
        with self._lock:
            table = self._table
            return table.read_keys(0, len(table)) if isinstance(table, KeyedTable) else np.arange(len(table))

    def state(self) -> dict[str, Any]:
        """A copy of all that an exact resume needs, as plain arrays and JSON values."""
        with self._lock:
            table = self._table
            state = {"seed": self._seed, "progress": [*self._progress], "scalars": table.scalars()}
            for section in _sections(table):
                rows = table.read_state(section, 0, table.state_length(section))
                state |= {f"{section}.{name}": rows[name].copy() for name in rows.dtype.names or ()}
            return state | {"step_rates": table.step_rates.copy()}

    def load_state(self, state: Mapping[str, Any]) -> None:
        """Continues from the `state()` of a table that was made with the same arguments."""
        if not isinstance(state, Mapping):
            raise CheckpointError(f"the state must be a dict from state(), not a {type(state).__name__}")
        for name, part in state.items():
            if isinstance(part, np.ndarray) and part.dtype.kind == "f" and not np.isfinite(part).all():
                raise CheckpointError(f"the state's {name!r} holds NaN or infinity; load an earlier state")
        self._device.uninterrupted(self._load_state, state)

    def _load_state(self, state: Mapping[str, Any]) -> None:
        size = sum(part.nbytes for part in state.values() if isinstance(part, np.ndarray))
        has_room = 2 * size < self._device.free_memory(
            2 * size
        )  # Rows are padded, and a keyed table has spare ones.
        with self._lock, nullcontext() if has_room else self._table.set_aside():
            self._restore(self._table.parameter, state)

    def _restore(self, parameter: Parameter, state: Mapping[str, Any]) -> None:
        blank = parameter if parameter.keyed else replace(parameter, init=Init())
        try:
            seed = whole_number("seed", state["seed"], 0)
            progress = Progress(*(whole_number("progress", count, 0) for count in state["progress"]))
            table = make_table(blank, dense=False, seed=seed, threads=self._threads, device=self._device)
            for section in _sections(table):
                _fill(table, section, state)
            table.restore(state["scalars"], state["step_rates"])
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise CheckpointError(
                f"the state does not fit this table ({error}); make the table with the same arguments"
            ) from error
        commit([assignment(self, _table=table, _seed=seed, _progress=progress)])

    def __getstate__(self) -> tuple[Parameter, int, str, dict[str, Any]]:
        return self._table.parameter, self._threads, self._device.name, self.state()

    def __setstate__(self, saved: tuple[Parameter, int, str, dict[str, Any]]) -> None:
        parameter, self._threads, device, state = saved
        self._device = open_device(device)
        self._id_limit, self._lock = None if parameter.keyed else parameter.rows, threading.Lock()
        self._restore(parameter, state)

    def __repr__(self) -> str:
        (rows, width), parameter = self.shape, self._table.parameter
        size = parameter.keyed or rows
        options = f"dtype={parameter.dtype!r}, device={self._device.name!r}"
        return f"SparseTable({size}, {width}, {parameter.optimizer}, {options})"


def _sections(table: Table) -> tuple[str, ...]:
    return (ROWS, WAITING) if table.parameter.keyed else (ROWS,)


def _fill(table: Table, section: str, state: Mapping[str, Any]) -> None:
    prefix = f"{section}."
    given = {name.removeprefix(prefix): state[name] for name in state if name.startswith(prefix)}
    length = len(given["key"]) if table.parameter.keyed else len(table)
    rows = np.empty(length, table.state_dtype(section))
    found = {name: (str(array.dtype), array.shape) for name, array in given.items()}
    needed = {name: (str(rows[name].dtype), rows[name].shape) for name in rows.dtype.names or ()}
    if found != needed:
        raise ValueError(f"it has {found}, but {needed} are needed")
    for name, array in given.items():
        rows[name] = array
    table.write_state(section, 0, rows)
