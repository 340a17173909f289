"""Local steps: each trainer trains its own copy of the dense parameters, and the servers keep a centre.

With a = delta_add_rate / trainers, an exchange moves the centre c by a·D. That is plain SGD at rate a on the
gradient −D, which is how the servers see it.

    average          D = w − (w after the last exchange), then w ← c
    elastic_average  D = w − c, then w ← w − a·D
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paddle_lite.arrays import Array, Floats
from paddle_lite.cluster.connections import Connections
from paddle_lite.cluster.trainer.remote_parameter import RemoteParameter
from paddle_lite.cluster.trainer.remote_store import RemoteStore, RoutedLookups
from paddle_lite.errors import ConfigError
from paddle_lite.job import ClusterSettings, Parameter
from paddle_lite.optim import Ftrl, Momentum, Progress
from paddle_lite.tables.clipping import norm_limit
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.store import DenseGradients, RowGradients
from paddle_lite.tables.table import Table


def _own(parameters: Sequence[Parameter], tables: Collection[str]) -> dict[str, Parameter]:
    return {each.name: each for each in parameters if each.optimizer and each.name not in tables}


def as_centres(parameters: Sequence[Parameter], tables: Collection[str], rate: float) -> list[Parameter]:
    """The parameters as the servers hold them."""
    own = _own(parameters, tables)
    if norm_limit(parameters):
        raise ConfigError(
            "gradient_clipping_norm needs all of a step's gradients in one place, but local steps keep the "
            "dense ones back; set num_batches_per_send_parameter=1"
        )
    for name, optimizer in ((name, each.optimizer) for name, each in own.items()):
        if isinstance(optimizer, Ftrl) or (optimizer and optimizer.average):
            raise ConfigError(
                f"dense parameter {name!r} cannot have FTRL or model averaging with local steps, because an "
                "exchange would not reach their state; set num_batches_per_send_parameter=1"
            )
    plain = Momentum(learning_rate=rate)
    return [replace(each, optimizer=plain) if each.name in own else each for each in parameters]


class LocalStepsStore(RemoteStore):
    """Tests and checkpoints get the centre, with trainer 0's optimizer state."""

    def __init__(
        self,
        connections: Connections,
        parameters: Sequence[Parameter],
        tables: Collection[str],
        threads: int,
        settings: ClusterSettings,
        rate: float,
    ) -> None:
        super().__init__(connections, parameters, tables, threads)
        self._settings, self._rate = settings, rate
        self._own = _own(parameters, tables)
        self._local = LocalStore(list(self._own.values()), (), seed=0, threads=threads)
        self._changing = []  # a step's pull leaves them out
        self._centre: dict[str, Floats] | None = None  # as last taken; None when it is to be taken again
        self._steps_since_exchange = 0

    def weights(self, training: bool) -> Mapping[str, Floats]:
        if not training:
            return super().weights(False)
        if self._centre is None:
            self._take_centre()
        return {**self._weights, **self._local.weights(True)}

    def update(
        self, lookups: RoutedLookups, d_pooled: RowGradients, d_weights: DenseGradients, progress: Progress
    ) -> None:
        if lookups.samples:
            self._local.update([], [], d_weights, Progress(self._samples + lookups.samples, progress.passes))
            self._steps_since_exchange += 1
        # A pass's last batch ends with an exchange too, so that no work is left out of the centre.
        due = self._steps_since_exchange >= self._settings.batches_per_send or not self._upcoming.samples
        if not (lookups.samples and due):
            super().update(lookups, d_pooled, {}, progress)
            return
        self._steps_since_exchange = 0
        elastic, weights = self._settings.center_update == "elastic_average", self._local.weights(True)
        centre = self._pull_dense(list(self._own), training=True) if elastic else self._centre
        assert centre is not None
        gradients = {name: centre[name] - weights[name] for name in self._own}
        super().update(lookups, d_pooled, gradients, progress)
        if elastic:
            for name, gradient in gradients.items():
                self._local.parameter(name).write(0, weights[name] + np.float32(self._rate) * gradient)
        else:
            self._centre = None

    def finish_pass(self) -> None:
        super().finish_pass()
        self._local.finish_pass()

    def _take_centre(self) -> None:
        self._centre = self._pull_dense(list(self._own), training=True)
        for name, values in self._centre.items():
            self._local.parameter(name).write(0, values)

    def parameter(self, name: str) -> RemoteParameter:
        if name not in self._own:
            return super().parameter(name)
        return _Centre(self._connections, self._own[name], self._homes[name], self._local.parameter(name))


class _Centre(RemoteParameter):
    """The weights are the servers', and the optimizer's state is that of this trainer's own copy."""

    def __init__(self, connections: Connections, parameter: Parameter, servers: Sequence[int], own: Table):
        super().__init__(connections, parameter, servers)
        self._own = own

    def state_dtype(self, section: str) -> np.dtype[Any]:
        return self._own.state_dtype(section)

    def read_state(self, section: str, start: int, stop: int) -> Array:
        rows = self._own.read_state(section, start, stop)
        rows["weights"] = self.read(start, stop, scoring=True)
        return rows

    def write_state(self, section: str, start: int, rows: Array) -> None:
        self._own.write_state(section, start, rows)
        self.write(start, rows["weights"])

    def scalars(self) -> dict[str, Any]:
        return self._own.scalars()

    @property
    def step_rates(self) -> Array:
        return self._own.step_rates

    def restore(self, scalars: dict[str, Any], step_rates: Array) -> None:
        self._own.restore(scalars, step_rates)
