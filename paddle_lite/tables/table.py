"""A parameter with its optimizer state. Arguments are trusted; `SparseTable` is the checked interface."""

import hashlib
import operator
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from paddle_lite._kernels import tables as kernels
from paddle_lite.arrays import Array, Floats, Indices
from paddle_lite.errors import CheckpointError, ConfigError, DataError, TrainingError
from paddle_lite.job import Init, Parameter
from paddle_lite.machine import idle_threads
from paddle_lite.optim import Ftrl, Momentum, Progress
from paddle_lite.optim.averaging import AverageWindows
from paddle_lite.optim.coefficients import coefficients_of, idle_steps
from paddle_lite.optim.idle import IdleSteps
from paddle_lite.tables.bags import Bags
from paddle_lite.tables.changes import Change, assignment, commit
from paddle_lite.tables.devices import HOST, TableDevice
from paddle_lite.tables.layout import RowLayout, parts_of, row_layout
from paddle_lite.tables.shards import WHOLE, Shard

ROWS = "rows"  # the section of the saved state that every table has
MAX_WIDTH = 2**24
_SHORTEST_PERIOD, _LONGEST_PERIOD = 2**12, 2**20
_KEYED_PERIOD = 2**18
_KEYED_RECORDS = 2**22  # for all of a model's keyed tables together
_VALUES_PER_DRAW = 2**18  # a chunk that stays in the cache
_VALUES_PER_WRITE = 2**24  # of which the range is checked at once
_LARGEST_HALF = 65504.0
_SMALLEST_RATE, _LARGEST_RATE = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_NO_KEYS = np.empty(0, np.int64)


def _describe(parameter: Parameter, dense: bool) -> tuple[IdleSteps, RowLayout]:
    if parameter.width > MAX_WIDTH:
        raise ConfigError(
            f"parameter {parameter.name!r} is {parameter.width:,} wide; the limit is {MAX_WIDTH:,}"
        )
    optimizer = parameter.optimizer or Momentum()
    idle = IdleSteps() if dense or optimizer.lazy_mode else idle_steps(optimizer)
    clocked = idle.changes_row or optimizer.average is not None
    return idle, row_layout(parameter.width, parameter.dtype, optimizer, clocked)


