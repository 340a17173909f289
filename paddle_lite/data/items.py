"""The items that a model can recommend, which one scan of its training data finds."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from paddle_lite._kernels.tables import find_distinct
from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, Slot
from paddle_lite.data.file_reader import Rows
from paddle_lite.data.reader import Reader
from paddle_lite.data.samples import concatenate, take
from paddle_lite.data.tabular.encoding import TableRows
from paddle_lite.data.tabular.reader import TabularReader
from paddle_lite.errors import DataError
from paddle_lite.records import record
from paddle_lite.tables.key_index import KeyIndex, entries_of

_SCANNED_SAMPLES = 1 << 16


class Numbering:
    """Numbers keys from 0, in the order of their first occurrence."""

    def __init__(self) -> None:
        self._index = KeyIndex("the list of ids")

    def __len__(self) -> int:
        return len(self._index)

    def find(self, keys: Indices) -> Indices:
        """Each key's number, or −1."""
        return self._index.find(keys)[0] - 1

    def add(self, keys: Indices) -> tuple[Indices, Indices]:
        """Each key's number, and the position at which each new key first occurs."""
        (rows, absent), first_row = self._index.find(keys), len(self) + 1
        new, numbers = find_distinct(keys[absent])
        self._index.add(entries_of(new, first_row + np.arange(len(new))))
        rows[absent] = first_row + numbers
        firsts = np.empty(len(new), np.int64)
        firsts[numbers[::-1]] = absent[::-1]
        return rows - 1, firsts


@record
class Items:
    """Distinct items. An item's *place* is its position here."""

    keys: Indices
    names: list[str]  # as the data writes them
    counts: Indices  # the rows that have each
    features: Batch  # a sample for each, from the first of those rows

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def places(self) -> Numbering:
        """Finds the place of a key."""
        numbering = Numbering()
        numbering.add(self.keys)
        return numbering

    def taking(self, places: Indices) -> "Items":
        """The items at those places."""
        names = [self.names[place] for place in places.tolist()]
        return Items(self.keys[places], names, self.counts[places], take(self.features, places))

    def uncounted(self) -> "Items":
        """The same items, with no rows to their names."""
        return replace(self, counts=np.zeros_like(self.counts))

    def to_arrays(self) -> dict[str, Array]:
        """The names are the bytes of a JSON list. The features' layers go by their position."""
        names = np.frombuffer(json.dumps(self.names).encode(), np.uint8)
        arrays: dict[str, Array] = {"keys": self.keys, "names": names, "counts": self.counts}
        for number, slot in enumerate(self.features.slots.values()):
            parts = {f"{number}-{each.name}": getattr(slot, each.name) for each in fields(Slot)}
            arrays |= {name: array for name, array in parts.items() if array is not None}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], layers: Sequence[str]) -> "Items":
        """The reverse of `to_arrays`, given the names of the features' layers."""
        slots = {
            layer: Slot(*(arrays.get(f"{number}-{each.name}") for each in fields(Slot)))
            for number, layer in enumerate(layers)
        }
        keys, names = arrays["keys"], json.loads(arrays["names"].tobytes())
        return cls(keys, names, arrays["counts"], Batch(slots, len(keys)))


def joined(parts: Sequence[Items]) -> Items:
    """Each item once, as the first part with it has it. Its counts add up."""
    if len(parts) == 1:
        return parts[0]
    keys = np.concatenate([part.keys for part in parts])
    counts = np.concatenate([part.counts for part in parts])
    names = [name for part in parts for name in part.names]
    numbers, firsts = Numbering().add(keys)
    whole = Items(keys, names, counts, concatenate([part.features for part in parts]))
    return replace(whole.taking(firsts), counts=np.bincount(numbers, counts).astype(np.int64))


def single_ids(layer: str, slot: Slot) -> Indices:
    """The id or key of each row of a data layer, which must have exactly one."""
    offsets = slot.offsets
    if slot.ids is None or (offsets is not None and (offsets[1:] - offsets[:-1] != 1).any()):
        raise DataError(f"each row needs exactly one id or key in {layer!r}")
    return slot.ids


def id_texts(rows: Rows, layer: str, chosen: Indices | None = None) -> list[str]:
    """The ids in that data layer as the data writes them, for the `chosen` rows or for all."""
    if not isinstance(rows, TableRows):
        ids = single_ids(layer, rows.batch.slots[layer])
        return list(map(str, (ids if chosen is None else ids[chosen]).tolist()))
    block = rows.block if chosen is None else rows.block.keeping(chosen)
    return block.values(rows.encoder.layers[layer].column_names[0], exact=True)


def in_large_batches(reader: Reader) -> Iterator[Batch]:
    """The samples of a pass, with nothing drawn for them."""
    rng, count = reader.generator(0), _SCANNED_SAMPLES // reader.batch_size + 1
    return reader.read_joined(rng, count)


def rows_to_scan(reader: Reader) -> Iterator[Rows]:
    """All the samples in large pieces, with their text if they come from a table."""
    return reader.rows() if isinstance(reader, TabularReader) else map(Rows, in_large_batches(reader))


def count_items(pieces: Iterable[Rows], ids: str, layers: Sequence[str]) -> Items | None:
    """The items in the data layer `ids`, with their `layers`. A missing value is no item."""
    numbering, counts, missing = Numbering(), np.zeros(0, np.int64), {""}
    keys, features = [], []
    names: list[str] = []
    for rows in pieces:
        found = single_ids(ids, rows.batch.slots[ids])
        numbers, firsts = numbering.add(found)
        counts, earlier = np.bincount(numbers, minlength=len(numbering)), counts
        counts[: len(earlier)] += earlier
        keys.append(found[firsts])
        names += id_texts(rows, ids, firsts)
        features.append(take(Batch({name: rows.batch.slots[name] for name in layers}, len(found)), firsts))
        missing.update(rows.encoder.missing if isinstance(rows, TableRows) else ())
    present = np.flatnonzero([name.strip() not in missing for name in names])
    if not len(present):
        return None
    items = Items(np.concatenate(keys), names, counts, concatenate(features))
    return items if len(present) == len(items) else items.taking(present)
