"""Draws negatives for the costs that sample them, and adds them to each batch as further data layers.

The draws of a batch depend on the seed, the pass and the batch's number in it. So they are the same in a
resumed run, and on every trainer of a cluster.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Batch, SharedSlot, Slot, SlotType
from paddle_lite.data.items import Items
from paddle_lite.data.samples import take
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.job import Job, Layer
from paddle_lite.job.matching import drawn_name

# Gives the drawn slots for some samples, which are batches of that size.
_Draw = Callable[[Batch, int, np.random.Generator], Mapping[str, Slot]]


def drawn_types(job: Job, given: Mapping[str, SlotType]) -> dict[str, SlotType]:
    """What the job's drawn data layers hold, where those that they are drawn for are `given`."""
    types = {}
    for layer in (layer for layer in job.layers if layer.is_data):
        if like := given.get(layer.options.get("like", "")):
            types[layer.name] = like
        elif label := given.get(source := layer.options.get("drawn_for", "")):
            if label.kind == "dense":
                raise ConfigError(f"negatives are drawn for the ids in {source!r}, but it holds dense values")
            types[layer.name] = SlotType(layer.options["kind"], layer.size, label.depth)
    return types


class Negatives:
    """The draws of all of a job's costs. `items` are those of its `match` layer, if it has one."""

    def __init__(self, job: Job, items: Items | None) -> None:
        self._draws: list[_Draw] = []
        for layer in (layer for layer in job.layers if "drawn_by" in layer.options):
            if layer.options["kind"] == "dense":
                assert items
                self._draws.append(_SharedItems(layer, items))
            else:
                self._draws.append(_Noise(layer))

    def __bool__(self) -> bool:
        return bool(self._draws)

    def added(self, pieces: Iterable[Batch], batch_size: int | None, seeds: Sequence[int]) -> Iterator[Batch]:
        """Each piece holds whole batches of that size, but for the last. With None, each is one batch."""
        generators = [np.random.default_rng([*seeds, 1, number]) for number in range(len(self._draws))]
        for piece in pieces:
            slots = dict(piece.slots)
            for draw, rng in zip(self._draws, generators, strict=True):
                slots |= draw(piece, batch_size or piece.size, rng)
            yield Batch(slots, piece.size)


def _chosen(cumulative: Array, fractions: Array) -> Indices:
    """The positions in whose share of the total weight those fractions of it fall."""
    places: Indices = cumulative[:-1].searchsorted(fractions.ravel() * cumulative[-1], "right")
    return places


class _SharedItems:
    """Items that a whole batch shares, each with the chance (its count + 1)^power.

    The draws are stratified: each has an equal part of the total weight to itself. That keeps an item's
    expected number of draws, and makes the number vary less.
    """

    def __init__(self, layer: Layer, items: Items) -> None:
        self._name, self._cost, self._count = layer.name, layer.options["drawn_by"], layer.options["count"]
        weights = (items.counts + 1.0) ** layer.options["power"]
        self._features, self._cumulative = items.features, weights.cumsum()
        self._log_expected = np.log(self._count * weights / self._cumulative[-1]).astype(np.float32)

    def __call__(self, piece: Batch, batch_size: int, rng: np.random.Generator) -> dict[str, Slot]:
        count, batches = self._count, -(-piece.size // batch_size)
        places = _chosen(self._cumulative, (np.arange(count) + rng.random((batches, count))) / count)
        slots = {drawn_name(name, self._cost): x for name, x in take(self._features, places).slots.items()}
        slots[self._name] = Slot(self._log_expected[places, None])
        return {name: SharedSlot.of(slot, count, batch_size) for name, slot in slots.items()}


class _Noise:
    """For each row, a bag of its labels and then its own noise classes.

    The bags come twice: bare, and with the number of times that a row expects each class as noise.
    """

    def __init__(self, layer: Layer) -> None:
        self._cost, self._label = layer.options["drawn_by"], layer.options["drawn_for"]
        self._count, chances = layer.options["count"], np.array(layer.options["noise"] or np.ones(layer.size))
        self._cumulative = chances.cumsum()
        self._expected = (self._count * chances / self._cumulative[-1]).astype(np.float32)

    def __call__(self, piece: Batch, batch_size: int, rng: np.random.Generator) -> dict[str, Slot]:
        label, classes = piece.slots[self._label], len(self._expected)
        assert label.ids is not None
        if (wrong := label.ids[(label.ids < 0) | (label.ids >= classes)]).size:
            raise DataError(
                f"layer {self._cost!r}: the label {wrong[0]} is outside its {classes} classes, 0 to "
                f"{classes - 1}; correct the labels or raise num_classes"
            )
        bounds = np.arange(len(label.ids) + 1) if label.offsets is None else label.offsets
        noise = _chosen(self._cumulative, rng.random((len(bounds) - 1, self._count)))
        ids = np.insert(label.ids, bounds[1:].repeat(self._count), noise)
        bags = replace(label, values=None, ids=ids, offsets=bounds + self._count * np.arange(len(bounds)))
        expected = replace(bags, values=self._expected[ids])
        return {drawn_name(self._label, self._cost): bags, drawn_name("", self._cost): expected}
