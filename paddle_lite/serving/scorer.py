"""Runs a saved model forwards."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch
from paddle_lite.data.samples import between
from paddle_lite.errors import ConfigError
from paddle_lite.job import Job, Layer
from paddle_lite.job.columns import columns_of
from paddle_lite.serving.jobs import label_layer, prediction_layers, scoring_job
from paddle_lite.serving.saved import FrozenStore, SavedModel
from paddle_lite.serving.single_sample import SingleSample
from paddle_lite.tables.devices import open_device
from paddle_lite.tape import NotRecordable
from paddle_lite.training.step import Step

_TEST_JOB = "`paddle-lite train --job=test --predict_output_dir=...`"


class Scorer:
    """Computes `layers`, or with none the model's prediction.

    On a GPU it keeps the dense parameters. Tables stay in their files, so they may be larger than the GPU.
    """

    def __init__(self, saved: SavedModel, layers: Sequence[str], threads: int, device: str = "cpu") -> None:
        self.saved, self.threads = saved, threads
        self.job = job = scoring_job(saved.job, layers or prediction_layers(saved.job))
        self.slots = {name: saved.setup.slots[name] for name in job.inputs}
        names, seed = [parameter.name for parameter in job.parameters], saved.setup.seed
        self._step = Step(
            job, self.slots, lambda _: FrozenStore(saved, names, threads), threads, seed, device
        )
        self._weights = None
        if device != "cpu":
            upload, tables = open_device(device).upload, self._step.tables
            self._weights = {name: upload(saved.values(name)) for name in names if name not in tables}
        by_name = {layer.name: layer for layer in job.layers}
        outputs = [by_name[name] for name in job.outputs]
        self.class_count = 0 if layers or len(outputs) > 1 else _class_count(saved, outputs[0])
        widths = {each.name: 1 if self.class_count == 2 else each.size for each in outputs}
        self.titles = [
            name if width == 1 else f"{name}.{i}" for name, width in widths.items() for i in range(width)
        ]
        label = saved.setup.slots.get(label_layer(saved.job) or "")
        if not layers and label and label.kind == "sparse_binary" and len(self.titles) == label.dim:
            named = saved.class_labels or []  # A row may have several, so each has a column.
            self.titles[: len(named)] = named
        self._idle: list[SingleSample] = []  # Threads that score at the same time each take one.
        self._may_record = True

    @property
    def reading_job(self) -> Job:
        """The job that readers get. It keeps the labels, so that they can tell whether a file has them.

        Its source's `needed_layers` makes them read a weight or a group that the outputs are computed from.
        """
        job, declared = self.saved.job, columns_of(self.saved.job)
        unread = {
            name for name in declared if name not in self.slots and not declared[name].only_for_training
        }
        if source := job.train_data or job.test_data:
            source = replace(source, options=source.options | {"needed_layers": list(self.slots)})
        inputs = tuple(name for name in job.inputs if name not in unread)
        return replace(job, inputs=inputs, train_data=source, num_passes=1)

    def check_inputs(self, read: Collection[str]) -> None:
        """Refuses outputs that need more than `read`, the data layers that a reader for scoring fills."""
        for name in self.slots:
            if name not in read:
                raise ConfigError(
                    f"{', '.join(map(repr, self.job.outputs))} needs the data layer {name!r}, but scoring "
                    f"reads no labels; choose another layer, or use {_TEST_JOB}"
                )

    def scores(self, batch: Batch) -> Iterator[Array]:
        """The outputs side by side, a row for each sample. Of two classes, only the second has a column.

        They come a few rows at a time, since a row can be far wider than its sample.
        """
        size = (self.saved.job if self._step.network.has_row_per_step else self.job).batch_size
        for start in range(0, batch.size, size):
            yield self._forward(between(batch, start, min(start + size, batch.size)))

    def score_one(self, sample: Batch) -> Array:
        """The one row that `scores` would give."""
        if not (single := self._idle_single(sample)):
            return next(self.scores(sample))[0, :]
        outputs = single.outputs(sample)
        self._idle.append(single)
        return outputs[-1:] if self.class_count == 2 else outputs

    def _idle_single(self, example: Batch) -> SingleSample | None:
        with suppress(IndexError):
            return self._idle.pop()
        if self._may_record:
            with suppress(NotRecordable):
                return SingleSample(self._step.network, self._step.store, example, self.job.outputs)
        self._may_record = False
        return None

    def knows(self, layer: str, keys: Indices) -> Array:
        """Whether any table that the data layer feeds has each key."""
        known = np.zeros(len(keys), bool)
        for source in (source for each in self.job.layers for source in each.inputs):
            if source.layer == layer and source.parameter:
                known |= self._step.store.has_keys(source.parameter, keys)
        return known

    def finish(self) -> None:
        """Gives the warnings about the data as a whole, once all of it is scored."""
        self._step.store.warn_of_unseen_keys()

    def _forward(self, batch: Batch) -> Array:
        lookups = self._step.lookups(batch)  # A FrozenStore prepares nothing.
        run = self._step.forward(batch, lookups, weights=self._weights)
        for name in self.job.outputs:
            if run.slots[name].starts is not None:
                raise ConfigError(
                    f"layer {name!r} gives a sequence, not one row a sample; choose another layer, or use "
                    f"{_TEST_JOB}"
                )
        outputs = [run.values(name).reshape(batch.size, -1) for name in self.job.outputs]
        return outputs[0][:, -1:] if self.class_count == 2 else np.hstack(outputs)


def _class_count(saved: SavedModel, output: Layer) -> int:
    """Returns 0 unless the model is a classifier."""
    if output.activation == "softmax":
        return output.size
    label = saved.setup.slots.get(label_layer(saved.job) or "")
    return 2 if (output.activation, output.size) == ("sigmoid", 1) and label and label.kind == "index" else 0
