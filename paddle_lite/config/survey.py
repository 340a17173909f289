"""Lets a config ask its data what the columns and the classes are.

Each answer is saved with the model. A run that resumes, continues or tests that model gets the same answer,
whatever its own data holds, and so builds the same model.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from paddle_lite.config.columns import bucketed, categorical, multi_valued
from paddle_lite.config.draft import current
from paddle_lite.config.low_level.data_sources import CsvData, has_samples
from paddle_lite.config.sources import table_of
from paddle_lite.data.files import describe, files_of, is_stream
from paddle_lite.data.labels import canonical, shown
from paddle_lite.data.tabular import fasttext
from paddle_lite.data.tabular.column_names import IF_NO_HEADER, no_such_column, places_of
from paddle_lite.data.tabular.odd_rows import Form, form_of
from paddle_lite.data.tabular.reader import label_of_file
from paddle_lite.data.tabular.survey import Column, header_of, survey_columns, survey_counts, survey_labels
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import DataSource, checks
from paddle_lite.job.columns import Columns, Feature, from_json
from paddle_lite.job.entries import InMemory

__all__ = ["data_header", "found_counts", "found_features", "found_labels", "found_last_index", "found_scale"]

_LABEL_SEPARATORS = (fasttext.SEPARATOR, "|", ",", ";")
_INDEX_NAMES = ("", "__index_level_0__")  # what pandas calls an index that has no name
_MOST_NAMED = 12  # columns of one kind, in the log


class Header(NamedTuple):
    """What `data_header` gives."""

    names: list[str]
    separator: str | None  # None for a format that is not delimited text

    def has(self, *columns: str) -> bool:
        """Whether it names all of those, in any letter case."""
        return len(places_of(columns, self.names, "the header")) == len(set(columns))


class Labels(NamedTuple):
    """What `found_labels` gives."""

    classes: int
    separator: str | None


def data_header(label: str = "label") -> Header:
    """The top of the first training file, or of the first test file if there is none.

    `.names` are its columns' names, or the values of its first row if it has no header. `.has("a", "b")` says
    whether those are among them, and `.separator` is that of delimited text. With `(X, y)` for data, y is the
    column `label`.
    """
    return Header(*header_of(_source(label)))


def found_features(
    label: str,
    columns: Any = (),
    numbers: Any = (),
    lists: Any = (),
    ignore: Any = (),
    separator: str = "|",
) -> list[Feature]:
    """A feature for `key_columns` for each column of the training data but `label`. Call `TrainData` first.

    | A column | Is read as |
    |---|---|
    | among `numbers`, or whose numbers have fractions | `bucketed`, with about as many rows in each bucket |
    | among `lists`, or with `separator` in a value | `multi_valued` |
    | among `ignore`, or whose values seldom repeat, so that a model could only memorise them | nothing |
    | of any other kind, whole numbers included | `categorical` |

    `columns` names the only ones to read, and keeps them even if their values seldom repeat. The log says how
    each is read. The first 100,000 rows decide, or the first million where there are numbers to put in
    buckets or values that have yet to repeat. Of a pipe, the first mebibyte does.
    """
    named = [
        [checks.text("a column's name", x) for x in checks.as_list(each)]
        for each in (columns, numbers, lists, ignore)
    ]
    question = [checks.text("label", label), *named, checks.text("separator", separator)]
    found = current().answer(
        ["features", *question], lambda: _find_features(label, *named, separator=separator)
    )
    features = list(from_json(found["columns"]).features)
    kinds = {"categorical": "categories", "bucketed": "numbers", "multi_valued": "lists"}
    for kind, title in kinds.items():
        if names := [each.column for each in features if each.kind == kind]:
            current().notes.append(f"Columns that are read as {title}: {_some(names)}")
    if found["left_out"]:
        current().notes.append(
            f"Columns that are left out, because their values seldom repeat: "
            f"{_some(found['left_out'])}. To use one, name it in numbers= or columns="
        )
    for name, value in found["obstacles"]:
        current().notes.append(
            f"Column {name!r} is not read as numbers, because it holds {shown(value)}. Write plain numbers, "
            "with no unit and nothing between thousands, and list any word for no value in missing="
        )
    return features


def _find_features(label: str, *named: list[str], separator: str) -> dict[str, Any]:
    source = _source(label)
    header, description = source.options["names"] or header_of(source)[0], describe(files_of(source))
    places = places_of([label, *(name for each in named for name in each)], header, description)
    for name in (label, *(name for each in named for name in each)):
        if name not in places:
            is_data = any(form_of(cell, ()) == Form.NUMBER for cell in header)
            raise DataError(f"{description}: {no_such_column(name, header)}{IF_NO_HEADER if is_data else ''}")
    chosen, numbers, lists, ignored = ([header[places[name]] for name in each] for each in named)
    if both := set(numbers) & set(lists):
        raise ConfigError(f"column {min(both)!r} is among both numbers and lists")
    unread = {*_INDEX_NAMES, header[places[label]], *ignored}
    names = [name for name in dict.fromkeys([*(chosen or header), *numbers, *lists]) if name not in unread]
    if not names:
        raise DataError(f"{description} has no column to learn from besides {label!r}")
    surveyed, rows = survey_columns(source, names, numbers, separator)

    def feature(name: str, column: Column) -> Feature | None:
        if name in numbers or (column.has_fractions and name not in lists):
            return bucketed(name, column.boundaries(rows) or None)
        if name in lists or column.has_lists:
            return multi_valued(name, separator)
        return None if column.is_nearly_distinct and not chosen else categorical(name)

    features = {name: feature(name, column) for name, column in surveyed.items()}
    kept = tuple(filter(None, features.values())) or tuple(map(categorical, names))
    left_out = [name for name in names if name not in {each.column for each in kept}]
    obstacles = [(name, x.obstacle) for name, x in surveyed.items() if x.obstacle and name not in lists]
    return {"columns": Columns("keys", features=kept).to_json(), "left_out": left_out, "obstacles": obstacles}


def found_scale(column: str) -> tuple[float, float]:
    """The mean and the standard deviation of a column of numbers, or 1 for a deviation of 0.

    A model that predicts in those units learns a price as quickly as a rating. Call `TrainData` first. The
    first million rows decide.
    """

    def find() -> tuple[float, float]:
        surveyed, _ = survey_columns(_source(column), [column], [column], "|")
        values = np.concatenate([np.empty(0), *surveyed[column].samples])
        values = values[np.isfinite(values)]
        return (float(values.mean()), float(values.std()) or 1.0) if values.size else (0.0, 1.0)

    mean, deviation = current().answer(["scale", checks.text("a column's name", column)], find)
    return mean, deviation


def found_counts(*columns: str) -> tuple[int, list[int]]:
    """Scans the training data for its number of rows, and that of different values in each of the columns.

    Call `TrainData` first. Of a pipe, only the first mebibyte is scanned.
    """
    names = [checks.text("a column's name", column) for column in columns]
    rows, distinct = current().answer(["counts", *names], lambda: survey_counts(_source("label"), names))
    each = ", ".join(f"{count:,} in {name!r}" for name, count in zip(names, distinct, strict=True))
    current().notes.append(f"The model is made for {rows:,} rows, with different values: {each}")
    return rows, distinct


def found_last_index(default: int) -> int:
    """The index of X's last column, if `pl.train` was given `(X, y)` with a matrix, or else `default`."""
    for entry, *_ in current().given_data.values():
        if isinstance(entry, InMemory) and isinstance(entry.contents, tuple):
            shape: Sequence[int] = getattr(entry.contents[0], "shape", ())
            return shape[1] - 1 if len(shape) == 2 else default
    return default


