"""SimpleData files: an integer label and `feat_dim` values on each line."""

from collections.abc import Iterator

import numpy as np

from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.labelled_text import TextFileReader, read_lines
from paddle_lite.data.reader import layer_size
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job


class SimpleReader(TextFileReader):
    def __init__(self, source: DataSource, job: Job, *, training: bool, seed: int) -> None:
        super().__init__(source, job, training=training, seed=seed)
        if len(job.inputs) not in (1, 2):
            raise ConfigError(
                f"SimpleData gives features, then a label, but the inputs are {list(job.inputs)}"
            )
        self._features, *label = job.inputs
        self._label = label[0] if label else None
        self.slots = {self._features: SlotType("dense", source.options["feat_dim"])}
        if self._label:
            self.slots[self._label] = SlotType("index", _class_count(job, self._label))

    def read_file(self, path: str) -> Iterator[Batch]:
        for lines in read_lines(path, width=self.slots[self._features].dim):
            labels, slots = lines.labels, {self._features: lines.features}
            if self._label:
                classes = self.slots[self._label].dim
                valid = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
                lines.require_labels(valid, f"is not a whole number from 0 to {classes - 1}")
                slots[self._label] = Slot(ids=labels.astype(np.int64))
            yield Batch(slots, len(labels))


def _class_count(job: Job, label: str) -> int:
    """v1's label layers often have size 1, so the prediction that a cost compares it with decides."""
    for layer in job.layers:
        if any(each.layer == label and each.parameter is None for each in layer.inputs[1:]):
            return max(2, layer_size(job, layer.inputs[0].layer))
    return layer_size(job, label)