def _sweep_period(parameter: Parameter) -> int:
    """Steps between two sweeps over all rows, after each of which the per-step records start again.

    It keeps the records under a tenth of the weights' size, and a sweep's share of a step near a microsecond.
    Checkpoints hold up to this many records, so it must never fall.
    """
    if parameter.keyed:
        return _KEYED_PERIOD
    return min(max(parameter.rows * parameter.width // 512, _SHORTEST_PERIOD), _LONGEST_PERIOD)


def _shared_period(parameter: Parameter, keyed_tables: int) -> int:
    """A keyed table's size is unknown, so many of them sweep sooner. Their steps cost more anyway."""
    share = max(_KEYED_RECORDS // keyed_tables, _SHORTEST_PERIOD) if parameter.keyed else _LONGEST_PERIOD
    return min(_sweep_period(parameter), share)


def _is_history(scalars: dict[str, Any], step_rates: Array) -> bool:
    """Whether `Table.scalars` and `Table.step_rates` could have given these."""
    step, windows, fresh = scalars.get("step"), scalars.get("average_windows"), asdict(AverageWindows())
    if type(step) is not int or not isinstance(windows, dict) or windows.keys() != fresh.keys():
        return False
    counts = [count for name, count in windows.items() if count is not None or fresh[name] is not None]
    return (
        all(type(count) is int and 0 <= count <= step < 2**62 for count in counts)
        and windows["old_start"] <= windows["start"]
        and step_rates.dtype == np.float64
        and step_rates.ndim == 1
        and bool((abs(step_rates) <= _LARGEST_RATE).all())
    )


def _key(*parts: object) -> int:
    return int.from_bytes(
        hashlib.blake2b("/".join(map(str, parts)).encode(), digest_size=8).digest(), "little"
    )


class Table:
    """A `dense` one has every row updated at every step, so that its weights can be used where they lie.

    `weights` and the result of `lookup` lie on the `device`. Bags and gradients may lie there or on the
    host. What is read for saving is always on the host. `keyed_tables` counts those of the whole model.
    """

    def __init__(
        self,
        parameter: Parameter,
        *,
        dense: bool,
        seed: int,
        threads: int,
        shard: Shard = WHOLE,
        device: TableDevice = HOST,
        keyed_tables: int = 1,
    ) -> None:
        if dense and parameter.dtype != "float32":
            raise ConfigError(
                f"parameter {parameter.name!r} cannot be {parameter.dtype}: only tables can, "
                "which are the weights fed by nothing but ids or sparse vectors"
            )
        self.parameter = parameter
        self.device = device
        self._optimizer = parameter.optimizer or Momentum()
        self._threads = threads
        self._shard = shard
        self._initial_key = _key(seed, "initial", parameter.name)
        self.step = 0
        self.rate_factor = 1.0  # multiplies the scheduled rate
        self._swept_at = 0
        self._period = _shared_period(parameter, keyed_tables)
        self._windows = AverageWindows()

        self._rounding_key = _key(seed, "rounding", parameter.name)
        self._idle, self._layout = _describe(parameter, dense)
        self._row_dtype = self._layout.dtype
        height = shard.height(parameter.rows)
        self._pages = device.pages(
            max(height, 1) * self._row_dtype.itemsize, parameter.name, not parameter.keyed
        )
        self._keys = device.upload(_NO_KEYS)  # of each row of a keyed table
        self.rows = parts_of(self._pages.bytes, self._row_dtype)
        self._make_kernel(self._period, height)
        if parameter.init != Init():
            chunk = max(1, _VALUES_PER_DRAW // parameter.width)
            for start in range(0, height, chunk):
                self._draw(start, shard.global_rows(start, min(start + chunk, height)))

    def _make_kernel(self, records: int, height: int) -> None:
        rule, layout = coefficients_of(self._optimizer), self._layout.for_kernel
        on_host = kernels.Kernel(layout, rule, self._idle, records, self._rounding_key, self._shard)
        self._kernel: kernels.Kernel = self.device.table_kernel(
            on_host, layout, self._idle, self._rounding_key
        )
        self._kernel.use(self._pages.bytes, self._keys)
        self._kernel.height = height
        self._rates = np.empty(records)

    def _plan_use(self, pages: Any, keys: Indices) -> list[Change]:
        rows = parts_of(pages.bytes, self._row_dtype)
        return [
            partial(self._kernel.use, pages.bytes, keys),
            assignment(self, _pages=pages, _keys=keys, rows=rows),
        ]

    def _use_new_memory(self, size: int, key_count: int, rows: Array, keys: Indices) -> None:
        """Moves to that much of the device's memory, which begins with these bytes and keys from the host."""
        pages, all_keys = self.device.pages(size, self.parameter.name), self.device.empty(key_count, np.int64)
        self.device.assign(pages.bytes[: len(rows)], rows)
        self.device.assign(all_keys[: len(keys)], keys)
        commit(self._plan_use(pages, all_keys))

    @contextmanager
    def set_aside(self) -> Iterator[tuple[Array, Indices]]:
        """Frees a GPU's memory for what replaces it, and gives the bytes and keys that it held.

        If the block fails, they go back.
        """
        stride, height = self._row_dtype.itemsize, self._kernel.height
        sizes = len(self._pages.bytes), len(self._keys)
        held = (
            self.device.download(self._pages.bytes[: height * stride]),
            self.device.download(self._keys[:height]),
        )
        self._use_new_memory(stride, 0, held[0][:0], _NO_KEYS)
        try:
            yield held
        except BaseException as error:
            for each in filter(None, (error, error.__cause__)):  # Their frames may hold the replacement.
                traceback.clear_frames(each.__traceback__)
            self._use_new_memory(*sizes, *held)
            raise

    @staticmethod
    def bytes_needed(parameter: Parameter, dense: bool, shard: Shard = WHOLE, keyed_tables: int = 1) -> int:
        """For a keyed table, before any key has arrived."""
        idle, layout = _describe(parameter, dense)
        records = _shared_period(parameter, keyed_tables) * (8 + kernels.RECORD_BYTES * idle.changes_row)
        return shard.height(parameter.rows) * layout.dtype.itemsize + records

    @property
    def weights(self) -> Array:
        return self.rows["weights"]

    @property
    def kernel(self) -> kernels.Kernel:
        return self._kernel

    @property
    def threads(self) -> int:
        return idle_threads(self._threads)

    def __len__(self) -> int:
        return self._kernel.height

    def _stored(self, start: int, stop: int) -> range:
        """Where a range of rows lies in `rows`."""
        return range(len(self))[start:stop]

    def _draw(self, start: int, ids: Indices) -> None:
        """Stores the initial values of `ids`."""
        self._set_weights(start, self.initial_values(ids))

    def initial_values(self, ids: Indices) -> Floats:
        init, values = self.parameter.init, np.empty((len(ids), self.parameter.width), np.float32)
        if not init.spread:
            values.fill(init.mean)
            return values
        uniform = init.kind == "uniform"
        kernels.draw_rows(values, ids, self._initial_key, uniform, init.mean, init.spread, self.threads)
        return values

    def _check_range(self, values: Array) -> None:
        with self.device.active():
            if self.parameter.dtype == "float16" and abs(values).max() > _LARGEST_HALF:
                raise DataError(
                    f"parameter {self.parameter.name!r} is float16, which holds no more than ±65,504"
                )

    def _set_weights(self, start: int, values: Array) -> None:
        chunk = max(1, _VALUES_PER_WRITE // self.parameter.width)
        for first in range(0, len(values), chunk):
            part = values[first : first + chunk]
            self._check_range(part)
            self.device.assign(self.weights[start + first : start + first + len(part)], part)

    def write(self, start: int, values: Array) -> None:
        """Sets weights, before the first step."""
        self._set_weights(self._stored(start, start + len(values)).start, values)

    def assign(self, values: Array) -> None:
        """Sets every weight between two steps, and keeps the optimizer's state."""
        if self.step and (self._optimizer.weights_follow_state or self._optimizer.average):
            raise ConfigError(
                "after its first step, the weights of a table with Ftrl or ModelAverage follow from its "
                "optimizer's state and cannot be set; make a new table with values="
            )
        self._check_range(values)
        # Without the sweep, the steps that a row has missed would move its new weights.
        commit(
            [
                partial(self._kernel.sweep, self.threads),
                assignment(self, _swept_at=self.step),
                partial(operator.setitem, self.weights, slice(len(self)), self.device.upload(values)),
            ]
        )

    def read(self, start: int, stop: int, scoring: bool = False) -> Floats:
        """A caught-up copy of these rows. Scoring reads the model average, if one is kept."""
        rows = self._stored(start, stop)
        if self.device is HOST and "clock" not in self.rows and self.parameter.dtype == "float32":
            return self.weights[rows.start : rows.stop].copy()  # Such rows are never behind.
        out = np.empty((len(rows), self.parameter.width), np.float32)
        self._kernel.read(rows.start, out, scoring and self._has_average(), self.threads)
        return out

    def lookup(self, bags: Bags, scoring: bool = False) -> Floats:
        out = self.device.empty((len(bags), self.parameter.width))
        averaged = scoring and self._has_average()
        self._kernel.pool(bags, out, averaged, self.threads)
        return out

    @property
    def idle_weights_move(self) -> bool:
        return self._idle.moves_weights

    def _has_average(self) -> bool:
        return self._optimizer.average is not None and self.step > 0

    def update(self, bags: Bags, d_pooled: Floats, progress: Progress) -> None:
        commit(self.plan_update(bags, d_pooled, progress))

    def plan_update(self, bags: Bags, d_pooled: Floats, progress: Progress) -> list[Change]:
        rate = self._next_rate(progress)
        return (
            [] if rate is None else self._plan_rows(bags, d_pooled, rate, self._kernel.height, self.threads)
        )

    def plan_usual_update(
        self, rows: kernels.RowPlan, d_pooled: Floats, progress: Progress, threads: int
    ) -> list[Change]:
        """`plan_update`, after the kernel's `plan_usual`."""
        rate = self._next_rate(progress)
        return (
            []
            if rate is None
            else self._plan_step(partial(self._kernel.update, rows, d_pooled), rate, threads)
        )

    def update_dense(self, gradient: Floats, progress: Progress) -> None:
        if (rate := self._next_rate(progress)) is not None:
            threads = self.threads
            self._kernel.reserve(len(self), len(self), threads)
            commit(self._plan_step(partial(self._kernel.update_all, gradient, threads), rate, threads))

    @property
    def takes_every_step(self) -> bool:
        """Whether it learns, at a rate that `_next_rate` never skips."""
        if not isinstance(optimizer := self.parameter.optimizer, Ftrl):
            return optimizer is not None
        return optimizer.schedule.kind == "constant" and optimizer.rate(1, Progress(0, 0)) >= _SMALLEST_RATE

    def schedule_steps(self, count: int, before: Progress, batch_size: int) -> int:
        """Notes the rates of up to `count` coming steps, and returns how many of them a replay can take.

        That leaves out FTRL's first step, one that sweeps or closes a window of the average, and any that
        `_next_rate` skips or refuses.
        """
        place = self.step - self._swept_at
        if not self.step and self._optimizer.weights_follow_state:
            return 0
        count = max(0, min(count, self._period - place))
        if average := self._optimizer.average:
            windows, steps = self._windows, range(self.step + 1, self.step + 1 + count)
            count = next(
                (i for i, x in enumerate(steps) if windows.after_step(average, x) is not windows), count
            )
        is_constant = self._optimizer.schedule.kind == "constant"
        for i in range(min(count, 1) if is_constant else count):
            try:
                rate = self._next_rate(before._replace(samples=before.samples + (i + 1) * batch_size), i)
            except TrainingError:
                rate = None
            if rate is None:
                return i
            self._rates[place + i : place + (count if is_constant else i + 1)] = rate
        return count

    def scheduled_rates(self, count: int) -> Array:
        """Those of the next steps, which `schedule_steps` has noted."""
        return self._rates[self.step - self._swept_at :][:count]

    def end_replay(self, count: int) -> None:
        """Counts the steps that the executor took."""
        self.step += count

    def _next_rate(self, progress: Progress, ahead: int = 0) -> float | None:
        """Returns None for a step that changes nothing, and does not count."""
        try:
            rate = self._optimizer.rate(self.step + 1 + ahead, progress) * self.rate_factor
        except OverflowError:
            rate = np.inf
        if not rate <= _LARGEST_RATE:
            raise TrainingError(
                f"the learning rate of {self.parameter.name!r} overflowed; check its schedule"
            )
        # FTRL divides by the rate.
        return None if isinstance(self._optimizer, Ftrl) and rate < _SMALLEST_RATE else rate

    def _plan_rows(
        self,
        bags: Bags,
        d_pooled: Floats,
        rate: float,
        height: int,
        threads: int,
        arrivals: Sequence[Change] = (),
    ) -> list[Change]:
        """A step on these rows. The `arrivals` bring the table to that height."""
        d_pooled = self.device.upload(d_pooled)
        plan = self.device.plan(bags, d_pooled, height, threads)
        self._kernel.reserve(len(bags.ids), height, threads)
        return self._plan_step(partial(self._kernel.update, plan, d_pooled), rate, threads, arrivals)

    def _plan_step(
        self,
        update: Callable[[float, int, int], None],
        rate: float,
        threads: int,
        arrivals: Sequence[Change] = (),
    ) -> list[Change]:
        step, place, windows = self.step + 1, self.step - self._swept_at, self._windows
        changes: list[Change] = []
        if step == 1 and self._optimizer.weights_follow_state:
            changes.append(partial(self._kernel.start_rows, 0, self._kernel.height, rate, threads))
        if place >= self._period:
            changes += partial(self._kernel.sweep, threads), partial(setattr, self, "_swept_at", self.step)
            place = 0
        if self._optimizer.average:
            windows = windows.after_step(self._optimizer.average, step)
        changes += arrivals
        changes += (
            partial(update, rate, windows.old_start, windows.start),
            partial(operator.setitem, self._rates, place, rate),
            partial(setattr, self, "step", step),
        )
        if windows is not self._windows:
            changes.append(partial(setattr, self, "_windows", windows))
        return changes

    def plan_end_of_pass(self) -> list[Change]:
        return [assignment(self, _windows=self._windows.after_pass(self.step))]

    def state_dtype(self, section: str = ROWS) -> np.dtype[Any]:
        """A saved row: named fields with no padding, so that it does not depend on the layout in memory."""
        return np.dtype([(name, self._row_dtype[name]) for name in sorted(self._row_dtype.names or ())])

    def state_length(self, section: str = ROWS) -> int:
        return len(self)

    def read_state(self, section: str, start: int, stop: int) -> Array:
        rows = self._stored(start, stop)
        state = np.empty(len(rows), self.state_dtype())
        for name, part in self.rows.items():
            state[name] = self.device.download(part[rows.start : rows.stop]).reshape(state[name].shape)
        return state

    def write_state(self, section: str, start: int, state: Array) -> None:
        rows = self._stored(start, start + len(state))
        for name, part in self.rows.items():
            self.device.assign(part[rows.start : rows.stop], state[name].reshape(len(state), part.shape[1]))

    @property
    def step_rates(self) -> Array:
        """The rate of each step since the last sweep, from which the kernel's records can be rebuilt."""
        return self._rates[: self.step - self._swept_at]

    def scalars(self) -> dict[str, Any]:
        return {"step": self.step, "average_windows": asdict(self._windows)}

    def restore(self, scalars: dict[str, Any], step_rates: Array) -> None:
        """Completes a resume, after `write_state`."""
        if not _is_history(scalars, step_rates):
            raise CheckpointError(f"the step records of parameter {self.parameter.name!r} are out of range")
        count, step = len(step_rates), scalars["step"]
        with self.device.active():
            clocked = "clock" in self.rows and self._kernel.height
            latest = int(self.rows["clock"][: self._kernel.height].max()) if clocked else 0
        if not latest <= count <= min(step, _sweep_period(self.parameter)):
            raise CheckpointError(
                f"the clocks of parameter {self.parameter.name!r} do not match its step records"
            )
        if count > len(self._rates):  # it was saved with a longer period
            self._make_kernel(count, self._kernel.height)
        self.step, self._swept_at = step, step - count
        self._rates[:count] = step_rates
        self._windows = AverageWindows(**scalars["average_windows"])
        self._kernel.rebuild_records(
            self._swept_at, self.step_rates, self._windows.old_start, self._windows.start
        )
