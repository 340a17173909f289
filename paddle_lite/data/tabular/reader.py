"""Tables in any format, read as the config's columns say."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import combinations, takewhile
from typing import TYPE_CHECKING, Any

from paddle_lite.data.bad_lines import Report, Skipper
from paddle_lite.data.batch import Batch
from paddle_lite.data.file_reader import FileReader, Reading, Rows
from paddle_lite.data.files import display_name, is_stream
from paddle_lite.data.labels import Labeller, canonical
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.bundle import Bundle
from paddle_lite.data.tabular.column_names import folded
from paddle_lite.data.tabular.delimited import read_layout
from paddle_lite.data.tabular.encoding import Encoder, distinct_texts, slot_type
from paddle_lite.data.tabular.formats import format_at, read_cells
from paddle_lite.data.tabular.known_layout import KnownLayout, add_to
from paddle_lite.data.tabular.layout import FileLayout, FileSpec
from paddle_lite.data.tabular.records import block_of_record
from paddle_lite.data.tabular.shifted_columns import label_like_columns
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, Job
from paddle_lite.job.columns import Columns, class_label, columns_of

if TYPE_CHECKING:
    from paddle_lite.data.tabular.arrow import ArrowColumns

log = logging.getLogger(__name__)

_COMPRESSION_SUFFIX = re.compile(r"\.(gz|bz2|xz|zst|lz4)$")
_FEW_COLUMNS = 12


def label_of_file(path: str, patterns: Any) -> str:
    """`patterns` is the source's option "file_labels"."""
    name = os.path.basename(path)
    if patterns == "name":
        if not name.isprintable():
            raise DataError(f"{path!a}: a file's name is its label, so it must be plain UTF-8; rename it")
        return _COMPRESSION_SUFFIX.sub("", name)
    labels: set[str] = {label for each, label in patterns if fnmatchcase(path if "/" in each else name, each)}
    if len(labels) != 1:
        raise DataError(
            f"{display_name(path)} gets {len(labels)} labels from file_labels, and needs one; "
            f"the patterns are {', '.join(each for each, _ in patterns)}"
        )
    return labels.pop()


def _is_narrow(layers: Collection[Columns]) -> bool:
    is_fixed = all(feature.gives_one_key for each in layers for feature in each.features)
    return is_fixed and sum(len(each.features or each.names) for each in layers) <= _FEW_COLUMNS


