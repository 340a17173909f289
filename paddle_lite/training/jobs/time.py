"""--job=time: how long a training step takes."""

from collections.abc import Iterable
from itertools import islice
from time import perf_counter

import numpy as np

from paddle_lite.data.batch import Batch
from paddle_lite.errors import DataError
from paddle_lite.log import Log
from paddle_lite.nn.network import Network
from paddle_lite.optim import Progress
from paddle_lite.tables.devices import open_device
from paddle_lite.tables.store import ParameterStore

_WARM_UP_STEPS = 10
_PARTS = ("Data", "Lookup", "Forward", "Backward", "Update")


def time_steps(
    network: Network, store: ParameterStore, batches: Iterable[Batch], steps: int, log: Log
) -> None:
    device = open_device(network.device_name)

    def now() -> float:
        device.wait()
        return perf_counter()

    clock, sizes, samples = [now()], [], 0
    for step, batch in enumerate(islice(batches, _WARM_UP_STEPS + steps), 1):
        clock.append(now())
        lookups = network.lookups(batch)
        pooled = store.lookup(lookups, True)
        clock.append(now())
        run = network.forward(batch, store.weights(True), pooled, training=True, step=step)
        clock.append(now())
        d_pooled, d_weights = run.backward()
        clock.append(now())
        samples += batch.size
        store.update(lookups, d_pooled, d_weights, Progress(samples, 0))
        clock.append(now())
        sizes.append(batch.size)
    if len(sizes) <= _WARM_UP_STEPS:
        raise DataError(f"the data ended within the {_WARM_UP_STEPS} warm-up steps; leave out --feed_data")
    parts = 1000 * np.diff(clock).reshape(-1, len(_PARTS))[_WARM_UP_STEPS:]
    for name, times in (*zip(_PARTS, parts.T, strict=True), ("FwdBwd", parts[:, 1:].sum(axis=1))):
        log.info(
            f"Stat={name:<10} total={times.sum():<10g} avg={times.mean():<10g} max={times.max():<10g} "
            f"min={times.min():<10g} count={len(times)}"
        )
    log.info(
        f"Times are in milliseconds. samples_per_second={1000 * sum(sizes[_WARM_UP_STEPS:]) / parts.sum():g}"
    )
