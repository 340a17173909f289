"""Class labels: finding them in the training data, and numbering them."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from typing import TypeAlias

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.errors import DataError

Classes: TypeAlias = list[float] | list[str]  # labels in class order
Label: TypeAlias = float | str
# From the labels that this trainer found to those that each one found. It waits for them all.
LabelExchange: TypeAlias = Callable[[list[Label]], list[list[Label]]]

_MOST_LABELS_COUNTED = 100_000  # beyond the model's classes; real-valued labels would fill memory
_NUMBER = re.compile(r"[-+]?([0-9]++\.?[0-9]*+|\.[0-9]++)(e[-+]?[0-9]{1,2})?")
_PAIRS = ({0, 1}, {-1, 1})
_TRUTH = {"false": 0.0, "true": 1.0}


def canonical(label: Label) -> Label:
    """What the spellings of a label share: its number, or its text in lower case with no full stop."""
    if not isinstance(label, str):
        return label + 0.0  # turns -0 into 0
    text = unicodedata.normalize("NFKC", label).casefold()
    return float(text) + 0.0 if _NUMBER.fullmatch(text) else _TRUTH.get(text, text.removesuffix("."))


def distinct_labels(scan: Iterable[Iterable[Label]], count: int) -> list[Label]:
    """Each spelling once. The scan ends as soon as more of it could not change the classes."""
    found: dict[Label, None] = {}
    numbers: set[Label] = set()
    for labels in scan:
        new = dict.fromkeys(label for label in labels if label not in found and label != "")
        found |= new
        numbers |= {each for each in map(canonical, new) if isinstance(each, float)}
        if (count == 2 and numbers in _PAIRS) or len(found) > count + _MOST_LABELS_COUNTED:
            break
    return list(found)


def _in_order(labels: list[Label], room: int) -> list[Label]:
    """Numbers ascend, and names are sorted. Spellings merge only if the classes would be too many."""
    labels = sorted({_plain(label) for label in labels}, key=label_text)
    if len(labels) > room:
        merged: dict[Label, Label] = {}
        for label in sorted(labels, key=lambda label: isinstance(label, str)):  # A plain number stands first.
            merged.setdefault(canonical(label), label)
        labels = sorted(merged.values(), key=label_text)
    if all(isinstance(canonical(label), float) for label in labels):
        return sorted(labels, key=canonical)
    # Letter case is ignored, or "no" would follow "Yes", and be the positive class.
    return sorted(labels, key=lambda label: label_text(label).casefold())


def label_text(label: Label) -> str:
    """The label as the data writes it."""
    return label if isinstance(label, str) else f"{label:.15g}"


def _plain(label: Label) -> Label:
    """The label as a number, if that number is written with the same text."""
    return (
        number if label_text(number := canonical(label)) == label and not isinstance(number, str) else label
    )


def _extended(known: Classes, labels: list[Label], count: int) -> Classes:
    """The known classes, then the labels that are new. Another spelling is new beside the known one."""
    labeller, room = Labeller(known), count - len(known)
    texts, known_texts = set(map(label_text, labels)), set(map(label_text, known))
    new = [label for label in labels if not labeller.knows(label)]
    beside = [
        label
        for label in labels
        if labeller.knows(label)
        and label_text(label) not in known_texts
        and ((class_id := labeller.class_id(label)) < 0 or label_text(known[class_id]) in texts)
    ]
    both = [*known, *_in_order(new + beside if len(new + beside) <= room else new, room)]
    numbers = [label for label in both if not isinstance(label, str)]
    return numbers if len(numbers) == len(both) else list(map(label_text, both))


def find_classes(found: list[Label], count: int, description: str, known: Classes | None) -> Classes | None:
    """The `known` classes, then the other labels in ascending order. None for 0/1 or -1/+1."""
    meanings = set(map(canonical, found))
    numbers = {each for each in meanings if isinstance(each, float)}
    if count == 2 and (numbers in _PAIRS or not found):
        return None
    is_half_a_pair = count == 2 and len(meanings) == 1 and meanings <= {-1, 0, 1}  # however it is spelt
    classes = _extended(known or [], found[:1] if is_half_a_pair else found, count)
    if len(classes) > count:
        header = (
            "; if one is from a header, set header=True" if len(classes) == count + 1 > len(numbers) else ""
        )
        least = "at least " if len(found) > count + _MOST_LABELS_COUNTED else ""
        raise DataError(
            f"{description} has {least}{len(classes)} different labels ({_some(classes)}), but the model has "
            f"{count} classes; set classes={len(classes)}, or classes=0 for a real-valued label{header}"
        )
    if len(classes) == 1:
        raise DataError(
            f"{description} has only one label, {_some(classes)}; train on samples of each class, or list "
            "the classes in label_column"
        )
    return classes


class Labeller:
    """Numbers the labels of one file. An unknown label gets -1."""

    def __init__(self, classes: Classes | None) -> None:
        labels: list[Label] = [0.0, 1.0] if classes is None else [*classes]
        self._by_text = {label_text(label): i for i, label in enumerate(labels) if classes is not None}
        self._ids: dict[Label, int] = {}  # by meaning; -1 where several classes share one
        for i, label in enumerate(labels):
            self._ids[canonical(label)] = -1 if canonical(label) in self._ids else i
        self._negative_is_open = classes is None  # a file writes it as 0 or as -1, never as both
        self.known = "0 and 1, or -1 and +1" if classes is None else _some(classes)
        self._seen: dict[float, int] = {}  # class ids by code
        self._table: tuple[Array, Indices] | None = None  # the same, in ascending order

    def knows(self, label: Label) -> bool:
        return canonical(label) in self._ids or (self._negative_is_open and canonical(label) == -1)

    def class_ids(self, codes: Array, label_in_row: Callable[[int], Label]) -> Indices:
        """Equal `codes` stand for equal labels, so that each is looked at once."""
        ids = self._look_up(codes)
        if (new := np.flatnonzero(ids < 0)).size:
            for row in np.sort(new[np.unique(codes[new], return_index=True)[1]]).tolist():
                if (class_id := self.class_id(label_in_row(row))) >= 0:
                    self._seen[codes[row].item()] = class_id
            if self._seen:
                known = sorted(self._seen)
                self._table = np.array(known), np.array([self._seen[code] for code in known], np.int64)
            ids = self._look_up(codes)
        return ids

    def _look_up(self, codes: Array) -> Indices:
        if self._table is None:
            return np.full(len(codes), -1, np.int64)
        known, ids = self._table
        places = known[:-1].searchsorted(codes)
        return np.where(known[places] == codes, ids[places], -1)

    def class_id(self, label: Label) -> int:
        if self._negative_is_open and canonical(label) in (0, -1):
            self._ids, self._negative_is_open = {canonical(label): 0, 1.0: 1}, False
        by_meaning = self._ids.get(canonical(label), -1)
        return self._by_text.get(label, by_meaning) if isinstance(label, str) else by_meaning

    def complaint(self, label: Label) -> str:
        return f"label {shown(label)} is unknown to the model, whose labels are {self.known}"


def shown(label: Label) -> str:
    """The label as messages quote it."""
    return f"{label[:60]!r}" if isinstance(label, str) else label_text(label)


def _some(labels: Classes) -> str:
    if len(labels) <= 6:
        return ", ".join(map(shown, labels))
    return ", ".join([*map(shown, labels[:4]), "...", shown(labels[-1])])
