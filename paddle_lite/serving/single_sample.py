"""Scores one sample at a time, by replaying a forward pass that is recorded once."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from paddle_lite._kernels.basic_operations import address_of
from paddle_lite.arrays import Array
from paddle_lite.data.batch import Batch
from paddle_lite.nn.device import Device
from paddle_lite.nn.network import Network
from paddle_lite.nn.recorder import Recorder
from paddle_lite.nn.slots import dense
from paddle_lite.serving.saved import FrozenStore
from paddle_lite.tape import NotRecordable, Recording


class SingleSample:
    """Making one raises NotRecordable if the network has no recorded form. One thread may use it at once."""

    def __init__(self, network: Network, store: FrozenStore, example: Batch, outputs: Sequence[str]) -> None:
        self._network, self._store = network, store
        if network.rows_by_id(example):
            raise NotRecordable("a row for each id")
        recording = Recording(1)
        self._recorder = recorder = Recorder(recording)  # It owns the buffers.
        tracer, fed = recorder.tracer, recorder.fed_batch(example)
        pooled = [tracer.empty(each.shape) for each in store.lookup(network.lookups(example), False)]
        weights = {name: tracer.trace(array) for name, array in store.weights(False).items()}
        slots = network.record(cast(Device, recorder), fed, weights, pooled, training=False).slots
        if any(slots[name].ids is not None for name in outputs):
            raise NotRecordable("an output of ids")
        joined = recorder.join_columns([dense(slots[name]).reshape(1, -1) for name in outputs])
        self._pooled, self._outputs = [each.view(np.ndarray) for each in pooled], joined.view(np.ndarray)[0]
        recording.temporary.clear()  # Python fills some buffers, and reads one.
        self._tape, self._addresses = recording.tape(), np.zeros(recording.feed_count + 1, np.uintp)

    def outputs(self, sample: Batch) -> Array:
        """The outputs side by side, as a vector."""
        pooled = self._store.lookup(self._network.lookups(sample), False)
        feeds = {place: compute(sample) for place, compute in self._recorder.feeds.from_data.items()}
        for buffer, rows in zip(self._pooled, pooled, strict=True):
            buffer[...] = rows
        for place, array in feeds.items():
            self._addresses[place] = address_of(array)
        self._tape.replay(self._addresses, 1)
        outputs: Array = self._outputs.copy()
        return outputs
