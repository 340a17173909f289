"""Turns blocks of cells into the slots that the config's columns declare, for training and scoring alike."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from paddle_lite._kernels.columns import Recipe
from paddle_lite._kernels.gather import gather_rows, split_columns
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.bad_lines import BadLine, Report
from paddle_lite.data.batch import Batch, Slot, SlotType
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.labels import Labeller, shown
from paddle_lite.data.samples import running_total, take
from paddle_lite.data.tabular.blocks import CellBlock
from paddle_lite.data.tabular.key_slots import slot_of_keys
from paddle_lite.data.tabular.unicode_text import normalised, words_column
from paddle_lite.job.columns import Columns, Feature
from paddle_lite.records import mutable_record, record

# Which rows are at fault, and for one of them the column and the problem.
_Check = tuple[Array, Callable[[int], tuple[str, str]]]


def slot_type(columns: Columns) -> SlotType:
    """What the data layer of those columns receives."""
    if columns.class_count:
        return SlotType("sparse_binary" if columns.separator else "index", columns.class_count)
    if columns.role in ("keys", "group"):
        return SlotType(
            "sparse_binary" if columns.combine == "sum" else "sparse_float", 0, int(columns.steps > 0)
        )
    return SlotType("dense", len(columns.names))


def recipe_for(features: Sequence[Feature], places: dict[str, int]) -> Recipe:
    """The features in the kernel's form, given the place of each column in a row."""

    def place(step: Feature) -> int:
        words = words_column(step.column)
        return places[words] if step.reads_words and words in places else places.get(step.column, 0)

    return Recipe([(step, place(step)) for each in features for step in (*each.parts, each)])


def value_keys(block: CellBlock, column: str) -> Indices:
    """A key for each row, in which no word stands for a missing value."""
    return block.cells().keys(recipe_for([Feature("categorical", column)], block.places))[0]


def label_codes(block: CellBlock, column: str) -> Indices:
    """A number for each row, which is equal only where the text is."""
    return block.cells().exact_keys(block.places[column])


def distinct_texts(block: CellBlock, column: str) -> tuple[list[str], Indices]:
    """Each different value of the column once, and the place of each row's among them."""
    _, rows, places = np.unique(label_codes(block, column), return_index=True, return_inverse=True)
    return block.keeping(rows).values(column), places


@record
class TableRows(Rows):
    """Samples, with the cells that they were made from."""

    block: CellBlock
    encoder: "Encoder"

    def ids(self) -> dict[str, list[str]]:
        return {column: self.block.values(column, exact=True) for column in self.encoder.id_columns}

    def keys(self) -> dict[tuple[str, str], Indices]:
        found: dict[tuple[str, str], Indices] = {}
        block: CellBlock | None = None  # It is normalised again only if a layer's keys cannot be told apart.
        for layer, columns in self.encoder.layers.items():
            ids, count = self.batch.slots[layer].ids, len(columns.features)
            are_apart = count == 1 or all(each.gives_one_key for each in columns.features)
            apart = split_columns(ids, [1] * count) if ids is not None and are_apart and count else []
            for place, feature in enumerate(columns.features):
                if apart:
                    keys = apart[place]
                else:
                    block = block or self.encoder.normalised(self.block)
                    keys = block.cells(self.encoder.missing).keys(recipe_for([feature], block.places))[0]
                name = layer, feature.title
                found[name] = np.concatenate([found[name], keys]) if name in found else keys
        return found


