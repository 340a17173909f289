"""The evaluator that compares the chunks, such as names or phrases, that two sequences of tags mark out."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from paddle_lite.arrays import Array, Indices
from paddle_lite.data.batch import Slot, SlotType
from paddle_lite.errors import ConfigError, DataError
from paddle_lite.nn.layer import require_id_sequences
from paddle_lite.nn.layers.crf import JudgedPath
from paddle_lite.nn.metrics import Metric
from paddle_lite.nn.slots import holds_ids, sample_starts


class Scheme(NamedTuple):
    """For each tag of one type of chunk, whether it always begins a chunk, and always ends it."""

    begins: tuple[bool, ...]
    ends: tuple[bool, ...]


SCHEMES = {
    "plain": Scheme((False,), (False,)),
    "IOB": Scheme((True, False), (False, False)),
    "IOE": Scheme((False, False), (False, True)),
    "IOBES": Scheme((True, False, False, True), (False, False, True, True)),
}


class ChunkF1(Metric, name="chunk"):
    """Counts the true chunks, the predicted ones, and those that agree in start, end and type."""

    direction, options = 1, ("chunk_scheme", "num_chunk_types", "excluded_chunk_types")

    def check(self, types: Mapping[str, SlotType]) -> None:
        names = self.evaluator.inputs
        if len(names) != 2 or not self.evaluator.options.keys() >= {"chunk_scheme", "num_chunk_types"}:
            raise ConfigError(f"{self.place} needs a chunk_scheme and num_chunk_types, and takes no weight")
        if (types[names[0]].kind, types[names[0]].dim) != ("dense", 1):  # as a JudgedPath is
            require_id_sequences(self.place, names[0], types[names[0]])
        require_id_sequences(self.place, names[1], types[names[1]])

    def output_of(self, slot: Slot) -> Array:
        if isinstance(slot, JudgedPath):
            return slot.path
        if not holds_ids(slot):
            raise ConfigError(f"{self.place} needs tags, as crf_decoding_layer and maxid_layer give them")
        return np.asarray(slot.ids)

    def add(self, output: Array, references: Sequence[Slot], weights: Array) -> None:
        options, tags, starts = (
            self.evaluator.options,
            np.asarray(references[0].ids),
            sample_starts(references[0]),
        )
        outside = options["num_chunk_types"] * len(SCHEMES[options["chunk_scheme"]].begins)
        if (wrong := tags[(tags < 0) | (tags > outside)]).size:
            raise DataError(
                f"{self.place}: the label {wrong[0]} is not among the tags 0 to {outside}; "
                "check chunk_scheme and num_chunk_types"
            )
        true, predicted = self._chunks(tags, starts), self._chunks(output, starts)
        hits = (true == predicted).all(axis=0) & (true[0] > 0)
        self._totals = self._totals + np.array(list(map(np.count_nonzero, (true[0], predicted[0], hits))))

    def _chunks(self, tags: Indices, starts: Indices) -> Indices:
        """Two rows with the end and the type of the chunk that begins at each step, or zeros if none does."""
        options = self.evaluator.options
        begins, ends = map(np.array, SCHEMES[options["chunk_scheme"]])
        types, places = np.divmod(tags, len(begins))
        is_edge = np.zeros(len(tags) + 1, bool)
        is_edge[1:-1] = (types[1:] != types[:-1]) | ends[places[:-1]] | begins[places[1:]]
        is_edge[starts] = True
        edges = np.flatnonzero(is_edge)
        chunks = np.zeros((2, len(tags)), np.int64)
        chunks[0, edges[:-1]], chunks[1] = edges[1:], types
        counts = types < options["num_chunk_types"]
        for excluded in options.get("excluded_chunk_types", ()):
            counts &= types != excluded
        chunks *= counts
        return chunks

    def results(self) -> dict[str, float]:
        true, predicted, hits = map(float, np.broadcast_to(self._totals, 3))
        counts = {"true_chunks": true, "result_chunks": predicted, "correct_chunks": hits}
        return {self.evaluator.name: 2 * hits / (true + predicted) if true + predicted else np.nan, **counts}
