"""Uploads a batch from the thread that reads ahead, while the GPU works on earlier ones."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.batch import Batch
from paddle_lite.tables.bags import Bags, Lookup
from paddle_lite.tables.gpu.device import CudaDevice


class Stager:
    """Make it on the thread that computes, because it notes that thread's stream."""

    def __init__(self, gpu: CudaDevice, keyed: Collection[str]) -> None:
        self._gpu, self._keyed = gpu, keyed
        with gpu.active():
            self._computing = gpu.xp.cuda.get_current_stream()
            self._copying = gpu.xp.cuda.Stream(non_blocking=True)

    def stage(self, batch: Batch, lookups: Sequence[Lookup]) -> tuple[Batch, Sequence[Lookup]]:
        """The host keeps the bags that it has yet to work on: keys, and the uses of a shared table."""
        copies: list[tuple[Any, Array]] = []

        def reserve(array: Array | None) -> Any:
            if array is None:
                return None
            target = self._gpu.empty(array.shape, array.dtype)
            if array.size:
                copies.append((target, self._pinned(array)))
            return target

        uses = Counter(name for name, _ in lookups)
        with self._gpu.active(), self._computing:
            slots = {
                name: replace(slot, values=reserve(slot.values)) if slot.ids is None else slot
                for name, slot in batch.slots.items()
            }
            lookups = [
                Lookup(name, bags)
                if name in self._keyed or uses[name] > 1
                else Lookup(name, Bags(reserve(bags.ids), reserve(bags.offsets), reserve(bags.weights)))
                for name, bags in lookups
            ]
            # CuPy's pool hands out memory that kernels already in the queue may still use.
            self._copying.wait_event(self._computing.record())
            for target, source in copies:
                target.set(source, stream=self._copying)
            self._copying.synchronize()
        return Batch(slots, batch.size), lookups

    def _pinned(self, array: Array) -> Array:
        memory = self._gpu.xp.cuda.alloc_pinned_memory(array.nbytes)
        pinned = np.frombuffer(memory, array.dtype, array.size).reshape(array.shape)
        pinned[...] = array
        return pinned
