"""libsvm (svmlight) files: `label [qid:n] index:value ... [# comment]`."""

from collections.abc import Iterator, Sequence

import numpy as np

from paddle_lite.arrays import Indices
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.labelled_text import Lines, TextFileReader, read_lines
from paddle_lite.data.reader import layer_size
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job

_MOST_LABELS_COUNTED = 100_000  # beyond the model's classes; real-valued labels would fill memory


class LibsvmReader(TextFileReader):
    def __init__(
        self, source: DataSource, job: Job, *, training: bool, seed: int, classes: Sequence[float] | None
    ) -> None:
        super().__init__(source, job, training=training, seed=seed)
        self._features: str = source.options["features"]
        self._label: str = source.options["label"]
        self._class_count: int = source.options["classes"]
        self._rows = layer_size(job, self._features)
        self.slots = {
            self._features: SlotType("sparse_float", self._rows),
            self._label: SlotType("index", self._class_count) if self._class_count else SlotType("dense", 1),
        }
        if self._class_count:
            self.classes = self._find_classes() if classes is None else list(classes)
        if self.classes and len(self.classes) > self._class_count:
            raise DataError(f"the model knows {len(self.classes)} labels, but classes={self._class_count}")

    def read_file(self, path: str) -> Iterator[Batch]:
        negative = None  # a file of two classes writes it as 0 or as -1, never as both
        for lines in read_lines(path, rows=self._rows):
            labels = lines.labels
            if not self._class_count:
                label = Slot(values=labels.astype(np.float32).reshape(-1, 1))
            elif self.classes is not None:
                label = Slot(ids=self._class_ids(lines, self.classes))
            else:
                positive = labels == 1
                if negative is None and not positive.all():
                    negative = -1 if labels[positive.argmin()] == -1 else 0
                self._require_known(lines, positive | (labels == (negative or 0)), "0 and 1, or -1 and +1")
                label = Slot(ids=positive.astype(np.int64))
            yield Batch({self._features: lines.features, self._label: label}, len(labels))

    def _class_ids(self, lines: Lines, classes: list[float]) -> Indices:
        known = np.array(classes)
        order = known.argsort()
        ids: Indices = order[known.searchsorted(lines.labels, sorter=order).clip(max=len(known) - 1)]
        self._require_known(lines, known[ids] == lines.labels, _some(classes))
        return ids

    def _require_known(self, lines: Lines, known: Indices, labels: str) -> None:
        remedy = "; a pipe cannot be scanned for other labels, but a file can" if self.one_pass_only else ""
        problem = f"is unknown to the model, whose labels are {labels}{remedy if self.training else ''}"
        lines.require_labels(known, problem)

    def _find_classes(self) -> list[float] | None:
        """The labels in ascending order, or None for two classes labelled 0/1 or -1/+1."""
        binary = self._class_count == 2
        if binary and (self.one_pass_only or not self.training):
            return None  # test data must not bring a meaning of its own to the labels
        if self.one_pass_only:
            return [float(label) for label in range(self._class_count)]
        found: set[float] = set()
        for lines in (each for path in self.paths for each in read_lines(path, rows=self._rows)):
            found.update((np.unique(lines.labels) + 0.0).tolist())  # adding 0 turns -0 into 0
            if binary and found in ({0, 1}, {-1, 1}):
                return None
            if len(found) > self._class_count + _MOST_LABELS_COUNTED:
                raise self._too_many_labels(f"at least {len(found)}", found)
        if not found:
            raise self.empty_error()
        if binary and found <= {-1, 0, 1} and len(found) == 1:
            return None
        if len(found) > self._class_count:
            raise self._too_many_labels(str(len(found)), found)
        return sorted(found)

    def _too_many_labels(self, count: str, found: set[float]) -> DataError:
        return DataError(
            f"{self.description} has {count} different labels ({_some(sorted(found))}), but the model has "
            f"{self._class_count} classes; set classes={len(found)}, or classes=0 for a real-valued label"
        )


def _some(labels: list[float]) -> str:
    shown = [f"{label:.15g}" for label in (labels if len(labels) <= 6 else [*labels[:4], labels[-1]])]
    return ", ".join(shown if len(labels) <= 6 else [*shown[:4], "...", shown[4]])