@mutable_record
class Encoder:
    """For the blocks of one file."""

    layers: dict[str, Columns]
    missing: Sequence[str]
    id_columns: Sequence[str]
    labellers: dict[str, Labeller]  # by the layer of each label that has classes
    unknown_label: Callable[[Labeller, str], str]
    unicode: bool  # False for a model whose keys follow the ASCII rule
    file_label: float | None = None  # the class id or the value of every sample's label

    def __post_init__(self) -> None:
        self._recipes: dict[str, list[Recipe]] = {}
        features = [feature for columns in self.layers.values() for feature in columns.simple_features]
        groups = [columns.names[0] for columns in self.layers.values() if columns.role == "group"]
        values = [each.column for each in features if each.kind in ("categorical", "multi_valued")]
        self._values = list(dict.fromkeys([*values, *groups]))
        self._words = list(dict.fromkeys(each.column for each in features if each.reads_words))

    def normalised(self, block: CellBlock) -> CellBlock:
        """The block that keys are made from."""
        return normalised(block, self._values, self._words) if self.unicode else block

    def rows(self, block: CellBlock, report: Report) -> TableRows:
        checks: list[_Check] = []
        for_keys = self.normalised(block)
        slots = {
            name: self._slot(name, block if self.layers[name].role == "label" else for_keys, checks)
            for name in self.layers
        }
        batch = Batch(slots, len(block.firsts))
        if not checks and block.unsplit == ():
            return TableRows(batch, block, self)
        faulty = np.logical_or.reduce([np.zeros(batch.size, bool), *(rows for rows, _ in checks)])
        for bad in heapq.merge(block.unsplit, _bad_lines(block, faulty, checks), key=lambda bad: bad.line):
            report(bad)
        if faulty.any():
            kept = np.flatnonzero(~faulty)
            return TableRows(take(batch, kept), block.keeping(kept), self)
        return TableRows(batch, block, self)

    def _slot(self, name: str, block: CellBlock, checks: list[_Check]) -> Slot:
        columns, size = self.layers[name], len(block.firsts)
        if columns.role == "label" and self.file_label is not None:
            if columns.class_count:
                return Slot(ids=np.full(size, self.file_label, np.int64))
            return Slot(values=np.full((size, 1), self.file_label, np.float32))
        if columns.class_count:
            read = self._class_sets if columns.separator else self._classes
            return read(block, columns, self.labellers[name], checks)
        if columns.role == "group":
            return Slot(ids=value_keys(block, columns.names[0]), offsets=np.arange(size + 1))
        cells = block.cells(self.missing)
        if columns.role == "keys":
            if name not in self._recipes:
                groups = (
                    [[x] for x in columns.features] if columns.combine == "fields" else [columns.features]
                )
                self._recipes[name] = [recipe_for(group, block.places) for group in groups]
            slot = slot_of_keys([cells.keys(recipe) for recipe in self._recipes[name]], columns)
        else:
            places = np.array([block.places[column] for column in columns.names])
            values = cells.numbers(places, columns.log, np.nan if columns.role == "label" else columns.fill)
            slot = Slot(values=values)
            if columns.role == "label":
                checks.append(
                    (np.isnan(values[:, 0]), lambda row: (columns.names[0], "the label is missing"))
                )
            elif columns.role == "weight":
                checks.append(
                    (values[:, 0] < 0, lambda row: (columns.names[0], f"{values[row, 0]} is below 0"))
                )
        if cells.has_faults():
            checks.append((cells.faults >= 0, partial(_not_a_number, block, cells.faults)))
        return slot

    def _classes(self, block: CellBlock, columns: Columns, labeller: Labeller, checks: list[_Check]) -> Slot:
        (column,) = columns.names
        label_in_row = partial(block.value, place=block.places[column])
        ids = labeller.class_ids(label_codes(block, column), label_in_row)

        def problem(row: int) -> tuple[str, str]:
            label = label_in_row(row)
            if label in self.missing:
                return column, f"the label is missing; if {shown(label)} is a class, take it out of missing="
            return column, self.unknown_label(labeller, label) if label else "the label is missing"

        checks.append((ids < 0, problem))
        return Slot(ids=ids)

    def _class_sets(
        self, block: CellBlock, columns: Columns, labeller: Labeller, checks: list[_Check]
    ) -> Slot:
        """Python splits each different value once."""
        (column,) = columns.names
        cells, kinds = distinct_texts(block, column)
        sets = [
            {labeller.class_id(x): x for x in columns.labels_in(cell) if x not in self.missing}
            for cell in cells
        ]
        if any(unknown := [-1 in each for each in sets]):

            def problem(row: int) -> tuple[str, str]:
                return column, self.unknown_label(labeller, sets[kinds[row]][-1])

            checks.append((np.array(unknown)[kinds], problem))
        ids = np.array([number for each in sets for number in each], np.int64)
        offsets, ids, _ = gather_rows(
            running_total(np.array(list(map(len, sets)), np.int64)), ids, None, kinds
        )
        return Slot(None, ids, offsets)


def _not_a_number(block: CellBlock, faults: Indices, row: int) -> tuple[str, str]:
    column = next(name for name, place in block.places.items() if place == faults[row])
    value = block.value(row, block.places[column])
    if "," in value:
        advice = "write numbers with a decimal point and nothing between thousands, or set decimal=','"
    else:
        advice = "list it in missing= if it stands for no value"
    return column, f"{shown(value)} is not a finite number; {advice}"


def _bad_lines(block: CellBlock, faulty: Array, checks: list[_Check]) -> Iterator[BadLine]:
    for row in np.flatnonzero(faulty).tolist():
        if not block.is_blank(row):
            column, problem = next(explain(row) for rows, explain in checks if rows[row])
            could_be_header = block.by_position and int(block.lines[row]) == 1
            advice = ". If this line is a header, give it the config's names, or set header=True"
            yield block.bad_line(row, column, problem + (advice if could_be_header else ""))