def found_labels(column: str, several: bool | None = None) -> Labels:
    """Scans the training data for its labels, to pass on to `label_column`. Call `TrainData` first.

        found = found_labels("topic")
        label = label_column("topic", found.classes, separator=found.separator)

    `.classes` is their number. `.separator` is None unless rows have several labels, as in `joy,love` or
    `joy|love`. That is so if most such values are made of labels that other rows have too, unless `several`
    settles it. Of a pipe, only the first mebibyte is scanned.
    """
    question = ["labels", checks.text("a column's name", column), several]
    found = Labels(*current().answer(question, lambda: _find_labels(column, several)))
    rows = f", and a row may have several, with {found.separator!r} between them" if found.separator else ""
    current().notes.append(f"Column {column!r} has {found.classes:,} classes{rows}")
    return found


def _find_labels(column: str, several: bool | None) -> Labels:
    draft, source = current(), _source(column)
    paths = files_of(source)
    if patterns := source.options["file_labels"]:
        counts = Counter(label_of_file(path, patterns) for path in paths)
    else:
        counts = survey_labels(source, column, "|")
    separator = None if several is False or patterns else _label_separator(counts, several)
    labels = sorted(_parts(counts, separator) if separator else counts)
    if len(labels) > max(100, counts.total() / 2) and not (patterns or separator):
        raise DataError(
            f"{describe(paths)}: most rows have a value of their own in column {column!r}, such as "
            f"{shown(labels[0])}; name the column that holds the classes"
        )
    if "train" in draft.given_data and not (len(labels) < 2 and any(map(is_stream, paths))):
        draft.finishers.append(lambda job: replace(job, train_data=_knowing(job.train_data, labels)))
    # Two classes often have several spellings, as in >50K and >50K. with its full stop.
    firsts = {canonical(label): label for label in reversed(labels)}
    if len(firsts) > 2 and (other := next((x for x in labels if firsts[canonical(x)] != x), None)):
        draft.notes.append(
            f"Labels such as {shown(firsts[canonical(other)])} and {shown(other)} are different classes. "
            f"If they are spellings of one, set classes={len(firsts)}"
        )
    return Labels(2 if len(firsts) <= 2 else len(labels), separator)