class TabularReader(FileReader):
    """Encodes the cells of every format in the same way."""

    def __init__(self, source: DataSource, job: Job, reading: Reading, *, has_files: bool = True) -> None:
        super().__init__(source, job, reading, has_files=has_files)
        self._options = source.options
        self._declared = columns_of(job)
        needed = source.options.get("needed_layers", ())  # a weight or group may feed the prediction
        self._layers = {
            name: each
            for name, each in self._declared.items()
            if reading.labelled or not each.only_for_training or (name in needed and each.role != "label")
        }
        self._bundle, self.is_narrow = Bundle(self._layers), _is_narrow(self._layers.values())
        self.slots = {name: slot_type(columns) for name, columns in self._layers.items()}
        self.label = next((name for name, each in self._layers.items() if each.role == "label"), None)
        self._by_file = source.options["file_labels"] is not None
        self._id_columns = source.options["ids"] if has_files and not reading.labelled else []
        self._unicode = job.key_rules > 1
        # Files are read by what was known before them, so that their order cannot matter.
        self._known = deepcopy(reading.layout)
        self.layout: KnownLayout = reading.layout or KnownLayout()
        self._alias_sources: dict[str, str] = {}
        self._class_label = class_label(self._declared)
        if columns := self._declared.get(self._class_label or ""):
            if columns.class_names:
                self._declare_classes(list(columns.class_names))
            else:
                scan = [source.found_labels] if source.found_labels else self._labels(columns)
                reads_files = not (self._by_file or source.found_labels)
                self.settle_classes(columns.class_count, scan, reads_files=reads_files)
        if reading.labelled and self._options["names"]:
            spec = self._spec()
            for path in self.paths:
                if not is_stream(path) and format_at(path, spec) is None:
                    read_layout(path, spec, self._remember)

    def read_file(self, path: str, report: Report) -> Iterator[Rows]:
        return self._encoded(path, self._encoder(path), report)

    def read_chunks(self, path: str, report: Report) -> Iterator[Batch]:
        encoder = replace(self._encoder(path), layers=self._bundle.layers)
        yield from (rows.batch for rows in self._encoded(path, encoder, report))

    def as_declared(self, samples: Batch) -> Batch:
        return self._bundle.unpack(samples)

    def _encoded(self, path: str, encoder: Encoder, report: Report) -> Iterator[Rows]:
        quiet = self.reading.labelled
        for block in self._blocks(path):
            if not quiet and (empty := block.empty_rows()).size:
                quiet, line = True, block.lines[empty[0]]
                log.warning("%s, line %d: scoring a row of nothing but separators", block.source, line)
            yield encoder.rows(block, report)

    def rows_of_table(self, table: Any) -> Iterator[Rows]:
        """Like `rows`, for anything that `pyarrow.table` takes: a table, a data frame, a dict of columns."""
        from paddle_lite.data.tabular.arrow import read_table

        encoder, report = self._encoder(""), self.reading.on_bad_line or Skipper(0)
        return (encoder.rows(block, report) for block in read_table(table, self._arrow_columns()))

    def record_encoder(self) -> Callable[[Mapping[str, Any]], Batch]:
        """Gives the sample of a dict that has a value for each column, as `rows_of_table` would."""
        encoder, names, report = self._encoder(""), self._columns(), Skipper(0)
        places = {name: place for place, name in enumerate(names)}

        def encode(record: Mapping[str, Any]) -> Batch:
            if block := block_of_record(record, names, places):
                return encoder.rows(block, report).batch
            return next(self.rows_of_table({name: [value] for name, value in record.items()})).batch

        return encode

    def _declare_classes(self, names: list[str]) -> None:
        saved = self.reading.classes
        compared = names[: len(saved)] if saved and self.reading.adds_classes else names
        if saved and list(map(canonical, saved)) != list(map(canonical, compared)):
            raise ConfigError(f"the model was trained with the classes {saved}, but the config lists {names}")
        self.classes = names

    def _encoder(self, path: str) -> Encoder:
        labeller = Labeller(self.classes)
        labellers = {name: Labeller(None) for name, each in self._layers.items() if each.class_count}
        labellers[self._class_label or ""] = labeller
        encoder = Encoder(
            self._layers,
            self._options["missing"],
            self._id_columns,
            labellers,
            self.unknown_label,
            self._unicode,
        )
        if self._by_file and self.label:
            text = label_of_file(path, self._options["file_labels"])
            if self._layers[self.label].class_count:
                encoder.file_label = labeller.class_id(text)
                if encoder.file_label < 0:
                    raise DataError(f"{display_name(path)}: the file's {labeller.complaint(text)}")
            elif isinstance(number := canonical(text), float):
                encoder.file_label = number
            else:
                raise DataError(f"{display_name(path)}: the file's label {text!r} is not a number")
        return encoder

    def _labels(self, label: Columns) -> Iterator[list[str]]:
        if self._by_file:
            yield [label_of_file(path, self._options["file_labels"]) for path in self.paths]
            return
        (column,), report, missing = label.names, self.scanning_report(), self._options["missing"]
        for block in (block for path in self.paths for block in self._blocks(path)):
            for bad in block.unsplit:
                report(bad)
            cells, _ = distinct_texts(block, column)
            yield [each for cell in cells for each in label.labels_in(cell) if each not in missing]

    def _blocks(self, path: str) -> Iterator[CellBlock]:
        learns_now = self.reading.labelled and is_stream(path)
        return read_cells(path, self._spec(), self._arrow_columns, self._remember if learns_now else None)

    def _remember(self, source: str, layout: FileLayout, skipped_digest: str, decimal: str | None) -> None:
        if decimal == ",":
            add_to(self.layout.with_decimal_commas, [layout.separator])
        add_to(self.layout.separators, [layout.separator])
        add_to(self.layout.skipped, filter(None, [skipped_digest]))
        add_to(self.layout.label_like, label_like_columns(layout, Labeller(self.classes).knows))
        counts, known = Counter(map(folded, layout.header)), len(self.layout.aliases)
        for cell, name in zip(layout.header, layout.names, strict=False):
            alias = folded(cell)
            if alias in ("", folded(name)) or counts[alias] > 1:
                continue
            first_source = self._alias_sources.setdefault(alias, source)
            if (other := self.layout.aliases.setdefault(alias, name)) != name:
                raise DataError(
                    f"by its position, column {cell!r} is {other!r} in {first_source} but {name!r} in "
                    f"{source}; put the columns in one order, or name them as the config does"
                )
        if len(self.layout.aliases) > known:
            header, names = (", ".join(each)[:100] for each in (layout.header, layout.names))
            log.warning("%s: by their position, the columns %r are read as %r", source, header, names)

    def _columns(self) -> list[str]:
        read = [each for each in self._layers.values() if not (self._by_file and each.role == "label")]
        return list(
            dict.fromkeys([*(name for each in read for name in each.column_names), *self._id_columns])
        )

    def _arrow_columns(self) -> "ArrowColumns":
        from paddle_lite.data.tabular.arrow import ArrowColumns

        features = [feature for columns in self._layers.values() for feature in columns.features]
        separators = {each.column: each.separator for each in features if each.kind == "multi_valued"}
        separators |= {each.names[0]: each.separator for each in self._layers.values() if each.separator}
        aliases = self._known.aliases if self._known else {}
        return ArrowColumns(self._columns(), separators, aliases, canonical=self._unicode)

    def _spec(self) -> FileSpec:
        options, read, declared = self._options, dict.fromkeys(self._columns()), self._declared.values()

        def unread(roles: Sequence[str]) -> list[str]:
            return [
                name for each in declared if each.role in roles for name in each.names if name not in read
            ]

        numeric = [
            name for each in declared if each.role != "group" and not each.class_count for name in each.names
        ]
        numeric += [one.column for each in declared for one in each.simple_features if one.kind == "bucketed"]
        absent = unread(["label"]) if self._by_file else []
        names = [name for name in options["names"] if name not in absent]
        roles = ("label", "weight", "group")
        droppable = [unread(each) for count in (1, 2, 3) for each in combinations(roles, count)]
        if not self.reading.labelled and len(read) > 1:  # any line at all would pass for a single column
            droppable.append([*droppable[-1], *takewhile(lambda name: name not in read, reversed(names))])
        label = None if self._by_file else self._declared.get(self._class_label or "")
        knows = Labeller(self.classes).knows
        return FileSpec(
            columns=list(read),
            names=names,
            droppable=list(map(set, droppable)),
            numeric=set(numeric),
            missing=options["missing"],
            label=label.names[0] if label else None,
            class_count=label.class_count if label else 0,
            is_label=(lambda cell: all(map(knows, label.labels_in(cell) or [cell]))) if label else knows,
            separator=options["separator"],
            decimal=options.get("decimal"),
            header=options["header"],
            quoting=options["quoting"],
            skip_rows=options["skip_rows"],
            scoring=not self.reading.labelled,
            known=self._known,
            several_labels=bool(label and label.separator),
        )
