"""A made-up click log that a model can learn, for demonstrations and tests."""

from collections.abc import Iterator

import numpy as np

from paddle_lite._kernels.clicks import draw_clicks
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.reader import Reader, layer_size
from paddle_lite.data.shuffling.pipeline import streamed_batches
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job

_CHUNK_IDS = 1 << 18


class GeneratedClicks(Reader):
    """The stream number fixes the samples, so a model can be tested under any seed. The seed orders them."""

    description = "the generated clicks"

    def __init__(self, source: DataSource, job: Job, *, training: bool, seed: int) -> None:
        super().__init__(job, training=training, seed=seed)
        options = source.options
        self._features, self._label = options["features"], options["label"]
        self._samples, self._stream = options["samples"], options["stream"]
        self._ids_per_sample = options["ids_per_sample"]
        if not 1 <= self._ids_per_sample <= _CHUNK_IDS:
            raise ConfigError(f"ids_per_sample must be from 1 to {_CHUNK_IDS}, not {self._ids_per_sample}")
        self._rows = layer_size(job, self._features)
        self.slots = {
            self._features: SlotType("sparse_binary", self._rows),
            self._label: SlotType("index", 2),
        }

    def read_pass(self, rng: np.random.Generator) -> Iterator[Batch]:
        return self.read_joined(rng, 1)

    @property
    def joins_batches(self) -> bool:
        return True

    def read_joined(self, rng: np.random.Generator, count: int) -> Iterator[Batch]:
        chunks = (own for own, _ in self.part.split(self._chunks(), 0)) if self.part.share else self._chunks()
        return streamed_batches(chunks, self.batch_size, rng if self.training else None, count)

    def _chunks(self) -> Iterator[Batch]:
        step = _CHUNK_IDS // self._ids_per_sample
        for first in range(0, self._samples, step):
            count = min(step, self._samples - first)
            ids, labels = draw_clicks(self._stream, first, count, self._ids_per_sample, self._rows)
            features = Slot(ids=ids, offsets=np.arange(count + 1) * self._ids_per_sample)
            yield Batch({self._features: features, self._label: Slot(ids=labels)}, count)
