"""SimpleData files: an integer label and `feat_dim` values on each line."""

from collections.abc import Iterator

import numpy as np

from paddle_lite.data.bad_lines import Report
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.data.file_reader import FileReader, Reading, Rows
from paddle_lite.data.reader import layer_size
from paddle_lite.data.text.labelled_lines import Lines, Syntax, read_lines
from paddle_lite.errors import ConfigError
from paddle_lite.job import DataSource, Job


class SimpleReader(FileReader):
    """Fills the config's first input with the values, and its second with the label."""

    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        if len(job.inputs) not in (1, 2):
            raise ConfigError(
                f"SimpleData gives features, then a label, but the inputs are {list(job.inputs)}"
            )
        self._features, *label = job.inputs
        self.label = label[0] if label and reading.labelled else None
        self.slots = {self._features: SlotType("dense", source.options["feat_dim"])}
        if self.label:
            self.slots[self.label] = SlotType("index", class_count(job, self.label))

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        syntax = Syntax(width=self.slots[self._features].dim)
        return (self._rows(lines, report) for lines in read_lines(path, syntax))

    def _rows(self, lines: Lines, report: Report) -> Rows:
        labels, slots = lines.labels, {self._features: lines.features}
        valid, classes = np.ones(len(labels), bool), 0
        if self.label:
            classes = self.slots[self.label].dim
            valid = (labels >= 0) & (labels < classes) & (labels == np.floor(labels))
            slots[self.label] = Slot(ids=np.where(valid, labels, 0).astype(np.int64))

        def problem(row: int) -> str:
            return f"label {labels[row]:.15g} is not a whole number from 0 to {classes - 1}"

        return lines.rows(slots, valid, problem, report)


def class_count(job: Job, label: str) -> int:
    """v1's label layers often have size 1, so the prediction that a cost compares it with decides."""
    for layer in job.layers:
        if label in layer.references:
            return max(2, layer_size(job, layer.prediction))
    return layer_size(job, label)
