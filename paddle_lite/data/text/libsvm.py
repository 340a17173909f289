"""libsvm (svmlight) files, `label [qid:n] index:value ... [# comment]`, and libffm files."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array
from paddle_lite.data.bad_lines import Report
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.data.file_reader import FileReader, Reading, Rows
from paddle_lite.data.labels import Labeller
from paddle_lite.data.reader import layer_size
from paddle_lite.data.text.labelled_lines import ANY_INDEX, Lines, Syntax, read_lines
from paddle_lite.errors import DataError
from paddle_lite.job import DataSource, Job


class LibsvmReader(FileReader):
    """Fills one sparse data layer and the label, and optionally a group from `qid:`."""

    def __init__(self, source: DataSource, job: Job, reading: Reading) -> None:
        super().__init__(source, job, reading)
        options = source.options
        self._features: str = options["features"]
        self._class_count: int = options["classes"]
        rows = layer_size(job, self._features)  # 0 if it is keyed
        is_libffm = source.format == "libffm"
        by_field = is_libffm and job.key_rules > 1 and not options.get("shared_indices")
        self._syntax = Syntax(
            rows - 1 if rows else ANY_INDEX,
            fields=is_libffm,
            needs_label=reading.labelled,
            keys_by_field=by_field and not rows,
        )
        # A layer of fixed size has one row for an index, so two fields must not both use it.
        self._index_fields = np.zeros(rows, np.uint32) if by_field and rows and reading.training else None
        self.slots = {self._features: SlotType("sparse_float", rows)}
        wanted = job.inputs if reading.labelled else options.get("needed_layers", ())
        self._group = options["group"] if options.get("group") in wanted else None
        if reading.labelled:
            self.label = options["label"]
            count = self._class_count
            self.slots[options["label"]] = SlotType("index", count) if count else SlotType("dense", 1)
        if self._group:
            self.slots[self._group] = SlotType("sparse_binary", 0)
        if self._class_count:
            self.settle_classes(self._class_count, self._labels())

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        labeller = Labeller(self.classes)
        for lines in read_lines(path, self._syntax):
            if self._index_fields is not None:
                _check_fields(lines, self._index_fields)
            yield self._rows(lines, labeller, report)

    def _rows(self, lines: Lines, labeller: Labeller, report: Report) -> Rows:
        labels, slots = lines.labels, {self._features: lines.features}
        known = grouped = np.ones(len(labels), bool)
        if self.label and self._class_count:
            ids = labeller.class_ids(labels, labels.item)
            slots[self.label], known = Slot(ids=ids), ids >= 0
        elif self.label:
            slots[self.label] = Slot(values=labels.astype(np.float32).reshape(-1, 1))
        if self._group:
            slots[self._group] = Slot(ids=lines.groups, offsets=np.arange(len(labels) + 1))
            grouped = np.asarray(lines.groups) != 0

        def problem(row: int) -> str:
            if known[row]:
                return f"no qid: follows the label, but the layer {self._group!r} needs one"
            return self.unknown_label(labeller, labels.item(row))

        return lines.rows(slots, known & grouped, problem, report)

    def _labels(self) -> Iterator[list[float]]:
        report = self.scanning_report()
        for path in self.paths:
            for lines in read_lines(path, replace(self._syntax, last_index=ANY_INDEX)):
                for bad in lines.unparsed:
                    report(bad)
                yield sorted(set(lines.labels.tolist()))


def _check_fields(lines: Lines, index_fields: Array) -> None:
    """`index_fields` holds 1 more than the field of each index that has occurred, and 0 for the others."""
    ids, offsets = lines.features.ids, lines.features.offsets
    assert ids is not None and offsets is not None and lines.fields is not None
    fields, new = (lines.fields + 1).astype(np.uint32), index_fields[ids] == 0
    index_fields[ids[new][::-1]] = fields[new][::-1]
    if (clashes := np.flatnonzero(index_fields[ids] != fields)).size:
        at = clashes[0]
        raise DataError(
            f"{lines.source}, line {lines.numbers[offsets.searchsorted(at, 'right') - 1]}: fields "
            f"{index_fields[ids[at]] - 1} and {lines.fields[at]} both use index {ids[at]}; declare the "
            "features with data_layer(name, keyed=True) to keep them apart, or set shared_indices=True in "
            "LibffmData if they are one feature"
        )
