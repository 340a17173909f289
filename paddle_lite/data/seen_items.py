"""The items that each user has met already, which a list of recommendations leaves out."""

from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.items import Numbering
from paddle_lite.data.samples import running_total


class Excluded(NamedTuple):
    """For each row, the ascending places of some items are places[begin:end]."""

    places: Array  # int32, and never empty
    begins: Indices
    ends: Indices

    @classmethod
    def single(cls, places: Indices) -> "Excluded":
        """One place for each row, or −1 for none."""
        rows = np.arange(len(places))
        return cls(places.astype(np.int32), rows, rows + 1)

    def taking(self, rows: Array) -> "Excluded":
        """For those rows alone."""
        return Excluded(self.places, self.begins[rows], self.ends[rows])


class SeenItems:
    """Pairs of a user's key and an item's place. A pair whose place is −1 is dropped."""

    def __init__(self, users: Indices, places: Indices) -> None:
        self._users, known = Numbering(), places >= 0
        numbers, _ = self._users.add(users[known])
        # The last pair belongs to no user. It stops every search within the array.
        self._pairs = np.append(np.sort(numbers << 32 | places[known]), len(self._users) << 32)
        self._places = self._pairs.astype(np.int32)
        self._bounds = running_total(np.bincount(numbers))

    def of(self, users: Indices) -> Excluded:
        """The items of each of those users."""
        numbers = self._users.find(users)
        return Excluded(self._places, self._bounds[np.maximum(numbers, 0)], self._bounds[numbers + 1])

    def has(self, users: Indices, places: Indices) -> Array:
        """Whether each of those pairs is among them."""
        pairs = self._users.find(users) << 32 | places
        found: Array = self._pairs[self._pairs.searchsorted(pairs)] == pairs
        return found
