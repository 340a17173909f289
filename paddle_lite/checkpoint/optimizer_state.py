"""Carries a saved optimizer's state into a new run, whose settings may differ in all but the rule.

The count of steps goes on, because Adam's corrections and the ages of keys depend on it.
"""

from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.checkpoint import layout
from paddle_lite.checkpoint.files import DamagedCheckpoint, read_values, reporting, verify
from paddle_lite.checkpoint.load import OptimizerHistory, load_state, read_history, read_section, restore
from paddle_lite.checkpoint.manifest import Manifest, Setup
from paddle_lite.checkpoint.parameter_file import HEADER_BYTES, open_parameter
from paddle_lite.errors import CheckpointError
from paddle_lite.job import Init, Parameter
from paddle_lite.optim import Adam, Adamax, Ftrl, Optimizer, Progress
from paddle_lite.optim.averaging import AverageWindows
from paddle_lite.optim.coefficients import coefficients_of
from paddle_lite.tables.keyed_table import WAITING
from paddle_lite.tables.store import CheckpointStore, state_sections
from paddle_lite.tables.table import ROWS

_NOT_OF_THE_RULE = ("weights", "average_sums", "clock", "key", "seen")


def carry_state(
    path: Path, manifest: Manifest, store: CheckpointStore, parameter: Parameter, setup: Setup
) -> None:
    """Loads the weights, the keys and the state of a parameter that was saved under the same rule."""
    name = parameter.name
    saved = next(each for each in manifest.setup.job.parameters if each.name == name)
    states = [layout.state_file(name, section) for section in state_sections(parameter)]
    for file in (name, *states, layout.rates_file(name)):
        if file not in manifest.files:
            raise DamagedCheckpoint(path / layout.MANIFEST, f"it does not list {file}")
        verify(path / file, manifest.files[file])
    if _idles_alike(saved, parameter) and (name in manifest.setup.tables) == (name in setup.tables):
        load_state(path, manifest, store, [parameter])
        return
    history, stored = read_history(path, manifest, name), store.parameter(name)
    step, dtype = history.scalars["step"], stored.state_dtype(ROWS)
    for start, rows, weights in _rows_and_weights(path, saved):
        converted = _converted(rows, weights, dtype, saved, history)
        _fit_to(converted, parameter, saved, step, setup.job.batch_size)
        if not np.isfinite(converted["weights"]).all():
            raise CheckpointError(f"{path / name} holds values that are too large for {parameter.dtype}")
        stored.write_state(ROWS, start, converted)
    if parameter.keyed and parameter.keyed.min_count > 1:
        for start, waiting in read_section(path, saved, WAITING, stored.state_dtype(WAITING)):
            waiting["count"] = waiting["count"].clip(max=parameter.keyed.min_count - 1)
            _date_keys(waiting, saved, step)
            stored.write_state(WAITING, start, waiting)
    # An average begins again, with the loaded weights as its one step.
    windows = AverageWindows(old_start=max(step - 1, 0), start=max(step - 1, 0), last_pass_end=step)
    restore(
        path, stored, name, OptimizerHistory({"step": step, "average_windows": asdict(windows)}, np.empty(0))
    )


def _idles_alike(saved: Parameter, parameter: Parameter) -> bool:
    """Whether rows that have yet to catch up can be taken as they are. Past rates are on record."""
    old, new = saved.optimizer, parameter.optimizer
    assert old and new
    if isinstance(new, Ftrl):  # its weights follow from its rate, and the schedule starts again
        return False
    free = {name: getattr(new, name) for name in ("learning_rate", "rate_scale", "schedule", "clip")}
    return replace(saved, init=Init(), optimizer=replace(old, **free)) == replace(parameter, init=Init())


def _rows_and_weights(path: Path, saved: Parameter) -> Iterator[tuple[int, Array, Array]]:
    """The raw rows, beside the parameter file's weights, which have caught up."""
    file = path / saved.name
    with reporting("read", file), file.open("rb") as values:
        count = (file.stat().st_size - HEADER_BYTES) // (4 * saved.width)
        dtype = open_parameter(file, count, saved.width)
        values.seek(HEADER_BYTES)
        for start, rows in read_section(path, saved, ROWS):
            yield start, rows, read_values(values, dtype, len(rows) * saved.width).reshape(len(rows), -1)


def _converted(
    rows: Array, weights: Array, dtype: np.dtype[Any], saved: Parameter, history: OptimizerHistory
) -> Array:
    """Rows of the new layout, as of the last saved step. What the saved rows lack is 0."""
    old, names = saved.optimizer, rows.dtype.names or ()
    assert old
    idle = np.zeros((len(rows), 1))
    if "clock" in names and not old.lazy_mode:
        idle += len(history.step_rates) - rows["clock"][:, None].astype(np.int64)
    converted = np.zeros(len(rows), dtype)
    converted["weights"] = weights
    for name in (name for name in names if name in (dtype.names or ())):
        if name in ("key", "seen"):
            converted[name] = rows[name]
        elif name not in _NOT_OF_THE_RULE:
            largest = float(np.finfo(dtype[name].base).max)
            converted[name] = (rows[name] * _decay(old, name) ** idle).clip(-largest, largest)
    return converted


def _decay(optimizer: Optimizer, part: str) -> float:
    """What a step with no gradient multiplies that part of the state by."""
    rule = coefficients_of(optimizer)
    is_momentum = part == "velocity" or (part == "mean" and isinstance(optimizer, Adam | Adamax))
    return rule.momentum if is_momentum else rule.state_decay


def _fit_to(rows: Array, parameter: Parameter, saved: Parameter, step: int, batch_size: int) -> None:
    """Makes the state that follows from the weights agree with them, under the new settings."""
    new, weights = parameter.optimizer, rows["weights"].astype(np.float64)
    assert new
    if new.average:
        rows["average_sums"][:, 1] = weights
    if isinstance(new, Ftrl) and (rate := new.rate(step + 1, Progress(batch_size, 0))):
        pull = (1 + np.sqrt(rows["squares"], dtype=np.float64)) / rate + new.l2
        at_rest = rows["z"].clip(-new.l1, new.l1)
        rows["z"] = np.where(weights, -weights * pull - new.l1 * np.sign(weights), at_rest)
    _date_keys(rows, saved, step)


def _date_keys(records: Array, saved: Parameter, step: int) -> None:
    """A table without limits did not record when it saw its keys, so their ages start now."""
    if saved.keyed and not (saved.keyed.max_age or saved.keyed.max_bytes):
        records["seen"] = step
