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
from paddle_lite.cluster.trainer.remote_store import RemoteStore, Routed
from paddle_lite.errors import ConfigError
from paddle_lite.job import ClusterSettings, Parameter
from paddle_lite.optim import Ftrl, Momentum, Progress
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.local_store import LocalStore
from paddle_lite.tables.store import History


def _own(parameters: Sequence[Parameter], tables: Collection[str]) -> dict[str, Parameter]:
    return {each.name: each for each in parameters if each.optimizer and each.name not in tables}


def as_centres(parameters: Sequence[Parameter], tables: Collection[str], rate: float) -> list[Parameter]:
    """The parameters as the servers hold them."""
    own = _own(parameters, tables)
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
        self,
        lookups: Sequence[Lookup],
        d_pooled: Sequence[Floats | None],
        d_weights: Mapping[str, Floats],
        progress: Progress,
    ) -> None:
        assert isinstance(lookups, Routed)
        if lookups.samples:
            self._local.update([], [], d_weights, Progress(self._samples + lookups.samples, progress.passes))
            self._steps_since_exchange += 1
        # A pass's last batch ends with an exchange too, so that no work is left out of the centre.
        due = self._steps_since_exchange >= self._settings.batches_per_send or not self.upcoming.samples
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
                self._local.write(name, 0, weights[name] + np.float32(self._rate) * gradient)
        else:
            self._centre = None

    def finish_pass(self) -> None:
        super().finish_pass()
        self._local.finish_pass()

    def _take_centre(self) -> None:
        self._centre = self._pull_dense(list(self._own), training=True)
        for name, values in self._centre.items():
            self._local.write(name, 0, values)

    def state_dtype(self, name: str, section: str) -> np.dtype[Any]:
        return (self._local.state_dtype if name in self._own else super().state_dtype)(name, section)

    def read_state(self, name: str, section: str, start: int, stop: int) -> Array:
        if name not in self._own:
            return super().read_state(name, section, start, stop)
        rows = self._local.read_state(name, section, start, stop)
        rows["weights"] = self.read(name, start, stop)
        return rows

    def write_state(self, name: str, section: str, start: int, rows: Array) -> None:
        if name in self._own:
            self._local.write_state(name, section, start, rows)
            self.write(name, start, rows["weights"])
        else:
            super().write_state(name, section, start, rows)

    def history(self, name: str) -> History:
        return (self._local.history if name in self._own else super().history)(name)

    def restore(self, name: str, history: History) -> None:
        (self._local.restore if name in self._own else super().restore)(name, history)
