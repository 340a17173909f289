"""The log lines of --log_clipping, --log_error_clipping and --average_test_period."""

from collections.abc import Mapping, Sequence

import numpy as np

from paddle_lite.arrays import Floats
from paddle_lite.data.batch import Batch
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job
from paddle_lite.log import Log
from paddle_lite.nn.evaluators import Evaluation
from paddle_lite.nn.network import Network
from paddle_lite.tables.bags import Lookup
from paddle_lite.tables.devices import on_host
from paddle_lite.tables.store import ParameterStore
from paddle_lite.training.flags import TrainFlags
from paddle_lite.training.gradients import gradient_of
from paddle_lite.training.results import Scores


def check_diagnostics(job: Job, flags: TrainFlags) -> None:
    if not (period := flags.average_test_period):
        return
    if not flags.log_period or period % flags.log_period:
        raise ConfigError(
            f"--average_test_period={period} must be a multiple of --log_period={flags.log_period}"
        )
    if not any(parameter.optimizer and parameter.optimizer.average for parameter in job.parameters):
        raise ConfigError("--average_test_period needs an averaged model; set model_average in the config")


class Diagnostics:
    def __init__(
        self, job: Job, flags: TrainFlags, network: Network, store: ParameterStore, log: Log
    ) -> None:
        self._job, self._flags, self._network, self._store, self._log = job, flags, network, store, log
        self._average = Evaluation(job)
        self._clips = {
            parameter.name: parameter.optimizer.clip
            for parameter in job.parameters
            if flags.log_clipping and parameter.optimizer and parameter.optimizer.clip
        }
        if flags.log_error_clipping:
            network.before_error_clip = lambda layer, d: self._report(
                "layer", layer.name, "error", d, layer.error_clip
            )

    def score_average(self, number: int, batch: Batch) -> None:
        """Is given each batch of a pass, counted from 1, before it is trained on."""
        period, window, network = self._flags.average_test_period, self._flags.log_period, self._network
        if not period or (to_go := -number % period) >= window:
            return
        if to_go == window - 1:
            self._average = Evaluation(self._job)
        network.carried_in_test = dict(network.carried)
        pooled = self._store.lookup(network.lookups(batch), False)
        self._average.add(network.forward(batch, self._store.weights(False), pooled, training=False, step=0))
        if not to_go:
            scores = Scores.of(self._average)
            self._log.info(
                f" Averaged parameter: samples={scores.samples} cost={scores.cost:g} "
                f"Eval: {scores.evaluator_text()}"
            )

    def report_clipping(
        self, lookups: Sequence[Lookup], d_pooled: Sequence[Floats | None], d_weights: Mapping[str, Floats]
    ) -> None:
        for name, threshold in self._clips.items():
            if gradient := gradient_of(name, lookups, d_pooled, d_weights):
                self._report("parameter", name, "grad", gradient.values, threshold)

    def _report(self, kind: str, name: str, what: str, values: Floats, threshold: float) -> None:
        sizes = np.abs(on_host(values))
        if (largest := sizes.max(initial=0)) > threshold:
            self._log.info(
                f"{kind}={name} need clipping, max {what}={largest:g}, avg {what}={sizes.mean():g}"
            )