def _knowing(source: DataSource | None, labels: Sequence[str]) -> DataSource | None:
    return source and replace(source, found_labels=tuple(labels))


def _parts(counts: Counter[str], separator: str) -> Counter[str]:
    """For each label, how many of the different values hold it."""
    return Counter(part for text in counts for part in {x.strip() for x in text.split(separator)} if part)


def _label_separator(counts: Counter[str], several: bool | None) -> str | None:
    for separator in _LABEL_SEPARATORS:
        joined, parts = [text for text in counts if separator in text], _parts(counts, separator)
        shared = sum(all(parts[x.strip()] > 1 for x in text.split(separator)) for text in joined)
        # A name such as "Books, used" has parts that are no labels by themselves.
        alone = any(x.strip() in counts for text in joined for x in text.split(separator))
        if joined and (several or separator == fasttext.SEPARATOR or (alone and 2 * shared > len(joined))):
            return separator
    return "," if several else None


def _source(label: str) -> DataSource:
    """The training data as declared so far, or else the test data."""
    draft = current()
    for role, other in (("train", "test"), ("test", "train")):
        source = draft.sources.get(role) or draft.sources.get(other) or CsvData()
        if files := draft.given_data.get(role):
            source = replace(source, files=tuple(files), list_file=None)
        elif role not in draft.sources or not has_samples(source):
            continue
        if source.format != "table":
            raise ConfigError("only a table, which CsvData declares, can be asked for its columns or labels")
        if source.files and isinstance(source.files[0], InMemory):
            source = replace(source, files=(table_of(source.files[0], label),))
        return source
    raise DataError("there is no training data; pass --train_data, or name it in the config")


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
